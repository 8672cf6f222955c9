//! Finds the equality tests that must hold for a CEL expression to be true.

use cel::common::ast::{
    Expr, LiteralValue,
    operators::{EQUALS, IN, LOGICAL_AND, LOGICAL_OR},
};

use super::rewrite::Input;
use crate::condition::RequiredMatch;

pub(super) fn of(expr: &Expr, inputs: &[Input]) -> Vec<RequiredMatch> {
    let Expr::Call(call) = expr else { return Vec::new() };
    let of_parts = call.args.iter().map(|part| of(&part.expr, inputs));
    let required_match = match (call.func_name.as_str(), call.args.as_slice()) {
        (LOGICAL_AND, _) => return of_parts.flatten().collect(),
        (LOGICAL_OR, _) => return RequiredMatch::common_to(of_parts),
        (EQUALS, [left, right]) => required_match(&left.expr, [&right.expr], inputs)
            .or_else(|| required_match(&right.expr, [&left.expr], inputs)),
        (IN, [left, right]) => match &right.expr {
            Expr::List(list) => {
                required_match(&left.expr, list.elements.iter().map(|item| &item.expr), inputs)
            }
            _ => None,
        },
        _ => None,
    };
    required_match.into_iter().collect()
}

fn required_match<'a>(
    read: &Expr,
    values: impl IntoIterator<Item = &'a Expr>,
    inputs: &[Input],
) -> Option<RequiredMatch> {
    let Expr::Ident(name) = read else { return None };
    let input = inputs.iter().find(|input| input.name == *name && input.parent.is_none())?;
    let text = |value: &'a Expr| match value {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    };
    RequiredMatch::new(&input.field, values.into_iter().map(text))
}
