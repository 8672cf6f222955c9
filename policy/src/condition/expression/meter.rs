//! Bounds the work of an expression, which the interpreter does not.
//!
//! Outside a loop each part runs once, so the work follows the size of the input. Inside one,
//! every range and every value read is paid for by its size, from a fixed allowance.

use std::cell::Cell;

use cel::{
    DeclarationError, Env, ExecutionError, Value,
    common::{types::DYN_TYPE, value::CowVal},
};

pub(super) const LIMIT: usize = 250_000;
/// Functions that give back their argument. No expression can spell their names.
pub(super) const READ: &str = "@read";
pub(super) const RANGE: &str = "@range";
const STEPS_PER_ROUND: usize = 8;
const STEPS_PER_PATTERN: usize = LIMIT / 16;
const BYTES_PER_STEP: usize = 64;

thread_local! {
    /// `None` once it has run out. The interpreter's functions have no other place to keep it.
    static ALLOWANCE: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(super) fn install(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(READ, READ, vec![DYN_TYPE], |arguments| pass(arguments, 0))?;
    environment.add_overload(RANGE, RANGE, vec![DYN_TYPE], |arguments| pass(arguments, STEPS_PER_ROUND))
}

/// The result of `evaluate`, unless it went over the limit.
pub(super) fn metered<T>(evaluate: impl FnOnce() -> T) -> Option<T> {
    ALLOWANCE.set(Some(LIMIT));
    let result = evaluate();
    ALLOWANCE.get().map(|_| result)
}

pub(super) fn pay_for_pattern() -> Result<(), ExecutionError> {
    pay(STEPS_PER_PATTERN)
}

fn pay(steps: usize) -> Result<(), ExecutionError> {
    ALLOWANCE.set(ALLOWANCE.get().and_then(|left| left.checked_sub(steps)));
    ALLOWANCE.get().map(drop).ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn pass<'b, 'v>(
    mut arguments: Vec<CowVal<'b, 'v>>,
    per_item: usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    // Measuring is work too, so it stops with the allowance.
    pay(0)?;
    let argument = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let value = Value::try_from(argument.as_ref())?;
    let items = match &value {
        Value::List(items) => items.len(),
        Value::Map(map) => map.map.len(),
        _ => 0,
    };
    pay(size(&value) + items * per_item)?;
    Ok(argument)
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::List(items) => items.iter().map(size).sum(),
        Value::Map(map) => map.map.iter().map(|(key, item)| size(&key.into()) + size(item)).sum(),
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Bytes(bytes) => bytes.len() / BYTES_PER_STEP,
        _ => 0,
    }
}
