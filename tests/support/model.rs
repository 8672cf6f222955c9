//! A scripted model behind the chat completions API. Like a strict provider, it refuses a request
//! that is malformed.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use super::{Received, Receiver, Script, text};

pub fn completion(message: Value) -> Script {
    Script::body(
        json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}),
    )
}

pub fn says(text: impl Into<String>) -> Script {
    completion(json!({"content": text.into(), "tool_calls": []}))
}

pub fn says_json(value: Value) -> Script {
    says(value.to_string())
}

/// Every turn numbers its calls from `call_0`, as some servers do.
pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Script {
    let call = |(place, (name, arguments)): (usize, (&str, Value))| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        json!({"id": format!("call_{place}"), "type": "function", "function": {"name": name, "arguments": arguments}})
    };
    completion(
        json!({"content": null, "tool_calls": calls.into_iter().enumerate().map(call).collect::<Value>()}),
    )
}

pub fn delegates(agent: &str, task: &str) -> Script {
    calls([(&*format!("delegate_to_{agent}"), json!({"task": task}))])
}

/// Who a request is for, by its system prompt: a purpose, or the name of an agent or supervisor.
pub fn speaker(request: &Value) -> String {
    let system = text(&request["messages"][0]["content"]);
    let purposes = [
        ("Make a plan", "plan"),
        ("You decide whether", "judge"),
        ("Score how well", "score"),
        ("Score the answer", "review"),
    ];
    if let Some((_, purpose)) = purposes.iter().find(|(mark, _)| system.contains(mark)) {
        return (*purpose).to_owned();
    }
    let name =
        system.strip_prefix("You are the agent ").or(system.strip_prefix("You are ")).unwrap_or(&system);
    name.split(['.', ',']).next().unwrap().to_owned()
}

/// The contents of a request's tool messages.
pub fn results_in(request: &Value) -> Vec<String> {
    let messages = request["messages"].as_array().unwrap().iter();
    messages.filter(|message| message["role"] == "tool").map(|message| text(&message["content"])).collect()
}

pub fn last_message(request: &Value) -> String {
    text(&request["messages"].as_array().unwrap().last().unwrap()["content"])
}

pub fn tools_in(request: &Value) -> Vec<String> {
    request["tools"].as_array().into_iter().flatten().map(|tool| text(&tool["function"]["name"])).collect()
}

fn fault(request: &Value) -> Option<&'static str> {
    let names = tools_in(request);
    let is_clean = |name: &String| {
        name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let tools = request["tools"].as_array();
    if tools.is_some_and(|tools| {
        tools.is_empty() || tools.iter().any(|tool| !tool["function"]["parameters"]["properties"].is_object())
    }) {
        return Some("no tools, or one without properties");
    } else if !names.iter().all(is_clean) || names.iter().collect::<HashSet<_>>().len() < names.len() {
        return Some("a bad or repeated tool name");
    }
    let (mut awaited, mut seen) = (VecDeque::new(), HashSet::new());
    for message in request["messages"].as_array().unwrap() {
        if awaited.pop_front() != message["tool_call_id"].as_str() {
            return Some("calls and results do not pair");
        }
        let calls = message["tool_calls"].as_array();
        if calls.is_some_and(Vec::is_empty)
            || (calls.is_none() && message["content"].as_str().is_none_or(str::is_empty))
        {
            return Some("an empty message or list of calls");
        }
        for call in calls.into_iter().flatten() {
            let (id, arguments) =
                (call["id"].as_str().unwrap_or_default(), call["function"]["arguments"].as_str());
            if id.is_empty()
                || !seen.insert(id)
                || arguments.is_none_or(|text| serde_json::from_str::<Value>(text).is_err())
            {
                return Some("a call with a bad id or bad arguments");
            }
            awaited.push_back(id);
        }
    }
    (!awaited.is_empty()).then_some("a call has no result")
}

#[derive(Default)]
struct Parts {
    lines: HashMap<String, VecDeque<Script>>,
    heard: Vec<Value>,
}

pub struct Model {
    pub receiver: Receiver,
    parts: Arc<Mutex<Parts>>,
}

impl Model {
    pub async fn start() -> Self {
        let (receiver, parts) = (Receiver::start().await, Arc::<Mutex<Parts>>::default());
        let shared = parts.clone();
        receiver.otherwise(move |Received { body, .. }| {
            let (mut parts, speaker) = (shared.lock().unwrap(), speaker(body));
            parts.heard.push(body.clone());
            let line = fault(body).map_or_else(
                || parts.lines.get_mut(&speaker).and_then(VecDeque::pop_front).ok_or("it has no line left"),
                Err,
            );
            line.unwrap_or_else(|fault| Script {
                status: Some(400),
                ..Script::body(json!({"error": format!("{speaker}: {fault}")}))
            })
        });
        Self { receiver, parts }
    }

    pub fn will(&self, speaker: &str, lines: impl IntoIterator<Item = Script>) {
        self.parts.lock().unwrap().lines.entry(speaker.to_owned()).or_default().extend(lines);
    }

    /// Drops its lines, and what it has heard.
    pub fn forget(&self) {
        *self.parts.lock().unwrap() = Parts::default();
    }

    /// The requests for one speaker so far.
    pub fn heard(&self, wanted: &str) -> Vec<Value> {
        self.parts
            .lock()
            .unwrap()
            .heard
            .iter()
            .filter(|request| speaker(request) == wanted)
            .cloned()
            .collect()
    }

    pub fn last(&self, wanted: &str) -> Value {
        self.heard(wanted).pop().unwrap_or_else(|| panic!("{wanted} was never called"))
    }

    /// Whom each request so far was for.
    pub fn speakers(&self) -> Vec<String> {
        self.parts.lock().unwrap().heard.iter().map(speaker).collect()
    }
}
