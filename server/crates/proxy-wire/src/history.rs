//! The messages, calls and results that a request holds. What cannot be read is passed over: the provider will refuse it.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use watchbill_policy::{conversation::Role, parse_lenient_json};

use crate::{
    Api, Call, Summary,
    fingerprint::{Fingerprint, Position, Side, both},
    reply,
};

/// Claude Code and Codex put these in the user's messages, and the user has not said them.
const CLIENTS_OWN_TEXTS: [&str; 2] = ["<system-reminder>", "<environment_context>"];

/// Something to record of a conversation.
#[derive(Debug, PartialEq)]
pub enum Entry {
    Message {
        role: Role,
        text: String,
    },
    /// `call` is missing where the request refers to an earlier reply, and does not repeat it.
    Result {
        call_id: String,
        call: Option<Call>,
        ok: bool,
        result: Value,
    },
}

enum Item<'a> {
    Message(Role, String),
    /// With its id. The rest is read only if its result is recorded.
    Call(String, &'a RawValue),
    Result {
        call_id: String,
        ok: bool,
        content: Option<&'a RawValue>,
    },
    /// Reasoning, a provider's own tool, or a reference to a stored item.
    OtherOutput,
}

/// A message, a part of one, or an item of the Responses API.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Node<'a> {
    role: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    id: Option<String>,
    #[serde(alias = "tool_call_id", alias = "tool_use_id")]
    call_id: Option<String>,
    is_error: Option<bool>,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    tool_calls: Option<Vec<&'a RawValue>>,
    function_call: Option<&'a RawValue>,
    tools: Option<&'a RawValue>,
}

fn node(raw: &RawValue) -> Node<'_> {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

pub(crate) fn list(raw: Option<&RawValue>) -> Vec<&RawValue> {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

fn string(raw: &RawValue) -> Option<String> {
    match raw.get().starts_with('"').then(|| parse_lenient_json(raw.get()))?? {
        Value::String(text) => Some(text),
        _ => None,
    }
}

pub struct History<'a> {
    api: Api,
    items: Vec<Item<'a>>,
    /// The items from here on came after the model's last reply.
    first_new: usize,
    /// The id of the first item of that reply, in the Responses API.
    pub last_reply_id: Option<String>,
    /// Lists of tools that are offered among the items.
    pub(crate) tool_lists: Vec<&'a RawValue>,
    /// Where the conversation stood after that reply.
    pub position: Option<Position>,
    input: Fingerprint,
}

impl<'a> History<'a> {
    pub(crate) fn read(api: Api, messages: Option<&'a RawValue>) -> Self {
        let mut history = Self {
            api,
            items: Vec::from_iter(messages.and_then(string).map(|text| Item::Message(Role::User, text))),
            first_new: 0,
            last_reply_id: None,
            tool_lists: Vec::new(),
            position: None,
            input: Fingerprint::default(),
        };
        let mut reply_id = None;
        for message in list(messages) {
            let was_output = history.ends_with_output();
            let id = history.add(message);
            match (was_output, history.ends_with_output()) {
                (false, true) => reply_id = id.filter(|_| api == Api::Responses),
                (true, false) => history.last_reply_id = reply_id.take(),
                _ => {}
            }
        }
        history.take_fingerprints();
        history
    }

    fn ends_with_output(&self) -> bool {
        self.items.last().is_some_and(Item::is_output)
    }

    /// Returns the message's id.
    fn add(&mut self, raw: &'a RawValue) -> Option<String> {
        let Node { role, kind, id, call_id, content, output, tool_calls, function_call, tools, .. } =
            node(raw);
        self.tool_lists.extend(tools);
        match (role.as_deref(), kind.as_deref().unwrap_or_default(), call_id) {
            (Some("user"), ..) => self.add_content(Role::User, content),
            (Some("assistant"), ..) => {
                self.items.push(Item::OtherOutput);
                self.add_content(Role::Assistant, content);
                let calls = tool_calls.into_iter().flatten().chain(function_call);
                self.items.extend(calls.map(|call| Item::Call(node(call).id.unwrap_or_default(), call)));
            }
            (Some("tool" | "function"), _, call_id) => {
                self.items.push(Item::Result { call_id: call_id.unwrap_or_default(), ok: true, content });
            }
            (Some(_), ..) => {}
            (None, kind, Some(call_id)) if kind.ends_with("_output") => {
                self.items.push(Item::Result { call_id, ok: true, content: output });
            }
            (None, _, Some(call_id)) => self.items.push(Item::Call(call_id, raw)),
            (None, "mcp_approval_response", None) => {}
            (None, _, None) => self.items.push(Item::OtherOutput),
        }
        id
    }

    fn add_content(&mut self, role: Role, content: Option<&'a RawValue>) {
        let mut texts = Vec::from_iter(content.and_then(string));
        let (mut calls, mut has_attachment) = (Vec::new(), false);
        for raw in list(content) {
            let part = node(raw);
            match (part.kind.as_deref(), part.text) {
                (Some("tool_use"), _) => calls.push(Item::Call(part.id.unwrap_or_default(), raw)),
                (Some("tool_result"), _) => self.items.push(Item::Result {
                    call_id: part.call_id.unwrap_or_default(),
                    ok: part.is_error != Some(true),
                    content: part.content,
                }),
                (_, Some(text)) => texts.extend(string(text)),
                (_, None) => has_attachment |= role == Role::User,
            }
        }
        if role == Role::User {
            texts.retain(|text| !CLIENTS_OWN_TEXTS.iter().any(|tag| text.trim_start().starts_with(tag)));
        }
        // A picture with no words is still the user's latest message.
        if has_attachment || texts.iter().any(|text| !text.is_empty() || role == Role::User) {
            self.items.push(Item::Message(role, texts.join("\n")));
        }
        self.items.extend(calls);
    }

    fn take_fingerprints(&mut self) {
        let (mut input, mut count) = (Side::default().fingerprint(), 0);
        for run in self.items.chunk_by(|one, next| one.is_output() == next.is_output()) {
            let mut side = Side::default();
            for item in run {
                match item {
                    Item::Message(_, text) => side.add_text(text),
                    Item::Call(id, _) | Item::Result { call_id: id, .. } => side.add_id(id),
                    Item::OtherOutput => {}
                }
            }
            count += run.len();
            if !run.iter().all(Item::is_output) {
                input = side.fingerprint();
            // Output at the very end is the start of the reply: the client has written it, or has kept it from a stream that broke.
            } else if count < self.items.len() {
                (self.position, self.first_new) = (Some(side.position(self.position, input)), count);
            }
        }
        self.input = input;
    }

    /// Of all the messages.
    pub fn fingerprint(&self) -> Fingerprint {
        both(self.position.map(|position| position.history).unwrap_or_default(), self.input)
    }

    pub fn has_calls(&self) -> bool {
        self.items.iter().any(|item| matches!(item, Item::Call(..)))
    }

    pub fn has_earlier_entries(&self) -> bool {
        self.items[..self.first_new]
            .iter()
            .any(|item| matches!(item, Item::Message(..) | Item::Result { .. }))
    }

    /// What came up to the model's last reply, that included.
    pub fn earlier_entries(&self) -> Vec<Entry> {
        self.entries(0..self.first_new)
    }

    /// What has come since.
    pub fn new_entries(&self) -> Vec<Entry> {
        let mut entries = self.entries(self.first_new..self.items.len());
        entries.retain(|entry| !matches!(entry, Entry::Message { role: Role::Assistant, .. }));
        entries
    }

    fn entries(&self, range: std::ops::Range<usize>) -> Vec<Entry> {
        // Providers reuse ids, so a result belongs to the nearest earlier call with its id.
        let mut calls = HashMap::new();
        let mut entries = Vec::new();
        for (place, item) in self.items[..range.end].iter().enumerate() {
            match item {
                Item::Call(id, raw) => drop(calls.insert(id, *raw)),
                _ if place < range.start => {}
                Item::Message(role, text) => entries.push(Entry::Message { role: *role, text: text.clone() }),
                Item::Result { call_id, ok, content } => {
                    let call = calls.remove(call_id).and_then(|raw| parse_lenient_json(raw.get()));
                    let (call, result) =
                        (call.map(|call| reply::read_call(self.api, &call)), result_of(*content));
                    entries.push(Entry::Result { call_id: call_id.clone(), call, ok: *ok, result });
                }
                Item::OtherOutput => {}
            }
        }
        entries
    }

    /// What is needed to say where the conversation stands after a reply.
    pub fn ending(&self) -> impl Fn(&Summary) -> Position + use<> {
        let (before, input) = (self.position, self.input);
        move |reply| {
            let mut side = Side::default();
            side.add_text(&reply.text);
            let delivered = reply.calls.iter().filter(|call| !call.is_denied());
            delivered.for_each(|call| side.add_id(&call.id));
            side.position(before, input)
        }
    }
}

impl Item<'_> {
    fn is_output(&self) -> bool {
        !matches!(self, Self::Message(Role::User, _) | Self::Result { .. })
    }
}

/// A list of parts gives its texts, and none of its images.
fn result_of(content: Option<&RawValue>) -> Value {
    let parts = Vec::from_iter(list(content).into_iter().map(node));
    if parts.first().and_then(|part| part.kind.as_ref()).is_some_and(|kind| kind.starts_with("input_")) {
        return Vec::from_iter(parts.iter().filter_map(|part| string(part.text?))).join("\n").into();
    }
    content.and_then(|raw| parse_lenient_json(raw.get())).unwrap_or_default()
}
