//! Conditions: reading them from a document, and deciding them in a context.

mod comparison;
mod expression;
mod operand;
mod operator;
mod required_match;
mod trace;
mod window;

use std::sync::Arc;

use comparison::Comparison;
use expression::Expression;
pub(crate) use expression::Shared;
pub(crate) use required_match::RequiredMatch;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub(crate) use trace::truncate_value;
pub use trace::{FieldValue, Trace};
pub(crate) use window::Measure;
use window::Window;

use crate::{
    diagnostic::Diagnostics,
    eval_input::Scope,
    field::Field,
    run::Trigger,
    source::{Fields, Node, Shape},
    truth::Truth,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Connective {
    And,
    Or,
    Not,
}

impl Connective {
    fn combine(self, parts: impl Iterator<Item = Truth>) -> Truth {
        match self {
            Self::And => Truth::all(parts),
            Self::Or => Truth::any(parts),
            Self::Not => !Truth::all(parts),
        }
    }
}

#[derive(strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum ConditionType {
    FieldComparison,
    Composite,
    Window,
}

#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Comparison(Comparison),
    Composite(Connective, Vec<Condition>),
    Expression(Arc<Expression>),
    Window(Window),
    Trigger(Trigger),
    Always,
}

/// Whether text is a number, perhaps with separators between its thousands.
fn is_number(text: &str) -> bool {
    text.trim().replace([',', '_'], "").parse::<f64>().is_ok_and(f64::is_finite)
}

/// What parsing a condition needs to know about the enclosing document.
#[derive(Clone, Copy)]
pub(crate) struct ParseContext<'a> {
    pub variables: &'a Value,
    pub max_depth: usize,
    pub depth: usize,
    pub inside_window: bool,
}

impl Condition {
    pub fn read(node: &Node, parse_context: ParseContext<'_>) -> Result<Self, Diagnostics> {
        if parse_context.depth > parse_context.max_depth {
            let message =
                format!("conditions are nested deeper than the limit of {}", parse_context.max_depth);
            return Err(node.at.error(message).into());
        }
        if matches!(node.shape, Shape::Scalar(Value::String(_))) {
            return Ok(Self::Expression(Arc::new(Expression::read(node, parse_context.variables)?)));
        }
        let fields = node.fields()?;
        match fields.required("type")?.word("condition type")? {
            ConditionType::FieldComparison => {
                Comparison::read(&fields, parse_context.variables).map(Self::Comparison)
            }
            ConditionType::Composite => Self::read_composite(&fields, parse_context),
            ConditionType::Window if parse_context.inside_window => {
                Err(node.at.error("a window cannot stand in the `where` of another").into())
            }
            ConditionType::Window => Window::read(&fields, parse_context).map(Self::Window),
        }
    }

    fn read_composite(fields: &Fields<'_>, parse_context: ParseContext<'_>) -> Result<Self, Diagnostics> {
        fields.allow(&["type", "operator", "conditions"])?;
        let connective = fields.required("operator")?.word("operator")?;
        let list = fields.required("conditions")?;
        let parts = list.list()?;
        if connective == Connective::Not && parts.len() != 1 {
            return Err(list
                .at
                .error(format!("NOT takes exactly one condition, not {}", parts.len()))
                .into());
        }
        if parts.is_empty() {
            return Err(list.at.error("AND and OR need at least one condition").into());
        }
        let inner = ParseContext { depth: parse_context.depth + 1, ..parse_context };
        let parts = Diagnostics::gather(parts.iter().map(|part| Self::read(part, inner)))?;
        Ok(Self::Composite(connective, parts))
    }

    /// Every field that the condition reads, including those of its windows.
    pub fn fields(&self) -> Vec<&Field> {
        match self {
            Self::Comparison(comparison) => comparison.fields(),
            Self::Composite(_, parts) => parts.iter().flat_map(Self::fields).collect(),
            Self::Expression(expression) => expression.fields(),
            Self::Window(window) => window.fields(),
            Self::Trigger(trigger) => trigger.fields(),
            Self::Always => Vec::new(),
        }
    }

    pub fn required_matches(&self) -> Vec<RequiredMatch> {
        match self {
            Self::Comparison(comparison) => comparison.required_match().into_iter().collect(),
            Self::Expression(expression) => expression.required_matches.clone(),
            Self::Composite(Connective::And, parts) => {
                parts.iter().flat_map(Self::required_matches).collect()
            }
            Self::Composite(Connective::Or, parts) => {
                RequiredMatch::common_to(parts.iter().map(Self::required_matches))
            }
            _ => Vec::new(),
        }
    }

    /// The numbers in quotes that the condition orders something against.
    pub fn quoted_numbers(&self, variables: &Value) -> Vec<String> {
        match self {
            Self::Comparison(comparison) => comparison.quoted_number(variables).into_iter().collect(),
            Self::Composite(_, parts) => {
                parts.iter().flat_map(|part| part.quoted_numbers(variables)).collect()
            }
            Self::Expression(expression) => expression.quoted_numbers.clone(),
            Self::Window(window) => {
                window.measure.filter.iter().flat_map(|filter| filter.quoted_numbers(variables)).collect()
            }
            Self::Trigger(_) | Self::Always => Vec::new(),
        }
    }

    /// Whether it may read the results of `conversation.calls`.
    pub fn reads_results_of_calls(&self) -> bool {
        match self {
            Self::Composite(_, parts) => parts.iter().any(Self::reads_results_of_calls),
            _ if self.fields().iter().all(|field| field.path != "conversation.calls") => false,
            Self::Expression(expression) => expression.names_result,
            _ => true,
        }
    }

    pub fn windows(&self) -> Vec<&Window> {
        match self {
            Self::Composite(_, parts) => parts.iter().flat_map(Self::windows).collect(),
            Self::Window(window) => vec![window],
            _ => Vec::new(),
        }
    }

    pub fn triggers(&self) -> Vec<&Trigger> {
        match self {
            Self::Composite(_, parts) => parts.iter().flat_map(Self::triggers).collect(),
            Self::Trigger(trigger) => vec![trigger],
            _ => Vec::new(),
        }
    }

    /// Computes only the result, stopping as soon as it is certain.
    pub fn decide(&self, scope: Scope<'_>) -> Truth {
        match self {
            Self::Comparison(comparison) => comparison.decide(scope),
            Self::Expression(expression) => expression.decide(scope),
            Self::Window(window) => window.decide(scope),
            Self::Trigger(trigger) => trigger.decide(scope),
            Self::Always => Truth::True,
            Self::Composite(connective, parts) => {
                connective.combine(parts.iter().map(|part| part.decide(scope)))
            }
        }
    }

    /// Computes the result with a trace of every sub-condition and the values it read.
    pub fn explain(&self, scope: Scope<'_>) -> Trace {
        match self {
            Self::Comparison(comparison) => comparison.explain(scope),
            Self::Expression(expression) => expression.explain(scope),
            Self::Window(window) => window.explain(scope),
            Self::Trigger(trigger) => trigger.explain(scope),
            Self::Always => Trace::Expression {
                expression: "always".to_owned(),
                values: Vec::new(),
                result: Truth::True,
                note: None,
            },
            Self::Composite(connective, parts) => {
                let conditions: Vec<Trace> = parts.iter().map(|part| part.explain(scope)).collect();
                let result = connective.combine(conditions.iter().map(Trace::result));
                Trace::Composite { operator: *connective, result, conditions }
            }
        }
    }
}
