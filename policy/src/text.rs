//! Helpers for shortening and measuring text, and for validating names.

use std::borrow::Cow;

/// Shortens `text` to at most `max_chars` characters, marking the cut.
pub fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return Cow::Borrowed(text);
    }
    let kept = text.chars().take(max_chars.saturating_sub(1));
    Cow::Owned(kept.chain(['…']).collect())
}

/// The length of the value as compact JSON, without building that.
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

/// Validates a name of any kind. The error is a phrase that completes the sentence "the name …".
pub fn check_name(name: &str, max_chars: usize) -> Result<(), String> {
    if name.trim().is_empty() || name.chars().nth(max_chars).is_some() {
        Err(format!("must be 1 to {max_chars} characters long"))
    } else if name.chars().any(char::is_control) {
        Err("must not contain control characters".to_owned())
    } else if name.trim() != name {
        Err("must not start or end with a space".to_owned())
    } else if matches!(name, "." | "..") {
        // HTTP clients normalize these out of URL paths, so no route could name them.
        Err("must not be `.` or `..`".to_owned())
    } else {
        Ok(())
    }
}
