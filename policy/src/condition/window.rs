use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    Condition, Reading, Trace,
    comparison::read_operator,
    operator::Operator,
    trace::{MASKED, abridge},
};
use crate::{
    diagnostic::{Diagnostic, Diagnostics},
    digest::Digest,
    field::{Field, FieldType, describe},
    history::{Amount, Total},
    record::{Part, Record},
    situation::Scope,
    source::{Fields, Node, Shape},
    template::{TextTemplate, ValueTemplate},
    truth::Truth,
};

const LONGEST: Duration = Duration::from_secs(24 * 3600);
/// What a check knows of the event that will be its result. `event.ok` is not known, but has few values.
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
    /// Why its `where` cannot mean what it seems to.
    pub mistake: Option<Diagnostic>,
}

/// What each event adds to a window. Windows that measure the same thing share one record of it.
#[derive(Debug)]
pub(crate) struct Measure {
    pub key: Digest,
    per: Per,
    filter: Option<Condition>,
    /// `None` counts.
    summand: Option<Field>,
    pub variables: Value,
}

impl Measure {
    /// The conversation that keeps its own total, if each does.
    pub fn group<'a>(&self, conversation: &'a str) -> &'a str {
        if self.per == Per::Conversation { conversation } else { "" }
    }

    /// Whether the scope's event is counted; `None` if a mask hides that.
    pub fn passes(&self, scope: Scope<'_>) -> Option<bool> {
        let Some(filter) = &self.filter else { return Some(true) };
        match filter.decide(scope) {
            Truth::Unknown if filter.fields().iter().any(|field| scope.is_masked(field)) => None,
            truth => Some(truth == Truth::True),
        }
    }

    pub fn filter_reads(&self, path: &str) -> bool {
        self.filter.iter().flat_map(Condition::fields).any(|field| field.touches(path))
    }

    /// The key in `Facts::passed` for a record with this part and `event.ok`. A result has its
    /// check's key, unless the filter reads something that only a result tells.
    pub fn passed_key(&self, part: Part, ok: Option<bool>) -> Digest {
        let is_told_later = |field: &Field| {
            field.is_of_event()
                && !KNOWN_AT_CHECK.iter().any(|known| field.path == *known || field.is_below(known))
        };
        let is_own = matches!(part, Part::Result(_))
            && self.filter.iter().flat_map(Condition::fields).any(is_told_later);
        let outcome = match ok.filter(|_| self.filter_reads("event.ok")) {
            Some(true) => "ok",
            Some(false) => "failed",
            None => "",
        };
        self.key.and(outcome).and(if is_own { "result" } else { "" })
    }

    /// What the scope's event adds; `None` if it is left out.
    pub fn share(&self, scope: Scope<'_>, record: Option<&Record>) -> Option<Total> {
        let noted = || {
            let Record { facts, event, .. } = record?;
            facts.passed.get(&self.passed_key(facts.part, event.ok)).copied()
        };
        match self.passes(scope).or_else(noted) {
            Some(true) => {}
            Some(false) => return None,
            // Leaving it out would let a mask switch a limit off.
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
    pub fn read(fields: &Fields<'_>, reading: Reading<'_>) -> Result<Self, Diagnostics> {
        fields.allow(&["type", "aggregate", "field", "where", "per", "within", "operator", "value"])?;
        let summand = match (fields.required("aggregate")?.word("aggregate")?, fields.get("field")) {
            (Aggregate::Sum, _) => Some(read_summand(fields.required("field")?)?),
            (Aggregate::Count, None) => None,
            (Aggregate::Count, Some(field)) => {
                return Err(field.at.error("`count` takes no field").suggest("use `where`, or `sum`").into());
            }
        };
        let inner = Reading { depth: reading.depth + 1, inside_window: true, ..reading };
        let filter = fields.optional("where", |node| Condition::read(node, inner))?;
        let per = fields.optional("per", |node| node.word("`per`"))?.unwrap_or(Per::Agent);

        let mut measure = Measure { key: Digest::default(), per, filter, summand, variables: Value::Null };
        if measure.fields().iter().any(|field| field.touches("variables")) {
            measure.variables = reading.variables.clone();
        }
        let written = |key| fields.get(key).map(Node::to_json);
        measure.key =
            Digest::of(&json!([written("field"), written("where"), per.to_string(), measure.variables]));
        Ok(Self {
            measure: Arc::new(measure),
            within: read_within(fields.required("within")?)?,
            operator: read_ordering(fields.required("operator")?)?,
            operand: read_operand(fields.required("value")?, reading.variables)?,
            mistake: fields.get("where").and_then(event_placeholder),
        })
    }

    pub fn fields(&self) -> Vec<&Field> {
        self.measure.fields().into_iter().chain(self.operand.fields()).collect()
    }

    fn total(&self, scope: Scope<'_>) -> Option<Value> {
        let past = scope.situation.past;
        let earlier = past.map(|past| past.total(&self.measure, self.within)).unwrap_or_default();
        let present = match past {
            Some(past) if past.holds_present => None,
            _ => self.measure.share(scope, past.map(|past| past.record)),
        };
        (earlier + present.unwrap_or_default()).known().map(Amount::to_json)
    }

    pub fn decide(&self, scope: Scope<'_>) -> Truth {
        let both = self.total(scope).zip(self.operand.fill(scope));
        both.map_or(Truth::Unknown, |(total, operand)| self.operator.apply(&total, &operand))
    }

    pub fn explain(&self, scope: Scope<'_>) -> Trace {
        let Measure { per, filter, summand, .. } = &*self.measure;
        let (total, result) = (self.total(scope), self.decide(scope));
        let note = (result == Truth::Unknown).then(|| match (&total, summand) {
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
            measure: format!("{aggregate} per {per} within {}", humantime::format_duration(self.within)),
            operator: self.operator.to_string(),
            value: self.operand.fill(scope.shown()).map(|operand| abridge(&operand)),
            value_is_content: self.operand.reads_content(),
            actual: total.map(|total| if secret { "[masked]".into() } else { total }),
            filter: filter.as_ref().map(|filter| Box::new(filter.explain(scope))),
            result,
            note,
        }
    }
}

/// A placeholder in a `where` reads the event that is counted, though it looks like the one that is judged.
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
    if matches!(field.holds, FieldType::Any | FieldType::Number) {
        Ok(field)
    } else {
        Err(node.at.error(format!("`{}` is not a number, so it cannot be summed", field.path)))
    }
}

fn read_within(node: &Node) -> Result<Duration, Diagnostic> {
    let within = node.duration()?;
    if within.as_micros() == 0 || within > LONGEST {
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
