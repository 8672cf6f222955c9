//! Limits the work that a CEL expression may do, since the interpreter has no limit of its own.
//!
//! Outside a loop each part runs once, so the work is proportional to the input. Inside a loop, every range and
//! every value read is charged by its size against a fixed step budget.

use std::cell::Cell;

use cel::{
    DeclarationError, Env, ExecutionError, Value,
    common::{types::DYN_TYPE, value::CowVal},
};

pub(super) const LIMIT: usize = 250_000;
/// Functions that charge for their argument and return it unchanged. The `@` keeps expressions from naming them.
pub(super) const READ: &str = "@read";
pub(super) const RANGE: &str = "@range";
const STEPS_PER_ROUND: usize = 8;
const STEPS_PER_PATTERN: usize = LIMIT / 16;
const BYTES_PER_STEP: usize = 64;

thread_local! {
    /// The steps left, or `None` once the budget is spent. It is thread-local because the interpreter's functions
    /// have no other place for state.
    static STEP_BUDGET: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(super) fn install(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(READ, READ, vec![DYN_TYPE], |arguments| charge_for_argument(arguments, 0))?;
    environment.add_overload(RANGE, RANGE, vec![DYN_TYPE], |arguments| {
        charge_for_argument(arguments, STEPS_PER_ROUND)
    })
}

/// Runs `evaluate` with a fresh budget. Returns `None` if the budget ran out.
pub(super) fn metered<T>(evaluate: impl FnOnce() -> T) -> Option<T> {
    STEP_BUDGET.set(Some(LIMIT));
    let result = evaluate();
    STEP_BUDGET.get().map(|_| result)
}

pub(super) fn charge_for_pattern() -> Result<(), ExecutionError> {
    charge(STEPS_PER_PATTERN)
}

fn charge(steps: usize) -> Result<(), ExecutionError> {
    STEP_BUDGET.set(STEP_BUDGET.get().and_then(|left| left.checked_sub(steps)));
    STEP_BUDGET.get().map(drop).ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn charge_for_argument<'b, 'v>(
    mut arguments: Vec<CowVal<'b, 'v>>,
    per_item: usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    // Measuring a value is work too, so fail first if the budget is already spent.
    charge(0)?;
    let argument = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let value = Value::try_from(argument.as_ref())?;
    let items = match &value {
        Value::List(items) => items.len(),
        Value::Map(map) => map.map.len(),
        _ => 0,
    };
    charge(size(&value) + items * per_item)?;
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
