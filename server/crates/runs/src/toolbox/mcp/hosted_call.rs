//! A hosted agent's call of an MCP tool, with its result as text for a model.

use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, ClientCapabilities, ServerResult},
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{SentCall, Session, cause};
use crate::toolbox::ToolOutcome;

pub async fn call(session: &Session, tool: &str, arguments: Value) -> ToolOutcome {
    let arguments = arguments.as_object().cloned().unwrap_or_default();
    let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
    // Nobody is there to answer a question, so the channel for them is closed.
    let (questions, _) = mpsc::channel(1);
    let result =
        match SentCall::send(session, call, "runs", Some(ClientCapabilities::default()), questions).await {
            Ok(ServerResult::CallToolResult(result)) => result,
            Ok(ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_)) => {
                return ToolOutcome::Done(String::new());
            }
            Ok(ServerResult::InputRequiredResult(_)) => {
                return ToolOutcome::Failed(
                    "It asks its user for more input, which a run cannot give.".to_owned(),
                );
            }
            Ok(_) => return ToolOutcome::Unknown("its answer is not a tool's result".to_owned()),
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
