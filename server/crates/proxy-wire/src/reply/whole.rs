//! A reply that is not streamed.

use serde::Deserialize;
use serde_json::Value;
use watchbill_policy::parse_lenient_json;

use super::{Summary, Unreadable, chat, messages, responses};
use crate::Api;

pub struct WholeReply {
    api: Api,
    json: Value,
    pub summary: Summary,
}

/// Leaves out the vectors, which would take many times their size to parse.
#[derive(Deserialize)]
struct Embeddings {
    model: Option<Value>,
    usage: Option<Value>,
}

impl WholeReply {
    pub fn read(api: Api, body: &[u8]) -> Result<Self, Unreadable> {
        let body = String::from_utf8_lossy(body);
        let json = match api {
            Api::Embeddings => serde_json::from_str(&body)
                .ok()
                .map(|Embeddings { model, usage }| serde_json::json!({"model": model, "usage": usage})),
            _ => parse_lenient_json(body.trim_start_matches('\u{feff}')),
        };
        let json = json.filter(Value::is_object).ok_or(Unreadable("it is not a JSON object"))?;
        let mut summary =
            Summary { has_ended: true, has_failed: json["error"].is_object(), ..Summary::default() };
        summary.note(&json);
        summary.has_final_usage = !summary.usage.is_empty();
        match api {
            Api::Chat => chat::read_whole(&json, &mut summary)?,
            Api::Responses => responses::read_whole(&json, &mut summary)?,
            Api::Messages => messages::read_whole(&json, &mut summary)?,
            Api::Embeddings => {}
        }
        Ok(Self { api, json, summary })
    }

    /// The body to send once every call has its ruling. `None` if that is the provider's own.
    pub fn changed_body(&mut self) -> Option<Vec<u8>> {
        if !self.summary.is_changed() {
            return None;
        }
        match self.api {
            Api::Chat => chat::rewrite_whole(&mut self.json, &self.summary.calls),
            Api::Responses => responses::rewrite_whole(&mut self.json, &self.summary.calls),
            Api::Messages => messages::rewrite_whole(&mut self.json, &self.summary.calls),
            Api::Embeddings => {}
        }
        Some(self.json.to_string().into_bytes())
    }
}
