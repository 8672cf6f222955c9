//! A provider's reply: its text, usage and tool calls, and how it looks once those have been ruled on.
//!
//! A denied call becomes text in the same place, so no other part of a reply needs a new index.

mod chat;
mod messages;
mod responses;
mod stream;
mod whole;

use serde_json::{Map, Value};
use watchbill_policy::replace_lone_surrogates;

pub use self::{stream::StreamGate, whole::WholeReply};
use crate::{Api, DENIAL_START, estimate};

/// More than any model makes at once.
const MAX_CALLS: usize = 512;

/// Why a reply cannot be passed on. It might hold a call that has not been judged.
#[derive(Debug, PartialEq)]
pub struct Unreadable(pub &'static str);

#[derive(Clone, Debug, PartialEq)]
pub enum Ruling {
    Allow,
    /// With the arguments to give it.
    Edit(Value),
    /// With the reason.
    Deny(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// `None` if they are not JSON. Free text is `{"input": TEXT}`.
    pub args: Option<Value>,
    /// Whether all of it has come.
    pub is_whole: bool,
    pub ruling: Option<Ruling>,
}

impl Call {
    pub fn is_denied(&self) -> bool {
        matches!(self.ruling, Some(Ruling::Deny(_)))
    }

    fn edit(&self) -> Option<&Value> {
        if let Some(Ruling::Edit(args)) = &self.ruling { Some(args) } else { None }
    }

    /// The line that stands for it, if it is denied.
    fn denial(&self) -> Option<String> {
        let Some(Ruling::Deny(reason)) = &self.ruling else { return None };
        Some(format!("{DENIAL_START}the call of {}: {reason}", self.name).replace('\n', " "))
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.id, &self.name, &self.args) == (&other.id, &other.name, &other.args)
    }
}

/// What has been read of a reply.
#[derive(Debug, Default)]
pub struct Summary {
    pub id: Option<String>,
    /// The id of its first item, in the Responses API.
    pub first_item_id: Option<String>,
    pub model: Option<String>,
    pub text: String,
    /// As the provider spells it.
    pub usage: Map<String, Value>,
    /// Whether `usage` counts all of the output.
    pub has_final_usage: bool,
    /// Whether the provider has said that the reply is over.
    pub has_ended: bool,
    /// Whether it has sent an error.
    pub has_failed: bool,
    /// An estimate, from the text, reasoning and arguments that have come.
    pub output_tokens: u64,
    pub calls: Vec<Call>,
}

impl Summary {
    /// Notes the fields that a whole reply has, and that the events of a stream repeat.
    fn note(&mut self, reply: &Value) {
        for (own, key) in [(&mut self.id, "id"), (&mut self.model, "model")] {
            if own.is_none() {
                *own = reply[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
            }
        }
        let counts = reply["usage"].as_object().into_iter().flatten();
        // Some servers give 0 at the end for what they gave at the start.
        let counts = counts.filter(|(_, count)| !count.is_null() && **count != 0);
        self.usage.extend(counts.map(|(key, count)| (key.clone(), count.clone())));
    }

    fn add_text(&mut self, text: &Value) {
        self.text.push_str(text.as_str().unwrap_or_default());
        self.count_output(text);
    }

    fn count_output(&mut self, text: &Value) {
        self.output_tokens += text.as_str().map_or(0, estimate::tokens);
    }

    /// Returns its place among the calls.
    fn add_call(&mut self, call: Call) -> Result<usize, Unreadable> {
        if self.calls.len() == MAX_CALLS {
            return Err(Unreadable("it has too many tool calls"));
        }
        self.calls.push(call);
        Ok(self.calls.len() - 1)
    }

    fn complete_call(&mut self, place: usize, whole: Call) {
        self.output_tokens += whole.args.as_ref().map_or(0, |args| estimate::tokens(&args.to_string()));
        self.calls[place] = whole;
    }

    /// Adds a call that came in one piece.
    fn add_whole_call(&mut self, whole: Call) -> Result<usize, Unreadable> {
        let place = self.add_call(Call::default())?;
        self.complete_call(place, whole);
        Ok(place)
    }

    fn is_changed(&self) -> bool {
        self.calls.iter().any(|call| matches!(call.ruling, Some(Ruling::Edit(_) | Ruling::Deny(_))))
    }
}

pub(crate) fn read_call(api: Api, call: &Value) -> Call {
    match api {
        Api::Chat | Api::Embeddings => chat::read_call(call),
        Api::Responses => responses::read_call(call),
        Api::Messages => messages::read_call(call),
    }
}

fn whole_call(id: &Value, name: &str, args: Option<Value>) -> Call {
    Call { id: text(id).to_owned(), name: name.to_owned(), args, is_whole: true, ruling: None }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn items_mut<'a>(value: &'a mut Value, key: &str) -> &'a mut [Value] {
    value.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Indexing would panic on anything but an object.
fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    if let Some(fields) = object.as_object_mut() {
        fields.insert(key.to_owned(), value.into());
    }
}

/// Arguments come as JSON in text, or from some servers as they are. No text is no arguments.
fn read_arguments(arguments: &Value) -> Option<Value> {
    match arguments {
        Value::String(text) if !text.trim().is_empty() => {
            serde_json::from_str(&replace_lone_surrogates(text)).ok()
        }
        Value::String(_) | Value::Null => Some(Map::new().into()),
        given => Some(given.clone()),
    }
}

/// The free text of a custom tool's call.
fn custom_input(args: &Value) -> String {
    args["input"].as_str().map_or_else(|| args.to_string(), str::to_owned)
}
