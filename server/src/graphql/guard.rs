//! Bounds a query before the library's own limits see it. Its parser recurses once per bracket,
//! and its checks expand every fragment each time it is spread.

use async_graphql::{
    Request, ServerError,
    parser::types::{ExecutableDocument, Selection, SelectionSet},
};

use super::server_error;
use crate::{config::Limits, error::Error};

pub(super) const MAX_NESTING: usize = 64;

pub(super) fn too_deep(limits: &Limits) -> Error {
    Error::too_large("the query's depth", "graphql_depth", limits.graphql_depth)
}

pub(super) fn too_complex(limits: &Limits) -> Error {
    Error::too_large("the query's complexity", "graphql_complexity", limits.graphql_complexity)
}

pub(super) fn check(request: &mut Request, limits: &Limits) -> Result<(), ServerError> {
    let unfinished = || server_error(Error::invalid("query", "holds a string that is never closed"));
    let Outline { nesting, tokens } = outline(request.query.as_bytes()).ok_or_else(unfinished)?;
    if nesting > MAX_NESTING {
        return Err(server_error(too_deep(limits)));
    }
    // The parser takes some hundred bytes for each.
    if tokens > limits.graphql_complexity.max(10_000).saturating_mul(4) {
        return Err(server_error(too_complex(limits)));
    }
    let document = request.parsed_query()?;
    let mut walk = Walk { document, limits, selections: 0 };
    let operations = document.operations.iter().map(|(_, operation)| &operation.node.selection_set);
    let fragments = document.fragments.values().map(|fragment| &fragment.node.selection_set);
    operations.chain(fragments).try_for_each(|set| walk.visit(&set.node, 0)).map_err(server_error)
}

/// Of a query's text, outside strings and comments.
struct Outline {
    /// The deepest nesting of brackets.
    nesting: usize,
    tokens: usize,
}

/// `None` if a string never ends.
fn outline(mut text: &[u8]) -> Option<Outline> {
    let (mut depth, mut deepest, mut tokens) = (0usize, 0, 0);
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    while let Some((byte, rest)) = text.split_first() {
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
    Some(Outline { nesting: deepest, tokens })
}

fn after_string<'a>(mut text: &'a [u8], end: &[u8], escapes: &[&[u8]]) -> Option<&'a [u8]> {
    while !text.starts_with(end) {
        text = escapes.iter().find_map(|escape| text.strip_prefix(*escape)).or(text.get(1..))?;
    }
    text.strip_prefix(end)
}

struct Walk<'a> {
    document: &'a ExecutableDocument,
    limits: &'a Limits,
    selections: usize,
}

impl Walk<'_> {
    fn visit(&mut self, set: &SelectionSet, depth: usize) -> Result<(), Error> {
        if depth > MAX_NESTING {
            return Err(too_deep(self.limits));
        }
        for selection in &set.items {
            self.selections += 1;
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
            inner.map_or(Ok(()), |inner| self.visit(&inner.node, depth + 1))?;
        }
        Ok(())
    }
}
