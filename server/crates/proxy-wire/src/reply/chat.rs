//! Replies of OpenAI's chat completions.

use serde_json::{Value, json};

use super::{
    Call, Summary, Unreadable, custom_input, items, items_mut, read_arguments, set,
    stream::{Dialect, Wait},
    text, whole_call,
};

/// The form from before there could be several calls.
const OLDER_FORM: &str = "function_call";

pub(super) fn read_call(call: &Value) -> Call {
    match call.get("custom").filter(|custom| custom.is_object() && !call["function"].is_object()) {
        Some(custom) => {
            whole_call(&call["id"], text(&custom["name"]), Some(json!({"input": custom["input"]})))
        }
        None => {
            let function = call.get("function").unwrap_or(call);
            whole_call(&call["id"], text(&function["name"]), read_arguments(&function["arguments"]))
        }
    }
}

/// The calls of a message, or their pieces in a delta, each with whether it is in the older form.
fn calls_in(message: &Value) -> Result<Vec<(&Value, bool)>, Unreadable> {
    if !message["tool_calls"].is_array() && !message["tool_calls"].is_null() {
        return Err(Unreadable("its `tool_calls` are not a list"));
    }
    // Some servers put an empty one in every message.
    let is_empty =
        |call: &Value| ["name", "arguments"].iter().all(|key| call[key].is_null() || call[key] == "");
    let older = Some(&message[OLDER_FORM]).filter(|call| !is_empty(call)).map(|call| (call, true));
    Ok(items(&message["tool_calls"]).iter().map(|call| (call, false)).chain(older).collect())
}

fn choices(reply: &Value) -> Result<&[Value], Unreadable> {
    match &reply["choices"] {
        Value::Null | Value::Array(_) => Ok(items(&reply["choices"])),
        _ => Err(Unreadable("its `choices` are not a list")),
    }
}

fn take_calls(message: &mut Value) -> Vec<(Value, bool)> {
    let calls = Vec::from_iter(
        calls_in(message).into_iter().flatten().map(|(call, is_older)| (call.clone(), is_older)),
    );
    if let Some(fields) = message.as_object_mut() {
        fields.retain(|key, _| key != "tool_calls" && key != OLDER_FORM);
    }
    calls
}

fn put_call(message: &mut Value, mut json: Value, is_older: bool, call: &Call) {
    if let Some(args) = call.edit() {
        match (json["function"].is_object(), json["custom"].is_object()) {
            (true, _) => set(&mut json["function"], "arguments", args.to_string()),
            (false, true) => set(&mut json["custom"], "input", custom_input(args)),
            (false, false) => set(&mut json, "arguments", args.to_string()),
        }
    }
    match message.get_mut("tool_calls").and_then(Value::as_array_mut) {
        _ if is_older => set(message, OLDER_FORM, json),
        Some(calls) => calls.push(json),
        None => set(message, "tool_calls", vec![json]),
    }
}

fn stop_for_lack_of_calls(choice: &mut Value) {
    if ["tool_calls", OLDER_FORM].contains(&text(&choice["finish_reason"])) {
        set(choice, "finish_reason", "stop");
    }
}

pub(super) fn read_whole(reply: &Value, summary: &mut Summary) -> Result<(), Unreadable> {
    summary.add_text(&reply["choices"][0]["message"]["content"]);
    for choice in choices(reply)? {
        for (call, _) in calls_in(&choice["message"])? {
            summary.add_whole_call(read_call(call))?;
        }
    }
    Ok(())
}

pub(super) fn rewrite_whole(reply: &mut Value, calls: &[Call]) {
    let mut calls = calls.iter();
    for choice in items_mut(reply, "choices") {
        let Some(message) = choice.get_mut("message") else { continue };
        let mut lines =
            Vec::from_iter(message["content"].as_str().filter(|own| !own.is_empty()).map(str::to_owned));
        let mut has_calls = false;
        for ((json, is_older), call) in take_calls(message).into_iter().zip(calls.by_ref()) {
            match call.denial() {
                Some(denial) => {
                    lines.push(denial);
                    set(message, "content", lines.join("\n\n"));
                }
                None => put_call(message, json, is_older, call),
            }
            has_calls |= !call.is_denied();
        }
        if !has_calls {
            stop_for_lack_of_calls(choice);
        }
    }
}

/// A call as its pieces have built it.
struct Pieces {
    choice: u64,
    index: Value,
    is_older: bool,
    json: Value,
    /// A rewritten stream gives the whole call in place of this piece.
    first: Option<Value>,
}

/// A call's pieces may lie between another's, so no call is whole before its choice has finished.
#[derive(Default)]
pub(super) struct Stream {
    /// In the order of the summary's calls.
    calls: Vec<Pieces>,
}

/// Adds a later piece to a call. Arguments are joined, and so is a name that is not simply repeated.
fn merge(call: &mut Value, piece: &Value) {
    let Some((fields, more)) = call.as_object_mut().zip(piece.as_object()) else { return };
    for (key, value) in more {
        match (key.as_str(), fields.get_mut(key), value) {
            (_, _, Value::Null) => {}
            ("arguments" | "input", Some(Value::String(own)), Value::String(more)) => own.push_str(more),
            ("name", Some(Value::String(own)), Value::String(more)) if own != more => own.push_str(more),
            (_, Some(own @ Value::Object(_)), Value::Object(_)) => merge(own, value),
            (_, Some(own), Value::String(more)) if more.is_empty() && !own.is_null() => {}
            _ => drop(fields.insert(key.clone(), value.clone())),
        }
    }
}

/// Some servers give every call the same index or none, and the same id or none.
fn begins_another(call: &Value, piece: &Value) -> bool {
    let part = |call: &'_ Value, key: &str| [&call["function"][key], &call["custom"][key]].map(text).concat();
    let name = part(piece, "name");
    if name.is_empty() || part(call, "name").is_empty() {
        return false;
    }
    let has_other_id = ![text(&call["id"]), ""].contains(&text(&piece["id"]));
    let is_a_start = piece["index"].is_null() || piece["id"].is_string() || piece["type"].is_string();
    let starts_arguments = part(piece, "arguments").starts_with('{');
    has_other_id
        || (is_a_start && name != part(call, "name"))
        || (starts_arguments
            && serde_json::from_str::<serde::de::IgnoredAny>(text(&call["function"]["arguments"])).is_ok())
}

impl Stream {
    fn add_piece(
        &mut self,
        choice: u64,
        piece: &Value,
        is_older: bool,
        reply: &mut Summary,
    ) -> Result<(), Unreadable> {
        let index = &piece["index"];
        let latest = self
            .calls
            .iter()
            .rposition(|call| (call.choice, &call.index, call.is_older) == (choice, index, is_older));
        match latest.filter(|place| !begins_another(&self.calls[*place].json, piece)) {
            _ if !piece.is_object() => return Err(Unreadable("a tool call is not an object")),
            Some(place) if reply.calls[place].is_whole => {
                return Err(Unreadable("a tool call went on after its end"));
            }
            Some(place) => merge(&mut self.calls[place].json, piece),
            None => {
                reply.add_call(Call::default())?;
                self.calls.push(Pieces {
                    choice,
                    index: index.clone(),
                    is_older,
                    json: piece.clone(),
                    first: Some(piece.clone()),
                });
            }
        }
        Ok(())
    }

    fn complete(&self, choice: Option<u64>, reply: &mut Summary) {
        for (place, call) in self.calls.iter().enumerate() {
            if !reply.calls[place].is_whole && choice.is_none_or(|choice| choice == call.choice) {
                reply.complete_call(place, read_call(&call.json));
            }
        }
    }

    /// Replaces the pieces in a delta: a call's first by the whole call or its denial, and the others by nothing.
    fn give_calls(&mut self, choice: u64, delta: &mut Value, reply: &Summary) {
        let taken = take_calls(delta);
        let of_choice = self.calls.iter_mut().zip(&reply.calls).filter(|(pieces, _)| pieces.choice == choice);
        let (mut index, mut has_text) = (0, !reply.text.is_empty());
        for (pieces, call) in of_choice {
            let is_here =
                pieces.first.take_if(|first| taken.iter().any(|(piece, _)| piece == first)).is_some();
            match call.denial() {
                _ if !is_here => has_text |= call.is_denied(),
                Some(denial) => {
                    let gap = if std::mem::replace(&mut has_text, true) { "\n" } else { "" };
                    set(delta, "content", format!("{}{gap}{denial}\n", text(&delta["content"])));
                }
                None => {
                    let mut json = pieces.json.clone();
                    if !pieces.is_older {
                        set(&mut json, "index", index);
                    }
                    put_call(delta, json, pieces.is_older, call);
                }
            }
            index += u64::from(!call.is_denied());
        }
    }
}

fn number(choice: &Value) -> u64 {
    choice["index"].as_u64().unwrap_or_default()
}

impl Dialect for Stream {
    fn read(&mut self, chunk: &Value, reply: &mut Summary) -> Result<Wait, Unreadable> {
        reply.note(chunk);
        let mut wait = Wait::Nothing;
        for choice in choices(chunk)? {
            let delta = &choice["delta"];
            if !calls_in(&choice["message"])?.is_empty() {
                return Err(Unreadable("it has a tool call outside a delta"));
            }
            if number(choice) == 0 {
                reply.add_text(&delta["content"])
            } else {
                reply.count_output(&delta["content"])
            }
            ["reasoning_content", "reasoning"].into_iter().for_each(|key| reply.count_output(&delta[key]));
            for (piece, is_older) in calls_in(delta)? {
                self.add_piece(number(choice), piece, is_older, reply)?;
                wait = Wait::AllCalls;
            }
            if !text(&choice["finish_reason"]).is_empty() {
                self.complete(Some(number(choice)), reply);
                (wait, reply.has_ended) = (Wait::AllCalls, true);
            }
        }
        // Some servers send a running count with each chunk.
        // Groq and Moonshot put the count in places of their own.
        let holders = [chunk, &chunk["x_groq"], &chunk["choices"][0]];
        holders[1..].iter().for_each(|holder| reply.note(holder));
        let is_final = reply.has_ended && holders.iter().any(|holder| holder["usage"].is_object());
        reply.has_final_usage |= is_final;
        Ok(if is_final { Wait::AllCalls } else { wait })
    }

    fn complete_calls(&mut self, reply: &mut Summary) {
        self.complete(None, reply);
        reply.has_final_usage |= !reply.usage.is_empty();
    }

    fn rewrite(&mut self, mut chunk: Value, wait: Wait, reply: &Summary) -> Option<Vec<Value>> {
        if wait == Wait::Nothing {
            return None;
        }
        for choice in items_mut(&mut chunk, "choices") {
            let number = number(choice);
            if let Some(delta) = choice.get_mut("delta") {
                self.give_calls(number, delta, reply);
            }
            if self
                .calls
                .iter()
                .zip(&reply.calls)
                .all(|(pieces, call)| pieces.choice != number || call.is_denied())
            {
                stop_for_lack_of_calls(choice);
            }
        }
        Some(vec![chunk])
    }
}
