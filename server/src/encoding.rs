//! Text and data as people save them.

use std::{borrow::Cow, path::Path, sync::LazyLock};

use anyhow::{Context, anyhow};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Kind, Result};

/// Bytes as text: UTF-8, or UTF-16 as Windows tools write it. A byte order mark is dropped.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, odd_byte) = bytes.as_chunks();
        let text = String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>()).ok();
        text.filter(|_| odd_byte.is_empty()).ok_or_else(|| "is not valid UTF-16".to_owned())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(str::to_owned).map_err(|error| {
            let line = 1 + rest[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            format!("is not UTF-8 (see line {line}); save it as UTF-8")
        }),
    }
}

pub fn read_text_file(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("{}: cannot be read", path.display()))?;
    decode_text(&bytes).map_err(|fault| anyhow!("{}: the file {fault}", path.display()))
}

/// YAML that reads back as the same value. Should the library's not, it is JSON, which is YAML too.
pub fn to_yaml(value: &impl Serialize) -> Result<String, Error> {
    let wanted = serde_json::to_value(value).map_err(Error::internal)?;
    let is_faithful = |yaml: &String| watchbill_policy::read_value(yaml).is_ok_and(|read| read == wanted);
    match serde_saphyr::to_string(value).ok().filter(is_faithful) {
        Some(yaml) => Ok(yaml),
        None => serde_json::to_string_pretty(value).map_err(Error::internal),
    }
}

/// The length of a value as compact JSON.
pub fn json_size(value: &serde_json::Value) -> usize {
    struct Count(usize);
    impl std::io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut count = Count(0);
    serde_json::to_writer(&mut count, value).map_or(usize::MAX, |()| count.0)
}

/// About how much memory this JSON takes once it is parsed. That is 80 times its length for a list of tiny objects.
pub fn parsed_size(json: &str) -> usize {
    let (mut size, mut is_in_string, mut is_escaped) = (json.len(), false, false);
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

/// Refuses JSON that would take more than `most` bytes once it is parsed. `limit` is the key that would raise that.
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
            _ => Error::invalid(&error.path().to_string(), format!("is not valid: {cause}")),
        }
    })
}

/// A key with nothing after it, as when all its items have been commented out.
pub fn null_as_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Agents' text must not be able to move the cursor, reorder a line or start another.
pub fn printable(text: &str) -> String {
    let is_control =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_control(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// JSON with each half of a surrogate pair that stands alone replaced. JavaScript leaves one where it cuts a text.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(\\u(?i:d[89a-f][0-9a-f]{2}))")
            .ok()
    });
    let mend =
        |found: &Captures| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() };
    ESCAPE.as_ref().map_or(json.into(), |escape| escape.replace_all(json, mend))
}
