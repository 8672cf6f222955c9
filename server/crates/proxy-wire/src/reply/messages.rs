//! Replies of Anthropic's Messages API.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Call, Summary, Unreadable, items, items_mut, read_arguments, set,
    stream::{Dialect, Wait},
    text, whole_call,
};

/// The provider has already run a `server_tool_use` or an `mcp_tool_use`.
fn is_call(block: &Value) -> bool {
    block["type"] == "tool_use"
}

pub(super) fn read_call(block: &Value) -> Call {
    whole_call(&block["id"], text(&block["name"]), read_arguments(&block["input"]))
}

pub(super) fn read_whole(message: &Value, summary: &mut Summary) -> Result<(), Unreadable> {
    for block in items(&message["content"]) {
        summary.add_text(&block["text"]);
        if is_call(block) {
            summary.add_whole_call(read_call(block))?;
        }
    }
    Ok(())
}

fn stop_for_lack_of_calls(message: &mut Value, calls: &[Call]) {
    if message["stop_reason"] == "tool_use" && calls.iter().all(Call::is_denied) {
        set(message, "stop_reason", "end_turn");
    }
}

pub(super) fn rewrite_whole(message: &mut Value, calls: &[Call]) {
    for (block, call) in items_mut(message, "content").iter_mut().filter(|block| is_call(block)).zip(calls) {
        if let Some(denial) = call.denial() {
            *block = json!({"type": "text", "text": format!("\n{denial}\n")});
        } else if let Some(args) = call.edit() {
            set(block, "input", args.clone());
        }
    }
    stop_for_lack_of_calls(message, calls);
}

struct Block {
    /// Among the summary's calls.
    place: usize,
    start: Value,
    input: String,
}

#[derive(Default)]
pub(super) struct Stream {
    /// Those that are calls, by their index.
    blocks: HashMap<u64, Block>,
    has_started: bool,
}

impl Block {
    fn complete(&self, reply: &mut Summary) {
        let mut call = read_call(&self.start);
        if !self.input.is_empty() {
            // Clients differ on what an input means that is given both at the start and in pieces.
            call.args =
                call.args.filter(|args| *args == json!({})).and(read_arguments(&self.input.as_str().into()));
        }
        if !reply.calls[self.place].is_whole {
            reply.complete_call(self.place, call);
        }
    }
}

impl Dialect for Stream {
    fn read(&mut self, event: &Value, reply: &mut Summary) -> Result<Wait, Unreadable> {
        let index = event["index"].as_u64();
        let (kind, delta) = (text(&event["type"]), &event["delta"]);
        let is_start = kind == "message_start";
        if is_start && (std::mem::replace(&mut self.has_started, true) || !reply.calls.is_empty()) {
            return Err(Unreadable("it starts twice"));
        }
        match (kind, index.and_then(|index| self.blocks.get_mut(&index))) {
            ("message_start", _) => {
                reply.note(&event["message"]);
                read_whole(&event["message"], reply)
                    .map(|()| if reply.calls.is_empty() { Wait::Nothing } else { Wait::AllCalls })
            }
            ("message_delta", _) => {
                reply.note(event);
                reply.has_final_usage |= event["usage"].is_object();
                self.complete_calls(reply);
                Ok(Wait::AllCalls)
            }
            ("message_stop", _) => Ok(Wait::End),
            ("content_block_stop", Some(block)) => {
                block.complete(reply);
                Ok(Wait::Call(block.place))
            }
            ("content_block_delta", Some(block)) if !reply.calls[block.place].is_whole => {
                block.input.push_str(text(&delta["partial_json"]));
                Ok(Wait::Call(block.place))
            }
            (_, Some(_)) => Err(Unreadable("a tool call went on after its end")),
            ("content_block_start", None) if is_call(&event["content_block"]) => {
                let index = index.ok_or(Unreadable("a tool call has no index"))?;
                let place = reply.add_call(Call::default())?;
                self.blocks.insert(
                    index,
                    Block { place, start: event["content_block"].clone(), input: String::new() },
                );
                Ok(Wait::Call(place))
            }
            ("content_block_delta", None) if index.is_none() => Err(Unreadable("a delta has no index")),
            _ => {
                [&event["content_block"]["text"], &delta["text"]]
                    .into_iter()
                    .for_each(|piece| reply.add_text(piece));
                reply.count_output(&delta["thinking"]);
                Ok(Wait::Nothing)
            }
        }
    }

    fn complete_calls(&mut self, reply: &mut Summary) {
        self.blocks.values().for_each(|block| block.complete(reply));
    }

    fn rewrite(&mut self, mut event: Value, wait: Wait, reply: &Summary) -> Option<Vec<Value>> {
        let Wait::Call(place) = wait else {
            match text(&event["type"]) {
                "message_start" => rewrite_whole(event.get_mut("message")?, &reply.calls),
                "message_delta" => stop_for_lack_of_calls(event.get_mut("delta")?, &reply.calls),
                _ => return None,
            }
            return Some(vec![event]);
        };
        let call = &reply.calls[place];
        let (block, delta) = match (call.denial(), call.edit()) {
            (None, None) => return None,
            _ if event["type"] != "content_block_start" => return Some(Vec::new()),
            (Some(denial), _) => (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": format!("\n{denial}\n")}),
            ),
            (None, Some(args)) => {
                let mut block = event["content_block"].take();
                set(&mut block, "input", json!({}));
                (block, json!({"type": "input_json_delta", "partial_json": args.to_string()}))
            }
        };
        let index = &event["index"];
        Some(vec![
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ])
    }
}
