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
    situation::Scope,
    source::{Fields, Node},
    template::ValueTemplate,
    truth::Truth,
};

const LONGEST: Duration = Duration::from_secs(24 * 3600);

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

    /// What the scope's event adds; `None` if it is left out.
    pub fn share(&self, scope: Scope<'_>) -> Option<Total> {
        if let Some(filter) = &self.filter {
            match filter.decide(scope) {
                Truth::True => {}
                // Leaving it out would let a mask switch a limit off.
                Truth::Unknown if filter.fields().iter().any(|field| scope.is_masked(field)) => {
                    return Some(Total::UNKNOWN);
                }
                Truth::Unknown | Truth::False => return None,
            }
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
        })
    }

    pub fn fields(&self) -> Vec<&Field> {
        self.measure.fields().into_iter().chain(self.operand.fields()).collect()
    }

    fn total(&self, scope: Scope<'_>) -> Option<Value> {
        let past = scope.situation.past;
        let earlier = past.map(|past| past.total(&self.measure, self.within)).unwrap_or_default();
        let present =
            if past.is_some_and(|past| past.holds_present) { None } else { self.measure.share(scope) };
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
            actual: total.map(|total| if secret { "[masked]".into() } else { total }),
            filter: filter.as_ref().map(|filter| Box::new(filter.explain(scope))),
            result,
            note,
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
