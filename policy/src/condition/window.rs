//! The `window` condition: a count or sum over an agent's recent events.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    Condition, ParseContext, Trace,
    comparison::read_operator,
    operator::Operator,
    trace::{MASKED, truncate_value},
};
use crate::{
    diagnostic::{Diagnostic, Diagnostics},
    digest::Digest,
    eval_input::Scope,
    field::{Field, FieldType, describe},
    history::{Amount, Total},
    record::{CallPhase, Record},
    source::{Fields, Node, Shape},
    template::{TextTemplate, ValueTemplate},
    truth::Truth,
};

const MAX_WINDOW: Duration = Duration::from_secs(24 * 3600);
/// The fields of a call's result that are already known when the call is checked. `event.ok` is not known yet, but
/// has so few values that each is tried in advance.
const KNOWN_AT_CHECK: [&str; 5] = ["tool", "event.agent", "event.kind", "event.conversation", "event.ok"];

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum Aggregate {
    Count,
    Sum,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum Per {
    Agent,
    Conversation,
}

/// A `window`: a count or sum over recent events, compared with a value.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub measure: Arc<Measure>,
    pub within: Duration,
    operator: Operator,
    operand: ValueTemplate,
    /// Set if `where` has a placeholder for an event field, which would compare each event with itself.
    pub placeholder_error: Option<Diagnostic>,
}

/// Defines what each event adds to a window. Windows with the same measure share one series in the history.
#[derive(Debug)]
pub(crate) struct Measure {
    pub key: Digest,
    per: Per,
    pub(super) filter: Option<Condition>,
    /// The field to sum. `None` counts events instead.
    summand: Option<Field>,
    pub variables: Value,
}

impl Measure {
    /// The key that totals are grouped by: the conversation for `per: conversation`, otherwise the empty string.
    pub fn group<'a>(&self, conversation: &'a str) -> &'a str {
        if self.per == Per::Conversation { conversation } else { "" }
    }

    /// Whether the scope's event passes the `where` filter. Returns `None` if a masked value makes that unknown.
    pub fn passes(&self, scope: Scope<'_>) -> Option<bool> {
        let Some(filter) = &self.filter else { return Some(true) };
        match filter.decide(scope) {
            Truth::Unknown if filter.fields().iter().any(|field| scope.is_masked(field)) => None,
            truth => Some(truth == Truth::True),
        }
    }

    pub fn reads(&self, path: &str) -> bool {
        self.fields().iter().any(|field| field.overlaps(path))
    }

    pub fn filter_reads(&self, path: &str) -> bool {
        self.filter.iter().flat_map(Condition::fields).any(|field| field.overlaps(path))
    }

    /// The key in `Facts::passed` for a record with this phase and `event.ok`. A result shares its check's key,
    /// unless the filter reads a field that only the result has.
    pub fn passed_key(&self, part: CallPhase, ok: Option<bool>) -> Digest {
        let is_told_later = |field: &Field| {
            field.is_of_event()
                && !KNOWN_AT_CHECK.iter().any(|known| field.path == *known || field.is_below(known))
        };
        let is_own = matches!(part, CallPhase::Result(_))
            && self.filter.iter().flat_map(Condition::fields).any(is_told_later);
        let outcome = match ok.filter(|_| self.filter_reads("event.ok")) {
            Some(true) => "ok",
            Some(false) => "failed",
            None => "",
        };
        self.key.and(outcome).and(if is_own { "result" } else { "" })
    }

    /// The amount that the scope's event adds to the window, or `None` if the filter excludes the event.
    pub fn contribution(&self, scope: Scope<'_>, record: Option<&Record>) -> Option<Total> {
        let noted = || {
            let Record { facts, event, .. } = record?;
            facts.passed.get(&self.passed_key(facts.part, event.ok)).copied()
        };
        match self.passes(scope).or_else(noted) {
            Some(true) => {}
            Some(false) => return None,
            // Excluding the event would let masking disable a limit, so the total becomes unknown.
            None => return Some(Total::UNKNOWN),
        }
        let Some(summand) = &self.summand else { return Some(Amount::ONE.into()) };
        Some(scope.get(summand).and_then(Value::as_number).map_or(Total::UNKNOWN, |n| Amount::of(n).into()))
    }

    fn fields(&self) -> Vec<&Field> {
        self.filter.iter().flat_map(Condition::fields).chain(&self.summand).collect()
    }
}

impl Window {
    pub fn read(fields: &Fields<'_>, parse_context: ParseContext<'_>) -> Result<Self, Diagnostics> {
        fields.allow(&["type", "aggregate", "field", "where", "per", "within", "operator", "value"])?;
        let summand = match (fields.required("aggregate")?.word("aggregate")?, fields.get("field")) {
            (Aggregate::Sum, _) => Some(read_summand(fields.required("field")?)?),
            (Aggregate::Count, None) => None,
            (Aggregate::Count, Some(field)) => {
                return Err(field.at.error("`count` takes no field").suggest("use `where`, or `sum`").into());
            }
        };
        let inner = ParseContext { depth: parse_context.depth + 1, inside_window: true, ..parse_context };
        let filter = fields.optional("where", |node| Condition::read(node, inner))?;
        let per = fields.optional("per", |node| node.word("`per`"))?.unwrap_or(Per::Agent);

        let mut measure = Measure { key: Digest::default(), per, filter, summand, variables: Value::Null };
        if measure.reads("conversation") {
            let error = fields.get("where").unwrap_or(fields.required("aggregate")?).at;
            let error = error.error("a window counts events one by one, so it cannot read `conversation`");
            return Err(error.suggest("put that condition beside the window, in an AND").into());
        }
        if measure.reads("variables") {
            measure.variables = parse_context.variables.clone();
        }
        let written = |key| fields.get(key).map(Node::to_json);
        measure.key =
            Digest::of(&json!([written("field"), written("where"), per.to_string(), measure.variables]));
        Ok(Self {
            measure: Arc::new(measure),
            within: read_within(fields.required("within")?)?,
            operator: read_ordering(fields.required("operator")?)?,
            operand: read_operand(fields.required("value")?, parse_context.variables)?,
            placeholder_error: fields.get("where").and_then(event_placeholder),
        })
    }

    pub fn fields(&self) -> Vec<&Field> {
        self.measure.fields().into_iter().chain(self.operand.fields()).collect()
    }

    fn total(&self, scope: Scope<'_>) -> Option<Value> {
        let history_view = scope.eval_input.history_view;
        let earlier = history_view
            .map(|history_view| history_view.total(&self.measure, self.within))
            .unwrap_or_default();
        let present = match history_view {
            Some(history_view) if history_view.skip_current => None,
            _ => self.measure.contribution(scope, history_view.map(|history_view| history_view.record)),
        };
        (earlier + present.unwrap_or_default()).known().map(Amount::to_json)
    }

    pub fn decide(&self, scope: Scope<'_>) -> Truth {
        let both = self.total(scope).zip(self.operand.fill(scope));
        both.map_or(Truth::Unknown, |(total, operand)| self.operator.apply(&total, &operand))
    }

    pub fn explain(&self, scope: Scope<'_>) -> Trace {
        let Measure { per, filter, summand, .. } = &*self.measure;
        let total = self.total(scope);
        let result = self.decide(scope);
        let is_built =
            scope.eval_input.history_view.is_none_or(|view| view.is_built(&self.measure, self.within));
        let note = (result == Truth::Unknown).then(|| match (&total, summand) {
            _ if !is_built => "the window is still being built".to_owned(),
            (Some(_), _) => "the value is missing or is not a number".to_owned(),
            (None, Some(field)) => {
                format!("in an event of the window, `{}` is no number or is masked", field.path)
            }
            (None, None) => format!("in an event of the window, {MASKED}"),
        });
        let aggregate =
            summand.as_ref().map_or_else(|| "count".to_owned(), |field| format!("sum of {}", field.path));
        let secret = summand.as_ref().is_some_and(|field| scope.is_secret(field));
        Trace::Window {
            measure: format!("{aggregate} per {per} within {}", crate::words::duration(self.within)),
            operator: self.operator.to_string(),
            value: self.operand.fill(scope.shown()).map(|operand| truncate_value(&operand)),
            value_is_content: self.operand.reads_content(),
            actual: total.map(|total| if secret { "[masked]".into() } else { total }),
            filter: filter.as_ref().map(|filter| Box::new(filter.explain(scope))),
            result,
            note,
        }
    }
}

/// Finds a placeholder for an event field inside `where`. It is filled from each counted event, though it looks as
/// if it reads the event being judged.
fn event_placeholder(node: &Node) -> Option<Diagnostic> {
    match &node.shape {
        Shape::List(items) => items.iter().find_map(event_placeholder),
        Shape::Map(entries) => entries.iter().find_map(|entry| event_placeholder(&entry.value)),
        Shape::Scalar(_) => {
            let text = TextTemplate::read(node).ok()?;
            let path = &text.fields().into_iter().find(|field| field.is_of_event())?.path;
            let reason = format!(
                "`${{{path}}}` in a window's `where` is filled from each event that is counted, not from the \
                 one that is judged, so it would compare each event with itself"
            );
            Some(node.at.error(reason).suggest(
                "use `per: conversation` or `tool.repeats`; to compare two fields of one event, write an expression",
            ))
        }
    }
}

fn read_summand(node: &Node) -> Result<Field, Diagnostic> {
    let field = Field::parse(node.text()?, node.at)?;
    if matches!(field.field_type, FieldType::Any | FieldType::Number) {
        Ok(field)
    } else {
        Err(node.at.error(format!("`{}` is not a number, so it cannot be summed", field.path)))
    }
}

fn read_within(node: &Node) -> Result<Duration, Diagnostic> {
    let within = node.duration()?;
    if within.as_micros() == 0 || within > MAX_WINDOW {
        return Err(node.at.error("`within` must be more than zero, and at most 24h"));
    }
    Ok(within)
}

fn read_ordering(node: &Node) -> Result<Operator, Diagnostic> {
    use Operator::{Contains, EndsWith, Exists, In, Matches, NotIn, StartsWith};
    match read_operator(node)? {
        operator @ (Contains | StartsWith | EndsWith | Matches | Exists | In | NotIn) => Err(node
            .at
            .error(format!("`{operator}` does not apply to a window"))
            .suggest("expected one of: ==, !=, >, >=, <, <=")),
        operator => Ok(operator),
    }
}

fn read_operand(node: &Node, variables: &Value) -> Result<ValueTemplate, Diagnostic> {
    let operand = ValueTemplate::read(node)?;
    if let Some(known) = operand.fill(Scope::of_variables(variables)).filter(|known| !known.is_number()) {
        return Err(node.at.error(format!("a window is compared with a number, not {}", describe(&known))));
    }
    Ok(operand)
}
