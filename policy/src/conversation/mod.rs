//! A conversation so far, as policies read it under `conversation`.

mod chat_log;
mod message;

use std::collections::BTreeMap;

pub use chat_log::{ChatLog, Outcome, Role, Step};
use serde_json::{Value, json};

/// Policies do not see a message, arguments or a result that is larger than this.
const MAX_PART_BYTES: usize = 256 << 10;
/// Past either of these, policies do not see `conversation.calls`.
const MAX_CALLS: usize = 1_000;
const MAX_CALLS_BYTES: usize = 4 << 20;

/// What is too large is left out and not shortened, so that a condition over it is unknown and never wrongly false.
pub(crate) struct Conversation {
    fields: Value,
    call_count: usize,
    calls_bytes: usize,
}

impl Conversation {
    pub fn new(labels: &BTreeMap<String, String>) -> Self {
        let fields = json!({
            "calls": [], "call_count": 0, "labels": labels, "last_user_message": null, "last_assistant_message": null,
        });
        Self { fields, call_count: 0, calls_bytes: 0 }
    }

    pub fn fields(&self) -> &Value {
        &self.fields
    }

    pub fn add(&mut self, step: &Step) {
        match step {
            Step::Message { role, text } => {
                let key = if *role == Role::User { "last_user_message" } else { "last_assistant_message" };
                set(&mut self.fields, key, (text.len() <= MAX_PART_BYTES).then(|| json!(text)));
            }
            Step::Call { name, args } => {
                self.call_count += 1;
                self.fields["call_count"] = self.call_count.into();
                let mut call = json!({"name": name, "ok": null, "result": null});
                set(&mut call, "args", self.keep(args));
                self.calls().into_iter().zip([call]).for_each(|(calls, call)| calls.push(call));
            }
            Step::Result { call, ok, value } => {
                let value = self.keep(value);
                if let Some(call) = self.calls().and_then(|calls| calls.get_mut(*call)) {
                    call["ok"] = json!(ok);
                    set(call, "result", value);
                }
            }
        }
        if self.call_count > MAX_CALLS || self.calls_bytes > MAX_CALLS_BYTES {
            set(&mut self.fields, "calls", None);
        }
    }

    fn calls(&mut self) -> Option<&mut Vec<Value>> {
        self.fields.get_mut("calls")?.as_array_mut()
    }

    /// A copy of the value, which counts toward the limit on all calls, unless it is too large by itself.
    fn keep(&mut self, value: &Value) -> Option<Value> {
        let bytes = Some(value.to_string().len()).filter(|bytes| *bytes <= MAX_PART_BYTES)?;
        self.calls_bytes += bytes;
        Some(value.clone())
    }
}

fn set(object: &mut Value, key: &str, value: Option<Value>) {
    if let Some(object) = object.as_object_mut() {
        match value {
            Some(value) => object.insert(key.to_owned(), value),
            None => object.remove(key),
        };
    }
}
