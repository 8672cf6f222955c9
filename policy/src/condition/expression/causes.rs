//! Says why an expression failed. The interpreter's own messages quote values, and viewers read these.

use cel::{ExecutionError, Value};

/// Starts every note that is known to quote no value. Notes that were stored earlier may quote some.
pub(crate) const FAILED: &str = "it cannot be worked out, since ";

pub(super) fn describe(error: &ExecutionError) -> String {
    let cause = match error {
        ExecutionError::UndeclaredReference(_) | ExecutionError::NoSuchKey(_) => {
            "a field is missing".to_owned()
        }
        ExecutionError::ValuesNotComparable(left, right) => {
            format!("it compares {} with {}", kind(left), kind(right))
        }
        ExecutionError::UnsupportedBinaryOperator(operator, left, right) => {
            format!("it applies `{operator}` to {} and {}", kind(left), kind(right))
        }
        ExecutionError::NoSuchOverload(types) => format!("it {types}").replace(['_', '@'], ""),
        ExecutionError::UnexpectedType { got, want } => format!("it needs {want} and has {got}"),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
            "it divides by zero, or gives a number that is too large".to_owned()
        }
        ExecutionError::Overflow(..) => "it gives a number that is too large".to_owned(),
        ExecutionError::IndexOutOfBounds(_) => "a list is too short".to_owned(),
        ExecutionError::FunctionError { function, .. } => {
            format!("`{function}` does not take the value that it is given")
        }
        _ => "a value has the wrong type".to_owned(),
    };
    format!("{FAILED}{cause}")
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Int(_) | Value::UInt(_) | Value::Float(_) => "a number",
        Value::String(_) => "text",
        Value::Bool(_) => "a boolean",
        Value::List(_) => "a list",
        Value::Map(_) => "a mapping",
        Value::Null => "null",
        _ => "a value of another type",
    }
}
