//! A conversation so far, as policies read it under `conversation`.

mod chat_log;
mod message;

use std::collections::{BTreeMap, BTreeSet};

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
    /// The paths of the parts that are left out.
    cut: BTreeSet<String>,
    call_count: usize,
    calls_bytes: usize,
}

impl Conversation {
    pub fn new(labels: &BTreeMap<String, String>) -> Self {
        let fields = json!({
            "calls": [], "call_count": 0, "labels": labels, "last_user_message": null, "last_assistant_message": null,
        });
        Self { fields, cut: BTreeSet::new(), call_count: 0, calls_bytes: 0 }
    }

    pub fn fields(&self) -> &Value {
        &self.fields
    }

    pub fn cut_paths(&self) -> impl Iterator<Item = &str> {
        self.cut.iter().map(String::as_str)
    }

    pub fn add(&mut self, step: &Step) {
        match step {
            Step::Message { role, text } => {
                let key = if *role == Role::User { "last_user_message" } else { "last_assistant_message" };
                self.set("", key, (text.len() <= MAX_PART_BYTES).then(|| json!(text)));
            }
            Step::Call { name, args } => {
                if let Some(calls) = self.calls() {
                    calls.push(json!({"name": name, "ok": null, "result": null}));
                }
                let args = self.keep(args);
                self.set(&format!("/calls/{}", self.call_count), "args", args);
                self.call_count += 1;
                self.fields["call_count"] = self.call_count.into();
            }
            Step::Result { call, ok, value } => {
                let (call, value) = (format!("/calls/{call}"), self.keep(value));
                self.set(&call, "ok", Some(json!(ok)));
                self.set(&call, "result", value);
            }
        }
        if self.call_count > MAX_CALLS || self.calls_bytes > MAX_CALLS_BYTES {
            self.set("", "calls", None);
        }
    }

    /// Sets a key of the object at a JSON pointer, or with `None`, leaves it out.
    fn set(&mut self, pointer: &str, key: &str, value: Option<Value>) {
        let Some(object) = self.fields.pointer_mut(pointer).and_then(Value::as_object_mut) else { return };
        let path = format!("conversation{}.{key}", pointer.replace('/', "."));
        if let Some(value) = value {
            object.insert(key.to_owned(), value);
            self.cut.remove(&path);
        } else {
            object.remove(key);
            self.cut.insert(path);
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
