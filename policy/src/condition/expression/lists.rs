//! A list function that CEL lacks.

use cel::{
    DeclarationError, Env, ExecutionError, Value,
    common::{
        types::{INT_TYPE, LIST_TYPE},
        value::CowVal,
    },
};

pub(super) fn install(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_member_overload("takeLast", "list.takeLast(int)", LIST_TYPE, vec![INT_TYPE], take_last)
}

/// The last items of a list, or all of a shorter one. Unlike an index, it cannot fail on an empty list.
fn take_last<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let [list, count] = &arguments[..] else { return Err(ExecutionError::MissingArgumentOrTarget) };
    match (Value::try_from(list.as_ref())?, Value::try_from(count.as_ref())?) {
        (Value::List(items), Value::Int(count)) if let Ok(count) = usize::try_from(count) => {
            let last = items[items.len().saturating_sub(count)..].to_vec();
            Ok(CowVal::Owned(Value::from(last).try_into()?))
        }
        _ => Err(ExecutionError::function_error("takeLast", "the count is negative")),
    }
}
