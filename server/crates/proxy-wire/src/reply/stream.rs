//! Passes a streamed reply on frame by frame, and keeps back the frames of each tool call until it has been ruled on.

use std::collections::VecDeque;

use serde_json::{Value, json};
use watchbill_policy::parse_lenient_json;

use super::{Summary, Unreadable, chat, messages, responses, set};
use crate::{Api, sse};

const MAX_KEPT_BYTES: usize = 64 << 20;

/// What must happen before a frame may go to the client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wait {
    Nothing,
    /// A ruling on the call at this place.
    Call(usize),
    /// Rulings on all the calls so far.
    AllCalls,
    /// Those, and [`StreamGate::finish`]. A client takes this frame for the end.
    End,
}

/// How one API streams.
pub(super) trait Dialect: Send {
    fn read(&mut self, event: &Value, reply: &mut Summary) -> Result<Wait, Unreadable>;

    /// The provider has said that nothing more will come.
    fn complete_calls(&mut self, reply: &mut Summary);

    /// The events that stand for one, or `None` if it stays as it is. Called only once a call has been changed.
    fn rewrite(&mut self, event: Value, wait: Wait, reply: &Summary) -> Option<Vec<Value>>;
}

struct Frame {
    bytes: Vec<u8>,
    wait: Wait,
    is_error: bool,
}

pub struct StreamGate {
    api: Api,
    dialect: Box<dyn Dialect>,
    splitter: sse::Splitter,
    kept: VecDeque<Frame>,
    kept_bytes: usize,
    hides_usage: bool,
    is_finished: bool,
    pub summary: Summary,
}

fn event_of(fields: sse::Fields) -> Option<Value> {
    let mut event = parse_lenient_json(&fields.data).filter(Value::is_object)?;
    if let Some(name) = fields.event.filter(|_| event["type"].is_null() && event["choices"].is_null()) {
        set(&mut event, "type", name);
    }
    Some(event)
}

impl StreamGate {
    /// With `hides_usage`, the chunk of a chat completion that has only the usage is left out.
    pub fn new(api: Api, hides_usage: bool) -> Self {
        let dialect: Box<dyn Dialect> = match api {
            Api::Chat | Api::Embeddings => Box::<chat::Stream>::default(),
            Api::Responses => Box::<responses::Stream>::default(),
            Api::Messages => Box::<messages::Stream>::default(),
        };
        let (splitter, kept, summary) = Default::default();
        Self { api, dialect, splitter, kept, kept_bytes: 0, hides_usage, is_finished: false, summary }
    }

    /// After an error, push nothing more.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Unreadable> {
        self.splitter.push(bytes).into_iter().try_for_each(|frame| self.read(frame))?;
        let held = self.kept_bytes + self.splitter.pending_bytes() + self.summary.text.len();
        if held > MAX_KEPT_BYTES { Err(Unreadable("it is too large")) } else { Ok(()) }
    }

    /// The provider has closed the stream.
    pub fn close(&mut self) -> Result<(), Unreadable> {
        let rest = self.splitter.take_rest();
        self.read(rest).map_err(|_| Unreadable("it broke off"))?;
        if self.summary.calls.iter().all(|call| call.is_whole) {
            Ok(())
        } else {
            Err(Unreadable("it broke off"))
        }
    }

    fn read(&mut self, bytes: Vec<u8>) -> Result<(), Unreadable> {
        let fields = sse::fields(&bytes);
        let mut is_error = false;
        let wait = match fields.data.trim() {
            _ if fields.has_stray_json => return Err(Unreadable("it is not a stream of events")),
            "" => Wait::Nothing,
            "[DONE]" => Wait::End,
            _ => {
                let event = event_of(fields).ok_or(Unreadable("one of its events is not a JSON object"))?;
                is_error = event["type"] == "error" || !event["error"].is_null();
                let wait = self.dialect.read(&event, &mut self.summary)?;
                let is_only_usage = event["usage"].is_object() && event["choices"] == json!([]);
                if self.hides_usage && is_only_usage && !is_error {
                    return Ok(());
                }
                wait
            }
        };
        self.summary.has_failed |= is_error;
        if wait == Wait::End {
            self.summary.has_ended = true;
            self.dialect.complete_calls(&mut self.summary);
        }
        self.kept_bytes += bytes.len();
        self.kept.push_back(Frame { bytes, wait, is_error });
        Ok(())
    }

    /// Lets the last frames go. With `fault`, the calls that have no ruling are dropped, and the client gets an error.
    pub fn finish(&mut self, fault: Option<&str>, out: &mut Vec<u8>) {
        self.is_finished = fault.is_none();
        self.take_ready(out);
        let Some(message) = fault else { return };
        if self.summary.has_failed {
            self.kept.iter().filter(|frame| frame.is_error).for_each(|frame| out.extend(&frame.bytes));
            return;
        }
        let mut error = self.api.error(502, "server_error", message);
        if self.api == Api::Responses {
            error = json!({"type": "error", "code": "server_error", "message": message, "param": null, "sequence_number": 0, "error": error["error"]});
        }
        sse::write(&error, out);
    }

    /// Adds to `out` the frames that wait for nothing more.
    pub fn take_ready(&mut self, out: &mut Vec<u8>) {
        if self.kept.is_empty() {
            return;
        }
        let calls = &self.summary.calls;
        let (are_all_ruled, is_changed) =
            (calls.iter().all(|call| call.ruling.is_some()), self.summary.is_changed());
        let is_ready = |frame: &mut Frame| match frame.wait {
            Wait::Nothing => true,
            Wait::Call(place) => calls[place].ruling.is_some(),
            Wait::AllCalls => are_all_ruled,
            Wait::End => are_all_ruled && self.is_finished,
        };
        while let Some(frame) = self.kept.pop_front_if(is_ready) {
            self.kept_bytes -= frame.bytes.len();
            let event = is_changed.then(|| event_of(sse::fields(&frame.bytes))).flatten();
            match event.and_then(|event| self.dialect.rewrite(event, frame.wait, &self.summary)) {
                Some(events) => events.iter().for_each(|event| sse::write(event, out)),
                None => out.extend(frame.bytes),
            }
        }
    }

    /// Call while a call waits for a person. Adds to `out` the later text that may come before it. Only in a chat
    /// completion is there any, since the other APIs number their parts.
    pub fn take_text_behind_calls(&mut self, out: &mut Vec<u8>) {
        self.take_ready(out);
        if self.api == Api::Chat {
            let is_text = |frame: &Frame| frame.wait == Wait::Nothing && !frame.is_error;
            let before = out.len();
            self.kept.iter().filter(|frame| is_text(frame)).for_each(|frame| out.extend(&frame.bytes));
            self.kept.retain(|frame| !is_text(frame));
            self.kept_bytes -= out.len() - before;
        }
    }

    pub fn has_last_frame(&self) -> bool {
        self.kept.iter().rev().take(2).any(|frame| frame.wait == Wait::End)
    }

    pub fn is_keeping_frames(&self) -> bool {
        !self.kept.is_empty()
    }

    /// Bytes that clients pass over.
    pub fn keep_alive(&self) -> &'static [u8] {
        match self.api {
            Api::Messages => b"event: ping\ndata: {\"type\": \"ping\"}\n\n",
            // Codex's timer runs on through comments.
            Api::Responses => b"event: keepalive\ndata: {\"type\":\"keepalive\"}\n\n",
            Api::Chat | Api::Embeddings => b": waiting\n\n",
        }
    }
}
