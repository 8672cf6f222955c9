//! Events as agents send them.

use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset, Utc};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Number, Value};

use crate::{
    conversation::{limit_content, read_labels},
    text::{check_name, clip},
    vocabulary::{EventKind, Role, Severity, Verdict},
};

/// Leaves room for the wrappers that storage and the API put around an event.
const MAX_NESTING: usize = 64;
const CHARS_KEPT_OF_CUT_TEXT: usize = 4_000;

/// An immutable fact about an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// The sender's own id. A second event of the agent with this id is a duplicate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub agent: String,
    pub kind: EventKind,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "time_with_offset")]
    pub at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// Where to register the agent, if this is the first sight of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supervisor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Tool>,
    /// The id of the check whose result this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// What the gate answered, if this call went through it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<BTreeMap<String, Number>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alert: Option<Alert>,
    /// Only on the server's own events of kind `escalation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalation: Option<Escalation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    /// Who said the `text` of a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// What a tool returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// Whether the message or the result was too large, so that at most its beginning is here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    /// Labels to give the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// What a call through the model proxy asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_request: Option<Box<ModelRequest>>,
}

/// A model call, as far as it is known before it is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelRequest {
    pub provider: String,
    pub model: String,
    /// An estimate.
    pub input_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    /// The names of the tools that it offers for the client to run.
    pub tools: Vec<String>,
    /// The types of those that the provider would run.
    pub provider_tools: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    /// The part of `input_tokens` that was read from a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    /// The part of `input_tokens` that was written to a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
    /// The part of `output_tokens` that was spent on reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Number>,
}

impl Usage {
    /// Input plus output tokens, or `None` if neither was reported.
    pub fn tokens(&self) -> Option<u64> {
        [self.input_tokens, self.output_tokens].into_iter().flatten().reduce(u64::saturating_add)
    }

    /// The input tokens that were read from a cache or written to one.
    pub fn cache_tokens(&self) -> u64 {
        self.cached_input_tokens.unwrap_or(0).saturating_add(self.cache_write_tokens.unwrap_or(0))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alert {
    pub name: String,
    #[serde(default = "default_severity")]
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub resolved: bool,
}

/// An alert group or an approval arriving at a supervisor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Escalation {
    /// `alert` or `approval`.
    pub subject: String,
    pub subject_id: String,
    pub summary: String,
    pub reason: String,
    /// How many levels the subject has been escalated, starting at 1.
    pub level: u32,
    /// The supervisor that the escalation has reached.
    pub supervisor_id: String,
}

fn default_severity() -> Severity {
    Severity::Warning
}

fn time_with_offset<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<DateTime<Utc>>, D::Error> {
    let Some(text) = Option::<String>::deserialize(deserializer)? else { return Ok(None) };
    // Truncated to microseconds, the precision at which times are stored.
    let stored = |time: DateTime<FixedOffset>| DateTime::from_timestamp_micros(time.timestamp_micros());
    text.parse::<DateTime<FixedOffset>>().map(stored).map_err(|_| {
        let text = clip(&text, 60);
        de::Error::custom(format!(
            "`{text}` is not an RFC 3339 time with an offset, such as 2026-03-02T09:00:00Z"
        ))
    })
}

/// Why a value is not an event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidEvent {
    #[error("{field}: {constraint}")]
    Field { field: String, constraint: String },
    /// The fault lies in no one field.
    #[error("{0}")]
    Whole(String),
}

impl InvalidEvent {
    pub fn field(field: &str, constraint: impl Into<String>) -> Self {
        Self::Field { field: field.to_owned(), constraint: constraint.into() }
    }

    fn unreadable(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let clipped = |text: String| clip(&text, 250).into_owned();
        let cause = clipped(error.inner().to_string());
        match error.path().iter().len() {
            0 => Self::Whole(cause),
            _ => Self::field(&clipped(error.path().to_string()), cause),
        }
    }
}

impl Event {
    /// An event with no optional field set.
    pub fn new(agent: String, kind: EventKind) -> Self {
        Self {
            id: None,
            agent,
            kind,
            at: None,
            instance: None,
            conversation: None,
            supervisor: None,
            tool: None,
            check: None,
            verdict: None,
            ok: None,
            duration_ms: None,
            metrics: None,
            usage: None,
            alert: None,
            escalation: None,
            text: None,
            data: None,
            role: None,
            result: None,
            cut: false,
            labels: None,
            model_request: None,
        }
    }

    /// Validates and cleans one event. Every incoming event must pass through here.
    pub fn from_json(mut value: Value, name_chars: usize) -> Result<Self, InvalidEvent> {
        if !value.is_object() {
            return Err(InvalidEvent::Whole(format!(
                "an event is a JSON object, not {}",
                crate::field::describe(&value)
            )));
        }
        limit_content(&mut value);
        clean(&mut value, 0)?;
        if let Some(labels) = value.get_mut("labels") {
            let read = read_labels(labels).map_err(|fault| InvalidEvent::field("labels", fault))?;
            *labels = if read.is_empty() { Value::Null } else { read.into_iter().collect() };
        }
        let event: Self = serde_path_to_error::deserialize(value).map_err(InvalidEvent::unreadable)?;
        event.check_names(name_chars)?;
        event.check_values()?;
        Ok(event)
    }

    /// The tool that was called, if this is a call.
    pub fn call(&self) -> Option<&Tool> {
        self.tool.as_ref().filter(|_| self.kind == EventKind::ToolCall)
    }

    /// Removes what is kept only where content is captured, and returns whether there was any.
    pub fn remove_captured_content(&mut self) -> bool {
        self.text.take_if(|_| self.role.is_some());
        self.result.take().is_some() | std::mem::take(&mut self.cut) | self.role.is_some()
    }

    /// The path of the message or result, if that was cut.
    pub fn cut_path(&self) -> Option<&'static str> {
        self.cut.then_some(if self.role.is_some() { "event.text" } else { "event.result" })
    }

    /// Leaves as much of a cut text as a person would read. It must have been masked first.
    pub fn shorten_cut_text(&mut self) {
        let text = match &mut self.result {
            Some(Value::String(text)) => Some(text),
            _ => self.text.as_mut().filter(|_| self.role.is_some()),
        };
        if let Some(text) = text.filter(|_| self.cut) {
            *text = clip(text, CHARS_KEPT_OF_CUT_TEXT).into_owned();
        }
    }

    /// The reported `metrics.anomaly_score`.
    pub fn anomaly_score(&self) -> Option<f64> {
        self.metrics.as_ref()?.get("anomaly_score")?.as_f64()
    }

    fn check_names(&self, name_chars: usize) -> Result<(), InvalidEvent> {
        let names = [
            ("agent", Some(&self.agent)),
            ("id", self.id.as_ref()),
            ("check", self.check.as_ref()),
            ("instance", self.instance.as_ref()),
            ("conversation", self.conversation.as_ref()),
            ("tool.name", self.tool.as_ref().map(|tool| &tool.name)),
            ("alert.name", self.alert.as_ref().map(|alert| &alert.name)),
        ];
        for (field, name) in names {
            if let Some(Err(rule)) = name.map(|name| check_name(name, name_chars)) {
                return Err(InvalidEvent::field(field, rule));
            }
        }
        Ok(())
    }

    fn check_values(&self) -> Result<(), InvalidEvent> {
        let negative =
            |number: Option<&Number>| number.and_then(Number::as_f64).is_some_and(|number| number < 0.0);
        let usage = self.usage.as_ref();
        let (field, constraint) = if self.kind == EventKind::Alert && self.alert.is_none() {
            ("alert", "an event of kind `alert` needs an `alert` with a `name`")
        } else if self.escalation.is_some() != (self.kind == EventKind::Escalation) {
            ("escalation", "is the server's own; raise an alert, and let a policy escalate it")
        } else if self.check.is_some() && self.kind != EventKind::ToolCall {
            ("check", "the result of a check is an event of kind `tool_call`")
        } else if self.model_request.is_some() && self.kind != EventKind::ModelCall {
            ("model_request", "is for an event of kind `model_call`")
        } else if self.role.is_some() && self.kind != EventKind::Message {
            ("role", "is for an event of kind `message`")
        } else if self.result.is_some() && self.kind != EventKind::ToolCall {
            ("result", "is for an event of kind `tool_call`")
        } else if self.cut && self.role.is_none() && self.kind != EventKind::ToolCall {
            ("cut", "is for a message with a `role`, or a tool's result")
        } else if self.labels.is_some()
            && self.conversation.is_none()
            && self.check.is_none()
            && self.usage.is_none()
        {
            (
                "labels",
                "are those of a conversation or of a cost, so the event needs a `conversation` or a `usage`",
            )
        } else if self.labels.is_some()
            && matches!(self.kind, EventKind::Heartbeat | EventKind::Metric)
            && self.usage.is_none()
        {
            ("labels", "are those of a conversation, and a heartbeat or a metric is part of none")
        } else if self.anomaly_score().is_some_and(|score| !(0.0..=1.0).contains(&score)) {
            ("metrics.anomaly_score", "must be between 0 and 1")
        } else if negative(self.duration_ms.as_ref()) {
            ("duration_ms", "must not be negative")
        } else if negative(usage.and_then(|usage| usage.cost.as_ref())) {
            ("usage.cost", "must not be negative")
        } else if usage.is_some_and(|usage| usage.cache_tokens() > usage.input_tokens.unwrap_or(0)) {
            ("usage.input_tokens", "must include `cached_input_tokens` and `cache_write_tokens`")
        } else if usage
            .is_some_and(|usage| usage.reasoning_tokens.unwrap_or(0) > usage.output_tokens.unwrap_or(0))
        {
            ("usage.output_tokens", "must include `reasoning_tokens`")
        } else {
            return Ok(());
        };
        Err(InvalidEvent::field(field, constraint))
    }
}

/// Replaces NUL, which PostgreSQL cannot store, so that both databases keep the same text.
fn clean(value: &mut Value, depth: usize) -> Result<(), InvalidEvent> {
    if depth > MAX_NESTING {
        return Err(InvalidEvent::Whole(format!("values are nested more than {MAX_NESTING} deep")));
    }
    let without_nul = |text: &str| text.replace('\0', "\u{fffd}");
    match value {
        Value::String(text) if text.contains('\0') => *text = without_nul(text),
        Value::Array(items) => items.iter_mut().try_for_each(|item| clean(item, depth + 1))?,
        Value::Object(object) => {
            if object.keys().any(|key| key.contains('\0')) {
                *object =
                    std::mem::take(object).into_iter().map(|(key, item)| (without_nul(&key), item)).collect();
            }
            object.values_mut().try_for_each(|item| clean(item, depth + 1))?;
        }
        _ => {}
    }
    Ok(())
}
