//! A line diff of two texts.

use leptos::prelude::*;
use similar::{ChangeTag, TextDiff};

const CONTEXT_LINES: usize = 3;

/// The lines that differ between two texts, with a few around them.
pub fn diff(before: &str, after: &str) -> AnyView {
    let (before, after): (Vec<_>, Vec<_>) = (before.lines().collect(), after.lines().collect());
    let changes = TextDiff::from_slices(&before, &after);
    let line = |change: similar::Change<&str>| {
        let text = change.value().to_owned();
        match change.tag() {
            ChangeTag::Insert => view! { <ins>{text}</ins> }.into_any(),
            ChangeTag::Delete => view! { <del>{text}</del> }.into_any(),
            ChangeTag::Equal => view! { <span>{text}</span> }.into_any(),
        }
    };
    let hunks: Vec<_> = (changes.grouped_ops(CONTEXT_LINES).iter())
        .map(|hunk| view! { <div>{hunk.iter().flat_map(|op| changes.iter_changes(op)).map(line).collect_view()}</div> })
        .collect();
    if hunks.is_empty() {
        return view! { <p class="footnote">"They are the same."</p> }.into_any();
    }
    view! { <div class="diff">{hunks}</div> }.into_any()
}
