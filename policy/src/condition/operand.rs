//! Type checks that refuse, when a policy is saved, a comparison that no event could ever decide.

use serde_json::Value;

use super::operator::Operator;
use crate::{
    diagnostic::{Diagnostic, Position},
    field::{Field, FieldType, describe},
};

/// Checks that `operator` can apply to `field` at all.
pub(super) fn check_operator(field: &Field, operator: Operator, at: Position) -> Result<(), Diagnostic> {
    use FieldType::{Any, List, Number, Text, Word};
    let fits = match operator {
        Operator::Greater | Operator::AtLeast | Operator::Less | Operator::AtMost => {
            matches!(field.field_type, Any | Number | Text)
        }
        Operator::Contains => matches!(field.field_type, Any | Text | Word(_) | List),
        Operator::StartsWith | Operator::EndsWith | Operator::Matches => {
            matches!(field.field_type, Any | Text | Word(_))
        }
        Operator::Equal | Operator::NotEqual | Operator::In | Operator::NotIn | Operator::Exists => true,
    };
    if fits {
        return Ok(());
    }
    let error = at.error(format!(
        "`{operator}` does not apply to `{}`, which is {}",
        field.path,
        name(field.field_type)
    ));
    Err(if matches!(field.field_type, Word(_)) { error.suggest("list the values with `in`") } else { error })
}

/// Checks an operand whose value is known on save, and corrects the letter case of enumerated values to match the
/// context.
pub(super) fn fit_operand(
    field: &Field,
    operator: Operator,
    operand: &mut Value,
    at: Position,
) -> Result<(), Diagnostic> {
    let needs = |wanted: &str, found: &Value| {
        at.error(format!("`{operator}` needs {wanted}, not {}", describe(found)))
    };
    match operator {
        Operator::Equal | Operator::NotEqual => fit_to_field(field, operand, at),
        Operator::In | Operator::NotIn => match operand {
            Value::Array(items) => items.iter_mut().try_for_each(|item| fit_to_field(field, item, at)),
            other => Err(needs("a list", other).suggest("write `[a, b]`, or use `==`")),
        },
        Operator::Greater | Operator::AtLeast | Operator::Less | Operator::AtMost => match operand {
            Value::Number(_) | Value::String(_) => fit_to_field(field, operand, at),
            other => Err(needs("a number or text", other)),
        },
        Operator::Contains if field.field_type == FieldType::Any => Ok(()),
        Operator::Contains | Operator::StartsWith | Operator::EndsWith | Operator::Matches => {
            if operand.is_string() { Ok(()) } else { Err(needs("text", operand)) }
        }
        Operator::Exists => Ok(()),
    }
}

fn fit_to_field(field: &Field, operand: &mut Value, at: Position) -> Result<(), Diagnostic> {
    match (field.field_type, operand) {
        (FieldType::Word(words), Value::String(given)) => {
            let known = words.iter().find(|word| word.eq_ignore_ascii_case(given)).ok_or_else(|| {
                at.error(format!("`{}` is never `{given}`", field.path)).suggest_among(given, words)
            })?;
            (*known).clone_into(given);
            Ok(())
        }
        (FieldType::Any, _)
        | (_, Value::Null)
        | (FieldType::Text, Value::String(_))
        | (FieldType::Number, Value::Number(_))
        | (FieldType::Flag, Value::Bool(_))
        | (FieldType::List, Value::Array(_))
        | (FieldType::Object, Value::Object(_)) => Ok(()),
        (field_type, other) => {
            let error = at.error(format!(
                "`{}` is {} and cannot be compared with {}",
                field.path,
                name(field_type),
                describe(other)
            ));
            Err(match field_type {
                FieldType::Text => error.suggest("put the value in quotes"),
                FieldType::Number => {
                    error.suggest("write digits alone, without quotes, separators or a unit")
                }
                FieldType::Flag => error.suggest("write `true` or `false`"),
                _ => error,
            })
        }
    }
}

fn name(field_type: FieldType) -> &'static str {
    match field_type {
        FieldType::Any => "any value",
        FieldType::Text => "text",
        FieldType::Number => "a number",
        FieldType::Flag => "a boolean",
        FieldType::List => "a list",
        FieldType::Object => "a mapping",
        FieldType::Word(_) => "one of a fixed set of words",
    }
}
