use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    action::{Action, ActionTemplate},
    condition::{Condition, Reading, Trace},
    diagnostic::{Diagnostic, Diagnostics, Position},
    field::Scope,
    source::{self, Node},
    text::check_name,
    truth::Truth,
    vocabulary::{EventKind, PolicyType},
};

const DEFAULT_COOLDOWN: Duration = Duration::from_secs(5 * 60);
const MAX_COOLDOWN: Duration = Duration::from_secs(365 * 24 * 3600);

/// How large a document may be.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub document_bytes: usize,
    pub condition_depth: usize,
    pub name_chars: usize,
}

impl Limits {
    /// For documents that were accepted once: lowering a limit must not disable them.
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
    kinds: Option<Vec<EventKind>>,
    condition: Condition,
    actions: Vec<ActionTemplate>,
}

/// What a policy says about one context.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    pub result: Truth,
    /// Empty unless the result is true.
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
        let policy_type = fields.required("policy_type")?.word("policy type")?;
        let variables = fields.optional("variables", |node| node.fields().map(|_| node.to_json()))?;
        let variables = variables.unwrap_or_else(|| json!({}));

        let definition = fields.required("definition")?;
        let parts = definition.fields()?;
        parts.allow(&["condition", "actions", "kinds", "cooldown"])?;
        let reading = Reading { variables: &variables, max_depth: limits.condition_depth, depth: 1 };
        let (condition, actions) = Diagnostics::both(
            Condition::read(parts.required("condition")?, reading),
            read_list(parts.required("actions")?, "action", |node| ActionTemplate::read(node, policy_type)),
        )?;
        let read_kind = |node: &Node| Ok(node.word("event kind")?);
        Ok(Self {
            name: name.text()?.to_owned(),
            policy_type,
            description: fields.optional("description", Node::text)?.map(str::to_owned),
            definition: definition.to_json(),
            cooldown: parts.optional("cooldown", read_cooldown)?.unwrap_or(DEFAULT_COOLDOWN),
            kinds: parts.optional("kinds", |node| read_list(node, "event kind", read_kind))?,
            variables,
            condition,
            actions,
        })
    }

    /// Whether the policy judges events of this kind.
    pub fn judges(&self, kind: EventKind) -> bool {
        self.policy_type != PolicyType::Guard && self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }

    /// The result alone: the cheap way to learn that a policy does not match.
    pub fn decide(&self, context: &Value) -> Truth {
        if self.excluded_kind(context).is_some() {
            Truth::False
        } else {
            self.condition.decide(self.scope(context))
        }
    }

    /// The result, with its trace and the actions it calls for.
    pub fn evaluate(&self, context: &Value) -> Evaluation {
        let scope = self.scope(context);
        let trace = match self.excluded_kind(context) {
            Some(kind) => Trace::FieldComparison {
                field: "event.kind".to_owned(),
                operator: "in".to_owned(),
                value: Some(json!(self.kinds)),
                actual: Some(json!(kind)),
                result: Truth::False,
                note: None,
            },
            None => self.condition.explain(scope),
        };
        let result = trace.result();
        let actions = self.actions.iter().filter(|_| result == Truth::True);
        Evaluation { result, actions: actions.map(|action| action.fill(scope, &self.name)).collect(), trace }
    }

    /// The kind of the context's event, if `definition.kinds` leaves it out.
    fn excluded_kind(&self, context: &Value) -> Option<EventKind> {
        let kinds = self.kinds.as_ref()?;
        let kind = context.get("event")?.get("kind")?.as_str()?.parse().ok()?;
        (!kinds.contains(&kind)).then_some(kind)
    }

    fn scope<'a>(&'a self, context: &'a Value) -> Scope<'a> {
        Scope { context, variables: &self.variables }
    }
}

fn check_size(bytes: usize, limits: Limits, at: Position) -> Result<(), Diagnostic> {
    if bytes > limits.document_bytes {
        return Err(at.error(format!("the policy is {bytes} bytes; the limit is {}", limits.document_bytes)));
    }
    Ok(())
}

fn read_list<T>(
    node: &Node,
    what: &str,
    read: impl Fn(&Node) -> Result<T, Diagnostics>,
) -> Result<Vec<T>, Diagnostics> {
    let items = node.list()?;
    if items.is_empty() {
        return Err(node.at.error(format!("at least one {what} is needed")).into());
    }
    Diagnostics::gather(items.iter().map(read))
}

fn read_cooldown(node: &Node) -> Result<Duration, Diagnostic> {
    let cooldown = node.duration()?;
    if cooldown > MAX_COOLDOWN {
        Err(node.at.error("a cooldown may be at most 365 days"))
    } else {
        Ok(cooldown)
    }
}
