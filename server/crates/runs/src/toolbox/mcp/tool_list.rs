//! Lists a server's tools one by one, since rmcp refuses a whole list over one tool that it cannot read.

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientRequest, ListToolsRequest, ListToolsResult, PaginatedRequestParams, ServerResult, Tool},
};
use serde::Deserialize;
use watchbill_base::validate;

const MAX_PAGES: usize = 50;

#[derive(Default)]
pub struct ToolList {
    pub readable: ListToolsResult,
    /// The name of each tool that is left out, and why.
    pub unreadable: Vec<(String, String)>,
}

pub async fn list_page(peer: &Peer<RoleClient>, cursor: Option<String>) -> Result<ToolList, ServiceError> {
    let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
    let mut page = match peer.send_request(ClientRequest::ListToolsRequest(request)).await? {
        ServerResult::ListToolsResult(readable) => return Ok(ToolList { readable, unreadable: Vec::new() }),
        ServerResult::CustomResult(page) => page.0,
        _ => return Err(ServiceError::UnexpectedResponse),
    };
    let mut unreadable = Vec::new();
    page.get_mut("tools")
        .and_then(|tools| tools.as_array_mut())
        .ok_or(ServiceError::UnexpectedResponse)?
        .retain(|tool| {
            let name = validate::storable_text(tool["name"].as_str().unwrap_or("(unnamed)"));
            let read = Tool::deserialize(tool);
            read.map_err(|fault| unreadable.push((name, validate::storable_text(&fault.to_string())))).is_ok()
        });
    Ok(ToolList {
        readable: serde_json::from_value(page).map_err(|_| ServiceError::UnexpectedResponse)?,
        unreadable,
    })
}

pub async fn list_all(peer: &Peer<RoleClient>) -> Result<ToolList, ServiceError> {
    let mut all = ToolList::default();
    let mut cursor = None;
    for _ in 0..MAX_PAGES {
        let page = list_page(peer, cursor).await?;
        all.readable.tools.extend(page.readable.tools);
        all.unreadable.extend(page.unreadable);
        cursor = page.readable.next_cursor;
        if cursor.is_none() {
            return Ok(all);
        }
    }
    Err(ServiceError::ListPaginationExceeded { max_pages: MAX_PAGES })
}
