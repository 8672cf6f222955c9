//! Helpers for shortening text and validating names.

use std::borrow::Cow;

/// Shortens `text` to at most `max_chars` characters, marking the cut.
pub fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return Cow::Borrowed(text);
    }
    let kept = text.chars().take(max_chars.saturating_sub(1));
    Cow::Owned(kept.chain(['…']).collect())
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
