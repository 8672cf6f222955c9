//! Arithmetic that takes any two numbers. CEL's own refuses to mix `19.99` with `3`, and an agent's JSON may hold
//! either in the same field.

use cel::{
    DeclarationError, Env, ExecutionError, ResolveResult, Value,
    common::{
        ast::operators::{ADD, DIVIDE, MODULO, MULTIPLY, SUBSTRACT},
        types::DYN_TYPE,
        value::CowVal,
    },
};

/// The name of the function that replaces a CEL operator. The `@` keeps expressions from naming it.
pub(super) fn replacement(operator: &str) -> Option<String> {
    [ADD, SUBSTRACT, MULTIPLY, DIVIDE, MODULO].contains(&operator).then(|| format!("@{operator}"))
}

pub(super) fn install(environment: &mut Env) -> Result<(), DeclarationError> {
    let any = || vec![DYN_TYPE, DYN_TYPE];
    environment.add_overload("@_+_", "@_+_", any(), |pair| apply(pair, i128::checked_add, |a, b| a + b))?;
    environment.add_overload("@_-_", "@_-_", any(), |pair| apply(pair, i128::checked_sub, |a, b| a - b))?;
    environment.add_overload("@_*_", "@_*_", any(), |pair| apply(pair, i128::checked_mul, |a, b| a * b))?;
    environment.add_overload("@_/_", "@_/_", any(), |pair| apply(pair, i128::checked_div, |a, b| a / b))?;
    environment.add_overload("@_%_", "@_%_", any(), |pair| {
        apply(pair, i128::checked_rem, |a, b| match (a, b) {
            (Value::Float(a), Value::Float(b)) => Ok(Value::Float(a % b)),
            (a, b) => a % b,
        })
    })
}

/// Uses `exact` while the operands and the result are integers. Otherwise `general` gets two doubles, or the operands
/// as they are if one is no number.
fn apply<'b, 'v>(
    pair: Vec<CowVal<'b, 'v>>,
    exact: fn(i128, i128) -> Option<i128>,
    general: fn(Value, Value) -> ResolveResult,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let [left, right] = &pair[..] else { return Err(ExecutionError::MissingArgumentOrTarget) };
    let (left, right) = (Value::try_from(left.as_ref())?, Value::try_from(right.as_ref())?);
    let whole = integer(&left).zip(integer(&right)).and_then(|(left, right)| exact(left, right));
    let whole = whole.and_then(|whole| {
        i64::try_from(whole).map(Value::Int).or(u64::try_from(whole).map(Value::UInt)).ok()
    });
    let result = match (whole, double(&left).zip(double(&right))) {
        (Some(whole), _) => whole,
        (None, Some((left, right))) => general(Value::Float(left), Value::Float(right))?,
        (None, None) => general(left, right)?,
    };
    // Every comparison with NaN is false, which would let a call through a guard.
    if matches!(result, Value::Float(number) if !number.is_finite()) {
        return Err(ExecutionError::DivisionByZero(result));
    }
    Ok(CowVal::Owned(result.try_into()?))
}

fn integer(value: &Value) -> Option<i128> {
    match *value {
        Value::Int(number) => Some(number.into()),
        Value::UInt(number) => Some(number.into()),
        _ => None,
    }
}

fn double(value: &Value) -> Option<f64> {
    match *value {
        Value::Float(number) => Some(number),
        _ => integer(value).map(|number| number as f64),
    }
}
