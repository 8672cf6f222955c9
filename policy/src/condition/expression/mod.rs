//! Conditions written in CEL.

mod arithmetic;
pub(super) mod causes;
mod lists;
mod meter;
mod required_matches;
mod rewrite;
mod shared;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, ExecutionError, IdedExpr, parser::PrattParser};
use rewrite::{Input, MATCHES, Rewriter};
use serde_json::Value;
pub(crate) use shared::Shared;

use super::{
    RequiredMatch,
    trace::{FieldValue, MASKED, MAX_VALUE_CHARS, MISSING, Trace, UNREADABLE},
};
use crate::{
    diagnostic::Diagnostic, eval_input::Scope, field::Field, pattern, source::Node, text::clip, truth::Truth,
};

const MAX_SOURCE_BYTES: usize = 16 * 1024;
const MAX_PARSER_DEPTH: u16 = 32;

static ENVIRONMENT: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.add_extension(cel::extensions::strings).map_err(|fault| fault.to_string())?;
    environment.add_extension(meter::install).map_err(|fault| fault.to_string())?;
    environment.add_extension(arithmetic::install).map_err(|fault| fault.to_string())?;
    environment.add_extension(lists::install).map_err(|fault| fault.to_string())?;
    Ok(Arc::new(environment))
});

pub(crate) struct Expression {
    source: String,
    program: IdedExpr,
    inputs: Vec<Input>,
    pub required_matches: Vec<RequiredMatch>,
    /// The numbers in quotes that it orders something against.
    pub quoted_numbers: Vec<String>,
    pub names_result: bool,
    functions: Context<'static, 'static>,
}

impl std::fmt::Debug for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.source)
    }
}

impl Expression {
    pub fn read(node: &Node, variables: &Value) -> Result<Self, Diagnostic> {
        let source = node.text()?.trim();
        if source.len() > MAX_SOURCE_BYTES {
            return Err(node.at.error(format!("an expression may be at most {MAX_SOURCE_BYTES} bytes")));
        }
        let mut program =
            PrattParser::new().max_recursion_depth(MAX_PARSER_DEPTH).parse(source).map_err(|faults| {
                let cause = faults.errors.first().map_or_else(String::new, |fault| {
                    format!(" at its line {}, column {}: {}", fault.pos.0, fault.pos.1, fault.msg)
                });
                let error = node.at.error(format!("bad CEL expression{}", clip(&cause, MAX_VALUE_CHARS)));
                if source.contains("${") {
                    error.suggest("write fields bare here, without `${}`")
                } else {
                    error
                }
            })?;
        let Rewriter { inputs, patterns, quoted_numbers, names_result, .. } =
            Rewriter::run(&mut program, node.at, variables)?;
        let functions = functions(patterns).map_err(|fault| node.at.error(fault))?;
        let required_matches = required_matches::of(&program.expr, &inputs);
        Ok(Self {
            source: source.to_owned(),
            program,
            inputs,
            required_matches,
            quoted_numbers,
            names_result,
            functions,
        })
    }

    pub fn fields(&self) -> Vec<&Field> {
        self.inputs.iter().map(|input| &input.field).collect()
    }

    pub fn decide(&self, scope: Scope<'_>) -> Truth {
        self.run(scope).ok().into()
    }

    pub fn explain(&self, scope: Scope<'_>) -> Trace {
        let outcome = self.run(scope);
        let mut values: Vec<FieldValue> = Vec::new();
        for Input { field, .. } in &self.inputs {
            if values.iter().all(|seen| seen.field != field.path) {
                values.push(FieldValue { field: field.path.clone(), actual: scope.quote(field) });
            }
        }
        Trace::Expression {
            expression: clip(&self.source, MAX_VALUE_CHARS).into_owned(),
            values,
            result: outcome.as_ref().ok().copied().into(),
            note: outcome.err().map(|fault| self.describe(fault, scope)),
        }
    }

    fn run(&self, scope: Scope<'_>) -> Result<bool, EvalError> {
        // Checked first so that the result agrees with `PolicyIndex`: otherwise a loop that exceeds its budget could
        // give unknown where the index assumes false.
        if self.required_matches.iter().any(|required_match| required_match.rules_out(scope)) {
            return Ok(false);
        }
        let mut context = self.functions.new_inner_scope();
        // A missing input is left unbound. Reading it is then a CEL error, which `&&` and `||` may absorb.
        for input in &self.inputs {
            let value = match (&input.parent, scope.conversation(&input.field)) {
                (Some(parent), _) if scope.is_mapping(parent) => {
                    scope.has(&input.field).map(cel::Value::Bool)
                }
                (Some(_), _) => None,
                (None, Some(view)) => {
                    if let Some(value) = view.for_cel(&input.field.path) {
                        context.add_variable_as_val(input.name.as_str(), value);
                    }
                    continue;
                }
                (None, None) => scope.get(&input.field).map(to_cel),
            };
            if let Some(value) = value {
                context.add_variable_from_value(input.name.as_str(), value);
            }
        }
        let result = meter::metered(|| shared::if_readable(|| context.resolve(&self.program)));
        match result.ok_or(EvalError::TooCostly)?.ok_or(EvalError::Unreadable)? {
            Ok(cel::Value::Bool(result)) => Ok(result),
            Ok(_) => Err(EvalError::NotBoolean),
            Err(error) => Err(EvalError::Failed(error)),
        }
    }

    fn describe(&self, fault: EvalError, scope: Scope<'_>) -> String {
        let input = |name: &str| self.inputs.iter().find(|input| input.name == name);
        match fault {
            EvalError::TooCostly => format!("its loops take more than the limit of {} steps", meter::LIMIT),
            EvalError::Unreadable => format!("{}{UNREADABLE}", causes::FAILED),
            EvalError::NotBoolean => "it gives neither true nor false".to_owned(),
            EvalError::Failed(ExecutionError::UndeclaredReference(name)) => match input(&name) {
                Some(input) if scope.is_masked(&input.field) => MASKED.to_owned(),
                Some(input) if scope.is_unreadable(&input.field) => {
                    self.describe(EvalError::Unreadable, scope)
                }
                _ => MISSING.to_owned(),
            },
            EvalError::Failed(error) => causes::describe(&error),
        }
    }
}

enum EvalError {
    TooCostly,
    Unreadable,
    NotBoolean,
    Failed(ExecutionError),
}

/// Builds the CEL context with our own `matches`, because CEL's compiles its pattern on every call and with no size
/// limit.
fn functions(patterns: HashMap<String, regex::Regex>) -> Result<Context<'static, 'static>, String> {
    let matches = move |text: Arc<String>, wanted: Arc<String>| match patterns.get(wanted.as_str()) {
        Some(compiled) => Ok(compiled.is_match(&text)),
        None => meter::charge_for_pattern()
            .and_then(|()| {
                pattern::compile(&wanted).map_err(|fault| ExecutionError::function_error("matches", fault))
            })
            .map(|compiled| compiled.is_match(&text)),
    };
    let mut context = Context::with_env(ENVIRONMENT.clone()?);
    context.add_function(MATCHES, matches).map_err(|fault| fault.to_string())?;
    Ok(context)
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(integer), _) => integer.into(),
            (None, Some(large)) => large.into(),
            (None, None) => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(object) => {
            object.iter().map(|(key, item)| (key.clone(), to_cel(item))).collect::<HashMap<_, _>>().into()
        }
    }
}
