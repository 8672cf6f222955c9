//! Finds the equality tests that an expression cannot be true without.

use cel::common::ast::{
    Expr, LiteralValue,
    operators::{EQUALS, IN, LOGICAL_AND, LOGICAL_OR},
};

use super::rewrite::Input;
use crate::condition::Pin;

pub(super) fn of(expr: &Expr, inputs: &[Input]) -> Vec<Pin> {
    let Expr::Call(call) = expr else { return Vec::new() };
    let of_parts = call.args.iter().map(|part| of(&part.expr, inputs));
    let pin = match (call.func_name.as_str(), call.args.as_slice()) {
        (LOGICAL_AND, _) => return of_parts.flatten().collect(),
        (LOGICAL_OR, _) => return Pin::common_to(of_parts),
        (EQUALS, [left, right]) => {
            pin(&left.expr, [&right.expr], inputs).or_else(|| pin(&right.expr, [&left.expr], inputs))
        }
        (IN, [left, right]) => match &right.expr {
            Expr::List(list) => pin(&left.expr, list.elements.iter().map(|item| &item.expr), inputs),
            _ => None,
        },
        _ => None,
    };
    pin.into_iter().collect()
}

fn pin<'a>(read: &Expr, values: impl IntoIterator<Item = &'a Expr>, inputs: &[Input]) -> Option<Pin> {
    let Expr::Ident(name) = read else { return None };
    let input = inputs.iter().find(|input| input.name == *name && input.parent.is_none())?;
    let text = |value: &'a Expr| match value {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    };
    Pin::new(&input.field, values.into_iter().map(text))
}
