use std::borrow::Cow;

use regex::Regex;
use serde_json::Value;

use super::{
    Trace,
    operand::{check_operator, fit_operand},
    operator::{self, Operator},
    trace::abridge,
};
use crate::{
    diagnostic::{Diagnostic, Diagnostics},
    field::{Field, Scope, describe},
    source::{Fields, Node},
    template::ValueTemplate,
    truth::Truth,
};

/// A `field_comparison`.
#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    field: Field,
    operator: Operator,
    operand: ValueTemplate,
    /// The operand compiled, where it is a constant pattern.
    pattern: Option<Regex>,
}

impl Comparison {
    pub fn read(fields: &Fields<'_>, variables: &Value) -> Result<Self, Diagnostics> {
        fields.allow(&["type", "field", "operator", "value"])?;
        let (field, operator_node) = (fields.required("field")?, fields.required("operator")?);
        let field = Field::parse(field.text()?, field.at)?;
        let operator = read_operator(operator_node)?;
        check_operator(&field, operator, operator_node.at)?;

        let mut comparison =
            Self { field, operator, operand: ValueTemplate::Constant(Value::Null), pattern: None };
        if operator != Operator::Exists {
            comparison.read_operand(fields.required("value")?, variables)?;
        } else if let Some(value) = fields.get("value") {
            let error = value.at.error("`exists` takes no value");
            return Err(error.suggest("to test for absence, put it inside a NOT").into());
        }
        Ok(comparison)
    }

    fn read_operand(&mut self, node: &Node, variables: &Value) -> Result<(), Diagnostic> {
        self.operand = ValueTemplate::read(node)?;
        let known = self.operand.fill(Scope { context: &Value::Null, variables });
        let Some(mut known) = known.map(Cow::into_owned) else { return Ok(()) };
        let as_written = known.clone();
        fit_operand(&self.field, self.operator, &mut known, node.at)?;

        let pattern = known.as_str().filter(|_| self.operator == Operator::Matches).map(operator::compile);
        let pattern = pattern.transpose().map_err(|error| {
            // The regex crate draws the pattern over several lines; the cause is the last one.
            let report = error.to_string();
            let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            node.at.error(format!("bad regular expression: {cause}"))
        })?;
        if matches!(self.operand, ValueTemplate::Constant(_)) {
            self.operand = ValueTemplate::Constant(known);
            self.pattern = pattern;
        } else if known != as_written {
            // A variable is not respelt, because other places may read it too.
            return Err(node
                .at
                .error(format!("`{}` is never {as_written}", self.field.path))
                .suggest(format!("write {known}")));
        }
        Ok(())
    }

    pub fn decide(&self, scope: Scope<'_>) -> Truth {
        match (scope.get(&self.field), &self.pattern) {
            (None, _) if self.operator == Operator::Exists => Truth::False,
            (None, _) => Truth::Unknown,
            (Some(actual), Some(pattern)) => actual.as_str().map(|text| pattern.is_match(text)).into(),
            (Some(actual), None) => self
                .operand
                .fill(scope)
                .map_or(Truth::Unknown, |operand| self.operator.apply(actual, &operand)),
        }
    }

    pub fn explain(&self, scope: Scope<'_>) -> Trace {
        let result = self.decide(scope);
        let (actual, operand) = (scope.get(&self.field), self.operand.fill(scope));
        let note = (result == Truth::Unknown).then(|| match (actual, &operand) {
            (None, _) => "the field is missing".to_owned(),
            (_, None) => "the value names a field that is missing".to_owned(),
            (Some(actual), Some(operand)) => {
                format!("`{}` cannot compare {} with {}", self.operator, describe(actual), describe(operand))
            }
        });
        Trace::FieldComparison {
            field: self.field.path.clone(),
            operator: self.operator.to_string(),
            value: operand.filter(|_| self.operator != Operator::Exists).map(|operand| abridge(&operand)),
            actual: actual.map(abridge),
            result,
            note,
        }
    }
}

fn read_operator(node: &Node) -> Result<Operator, Diagnostic> {
    // Unquoted, YAML reads `>` as the start of an empty block of text.
    if node.text()?.is_empty() {
        return Err(node.at.error("the operator is empty").suggest("put it in quotes: `\">\"`"));
    }
    node.word("operator")
}
