//! A client's request: what policies and budgets need of it, and the few changes that the proxy makes to it.

use std::{borrow::Cow, collections::BTreeSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::{Value, json, value::RawValue};

use crate::{Api, DENIAL_ITEM_PREFIX, History, estimate, history::list};

/// The tools with a `type` that the client runs. It also runs those that have none.
const CLIENTS_TOOLS: [&str; 8] =
    ["function", "custom", "local_shell", "apply_patch", "computer", "bash_", "text_editor_", "memory_"];
const MAX_FIELDS: usize = 256;
const DENIED_OUTPUT: &str = "The call was denied, and was not made.";

/// The top-level fields of a body, in their order.
struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, _>()? {
            // The provider might read the other one, and so call a model that was not judged.
            if self.0.iter().any(|(known, _)| known.eq_ignore_ascii_case(&key)) {
                return Err(A::Error::custom("a field is given twice"));
            }
            if self.0.len() == MAX_FIELDS {
                return Err(A::Error::custom("it has too many fields"));
            }
            self.0.push((key, value));
        }
        Ok(self)
    }
}

impl<'a> Fields<'a> {
    fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.0.iter().find(|(name, value)| name == key && value.get() != "null").map(|(_, value)| *value)
    }

    fn get<T: Deserialize<'a>>(&self, key: &str, wanted: &str) -> Result<Option<T>, String> {
        let read = |raw: &'a RawValue| {
            serde_json::from_str(raw.get()).map_err(|_| format!("`{key}` must be {wanted}"))
        };
        self.raw(key).map(read).transpose()
    }

    fn count(&self, key: &str) -> Result<Option<u64>, String> {
        // Some servers take a negative limit to mean none.
        Ok(self.get::<f64>(key, "a number")?.filter(|count| *count >= 1.0).map(|count| count.ceil() as u64))
    }

    fn value(&self, key: &str) -> Value {
        self.raw(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }
}

pub struct Request<'a> {
    api: Api,
    body: &'a str,
    fields: Fields<'a>,
    pub model: String,
    pub is_stream: bool,
    /// An estimate.
    pub input_tokens: u64,
    /// For each of `replies`.
    pub output_limit: Option<u64>,
    pub replies: u64,
    /// The names of the tools that it offers for the client to run.
    pub tools: BTreeSet<String>,
    /// The types of those that the provider would run.
    pub provider_tools: BTreeSet<String>,
    /// The client's own name for the conversation.
    pub session: Option<String>,
    /// The client's own name for its user.
    pub user: Value,
    /// The stored reply that it continues.
    pub previous_response_id: Option<String>,
    pub history: History<'a>,
}

/// What the proxy changes in a request.
#[derive(Default)]
pub struct Changes<'a> {
    pub output_limit: Option<u64>,
    /// OpenAI's own reasoning models refuse `max_tokens`, and many compatible servers know no other name.
    pub is_openais_own: bool,
    /// The ids of the denied calls of `previous_response_id`. The provider has kept them, and wants their outputs.
    pub denied_calls: &'a [String],
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    #[serde(alias = "custom")]
    function: Option<Box<Tool<'a>>>,
    #[serde(borrow)]
    tools: Option<&'a RawValue>,
}

impl<'a> Request<'a> {
    pub fn read(api: Api, body: &'a str) -> Result<Self, String> {
        let fields: Fields<'_> = serde_json::from_str(body)
            .map_err(|cause| format!("the body is not a valid request: {cause}"))?;
        if fields.get("background", "true or false")? == Some(true) {
            return Err(
                "`background` is not passed on, since its reply and its cost would not be seen".to_owned()
            );
        }
        let limits = match api {
            Api::Chat => [fields.count("max_completion_tokens")?, fields.count("max_tokens")?],
            Api::Responses => [fields.count("max_output_tokens")?, None],
            Api::Messages => [fields.count("max_tokens")?, None],
            Api::Embeddings => [Some(0), None],
        };
        let messages = match api {
            Api::Chat | Api::Messages => fields.raw("messages"),
            Api::Responses => fields.raw("input"),
            Api::Embeddings => None,
        };
        let mut request = Self {
            model: fields.get("model", "text")?.ok_or("`model` is required")?,
            is_stream: fields.get("stream", "true or false")?.unwrap_or_default(),
            input_tokens: estimate::tokens(body),
            output_limit: limits.into_iter().flatten().max(),
            replies: fields.count("n")?.unwrap_or(1),
            tools: BTreeSet::new(),
            provider_tools: BTreeSet::new(),
            session: session(&fields),
            user: json!(["user", "safety_identifier", "metadata"].map(|key| fields.value(key))),
            previous_response_id: fields.get("previous_response_id", "text")?,
            history: History::read(api, messages),
            api,
            body,
            fields,
        };
        request.read_tools()?;
        Ok(request)
    }

    fn read_tools(&mut self) -> Result<(), String> {
        let own = ["tools", "functions"].into_iter().filter_map(|key| self.fields.raw(key));
        let mut lists =
            Vec::from_iter(own.chain(self.history.tool_lists.iter().copied()).map(|tools| (tools, 0)));
        while let Some((tools, depth)) = lists.pop() {
            for raw in list(Some(tools)) {
                let tool: Tool<'_> = serde_json::from_str(raw.get())
                    .map_err(|cause| format!("a tool is not valid: {cause}"))?;
                let kind = tool.kind.unwrap_or_else(|| "function".to_owned());
                if kind == "namespace" && depth < 2 {
                    lists.extend(tool.tools.map(|tools| (tools, depth + 1)));
                } else if CLIENTS_TOOLS.iter().any(|start| kind.starts_with(start)) {
                    self.tools
                        .insert(tool.function.and_then(|inner| inner.name).or(tool.name).unwrap_or(kind));
                } else {
                    self.provider_tools.insert(kind);
                }
            }
        }
        for (key, kind) in [("web_search_options", "web_search"), ("mcp_servers", "mcp")] {
            self.provider_tools
                .extend(self.fields.raw(key).filter(|raw| raw.get() != "[]").map(|_| kind.to_owned()));
        }
        Ok(())
    }

    /// Whether the proxy asks for the usage itself, so that the client must not get the chunk that has it.
    pub fn lacks_usage(&self) -> bool {
        self.api == Api::Chat
            && self.is_stream
            && self.fields.value("stream_options")["include_usage"] != true
    }

    /// The body to send. It is the client's own unless something must change.
    pub fn body(&self, changes: &Changes<'_>) -> Cow<'a, str> {
        let mut changed = Vec::new();
        if let Some(limit) = changes.output_limit {
            let key = match self.api {
                Api::Responses => "max_output_tokens",
                Api::Chat if changes.is_openais_own => "max_completion_tokens",
                _ => "max_tokens",
            };
            changed.push((key, limit.to_string()));
        }
        if self.lacks_usage() {
            let mut options = self.fields.value("stream_options").as_object().cloned().unwrap_or_default();
            options.insert("include_usage".to_owned(), true.into());
            changed.push(("stream_options", Value::from(options).to_string()));
        }
        changed.extend(self.input_after_denials(changes.denied_calls).map(|input| ("input", input)));
        if changed.is_empty() {
            return self.body.into();
        }
        let kept = self.fields.0.iter().filter(|(key, _)| changed.iter().all(|(other, _)| key != other));
        let kept = kept.filter(|(key, _)| {
            changes.output_limit.is_none() || !["max_tokens", "max_completion_tokens"].contains(&&**key)
        });
        let all = kept
            .map(|(key, value)| (&**key, value.get()))
            .chain(changed.iter().map(|(key, value)| (*key, &**value)));
        format!("{{{}}}", Vec::from_iter(all.map(|(key, value)| format!("{}:{value}", json!(key)))).join(","))
            .into()
    }

    /// The provider has stored its reply with the denied calls, and not with the text that stood for them. So it knows
    /// no item of that text, and refuses reasoning that lacks the call which followed it.
    fn input_after_denials(&self, denied_calls: &[String]) -> Option<String> {
        let input = self.fields.raw("input").filter(|_| self.api == Api::Responses)?;
        if denied_calls.is_empty() && !input.get().contains(DENIAL_ITEM_PREFIX) {
            return None;
        }
        let output =
            |id| json!({"type": "function_call_output", "call_id": id, "output": DENIED_OUTPUT}).to_string();
        let mut items = Vec::from_iter(denied_calls.iter().map(output));
        if input.get().starts_with('"') {
            items.push(format!(r#"{{"role":"user","content":{}}}"#, input.get()));
        }
        let mut follows_reasoning = false;
        for raw in list(Some(input)) {
            let mut item: Value = serde_json::from_str(raw.get()).unwrap_or_default();
            let has_id = |start: &str| item["id"].as_str().is_some_and(|id| id.starts_with(start));
            let (is_denial, is_reasoning) = (has_id(DENIAL_ITEM_PREFIX), has_id("rs_"));
            if std::mem::replace(&mut follows_reasoning, is_reasoning) && is_denial {
                items.pop();
            }
            match item.as_object_mut().filter(|_| is_denial) {
                None => items.push(raw.get().to_owned()),
                Some(fields) if fields.contains_key("content") => {
                    fields.remove("id");
                    items.push(item.to_string());
                }
                Some(_) => items.push(json!({"role": "assistant", "content": DENIED_OUTPUT}).to_string()),
            }
        }
        Some(format!("[{}]", items.join(",")))
    }
}

fn session(fields: &Fields<'_>) -> Option<String> {
    let (conversation, metadata) = (fields.value("conversation"), fields.value("metadata"));
    // Claude Code puts JSON in this text.
    let user: Value =
        metadata["user_id"].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    [&conversation, &conversation["id"], &user["session_id"]]
        .into_iter()
        .find_map(Value::as_str)
        .map(str::to_owned)
}
