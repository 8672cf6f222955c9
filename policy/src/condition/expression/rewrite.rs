//! Validates a parsed CEL expression, and replaces each field that it reads with a separate input variable.
//!
//! Only those fields then need converting to CEL values for each event, and a misspelt field is refused on save.

use std::collections::HashMap;

use cel::{
    IdedExpr,
    common::ast::{
        CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue,
        operators::{EQUALS, GREATER, GREATER_EQUALS, IN, LESS, LESS_EQUALS, NOT_EQUALS},
    },
};
use regex::Regex;
use serde_json::Value;

use super::{
    arithmetic,
    meter::{RANGE, READ},
};
use crate::{
    diagnostic::{Diagnostic, Position},
    eval_input::Scope,
    field::{Field, FieldType},
    pattern,
};

pub(super) const MATCHES: &str = "@matches";
/// Limits nesting, because the interpreter recurses once per level.
const MAX_DEPTH: usize = 48;

const TYPES: &[&str] =
    &["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
/// The allowed functions: those whose work is proportional to their input.
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    "size", "contains", "startsWith", "endsWith", "matches", "lowerAscii", "upperAscii", "trim", "split",
    "substring", "charAt", "bool", "bytes", "double", "dyn", "int", "string", "type", "uint", "duration",
    "timestamp", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear", "getFullYear", "getHours",
    "getMilliseconds", "getMinutes", "getMonth", "getSeconds", "takeLast",
];

pub(super) struct Input {
    pub name: String,
    pub field: Field,
    /// Set for `has(parent.field)`, where the input is whether the field exists rather than its value.
    pub parent: Option<Field>,
}

pub(super) struct Rewriter<'a> {
    pub inputs: Vec<Input>,
    pub patterns: HashMap<String, Regex>,
    pub quoted_numbers: Vec<String>,
    /// Whether it has `result` as a key or as text, without which it cannot read a call's result.
    pub names_result: bool,
    at: Position,
    variables: &'a Value,
    /// The variables of the loops that enclose the node being visited.
    items: Vec<String>,
    accumulators: Vec<String>,
}

impl<'a> Rewriter<'a> {
    pub fn run(program: &mut IdedExpr, at: Position, variables: &'a Value) -> Result<Self, Diagnostic> {
        let (inputs, patterns, quoted_numbers, items, accumulators) = Default::default();
        let mut rewriter = Self {
            inputs,
            patterns,
            quoted_numbers,
            names_result: false,
            at,
            variables,
            items,
            accumulators,
        };
        rewriter.visit(program, 0)?;
        Ok(rewriter)
    }

    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), Diagnostic> {
        if depth > MAX_DEPTH {
            return Err(self.at.error(format!("the expression is nested more than {MAX_DEPTH} deep")));
        }
        if let Some(path) = self.path(&node.expr) {
            node.expr = self.input(&path, None)?;
            if !self.items.is_empty() {
                wrap(node, READ);
            }
            return Ok(());
        }
        self.names_result |= names_result(&node.expr);
        if self.is_part_of_item(&node.expr, MAX_DEPTH - depth) {
            wrap(node, READ);
            return Ok(());
        }
        let depth = depth + 1;
        match &mut node.expr {
            Expr::Select(select) => match self.path(&select.operand.expr) {
                Some(parent) => {
                    node.expr = self.input(&format!("{parent}.{}", select.field), Some(&parent))?
                }
                None => self.visit(&mut select.operand, depth)?,
            },
            Expr::Call(call) => self.visit_call(call, depth)?,
            Expr::Comprehension(comprehension) => self.visit_loop(comprehension, depth)?,
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.visit(item, depth))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit(&mut entry.key, depth)?;
                        self.visit(&mut entry.value, depth)?;
                    }
                }
            }
            Expr::Struct(message) => {
                return Err(self.at.error(format!("unknown type `{}`", message.type_name)));
            }
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
        }
        Ok(())
    }

    /// Whether `expr` is a loop's item or a field of it. Selecting copies nothing, so only the field is charged.
    fn is_part_of_item(&self, expr: &Expr, depth_left: usize) -> bool {
        match expr {
            Expr::Ident(name) => self.items.contains(name),
            Expr::Select(select) => {
                depth_left > 0 && self.is_part_of_item(&select.operand.expr, depth_left - 1)
            }
            _ => false,
        }
    }

    fn visit_call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), Diagnostic> {
        let is_operator = !call.func_name.starts_with(|first: char| first.is_ascii_alphabetic());
        if !is_operator && !FUNCTIONS.contains(&call.func_name.as_str()) {
            let error = self.at.error(format!("unknown function `{}`", call.func_name));
            return Err(error.suggest_among(&call.func_name, FUNCTIONS));
        }
        if let ([left, right], EQUALS | NOT_EQUALS | IN) = (call.args.as_slice(), call.func_name.as_str()) {
            self.check_words(&left.expr, &right.expr)?;
            self.check_words(&right.expr, &left.expr)?;
        }
        if [LESS, LESS_EQUALS, GREATER, GREATER_EQUALS].contains(&call.func_name.as_str()) {
            let known: Vec<String> =
                call.args.iter().filter_map(|side| self.known_text(&side.expr)).collect();
            self.quoted_numbers.extend(known.into_iter().filter(|text| crate::condition::is_number(text)));
        }
        // The interpreter appends to a macro's accumulator in place, and only if it sees its own operator.
        let accumulates = call
            .args
            .first()
            .is_some_and(|left| matches!(&left.expr, Expr::Ident(name) if self.accumulators.contains(name)));

        if let Some(own) = arithmetic::replacement(&call.func_name).filter(|_| !accumulates) {
            call.func_name = own;
        }
        if call.func_name == "matches" {
            call.args.splice(0..0, call.target.take().map(|target| *target));
            let [_, wanted] = call.args.as_slice() else {
                return Err(self.at.error("`matches` takes a text and a pattern"));
            };
            if let Some(wanted) = self.known_text(&wanted.expr) {
                let compiled = pattern::compile(&wanted).map_err(|fault| self.at.error(fault))?;
                self.patterns.insert(wanted, compiled);
            }
            MATCHES.clone_into(&mut call.func_name);
        }
        let mut parts = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        parts.try_for_each(|part| self.visit(part, depth))
    }

    fn visit_loop(&mut self, parts: &mut ComprehensionExpr, depth: usize) -> Result<(), Diagnostic> {
        self.visit(&mut parts.iter_range, depth)?;
        match &mut parts.iter_range.expr {
            Expr::Call(read) if read.func_name == READ => RANGE.clone_into(&mut read.func_name),
            _ => wrap(&mut parts.iter_range, RANGE),
        }
        let outer = self.items.len();
        self.items.extend([parts.iter_var.clone()].into_iter().chain(parts.iter_var2.clone()));
        self.accumulators.push(parts.accu_var.clone());
        self.visit(&mut parts.loop_step, depth)?;
        self.items.truncate(outer);
        self.accumulators.pop();
        Ok(())
    }

    /// Refuses comparing an enumerated field with text that it can never hold. CEL's equality is case-sensitive.
    fn check_words(&self, field: &Expr, other: &Expr) -> Result<(), Diagnostic> {
        let Some(Field { path, field_type: FieldType::Word(words) }) =
            self.path(field).and_then(|path| Field::parse(&path, self.at).ok())
        else {
            return Ok(());
        };
        let given: Vec<&Expr> = match other {
            Expr::List(list) => list.elements.iter().map(|item| &item.expr).collect(),
            single => vec![single],
        };
        match given
            .into_iter()
            .filter_map(|each| self.known_text(each))
            .find(|text| !words.contains(&text.as_str()))
        {
            Some(text) => {
                Err(self.at.error(format!("`{path}` is never `{text}`")).suggest_among(&text, words))
            }
            None => Ok(()),
        }
    }

    /// The dotted path of `expr`, if it names a field of the context.
    fn path(&self, mut expr: &Expr) -> Option<String> {
        let mut segments = Vec::new();
        loop {
            match expr {
                Expr::Select(select) if !select.test => {
                    segments.push(select.field.as_str());
                    expr = &select.operand.expr;
                }
                Expr::Ident(name) if self.items.contains(name) || self.accumulators.contains(name) => {
                    return None;
                }
                Expr::Ident(name) if TYPES.contains(&name.as_str()) => return None,
                Expr::Ident(name) => {
                    segments.push(name);
                    segments.reverse();
                    return Some(segments.join("."));
                }
                _ => return None,
            }
        }
    }

    fn known_text(&self, expr: &Expr) -> Option<String> {
        if let Expr::Literal(LiteralValue::String(text)) = expr {
            return Some(text.inner().to_owned());
        }
        let field = Field::parse(&self.path(expr)?, self.at).ok()?;
        Some(Scope::of_variables(self.variables).get(&field)?.as_str()?.to_owned())
    }

    fn input(&mut self, path: &str, parent: Option<&str>) -> Result<Expr, Diagnostic> {
        let same = |input: &&Input| input.field.path == path && input.parent.is_some() == parent.is_some();
        if let Some(known) = self.inputs.iter().find(same) {
            return Ok(Expr::Ident(known.name.clone()));
        }
        let name = format!("@{}", self.inputs.len());
        let parent = parent.map(|parent| Field::parse(parent, self.at)).transpose()?;
        self.inputs.push(Input { name: name.clone(), field: Field::parse(path, self.at)?, parent });
        Ok(Expr::Ident(name))
    }
}

fn names_result(mut expr: &Expr) -> bool {
    loop {
        match expr {
            Expr::Select(select) if select.field != "result" => expr = &select.operand.expr,
            Expr::Select(_) => return true,
            Expr::Literal(LiteralValue::String(text)) => return text.inner() == "result",
            _ => return false,
        }
    }
}

fn wrap(node: &mut IdedExpr, function: &str) {
    let args = vec![std::mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
}
