//! Replies of OpenAI's Responses API.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Call, MAX_CALLS, Summary, Unreadable, custom_input, items, items_mut, read_arguments, set,
    stream::{Dialect, Wait},
    text, whole_call,
};
use crate::DENIAL_ITEM_PREFIX;

const ENDINGS: [&str; 3] = ["response.completed", "response.incomplete", "response.failed"];
/// Where each kind of call has its arguments.
const ARGUMENT_KEYS: [&str; 5] = ["arguments", "input", "action", "actions", "operation"];

/// A call that the client is to make has an id to answer it by. The provider has already made any other.
fn is_call(item: &Value) -> bool {
    let kind = text(&item["type"]);
    ["function_call", "custom_tool_call", "mcp_approval_request"].contains(&kind)
        || (kind.ends_with("_call") && item["call_id"].is_string() && item["execution"] != "server")
}

fn argument_key(item: &Value) -> &'static str {
    let usual = if item["type"] == "custom_tool_call" { "input" } else { "arguments" };
    [usual].into_iter().chain(ARGUMENT_KEYS).find(|key| !item[key].is_null()).unwrap_or(usual)
}

pub(super) fn read_call(item: &Value) -> Call {
    let args = match argument_key(item) {
        "input" => Some(json!({"input": item["input"]})),
        key => read_arguments(&item[key]),
    };
    let name = item["name"].as_str().unwrap_or_else(|| text(&item["type"]).trim_end_matches("_call"));
    let id = if item["call_id"].is_string() { &item["call_id"] } else { &item["id"] };
    match text(&item["namespace"]).trim_end_matches('_') {
        "" | "functions" => whole_call(id, name, args),
        namespace => whole_call(id, &format!("{namespace}__{name}"), args),
    }
}

fn rewrite_item(item: &mut Value, call: &Call) {
    if let Some(denial) = call.denial() {
        let part = json!({"type": "output_text", "text": format!("\n{denial}\n"), "annotations": [], "logprobs": []});
        let id = format!("{DENIAL_ITEM_PREFIX}{}", call.id);
        *item = json!({"id": id, "type": "message", "role": "assistant", "status": "completed", "content": [part]});
    } else if let Some(args) = call.edit() {
        match argument_key(item) {
            "input" => set(item, "input", custom_input(args)),
            key if item[key].is_string() || item[key].is_null() => set(item, key, args.to_string()),
            key => set(item, key, args.clone()),
        }
    }
}

fn note_first_item(item: &Value, summary: &mut Summary) {
    summary.first_item_id = summary.first_item_id.take().or(item["id"].as_str().map(str::to_owned));
}

fn texts(response: &Value) -> impl Iterator<Item = &Value> {
    let messages = items(&response["output"]).iter().filter(|item| item["type"] == "message");
    messages.flat_map(|item| items(&item["content"])).map(|part| &part["text"])
}

pub(super) fn read_whole(response: &Value, summary: &mut Summary) -> Result<(), Unreadable> {
    note_first_item(&response["output"][0], summary);
    texts(response).for_each(|piece| summary.add_text(piece));
    let mut calls = items(&response["output"]).iter().filter(|item| is_call(item));
    calls.try_for_each(|item| summary.add_whole_call(read_call(item)).map(drop))
}

pub(super) fn rewrite_whole(response: &mut Value, calls: &[Call]) {
    let found = items_mut(response, "output").iter_mut().filter(|item| is_call(item));
    found.zip(calls).for_each(|(item, call)| rewrite_item(item, call));
    refresh_text(response);
}

/// Some servers give all the text once more.
fn refresh_text(response: &mut Value) {
    if response["output_text"].is_string() {
        set(response, "output_text", String::from_iter(texts(response).map(text)));
    }
}

/// The calls of a response that an event repeats, each with its place among those that have been streamed.
fn known_calls(response: &Value, streamed: &[Call]) -> Vec<(Call, Option<usize>)> {
    let mut found: Vec<(Call, Option<usize>)> = Vec::new();
    for call in
        items(&response["output"]).iter().filter(|item| is_call(item)).map(read_call).take(MAX_CALLS + 1)
    {
        let mut free =
            (0..streamed.len()).filter(|place| found.iter().all(|(_, taken)| *taken != Some(*place)));
        let is_refused_already = |other: &Call| other.id == call.id && other.is_whole && other.args.is_none();
        let place =
            free.find(|place| streamed[*place].is_same(&call) || is_refused_already(&streamed[*place]));
        found.push((call, place));
    }
    found
}

struct Item {
    /// Among the summary's calls.
    place: usize,
    /// As it was added, and later as it was done.
    json: Value,
    deltas: String,
    /// What the event that ends the arguments gave.
    told: Option<String>,
}

#[derive(Default)]
pub(super) struct Stream {
    /// Those that are calls, by their index in the output.
    calls: HashMap<u64, Item>,
    /// Set once events have been added or dropped.
    next_number: Option<u64>,
}

impl Item {
    /// Clients take the arguments from different events, so all of those must agree.
    fn complete(&mut self, done: &Value, reply: &mut Summary) {
        let mut call = read_call(done);
        let with_arguments = |arguments: &str| {
            let mut item = done.clone();
            set(&mut item, argument_key(done), arguments);
            read_call(&item).args
        };
        let streamed = format!("{}{}", text(&self.json[argument_key(done)]), self.deltas);
        let mut others = self.told.iter().chain([&streamed]).filter(|arguments| !arguments.is_empty());
        let is_streamed_as_text = done[argument_key(done)].is_string();
        if (is_streamed_as_text && others.any(|arguments| with_arguments(arguments) != call.args))
            || !["", text(&done["name"])].contains(&text(&self.json["name"]))
        {
            call.args = None;
        }
        self.json = done.clone();
        reply.complete_call(self.place, call);
    }
}

impl Stream {
    fn read_response(&mut self, response: &Value, reply: &mut Summary) -> Result<(), Unreadable> {
        reply.note(response);
        for (index, item) in (0..).zip(items(&response["output"])).filter(|(_, item)| is_call(item)) {
            if let Some(open) = self.calls.get_mut(&index).filter(|open| !reply.calls[open.place].is_whole) {
                open.complete(item, reply);
            }
        }
        for (call, place) in known_calls(response, &reply.calls) {
            place.map_or_else(|| reply.add_whole_call(call), Ok)?;
        }
        Ok(())
    }

    /// The events of an item, with all of its text or arguments in one delta.
    fn events_of(index: &Value, item: &Value) -> Vec<Value> {
        let event = |kind: &str, mut fields: Value| {
            set(&mut fields, "type", format!("response.{kind}"));
            if !index.is_null() {
                set(&mut fields, "output_index", index.clone());
            }
            if fields["item"].is_null() {
                set(&mut fields, "item_id", item.get("id").unwrap_or(&item["call_id"]).clone());
            }
            fields
        };
        let mut added = item.clone();
        set(&mut added, "status", "in_progress");
        let between = match (text(&item["type"]), argument_key(item)) {
            ("message", _) => {
                set(&mut added, "content", json!([]));
                let (part, words) = (&item["content"][0], &item["content"][0]["text"]);
                let empty = json!({"type": "output_text", "text": "", "annotations": [], "logprobs": []});
                vec![
                    event("content_part.added", json!({"content_index": 0, "part": empty})),
                    event("output_text.delta", json!({"content_index": 0, "delta": words, "logprobs": []})),
                    event("output_text.done", json!({"content_index": 0, "text": words, "logprobs": []})),
                    event("content_part.done", json!({"content_index": 0, "part": part})),
                ]
            }
            (kind @ ("function_call" | "custom_tool_call"), key) => {
                set(&mut added, key, "");
                vec![
                    event(&format!("{kind}_{key}.delta"), json!({"delta": item[key]})),
                    event(&format!("{kind}_{key}.done"), json!({key: item[key], "name": item["name"]})),
                ]
            }
            _ => Vec::new(),
        };
        let (first, last) = (
            event("output_item.added", json!({"item": added})),
            event("output_item.done", json!({"item": item})),
        );
        [first].into_iter().chain(between).chain([last]).collect()
    }
}

impl Dialect for Stream {
    fn read(&mut self, event: &Value, reply: &mut Summary) -> Result<Wait, Unreadable> {
        let (kind, item) = (text(&event["type"]), &event["item"]);
        if event["response"].is_object() {
            self.read_response(&event["response"], reply)?;
            let is_end = ENDINGS.contains(&kind);
            reply.has_failed |= kind == "response.failed";
            reply.has_final_usage |= is_end && event["response"]["usage"].is_object();
            return Ok(match items(&event["response"]["output"]).iter().any(is_call) {
                _ if is_end => Wait::End,
                true => Wait::AllCalls,
                false => Wait::Nothing,
            });
        }
        note_first_item(item, reply);
        let is_of_call = is_call(item)
            || kind.starts_with("response.function_call")
            || kind.starts_with("response.custom_tool");
        let ids = [&event["item_id"], &item["id"], &item["call_id"]];
        let is_named = |call: &Item| {
            ["id", "call_id"].iter().any(|key| call.json[key].is_string() && ids.contains(&&call.json[key]))
        };
        let by_id = || self.calls.iter().find(|(_, call)| is_named(call));
        let index = event["output_index"].as_u64().or_else(|| by_id().map(|(index, _)| *index));
        // Some servers give no index.
        let index = index.or(is_call(item).then(|| u64::MAX - self.calls.len() as u64));
        if let Some(index) = index.filter(|index| is_call(item) && !self.calls.contains_key(index)) {
            let json = if kind == "response.output_item.done" { json!({}) } else { item.clone() };
            self.calls.insert(
                index,
                Item { place: reply.add_call(Call::default())?, json, deltas: String::new(), told: None },
            );
        }
        let Some(call) = index.and_then(|index| self.calls.get_mut(&index)) else {
            if kind == "response.output_text.delta" {
                reply.add_text(&event["delta"])
            } else {
                reply.count_output(&event["delta"])
            }
            return if is_of_call {
                Err(Unreadable("it has arguments of no tool call"))
            } else {
                Ok(Wait::Nothing)
            };
        };
        if reply.calls[call.place].is_whole {
            return Err(Unreadable("a tool call went on after its end"));
        }
        call.deltas.push_str(text(&event["delta"]));
        call.told =
            event["arguments"].as_str().or(event["input"].as_str()).map(str::to_owned).or(call.told.take());
        if kind == "response.output_item.done" {
            call.complete(item, reply);
        }
        Ok(Wait::Call(call.place))
    }

    fn complete_calls(&mut self, reply: &mut Summary) {
        for call in self.calls.values() {
            if !reply.calls[call.place].is_whole {
                reply.complete_call(call.place, Call { args: None, ..read_call(&call.json) });
            }
        }
    }

    fn rewrite(&mut self, mut event: Value, wait: Wait, reply: &Summary) -> Option<Vec<Value>> {
        let own_number = event["sequence_number"].as_u64();
        let changed = |place: &usize| reply.calls[*place].is_denied() || reply.calls[*place].edit().is_some();
        let mut events = match wait {
            Wait::Call(place) if changed(&place) => {
                let mut item = self.calls.values_mut().find(|call| call.place == place)?.json.take();
                if item.is_null() {
                    return Some(Vec::new());
                }
                rewrite_item(&mut item, &reply.calls[place]);
                self.next_number = self.next_number.or(own_number);
                Self::events_of(&event["output_index"], &item)
            }
            _ if items(&event["response"]["output"]).iter().any(is_call) => {
                let places = known_calls(&event["response"], &reply.calls).into_iter();
                let calls = Vec::from_iter(
                    places.map(|(call, place)| place.map_or(call, |place| reply.calls[place].clone())),
                );
                rewrite_whole(&mut event["response"], &calls);
                vec![event]
            }
            _ => own_number.and(self.next_number).map(|_| vec![event])?,
        };
        if let Some(next) = &mut self.next_number {
            for event in &mut events {
                set(event, "sequence_number", *next);
                *next = next.saturating_add(1);
            }
        }
        Some(events)
    }
}
