//! The client for MCP servers. Each server has one shared session, opened on first use.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use rmcp::{
    RoleClient, ServiceError,
    model::{CallToolRequestParams, ProtocolVersion, Tool},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use watchbill_base::{app::App, config::McpServer, validate};

use super::ToolOutcome;

pub(super) const MAX_PAGES: usize = 50;

pub type Session = Arc<RunningService<RoleClient, ()>>;
/// A server's cached session, with the settings that it was opened with.
type Slot = Arc<tokio::sync::Mutex<Option<(McpServer, Session)>>>;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Slot>>);

impl Sessions {
    fn slot(&self, name: &str) -> Slot {
        self.0.lock().entry(name.to_owned()).or_default().clone()
    }

    pub async fn open(&self, app: &App, name: &str, server: &McpServer) -> Result<Session, String> {
        let slot = self.slot(name);
        let mut slot = slot.lock().await;
        if let Some((_, session)) =
            slot.as_ref().filter(|(by, session)| by == server && !session.is_transport_closed())
        {
            return Ok(session.clone());
        }
        let session = Arc::new(connect(app, server).await?);
        *slot = Some((server.clone(), session.clone()));
        Ok(session)
    }

    /// Removes a server's session from the cache. Calls in flight keep using it until they end.
    pub async fn evict(&self, name: &str) {
        self.slot(name).lock().await.take();
    }

    pub async fn list(&self, app: &App, name: &str, server: &McpServer) -> Result<Vec<Tool>, String> {
        let listed = self.open(app, name, server).await?.list_all_tools_with_max_pages(MAX_PAGES).await;
        if let Ok(tools) = listed {
            return Ok(tools.items);
        }
        // The server may have been restarted, and listing is safe to repeat.
        self.evict(name).await;
        self.open(app, name, server)
            .await?
            .list_all_tools_with_max_pages(MAX_PAGES)
            .await
            .map(|tools| tools.items)
            .map_err(cause)
    }
}

pub(super) fn cause(error: impl std::error::Error + Send + Sync + 'static) -> String {
    let cause = anyhow::Error::from(error).root_cause().to_string();
    // rmcp prefixes its errors with the transport's type name; strip that.
    validate::storable_text(cause.rsplit("] error: ").next().unwrap_or_default().trim_end_matches('.'))
}

async fn connect(app: &App, server: &McpServer) -> Result<RunningService<RoleClient, ()>, String> {
    let either_revision = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    if let Some(url) = &server.url {
        let mut settings = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        settings.auth_header =
            server.secret.as_ref().and_then(|name| app.config.secret(name)).map(str::to_owned);
        let transport =
            StreamableHttpClientTransport::with_client(app.outbound.client(url)?.clone(), settings);
        return ().serve_with_lifecycle(transport, either_revision).await.map_err(cause);
    }
    let command = app.config.command(&server.command, &server.env, &server.secret_env)?;
    let program = server.command.first().map_or("", String::as_str);
    let transport =
        TokioChildProcess::new(command).map_err(|error| format!("`{program}` cannot be run: {error}"))?;
    ().serve_with_lifecycle(transport, either_revision).await.map_err(cause)
}

pub async fn call(session: &Session, tool: &str, arguments: Value) -> ToolOutcome {
    let arguments = arguments.as_object().cloned().unwrap_or_default();
    // Call through the peer, which sends exactly one request. The session's own method would repeat the call if the
    // server asked for more input.
    let result = match session
        .peer()
        .call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments))
        .await
    {
        Ok(result) => result,
        Err(ServiceError::McpError(refusal)) => return ToolOutcome::Failed(refusal.message.into_owned()),
        Err(error) => return ToolOutcome::Unknown(cause(error)),
    };
    let in_words = |block: Value| {
        let text = block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str());
        text.map_or_else(
            || format!("[{} content is left out]", block["type"].as_str().unwrap_or("other")),
            str::to_owned,
        )
    };
    let mut parts: Vec<String> = result.content.iter().map(|block| in_words(json!(block))).collect();
    let is_repeated = |data: &Value| {
        parts.iter().any(|part| serde_json::from_str::<Value>(part).is_ok_and(|read| read == *data))
    };
    let data = result.structured_content.filter(|data| !is_repeated(data));
    parts.extend(data.map(|data| data.to_string()));
    if result.is_error == Some(true) {
        ToolOutcome::Failed(parts.join("\n"))
    } else {
        ToolOutcome::Done(parts.join("\n"))
    }
}
