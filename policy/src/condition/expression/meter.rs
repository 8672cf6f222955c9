//! Limits the work that a CEL expression may do, since the interpreter has no limit of its own.
//!
//! Outside a loop each part runs once, so the work is proportional to the input. Inside a loop, every range and
//! every value read is charged by its size against a fixed step budget.

use std::cell::Cell;

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        types::{CelBytes, CelList, CelMap, CelString, DYN_TYPE},
        value::{CowVal, Val},
    },
};

use super::shared::{Shared, require_readable};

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
    environment.add_overload(READ, READ, vec![DYN_TYPE], |arguments| {
        charge_for_argument(arguments, steps_to_read)
    })?;
    environment
        .add_overload(RANGE, RANGE, vec![DYN_TYPE], |arguments| charge_for_argument(arguments, steps_to_loop))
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
    steps: fn(&dyn Val) -> usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    // Measuring a value is work too, so fail first if the budget is already spent.
    charge(0)?;
    let argument = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    require_readable(argument.as_ref())?;
    charge(steps(argument.as_ref()))?;
    Ok(argument)
}

pub(super) fn steps_to_read(value: &dyn Val) -> usize {
    steps(value, |shared| shared.steps)
}

/// A loop copies each item, which costs next to nothing for one that is shared.
fn steps_to_loop(range: &dyn Val) -> usize {
    let rounds = range.as_sizer().map_or(0, |sizer| sizer.size().inner().unsigned_abs() as usize);
    1 + steps_of_parts(range, |_| 1) + rounds * STEPS_PER_ROUND
}

fn steps(value: &dyn Val, of_shared: fn(&Shared) -> usize) -> usize {
    if require_readable(value).is_err() {
        return 1;
    }
    value.downcast_ref::<Shared>().map_or_else(|| 1 + steps_of_parts(value, of_shared), of_shared)
}

fn steps_of_parts(value: &dyn Val, of_shared: fn(&Shared) -> usize) -> usize {
    if let Some(text) = value.downcast_ref::<CelString<'_>>() {
        text.inner().len() / BYTES_PER_STEP
    } else if let Some(items) = value.downcast_ref::<CelList<'_>>() {
        items.inner().iter().map(|item| steps(&**item, of_shared)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        map.inner().iter().map(|(key, item)| steps(key.inner(), of_shared) + steps(&**item, of_shared)).sum()
    } else {
        value.downcast_ref::<CelBytes<'_>>().map_or(0, |bytes| bytes.inner().len() / BYTES_PER_STEP)
    }
}
