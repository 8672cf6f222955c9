//! CEL values for a conversation. The interpreter copies each item of a loop, so a list or a mapping is shared and not
//! copied. A part that was masked or not kept makes whatever depends on it unknown.

use std::{any::Any, cell::Cell, collections::HashMap, sync::Arc};

use cel::{
    ExecutionError,
    common::{
        traits::{Container, Indexer, Iterable, Sizer},
        types::{
            CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt, DYN_TYPE,
            Type,
        },
        value::{BuiltinRef, CowVal, StaticVal, Val},
    },
};
use serde_json::Value;

use super::meter;
use crate::conversation::is_unreadable;

const READ_FAILED: &str = "@unreadable";
static UNREADABLE_TYPE: Type = Type::new_unspecified_type(READ_FAILED);

thread_local! {
    /// Equality cannot fail in the interpreter, so an unreadable value notes here that it has been compared.
    static WAS_COMPARED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `evaluate`. Returns `None` if its result may rest on an unreadable value.
pub(super) fn if_readable<T>(
    evaluate: impl FnOnce() -> Result<T, ExecutionError>,
) -> Option<Result<T, ExecutionError>> {
    WAS_COMPARED.set(false);
    let result = evaluate();
    let has_failed =
        matches!(&result, Err(ExecutionError::FunctionError { function, .. }) if function == READ_FAILED);
    (!has_failed && !WAS_COMPARED.get()).then_some(result)
}

/// Fails on an unreadable value. Unlike a comparison, that leaves `||` and `exists` free to find their answer elsewhere.
pub(super) fn require_readable(value: &dyn Val) -> Result<(), ExecutionError> {
    if std::ptr::eq(value.get_type(), &raw const UNREADABLE_TYPE) {
        return Err(ExecutionError::function_error(READ_FAILED, ""));
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub(crate) struct Shared {
    value: Arc<dyn Val>,
    /// What reading all of it costs.
    pub(super) steps: usize,
}

impl Shared {
    fn new(value: Arc<dyn Val>) -> Self {
        Self { steps: meter::steps_to_read(&*value), value }
    }

    pub fn of(value: &Value) -> Self {
        Self::new(Self::convert_outermost(value).into())
    }

    pub fn list(items: Vec<Box<dyn Val>>) -> Self {
        Self::new(Arc::new(CelList::from(items)))
    }

    pub fn convert(value: &Value) -> Box<dyn Val> {
        match value {
            _ if is_unreadable(value) => Box::new(Unreadable),
            Value::Array(_) | Value::Object(_) => Box::new(Self::of(value)),
            _ => Self::convert_outermost(value),
        }
    }

    fn convert_outermost(value: &Value) -> Box<dyn Val> {
        match value {
            Value::Null => Box::new(CelNull),
            Value::Bool(flag) => Box::new(CelBool::from(*flag)),
            Value::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(integer), _) => Box::new(CelInt::from(integer)),
                (None, Some(large)) => Box::new(CelUInt::from(large)),
                (None, None) => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
            },
            Value::String(text) => Box::new(CelString::from(text.clone())),
            Value::Array(items) => Box::new(CelList::from(Vec::from_iter(items.iter().map(Self::convert)))),
            Value::Object(fields) => {
                let fields =
                    fields.iter().map(|(key, field)| (CelMapKey::from(key.clone()), Self::convert(field)));
                Box::new(CelMap::from(HashMap::from_iter(fields)))
            }
        }
    }
}

impl StaticVal for Shared {}

impl Val for Shared {
    fn get_type(&self) -> &Type {
        self.value.get_type()
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.value.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.value.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.value.as_sizer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.value.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }

    /// Lets the interpreter's own lists and mappings be compared with this one.
    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.value.as_builtin()
    }
}

impl Indexer for Shared {
    fn get<'b, 'v>(&'b self, index: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        let part = self.value.as_indexer().ok_or(ExecutionError::MissingArgumentOrTarget)?.get(index)?;
        require_readable(part.as_ref()).map(|()| part)
    }

    fn steal<'v>(self: Box<Self>, index: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(index).map(CowVal::into_owned)
    }
}

#[derive(Debug)]
struct Unreadable;

/// Another value compares itself with this one by way of `as_any` or `as_builtin`.
impl Val for Unreadable {
    fn get_type(&self) -> &Type {
        &UNREADABLE_TYPE
    }

    fn cel_type() -> &'static Type {
        &UNREADABLE_TYPE
    }

    fn equals(&self, _: &dyn Val) -> bool {
        WAS_COMPARED.set(true);
        false
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(Self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        WAS_COMPARED.set(true);
        None
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        WAS_COMPARED.set(true);
        BuiltinRef::Other
    }
}
