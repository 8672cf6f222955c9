//! The YAML 1.2 core schema: what an unquoted scalar means. `no` and `on` are text.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Number, Value};

static FLOAT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$").ok());

pub(super) fn resolve(text: &str) -> Result<Value, String> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Ok(Value::Null),
        "true" | "True" | "TRUE" => return Ok(Value::Bool(true)),
        "false" | "False" | "FALSE" => return Ok(Value::Bool(false)),
        _ => {}
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let unrepresentable = || format!("the number `{text}` cannot be represented");
    if let Some((digits, radix)) = integer_digits(text, unsigned) {
        let integer = i128::from_str_radix(digits, radix).ok().and_then(Number::from_i128);
        return integer.map(Value::Number).ok_or_else(unrepresentable);
    }
    if FLOAT.as_ref().is_some_and(|float| float.is_match(text)) {
        let float = text.parse().ok().and_then(Number::from_f64);
        return float.map(Value::Number).ok_or_else(unrepresentable);
    }
    if [".inf", ".nan"].contains(&unsigned.to_ascii_lowercase().as_str()) {
        return Err(unrepresentable());
    }
    Ok(Value::String(text.to_owned()))
}

fn integer_digits<'a>(text: &'a str, unsigned: &str) -> Option<(&'a str, u32)> {
    let all_digits = |digits: &str, radix| !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    if all_digits(unsigned, 10) {
        return Some((text, 10));
    }
    [("0x", 16), ("0o", 8)].into_iter().find_map(|(prefix, radix)| {
        text.strip_prefix(prefix).filter(|digits| all_digits(digits, radix)).map(|digits| (digits, radix))
    })
}
