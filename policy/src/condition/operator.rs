//! What each operator means for two values.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use crate::{pattern::compile, truth::Truth};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(super) enum Operator {
    #[strum(serialize = "==")]
    Equal,
    #[strum(serialize = "!=")]
    NotEqual,
    #[strum(serialize = ">")]
    Greater,
    #[strum(serialize = ">=")]
    AtLeast,
    #[strum(serialize = "<")]
    Less,
    #[strum(serialize = "<=")]
    AtMost,
    In,
    NotIn,
    Contains,
    StartsWith,
    EndsWith,
    Matches,
    Exists,
}

impl Operator {
    /// Compares a field that is present with the operand.
    pub fn apply(self, actual: &Value, operand: &Value) -> Truth {
        let texts = || actual.as_str().zip(operand.as_str());
        match self {
            Self::Equal => equal(actual, operand),
            Self::NotEqual => !equal(actual, operand),
            Self::Greater => order(actual, operand).map(Ordering::is_gt).into(),
            Self::AtLeast => order(actual, operand).map(Ordering::is_ge).into(),
            Self::Less => order(actual, operand).map(Ordering::is_lt).into(),
            Self::AtMost => order(actual, operand).map(Ordering::is_le).into(),
            Self::In => among(actual, operand),
            Self::NotIn => !among(actual, operand),
            Self::Contains if actual.is_array() => among(operand, actual),
            Self::Contains => texts().map(|(text, part)| text.contains(part)).into(),
            Self::StartsWith => texts().map(|(text, start)| text.starts_with(start)).into(),
            Self::EndsWith => texts().map(|(text, end)| text.ends_with(end)).into(),
            Self::Matches => {
                texts().and_then(|(text, pattern)| Some(compile(pattern).ok()?.is_match(text))).into()
            }
            Self::Exists => Truth::True,
        }
    }
}

fn among(wanted: &Value, list: &Value) -> Truth {
    list.as_array().map_or(Truth::Unknown, |items| Truth::any(items.iter().map(|item| equal(wanted, item))))
}

fn equal(left: &Value, right: &Value) -> Truth {
    match (left, right) {
        (Value::Null, other) | (other, Value::Null) => other.is_null().into(),
        (Value::Bool(left), Value::Bool(right)) => (left == right).into(),
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            Truth::all(left.iter().zip(right).map(|(left, right)| equal(left, right)))
        }
        (Value::Object(left), Value::Object(right)) if left.len() == right.len() => Truth::all(
            left.iter().map(|(key, left)| right.get(key).map_or(Truth::False, |right| equal(left, right))),
        ),
        (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => Truth::False,
        _ => order(left, right).map(Ordering::is_eq).into(),
    }
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => order_numbers(left, right),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => None,
    }
}

fn order_numbers(left: &Number, right: &Number) -> Option<Ordering> {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        (Some(left), None) => order_integer_and_float(left, right.as_f64()?),
        (None, Some(right)) => order_integer_and_float(right, left.as_f64()?).map(Ordering::reverse),
        (None, None) => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

/// Turning the integer into a float would round it beyond 2^53, so the float is split instead.
fn order_integer_and_float(integer: i128, float: f64) -> Option<Ordering> {
    // The cast saturates, which is right: JSON integers are far inside i128's range.
    let whole = float.trunc() as i128;
    Some(integer.cmp(&whole).then(0.0.partial_cmp(&float.fract())?))
}
