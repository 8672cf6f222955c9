//! The `field_comparison` condition: one field, an operator and a value.

use std::borrow::Cow;

use regex::Regex;
use serde_json::Value;

use super::{
    RequiredMatch, Trace,
    operand::{check_operator, fit_operand},
    operator::Operator,
    trace::{MASKED, UNREADABLE, truncate_value},
};
use crate::{
    diagnostic::{Diagnostic, Diagnostics},
    eval_input::Scope,
    field::{Field, FieldType, describe},
    pattern,
    source::{Fields, Node},
    template::ValueTemplate,
    truth::Truth,
};

#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    field: Field,
    operator: Operator,
    operand: ValueTemplate,
    /// The compiled regex, if the operator is `matches` and the pattern is known when the policy is saved.
    pattern: Option<Regex>,
}

impl Comparison {
    pub fn read(fields: &Fields<'_>, variables: &Value) -> Result<Self, Diagnostics> {
        fields.allow(&["type", "field", "operator", "value"])?;
        let field = fields.required("field")?;
        let operator_node = fields.required("operator")?;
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
            // A variable's letter case is not corrected as a constant's is, because other places may read the
            // variable too.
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

    /// The operand, if it is a number in quotes and the operator orders a field that may hold a number.
    pub fn quoted_number(&self, variables: &Value) -> Option<String> {
        let orders = matches!(
            self.operator,
            Operator::Greater | Operator::AtLeast | Operator::Less | Operator::AtMost
        );
        let operand = self.operand.fill(Scope::of_variables(variables))?;
        let text = operand.as_str().filter(|text| orders && super::is_number(text))?;
        (self.field.field_type == FieldType::Any).then(|| text.to_owned())
    }

    pub fn required_match(&self) -> Option<RequiredMatch> {
        let ValueTemplate::Constant(operand) = &self.operand else { return None };
        match self.operator {
            Operator::Equal => RequiredMatch::new(&self.field, [operand.as_str()]),
            Operator::In => RequiredMatch::new(&self.field, operand.as_array()?.iter().map(Value::as_str)),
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
        // The context may override variables, so the precompiled regex is used only if the pattern is still the
        // same.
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
                _ if self.fields().iter().any(|field| scope.is_unreadable(field)) => UNREADABLE.to_owned(),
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

        let operand = self.operand.fill(scope.shown());
        Trace::FieldComparison {
            field: self.field.path.clone(),
            operator: self.operator.to_string(),
            value: operand
                .filter(|_| self.operator != Operator::Exists)
                .map(|operand| truncate_value(&operand)),
            value_is_content: self.operand.reads_content(),
            actual: scope.quote(&self.field),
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
