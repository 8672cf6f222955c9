//! A list function that CEL lacks.

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        types::{CelInt, CelList, INT_TYPE, LIST_TYPE},
        value::CowVal,
    },
};

use super::shared::require_readable;

pub(super) fn install(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_member_overload("takeLast", "list.takeLast(int)", LIST_TYPE, vec![INT_TYPE], take_last)
}

/// The last items of a list, or all of a shorter one. Unlike an index, it cannot fail on an empty list.
fn take_last<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let [list, count] = &arguments[..] else { return Err(ExecutionError::MissingArgumentOrTarget) };
    let count = count.downcast_ref::<CelInt>().and_then(|count| usize::try_from(*count.inner()).ok());
    let (Some(items), Some(count)) = (list.downcast_ref::<CelList<'_>>(), count) else {
        return Err(ExecutionError::function_error("takeLast", "the count is negative"));
    };
    let last = &items.inner()[items.inner().len().saturating_sub(count)..];
    last.iter().try_for_each(|item| require_readable(&**item))?;
    Ok(CowVal::owned(CelList::from(last.to_vec())))
}
