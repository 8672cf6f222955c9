//! Parses and validates a policy document, and evaluates the compiled policy.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    action::{Action, ActionTemplate},
    condition::{Condition, ParseContext, Trace},
    diagnostic::{Diagnostic, Diagnostics, Position},
    eval_input::{Context, EvalInput, Scope},
    field::Field,
    learning::Learning,
    record::{EvaluationPoint, Record},
    run::Rule,
    source::{self, Fields, Node, read_list},
    text::check_name,
    truth::Truth,
    vocabulary::{EventKind, OnUnknown, PolicyType},
};

const DEFAULT_COOLDOWN: Duration = Duration::from_secs(5 * 60);
const MAX_COOLDOWN: Duration = Duration::from_secs(365 * 24 * 3600);
const DEFAULT_SETTLE: Duration = Duration::from_secs(5 * 60);
const MAX_SETTLE: Duration = Duration::from_secs(24 * 3600);

/// How large a document may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub document_bytes: usize,
    pub condition_depth: usize,
    pub name_chars: usize,
}

impl Limits {
    /// For reloading stored documents, which a lowered limit or a newer check must not disable.
    pub const NONE: Self =
        Self { document_bytes: usize::MAX, condition_depth: usize::MAX, name_chars: usize::MAX };
}

impl Default for Limits {
    fn default() -> Self {
        Self { document_bytes: 256 * 1024, condition_depth: 32, name_chars: 255 }
    }
}

/// A checked and compiled policy document.
///
/// ```
/// use watchbill_policy::{Limits, Policy, Truth};
///
/// let source = "
/// name: hot
/// policy_type: INTERVENTION
/// definition:
///   condition: {type: field_comparison, field: metrics.cpu, operator: '>', value: 90}
///   actions: [{type: alert}]";
/// let policy = Policy::parse(source, Limits::default())?;
/// assert_eq!(policy.decide(&serde_json::json!({"metrics": {"cpu": 95}})), Truth::True);
/// assert_eq!(policy.decide(&serde_json::json!({})), Truth::Unknown);
/// # Ok::<(), watchbill_policy::Diagnostics>(())
/// ```
#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    pub policy_type: PolicyType,
    pub description: Option<String>,
    /// The `variables` mapping; empty if the document has none.
    pub variables: Value,
    /// The `definition`, as written.
    pub definition: Value,
    /// How long the policy leaves a target alone after acting on it.
    pub cooldown: Duration,
    /// How long a target is watched after an intervention, to see whether it worked.
    pub settle: Duration,
    /// How a LEARNING policy may adjust its variables.
    pub learning: Option<Learning>,
    kinds: Option<Vec<EventKind>>,
    pub(crate) on_unknown: OnUnknown,
    pub(crate) condition: Condition,
    pub(crate) condition_at: Position,
    pub(crate) actions: Vec<ActionTemplate>,
    /// A run policy's rule, which takes the place of actions.
    pub(crate) rule: Option<Rule>,
    pub(crate) reads_repeats: bool,
    /// Whether its condition or its actions read anything under `conversation`.
    pub reads_conversation: bool,
    pub reads_risk: bool,
    /// Whether it reads messages or results, which only a supervisor that captures content has.
    pub needs_capture: bool,
    /// Whether it reads `model_request`, and so judges model calls at the proxy and nothing else.
    pub(crate) judges_model_requests: bool,
    reads_event: bool,
    reads_escalation: bool,
    names_alert: bool,
}

/// What a policy says about one context.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    pub result: Truth,
    /// Empty unless the result is true or the policy is a run policy.
    pub actions: Vec<Action>,
    pub trace: Trace,
}

impl Policy {
    /// Reads a YAML or JSON text that holds exactly one policy.
    pub fn parse(text: &str, limits: Limits) -> Result<Self, Diagnostics> {
        check_size(text.len(), limits, Position::START)?;
        Self::read(&source::only_document(text)?, limits)
    }

    /// Reads a file of one or more policies, separated by `---`.
    pub fn parse_all(text: &str, limits: Limits) -> Result<Vec<Self>, Diagnostics> {
        let documents = source::parse_documents(text)?;
        if documents.len() < 2 {
            return Self::parse(text, limits).map(|policy| vec![policy]);
        }
        Diagnostics::gather(documents.iter().map(|document| {
            check_size(document.to_json().to_string().len(), limits, document.at)?;
            Self::read(document, limits)
        }))
    }

    fn read(document: &Node, limits: Limits) -> Result<Self, Diagnostics> {
        let fields = document.fields()?;
        // The server sets `created_by` itself, but a client may send one.
        fields.allow(&["name", "policy_type", "definition", "description", "variables", "created_by"])?;
        let name = fields.required("name")?;
        check_name(name.text()?, limits.name_chars)
            .map_err(|rule| name.at.error(format!("the name {rule}")))?;
        let policy_type: PolicyType = fields.required("policy_type")?.word("policy type")?;
        let variables = fields.optional("variables", |node| node.fields().map(|_| node.to_json()))?;
        let variables = variables.unwrap_or_else(|| json!({}));

        let definition = fields.required("definition")?;
        let parts = definition.fields()?;
        let max_depth = limits.condition_depth;
        let parse_context = ParseContext { variables: &variables, max_depth, depth: 1, inside_window: false };
        let (condition, actions, rule) = if policy_type.is_run_policy() {
            let (triggers, rule) = Rule::read(policy_type, definition, parse_context)?;
            (triggers, Vec::new(), Some(rule))
        } else {
            check_definition_keys(&parts, policy_type)?;
            let (condition, actions) = Diagnostics::both(
                Condition::read(parts.required("condition")?, parse_context),
                read_list(parts.required("actions")?, "action", |node| {
                    ActionTemplate::read(node, policy_type)
                }),
            )?;
            (condition, actions, None)
        };
        let condition_at = parts.get("condition").or(parts.get("triggers")).unwrap_or(definition).at;
        let read_kind = |node: &Node| Ok(node.word("event kind")?);
        let read_settle = |node: &Node| node.duration_within(Duration::from_secs(1)..=MAX_SETTLE);
        let action_fields =
            actions.iter().flat_map(ActionTemplate::fields).chain(rule.iter().flat_map(Rule::fields));
        let fields_read: Vec<_> = condition.fields().into_iter().chain(action_fields).collect();
        check_fields_visible(policy_type, &fields_read, condition_at)?;
        let has_window = |each: &Condition| !each.windows().is_empty();
        if rule
            .as_ref()
            .is_some_and(|rule| has_window(&condition) || rule.conditions().into_iter().any(has_window))
        {
            return Err(condition_at
                .error("a policy over runs sees no events, so it can have no window")
                .into());
        }
        if limits != Limits::NONE
            && let Some(placeholder_error) =
                condition.windows().iter().find_map(|window| window.placeholder_error.clone())
        {
            return Err(placeholder_error.into());
        }
        let names_alert = condition.fields().iter().any(|field| field.path == "alert.name");
        let reads_repeats = fields_read.iter().any(|field| field.overlaps("tool.repeats"));
        let reads_conversation = fields_read.iter().any(|field| field.is_of_conversation());
        let reads_risk = fields_read.iter().any(|field| field.overlaps("conversation.risk"));
        let needs_capture =
            fields_read.iter().any(|field| field.needs_capture()) || condition.reads_results_of_calls();
        let reads_event = reads_conversation || fields_read.iter().any(|field| field.is_of_event());
        let judges_model_requests = fields_read.iter().any(|field| field.is_below("model_request"));
        if judges_model_requests && fields_read.iter().any(|field| field.is_below("tool")) {
            let error = condition_at
                .error("a model call has no `tool`, so a policy cannot read both that and `model_request`");
            return Err(error.into());
        }
        if judges_model_requests
            && actions.iter().any(|action| matches!(action.effect, crate::Effect::RequireApproval(_)))
        {
            return Err(condition_at.error("a model call cannot be held for approval; use `deny`").into());
        }
        let reads_escalation = fields_read.iter().any(|field| field.is_below("escalation"));
        Ok(Self {
            name: name.text()?.to_owned(),
            policy_type,
            description: fields.optional("description", Node::text)?.map(str::to_owned),
            definition: definition.to_json(),
            cooldown: parts.optional("cooldown", read_cooldown)?.unwrap_or(DEFAULT_COOLDOWN),
            kinds: parts.optional("kinds", |node| read_list(node, "event kind", read_kind))?,
            settle: parts.optional("settle", read_settle)?.unwrap_or(DEFAULT_SETTLE),
            on_unknown: parts
                .optional("on_unknown", |node| node.word("`on_unknown`"))?
                .unwrap_or(OnUnknown::Hold),
            learning: parts.optional("learning", |node| Learning::read(node, &variables))?,
            condition_at,
            reads_repeats,
            reads_conversation,
            reads_risk,
            needs_capture,
            judges_model_requests,
            reads_event,
            reads_escalation,
            names_alert,
            variables,
            condition,
            actions,
            rule,
        })
    }

    pub fn is_guard(&self) -> bool {
        self.policy_type == PolicyType::Guard
    }

    /// Whether it has a window or reads `tool.repeats`.
    pub fn reads_history(&self) -> bool {
        self.reads_repeats || !self.condition.windows().is_empty()
    }

    /// Whether the policy judges this record in live traffic.
    pub fn judges(&self, record: &Record) -> bool {
        self.judges_on(record.evaluation_point())
    }

    pub fn judges_on(&self, evaluation_point: EvaluationPoint) -> bool {
        match evaluation_point {
            _ if self.rule.is_some() => false,
            EvaluationPoint::Admission => self.judges_model_requests,
            _ if self.judges_model_requests => false,
            EvaluationPoint::Release => false,
            EvaluationPoint::Check => self.is_guard() || self.judges_kind(EventKind::ToolCall),
            EvaluationPoint::OwnAlert => {
                self.names_alert && self.judges_on(EvaluationPoint::Event(EventKind::Alert))
            }
            EvaluationPoint::Event(kind) => !self.is_guard() && self.judges_kind(kind),
        }
    }

    fn judges_kind(&self, kind: EventKind) -> bool {
        match (&self.kinds, kind) {
            (Some(kinds), _) => kinds.contains(&kind),
            (None, EventKind::Tick) => !self.reads_event,
            (None, EventKind::Escalation) => {
                self.reads_escalation || self.policy_type == PolicyType::Escalation
            }
            (None, _) => !self.reads_escalation,
        }
    }

    /// Whether the condition describes an ongoing state, so that its turning false means recovery. A condition on an
    /// event's own fields, other than metrics, does not: a later call that differs does not undo the call that
    /// matched.
    pub fn is_level_triggered(&self) -> bool {
        !self.reads_conversation
            && self.fields().iter().all(|field| !field.is_of_event() || field.is_below("metrics"))
    }

    /// Whether a non-matching event of `kind` can show that a match on an event of kind `trigger` has ended.
    pub fn can_clear(&self, trigger: EventKind, kind: EventKind) -> bool {
        trigger == kind || !self.reads_event
    }

    /// Whether the condition reads any value that is masked in the record.
    pub fn reads_masked(&self, record: &Record) -> bool {
        let paths = &record.facts.masked;
        !paths.is_empty()
            && self.condition.fields().iter().any(|field| paths.iter().any(|path| field.overlaps(path)))
    }

    /// Whether the condition reads `path`, a field inside it, or a field that contains it.
    pub fn reads_field(&self, path: &str) -> bool {
        self.condition.fields().iter().any(|field| field.overlaps(path))
    }

    /// The fields that the condition reads, without duplicates.
    pub(crate) fn fields(&self) -> Vec<&Field> {
        let mut fields = self.condition.fields();
        fields.sort_by_key(|field| &field.path);
        fields.dedup_by_key(|field| &field.path);
        fields
    }

    /// Computes only the result: the cheap way to learn that a policy does not match.
    pub fn decide<'a>(&self, eval_input: impl Into<EvalInput<'a>>) -> Truth {
        let eval_input = eval_input.into();
        if self.excluded_kind(eval_input.context).is_some() {
            Truth::False
        } else {
            self.condition.decide(self.scope(eval_input))
        }
    }

    /// The result, with its trace and the actions it calls for.
    pub fn evaluate<'a>(&self, eval_input: impl Into<EvalInput<'a>>) -> Evaluation {
        let scope = self.scope(eval_input.into());
        let trace = match self.excluded_kind(scope.eval_input.context) {
            Some(kind) => Trace::FieldComparison {
                field: "event.kind".to_owned(),
                operator: "in".to_owned(),
                value: Some(json!(self.kinds)),
                value_is_content: false,
                actual: Some(json!(kind)),
                result: Truth::False,
                note: None,
            },
            None => self.condition.explain(scope),
        };
        let result = trace.result();
        let actions = self.actions.iter().filter(|_| result == Truth::True);
        let run_decision = self.rule.as_ref().and_then(|rule| rule.rule(result, scope)).map(Action::from);
        Evaluation {
            result,
            actions: actions.map(|action| action.fill(scope, &self.name)).chain(run_decision).collect(),
            trace,
        }
    }

    /// The kind of the context's event, if `definition.kinds` leaves it out.
    fn excluded_kind(&self, context: Context<'_>) -> Option<EventKind> {
        let kinds = self.kinds.as_ref()?;
        let kind = match context {
            Context::Record { record, .. } => record.event.kind,
            Context::Json(_) => context.get("event.kind")?.as_str()?.parse().ok()?,
        };
        (!kinds.contains(&kind)).then_some(kind)
    }

    pub(crate) fn scope<'a>(&'a self, eval_input: EvalInput<'a>) -> Scope<'a> {
        Scope { eval_input, variables: &self.variables }
    }
}

fn check_definition_keys(parts: &Fields<'_>, policy_type: PolicyType) -> Result<(), Diagnostics> {
    parts.allow(&["condition", "actions", "kinds", "cooldown", "settle", "on_unknown", "learning"])?;
    let owners = [("on_unknown", PolicyType::Guard), ("learning", PolicyType::Learning)];
    for (key, owner) in owners.into_iter().filter(|(_, owner)| *owner != policy_type) {
        if let Some(node) = parts.get(key) {
            return Err(node
                .at
                .error(format!("`{key}` is for {owner} policies, and this is {policy_type}"))
                .into());
        }
    }
    Ok(())
}

fn check_fields_visible(policy_type: PolicyType, fields: &[&Field], at: Position) -> Result<(), Diagnostic> {
    match fields.iter().find(|field| !policy_type.can_read(field.path.split('.').next().unwrap_or_default()))
    {
        Some(field) => Err(at.error(format!("{policy_type} policies never see `{}`", field.path))),
        None => Ok(()),
    }
}

fn check_size(bytes: usize, limits: Limits, at: Position) -> Result<(), Diagnostic> {
    if bytes > limits.document_bytes {
        return Err(at.error(format!("the policy is {bytes} bytes; the limit is {}", limits.document_bytes)));
    }
    Ok(())
}

fn read_cooldown(node: &Node) -> Result<Duration, Diagnostic> {
    let cooldown = node.duration()?;
    if cooldown > MAX_COOLDOWN {
        Err(node.at.error("a cooldown may be at most 365 days"))
    } else {
        Ok(cooldown)
    }
}
