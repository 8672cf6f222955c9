use std::borrow::Cow;

use regex::Regex;
use serde_json::Value;

use super::{
    Pin, Trace,
    operand::{check_operator, fit_operand},
    operator::Operator,
    trace::{MASKED, abridge},
};
use crate::{
    diagnostic::{Diagnostic, Diagnostics},
    field::{Field, describe},
    pattern,
    situation::Scope,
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
    /// The operand compiled, where it is a pattern that is known on save.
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
        let known = self.operand.fill(Scope::of_variables(variables));
        let Some(mut known) = known.map(Cow::into_owned) else { return Ok(()) };
        let as_written = known.clone();
        fit_operand(&self.field, self.operator, &mut known, node.at)?;

        let pattern = known.as_str().filter(|_| self.operator == Operator::Matches).map(pattern::compile);
        let pattern = pattern.transpose().map_err(|fault| node.at.error(fault))?;
        if matches!(self.operand, ValueTemplate::Constant(_)) {
            self.operand = ValueTemplate::Constant(known);
        } else if known != as_written {
            // A variable is not respelt, because other places may read it too.
            return Err(node
                .at
                .error(format!("`{}` is never {as_written}", self.field.path))
                .suggest(format!("write {known}")));
        }
        self.pattern = pattern;
        Ok(())
    }

    pub fn fields(&self) -> Vec<&Field> {
        [&self.field].into_iter().chain(self.operand.fields()).collect()
    }

    pub fn pin(&self) -> Option<Pin> {
        let ValueTemplate::Constant(operand) = &self.operand else { return None };
        match self.operator {
            Operator::Equal => Pin::new(&self.field, [operand.as_str()]),
            Operator::In => Pin::new(&self.field, operand.as_array()?.iter().map(Value::as_str)),
            _ => None,
        }
    }

    pub fn decide(&self, scope: Scope<'_>) -> Truth {
        if self.operator == Operator::Exists {
            return scope.has(&self.field).into();
        }
        let Some((actual, operand)) = scope.get(&self.field).zip(self.operand.fill(scope)) else {
            return Truth::Unknown;
        };
        // A context may bring variables of its own, and with them another pattern.
        match self.pattern.as_ref().filter(|pattern| operand.as_str() == Some(pattern.as_str())) {
            Some(pattern) => actual.as_str().map(|text| pattern.is_match(text)).into(),
            None => self.operator.apply(actual, &operand),
        }
    }

    pub fn explain(&self, scope: Scope<'_>) -> Trace {
        let result = self.decide(scope);
        let note =
            (result == Truth::Unknown).then(|| match (scope.get(&self.field), self.operand.fill(scope)) {
                _ if self.fields().iter().any(|field| scope.is_masked(field)) => MASKED.to_owned(),
                (None, _) => "the field is missing".to_owned(),
                (_, None) => "the value names a field that is missing".to_owned(),
                (Some(actual), Some(operand)) => {
                    format!(
                        "`{}` cannot compare {} with {}",
                        self.operator,
                        describe(actual),
                        describe(&operand)
                    )
                }
            });
        let (actual, operand) = (scope.shown().get(&self.field), self.operand.fill(scope.shown()));
        Trace::FieldComparison {
            field: self.field.path.clone(),
            operator: self.operator.to_string(),
            value: operand.filter(|_| self.operator != Operator::Exists).map(|operand| abridge(&operand)),
            value_is_content: self.operand.reads_content(),
            actual: actual.map(abridge),
            result,
            note,
        }
    }
}

pub(super) fn read_operator(node: &Node) -> Result<Operator, Diagnostic> {
    // Unquoted, YAML reads `>` as the start of an empty block of text.
    if node.text()?.is_empty() {
        return Err(node.at.error("the operator is empty").suggest("put it in quotes: `\">\"`"));
    }
    node.word("operator")
}
