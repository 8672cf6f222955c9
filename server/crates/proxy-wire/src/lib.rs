//! The wire formats of the model proxy. It reads what a client asks and what a provider replies, and takes denied tool
//! calls out of replies. It does no I/O.

mod estimate;
mod fingerprint;
mod history;
mod reply;
mod request;
mod sse;

pub use fingerprint::{Fingerprint, Position};
pub use history::{Entry, History};
pub use reply::{Call, Ruling, StreamGate, Summary, Unreadable, WholeReply};
pub use request::{Changes, Request};
use serde_json::{Value, json};

/// Begins the text that stands in a reply for a denied call.
const DENIAL_START: &str = "Watchbill denied ";
/// Begins the id of that text's item in a reply of the Responses API.
const DENIAL_ITEM_PREFIX: &str = "msg_watchbill_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// OpenAI's chat completions.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
    /// OpenAI's embeddings.
    Embeddings,
}

impl Api {
    /// An error as the API's provider would put it. `code` says more closely what went wrong.
    pub fn error(self, status: u16, code: &str, message: &str) -> Value {
        let kind = match status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        match self {
            Self::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
            _ => json!({"error": {"message": message, "type": kind, "param": null, "code": code}}),
        }
    }
}
