//! Dotted paths into the context, and the type of the value at each.

use serde_json::Value;
use strum::VariantNames;

use crate::{
    diagnostic::{Diagnostic, Position},
    vocabulary::{EventKind, Role, Severity, Verdict},
};

/// What a field holds when it is present.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FieldType {
    Any,
    Text,
    Number,
    Flag,
    List,
    Object,
    /// Text from a closed set.
    Word(&'static [&'static str]),
}

const AGENT_STATUSES: &[&str] =
    &["SPAWNING", "IDLE", "RUNNING", "DEGRADED", "FAILED", "PAUSED", "QUARANTINED", "TERMINATED"];
const SUPERVISOR_STATUSES: &[&str] = &["SPAWNING", "ACTIVE", "PAUSED", "FAILED", "TERMINATED"];

/// Parts of an event that also appear at the top level of the context: `tool` is an alias of `event.tool`.
const TOP_LEVEL_ALIASES: [&str; 6] = ["tool", "metrics", "usage", "alert", "escalation", "model_request"];

const BUILT_IN: &[(&str, FieldType)] = &[
    ("event.id", FieldType::Text),
    ("event.agent", FieldType::Text),
    ("event.kind", FieldType::Word(EventKind::VARIANTS)),
    ("event.at", FieldType::Text),
    ("event.instance", FieldType::Text),
    ("event.conversation", FieldType::Text),
    ("event.ok", FieldType::Flag),
    ("event.duration_ms", FieldType::Number),
    ("event.text", FieldType::Text),
    ("event.check", FieldType::Text),
    ("event.role", FieldType::Word(Role::VARIANTS)),
    ("event.verdict", FieldType::Word(Verdict::VARIANTS)),
    ("tool.name", FieldType::Text),
    ("tool.repeats", FieldType::Number),
    ("usage.model", FieldType::Text),
    ("usage.input_tokens", FieldType::Number),
    ("usage.output_tokens", FieldType::Number),
    ("usage.cached_input_tokens", FieldType::Number),
    ("usage.cache_write_tokens", FieldType::Number),
    ("usage.reasoning_tokens", FieldType::Number),
    ("usage.cost", FieldType::Number),
    ("model_request.provider", FieldType::Text),
    ("model_request.model", FieldType::Text),
    ("model_request.input_tokens", FieldType::Number),
    ("model_request.max_output_tokens", FieldType::Number),
    ("model_request.tools", FieldType::List),
    ("model_request.provider_tools", FieldType::List),
    ("alert.name", FieldType::Text),
    ("alert.severity", FieldType::Word(Severity::VARIANTS)),
    ("alert.summary", FieldType::Text),
    ("alert.resolved", FieldType::Flag),
    ("escalation.subject", FieldType::Word(&["alert", "approval"])),
    ("escalation.subject_id", FieldType::Text),
    ("escalation.summary", FieldType::Text),
    ("escalation.reason", FieldType::Text),
    ("escalation.level", FieldType::Number),
    ("escalation.supervisor_id", FieldType::Text),
    ("agent.id", FieldType::Text),
    ("agent.name", FieldType::Text),
    ("agent.status", FieldType::Word(AGENT_STATUSES)),
    ("agent.capabilities", FieldType::List),
    ("agent.anomaly_score", FieldType::Number),
    ("agent.consecutive_anomalous_readings", FieldType::Number),
    ("agent.event_count", FieldType::Number),
    ("agent.input_tokens", FieldType::Number),
    ("agent.output_tokens", FieldType::Number),
    ("agent.missed_heartbeats", FieldType::Number),
    ("agent.anomaly.latency", FieldType::Number),
    ("agent.anomaly.error_rate", FieldType::Number),
    ("agent.anomaly.resources", FieldType::Number),
    ("agent.anomaly.token_burn", FieldType::Number),
    ("agent.anomaly.blocked_tasks", FieldType::Number),
    ("agent.trajectory.repeats", FieldType::Number),
    ("agent.trajectory.ping_pong", FieldType::Number),
    ("agent.trajectory.calls_without_progress", FieldType::Number),
    ("agent.trajectory.alignment", FieldType::Number),
    ("agent.trajectory.suggestion", FieldType::Text),
    ("conversation.calls", FieldType::List),
    ("conversation.call_count", FieldType::Number),
    ("conversation.cost", FieldType::Number),
    ("conversation.tokens", FieldType::Number),
    ("conversation.risk", FieldType::Number),
    ("conversation.last_user_message", FieldType::Text),
    ("conversation.last_assistant_message", FieldType::Text),
    ("team.id", FieldType::Text),
    ("team.name", FieldType::Text),
    ("team.member_count", FieldType::Number),
    ("team.coherence", FieldType::Number),
    ("team.alignment", FieldType::Number),
    ("team.load_balance", FieldType::Number),
    ("team.duplicated_work", FieldType::Number),
    ("team.duplicates", FieldType::Text),
    ("supervisor.id", FieldType::Text),
    ("supervisor.name", FieldType::Text),
    ("supervisor.status", FieldType::Word(SUPERVISOR_STATUSES)),
    ("supervisor.hierarchy_level", FieldType::Number),
    ("request.text", FieldType::Text),
    ("request.context", FieldType::Text),
    ("request.started_by", FieldType::Text),
    ("request.user", FieldType::Text),
    ("dispatch.agent", FieldType::Text),
    ("dispatch.task", FieldType::Text),
    ("run.delegates", FieldType::List),
    ("run.succeeded", FieldType::List),
    ("run.succeeded_here", FieldType::List),
    ("run.depth", FieldType::Number),
    ("answer.text", FieldType::Text),
];

/// Paths under which any key is allowed, with the type of the values there.
const FREE_FORM: &[(&str, FieldType)] = &[
    ("tool.args", FieldType::Any),
    ("event.data", FieldType::Any),
    ("event.result", FieldType::Any),
    ("request.data", FieldType::Any),
    ("answer.json", FieldType::Any),
    ("variables", FieldType::Any),
    ("metrics", FieldType::Number),
    ("agent.labels", FieldType::Text),
    ("alert.labels", FieldType::Text),
    ("conversation.calls", FieldType::Any),
    ("conversation.labels", FieldType::Text),
];

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub path: String,
    pub field_type: FieldType,
}

impl Field {
    pub fn parse(path: &str, at: Position) -> Result<Self, Diagnostic> {
        if path.split('.').any(str::is_empty) || path.contains(['[', ']', '$']) {
            let error = at.error(format!("`{path}` is not a field path"));
            return Err(error.suggest("write names and list positions between dots: `tool.args.items.0`"));
        }
        let field_type = type_at(path).ok_or_else(|| unknown_field(path, at))?;
        Ok(Self { path: path.to_owned(), field_type })
    }

    /// Whether this field is `path`, lies inside it, or contains it.
    pub fn overlaps(&self, path: &str) -> bool {
        overlaps(&self.path, path)
    }

    pub fn is_of_conversation(&self) -> bool {
        self.path == "conversation" || below(&self.path, "conversation").is_some()
    }

    /// Whether it is, or holds, a message or a result. `conversation.calls` is left to the reader to judge.
    pub fn needs_capture(&self) -> bool {
        let key_of_call = below(&self.path, "conversation.calls").map(|rest| rest.split('.').nth(1));
        self.overlaps("conversation.last_user_message")
            || self.overlaps("conversation.last_assistant_message")
            || matches!(key_of_call, Some(None | Some("result")))
            || (self.path != "event" && self.overlaps("event.result"))
    }

    pub fn is_of_event(&self) -> bool {
        overlaps(&self.path, "event") || is_top_level_alias(&self.path)
    }

    /// Whether this field lies strictly inside `path`.
    pub fn is_below(&self, path: &str) -> bool {
        below(canonical_path(&self.path), path).is_some()
    }
}

/// Whether `field` is `path`, lies inside it, or contains it, allowing for top-level aliases.
pub(crate) fn overlaps(field: &str, path: &str) -> bool {
    let field = canonical_path(field);
    let contains_alias = field == "event" && is_top_level_alias(path);
    contains_alias || field == path || below(field, path).is_some() || below(path, field).is_some()
}

fn is_top_level_alias(path: &str) -> bool {
    TOP_LEVEL_ALIASES.iter().any(|part| path.split('.').next() == Some(part))
}

/// Shortens a path to its top-level alias if it has one: `event.tool.name` becomes `tool.name`.
fn canonical_path(path: &str) -> &str {
    below(path, "event").filter(|rest| is_top_level_alias(rest)).unwrap_or(path)
}

pub(crate) fn below<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    path.strip_prefix(parent)?.strip_prefix('.')
}

fn type_at(path: &str) -> Option<FieldType> {
    let path = canonical_path(path);
    if let Some((_, field_type)) = BUILT_IN.iter().find(|(known, _)| *known == path) {
        return Some(*field_type);
    }
    if BUILT_IN.iter().any(|(known, _)| below(known, path).is_some()) {
        return Some(FieldType::Object);
    }
    FREE_FORM.iter().find_map(|(parent, field_type)| {
        if *parent == path { Some(FieldType::Any) } else { below(path, parent).map(|_| *field_type) }
    })
}

fn unknown_field(path: &str, at: Position) -> Diagnostic {
    // A typo in a path such as `metrics.cpu` is probably in the fixed prefix, so try each prefix with the user's own
    // suffix.
    let free_form = FREE_FORM.iter().map(|(parent, _)| {
        let ending = path.splitn(parent.split('.').count() + 1, '.').nth(parent.split('.').count());
        ending.map_or_else(|| (*parent).to_owned(), |ending| format!("{parent}.{ending}"))
    });
    let known: Vec<String> = BUILT_IN.iter().map(|(known, _)| (*known).to_owned()).chain(free_form).collect();
    let error = at.error(format!("unknown field `{path}`"));
    let distance = |known: &&String| strsim::damerau_levenshtein(path, known);
    match known.iter().min_by_key(distance).filter(|known| distance(known) <= 3) {
        Some(nearest) => error.suggest(format!("did you mean `{nearest}`?")),
        None => error.suggest(
            "your own values stand under `tool.args`, `metrics`, `event.data`, `request.data`, `variables` and labels",
        ),
    }
}

/// A value's type, in the words that messages use.
pub(crate) fn describe(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    }
}
