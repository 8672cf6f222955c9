//! Helpers for decoding, measuring and escaping text, JSON and YAML.

use std::path::Path;

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Kind, Result};

/// Bytes as text: UTF-8, or UTF-16 as Windows tools write it. A byte order mark is dropped.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text.into_owned());
    }
    let line =
        1 + text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count();
    Err(format!("is not {} (see line {line}); save it as UTF-8", encoding.name()))
}

pub fn read_text_file(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("{}: cannot be read", path.display()))?;
    decode_text(&bytes).map_err(|fault| anyhow!("{}: the file {fault}", path.display()))
}

pub fn to_yaml(value: &impl Serialize) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(Error::internal)
}

/// The length of a value as compact JSON.
pub use watchbill_policy::json_size;

/// Estimates the memory that this JSON takes once parsed, which is 80 times its length for a list of tiny objects.
pub fn parsed_size(json: &str) -> usize {
    let mut size = json.len();
    let mut is_in_string = false;
    let mut is_escaped = false;
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            // An object is a B-tree, whose smallest node has room for eleven entries.
            b'{' => size += 640,
            b'[' => size += 128,
            b',' | b':' => size += 40,
            _ => {}
        }
    }
    size
}

/// Refuses JSON whose parsed `size` is over `most` bytes. `limit` is the key under `[limits]` that would raise the
/// bound.
pub fn check_parsed_size(what: &str, size: usize, most: usize, limit: &str) -> Result<()> {
    if size <= most {
        return Ok(());
    }
    let message =
        format!("{what} holds too many values: read, they would take over {most} bytes (limits.{limit})");
    Err(Error::new(Kind::TooLarge, message).with("limit", limit))
}

/// Deserializes, naming the field at fault.
pub fn decode<'de, T: Deserialize<'de>>(
    json: impl serde::Deserializer<'de, Error = serde_json::Error>,
) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let cause = error.inner().to_string();
        let cause =
            watchbill_policy::clip(cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause), 500);
        let named = |prefix| cause.strip_prefix(prefix).and_then(|rest: &str| rest.split('`').next());
        match (named("missing field `"), named("duplicate field `")) {
            (Some(field), _) => Error::invalid(field, "is required"),
            (_, Some(field)) => Error::invalid(field, "is given twice"),
            _ => Error::invalid(
                &error.path().to_string(),
                format!("is not valid: {}", without_rust_types(&cause)),
            ),
        }
    })
}

/// Puts words in place of the name of the number type that ends one of serde's messages.
pub fn without_rust_types(message: &str) -> String {
    let Some((start, expected)) = message.rsplit_once(", expected ") else { return message.to_owned() };
    let words = match expected {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number that is not negative",
        "i32" => "a whole number from -2147483648 to 2147483647",
        "i64" => "a whole number",
        "f32" | "f64" => "a number",
        other => other,
    };
    format!("{start}, expected {words}")
}

/// Whether it holds a number too long to have been read exactly, which would then equal its neighbours.
pub fn has_inexact_number(value: &Value) -> bool {
    // 2^53. From here on, different integers can be stored as the same `f64`.
    const MIN_INEXACT_INTEGER: f64 = 9_007_199_254_740_992.0;
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|it| it.abs() >= MIN_INEXACT_INTEGER)
        }
        Value::Array(items) => items.iter().any(has_inexact_number),
        Value::Object(object) => object.values().any(has_inexact_number),
        _ => false,
    }
}

/// Reads null as the default value. YAML gives null for a key whose items have all been commented out.
pub fn null_as_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Escapes control and bidirectional characters, so that an agent's text cannot move the cursor, reorder a line or
/// start a new one.
pub fn printable(text: &str) -> String {
    let is_control =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_control(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_read_as_windows_tools_save_it() {
        let utf16 = |unit: fn(u16) -> [u8; 2]| Vec::from_iter("\u{feff}café".encode_utf16().flat_map(unit));
        for bytes in ["café".into(), "\u{feff}café".into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            assert_eq!(decode_text(&bytes).unwrap(), "café");
        }
    }

    #[test]
    fn text_in_another_encoding_is_refused_with_its_line() {
        assert_eq!(decode_text(b"one\ncaf\xe9").unwrap_err(), "is not UTF-8 (see line 2); save it as UTF-8");
    }

    #[test]
    fn yaml_reads_back_as_the_value_that_was_written() {
        let parts = [
            "",
            " ",
            "  ",
            "a",
            "no",
            "null",
            "~",
            "1.10",
            "0x1F",
            "1e3",
            "é",
            ": ",
            " #",
            "- ",
            "\n",
            "\r\n",
            "\t",
            "'",
            "\"",
            "\\",
            "{",
            "[",
            "&",
            "*",
            "!",
            "|",
            ">",
            "%",
            "@",
            "---",
            "...",
            "<<",
            "?",
            "\u{85}",
            "\u{feff}",
            "\u{2028}",
            "\u{1b}",
            "words that make the line long enough for a writer to want to fold it somewhere ",
        ];
        let mut random = fastrand::Rng::with_seed(7420);
        for _ in 0..3_000 {
            let text: String = (0..random.u8(1..6)).map(|_| parts[random.usize(..parts.len())]).collect();
            let value = json!({"text": text, "list": [text, {"deeper": text}], "keys": {&text: u64::MAX}});
            let yaml = to_yaml(&value).unwrap();
            assert_eq!(watchbill_policy::read_value(&yaml).ok(), Some(value), "{text:?} as\n{yaml}");
        }
    }

    #[test]
    fn brackets_inside_a_string_add_nothing_to_the_parsed_size() {
        let text = r#""{[\"{,:""#;
        assert_eq!(parsed_size(text), text.len());
        assert!(parsed_size("[{},{}]") > 1_280);
    }
}
