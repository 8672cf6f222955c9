//! Limits a query's depth and size before async-graphql processes it. The library's own limits apply too late: its
//! parser recurses once per bracket, and its checks expand a fragment every time it is spread.

use async_graphql::{
    Request, ServerError,
    parser::types::{ExecutableDocument, Selection, SelectionSet},
};
use watchbill_base::{blocking, config::Limits, error::Error};

use super::server_error;

pub(super) const MAX_NESTING: usize = 64;
/// A top-level field runs queries of its own, and an alias lets any field do so again. Other fields cost 1.
const QUERY_COST: usize = 100;

pub(super) fn too_deep(limits: &Limits) -> Error {
    Error::too_large("the query's depth", "graphql_depth", limits.graphql_depth)
}

pub(super) fn too_complex(limits: &Limits) -> Error {
    Error::too_large("the query's complexity", "graphql_complexity", limits.graphql_complexity)
}

pub(super) fn check(request: &mut Request, limits: &Limits) -> Result<(), ServerError> {
    blocking::if_large(request.query.len() * PARSING_FACTOR, || check_size(request, limits))
}

/// Parsing a query takes this many times as long as parsing JSON of its size.
const PARSING_FACTOR: usize = 16;

fn check_size(request: &mut Request, limits: &Limits) -> Result<(), ServerError> {
    let unfinished = || server_error(Error::invalid("query", "holds a string that is never closed"));
    // The parser allocates some hundreds of bytes for each token.
    let most_tokens = limits.graphql_complexity.max(10_000).saturating_mul(4);
    let TextStats { nesting, tokens } =
        scan_text(request.query.as_bytes(), most_tokens).ok_or_else(unfinished)?;
    if nesting > MAX_NESTING {
        return Err(server_error(too_deep(limits)));
    }
    if tokens > most_tokens {
        return Err(server_error(too_complex(limits)));
    }
    let document = request.parsed_query()?;
    let mut counter = SelectionCounter { document, limits, selections: 0 };
    let operations = document.operations.iter().map(|(_, operation)| &operation.node.selection_set);
    let fragments = document.fragments.values().map(|fragment| &fragment.node.selection_set);
    let mut sets = operations.map(|set| (set, true)).chain(fragments.map(|set| (set, false)));
    sets.try_for_each(|(set, is_top)| counter.visit(&set.node, 0, is_top)).map_err(server_error)
}

/// Counts taken from a query's text, ignoring strings and comments.
struct TextStats {
    /// The deepest nesting of brackets.
    nesting: usize,
    tokens: usize,
}

/// Measures a query without parsing it, until it has passed `most_tokens`. `None` if a string is never closed.
fn scan_text(mut text: &[u8], most_tokens: usize) -> Option<TextStats> {
    let mut depth = 0usize;
    let mut deepest = 0;
    let mut tokens = 0;
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    while let Some((byte, rest)) = text.split_first().filter(|_| tokens <= most_tokens) {
        text = rest;
        let continues = is_in_word(byte) && rest.first().is_some_and(is_in_word);
        tokens += usize::from(!continues && !byte.is_ascii_whitespace());
        match byte {
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            b'#' => {
                text =
                    &text[text.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(text.len())..]
            }
            b'"' if text.starts_with(br#""""#) => text = after_string(&text[2..], br#"""""#, &[br#"\""""#])?,
            b'"' => text = after_string(text, br#"""#, &[br"\\", br#"\""#])?,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    Some(TextStats { nesting: deepest, tokens })
}

fn after_string<'a>(mut text: &'a [u8], end: &[u8], escapes: &[&[u8]]) -> Option<&'a [u8]> {
    while !text.starts_with(end) {
        text = escapes.iter().find_map(|escape| text.strip_prefix(*escape)).or(text.get(1..))?;
    }
    text.strip_prefix(end)
}

struct SelectionCounter<'a> {
    document: &'a ExecutableDocument,
    limits: &'a Limits,
    selections: usize,
}

impl SelectionCounter<'_> {
    fn visit(&mut self, set: &SelectionSet, depth: usize, is_top: bool) -> Result<(), Error> {
        if depth > MAX_NESTING {
            return Err(too_deep(self.limits));
        }
        for selection in &set.items {
            self.selections += match &selection.node {
                Selection::Field(field) if is_top || field.node.alias.is_some() => QUERY_COST,
                _ => 1,
            };
            if self.selections > self.limits.graphql_complexity {
                return Err(too_complex(self.limits));
            }
            let inner = match &selection.node {
                Selection::Field(field) => Some(&field.node.selection_set),
                Selection::InlineFragment(fragment) => Some(&fragment.node.selection_set),
                Selection::FragmentSpread(spread) => self
                    .document
                    .fragments
                    .get(&spread.node.fragment_name.node)
                    .map(|fragment| &fragment.node.selection_set),
            };
            let stays_top = is_top && !matches!(selection.node, Selection::Field(_));
            inner.map_or(Ok(()), |inner| self.visit(&inner.node, depth + 1, stays_top))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nesting(query: &str) -> Option<usize> {
        scan_text(query.as_bytes(), usize::MAX).map(|stats| stats.nesting)
    }

    #[test]
    fn brackets_in_strings_and_comments_do_not_nest() {
        assert_eq!(nesting("{ a(b: [1]) }"), Some(3));
        assert_eq!(nesting(r#"{ a(b: "{{\"{{", c: """{{"{{""") # {{{{"#), Some(2));
        assert_eq!(nesting(r#"{ a(b: "open) }"#), None);
    }

    #[test]
    fn fragments_that_multiply_are_refused_before_they_are_expanded() {
        let fragment = |level: u32| format!("fragment f{level} on Query {{ ...f{0} ...f{0} }}", level + 1);
        let query = format!("{{ ...f0 }} {}", (0..40).map(fragment).collect::<String>());
        let refusal = check(&mut Request::new(query), &Limits::default()).unwrap_err();
        assert!(refusal.message.contains("limits.graphql_complexity"));
    }
}
