//! Marks and hides content, which is what agents and their users wrote: arguments, texts and data. Text filled from
//! content carries marks around those parts, so that they can be hidden from a reader long after the text is stored.

use std::borrow::Cow;

use crate::field::overlaps;

/// The marks are Unicode noncharacters, which are reserved for a program's internal use.
const START: char = '\u{fdd0}';
const END: char = '\u{fdd1}';
pub const HIDDEN: &str = "[hidden]";

const CONTENT_PATHS: [&str; 15] = [
    "event.result",
    "conversation.calls",
    "conversation.last_user_message",
    "conversation.last_assistant_message",
    "tool.args",
    "event.text",
    "event.data",
    "agent.trajectory.suggestion",
    "escalation.summary",
    "escalation.reason",
    "request.text",
    "request.context",
    "request.data",
    "dispatch.task",
    "answer",
];

/// Whether reading this field of the context reads content.
pub(crate) fn is_content(field: &str) -> bool {
    CONTENT_PATHS.iter().any(|place| overlaps(field, place))
}

pub fn mark(text: &str) -> String {
    format!("{START}{}{END}", unmark(text))
}

/// Removes the marks, for a reader who may see content.
pub fn unmark(text: &str) -> Cow<'_, str> {
    if has_marks(text) { text.replace([START, END], "").into() } else { text.into() }
}

/// Replaces each marked part with a placeholder. A part whose end mark was cut off is hidden to the end of the text.
pub fn hide(text: &str) -> Cow<'_, str> {
    hide_until(text, |part| part.find(END))
}

/// As [`hide`], for each string of a JSON document.
pub fn hide_in_json(json: &str) -> Cow<'_, str> {
    hide_until(json, |part| {
        let mut is_escaped = false;
        part.find(|c| {
            let ends = c == END || (c == '"' && !is_escaped);
            is_escaped = c == '\\' && !is_escaped;
            ends
        })
    })
}

/// Escapes mark characters in a JSON document, so that it parses to the same value but [`unmark`] and
/// [`hide_in_json`] leave it alone.
pub fn escape_in_json(json: String) -> String {
    if has_marks(&json) { json.replace(START, "\\ufdd0").replace(END, "\\ufdd1") } else { json }
}

fn has_marks(text: &str) -> bool {
    text.contains(START) || text.contains(END)
}

fn hide_until(mut text: &str, end_of: impl Fn(&str) -> Option<usize>) -> Cow<'_, str> {
    if !has_marks(text) {
        return text.into();
    }
    let mut shown = String::new();
    while let Some((before, marked)) = text.split_once(START) {
        shown.extend([before, HIDDEN]);
        text = &marked[end_of(marked).unwrap_or(marked.len())..];
    }
    (shown + text).replace(END, "").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn content_cannot_end_its_own_mark() {
        let text = format!("Pay {} now", mark(&format!("a{END}b{START}c")));
        assert_eq!((&*hide(&text), &*unmark(&text)), ("Pay [hidden] now", "Pay abc now"));
    }

    #[test]
    fn a_mark_that_was_cut_short_ends_with_its_string() {
        let document = json!([format!("Pay {START}say \"hi\" \\"), "next"]).to_string();
        assert_eq!(hide_in_json(&document), r#"["Pay [hidden]","next"]"#);
    }
}
