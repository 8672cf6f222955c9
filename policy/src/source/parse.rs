//! Builds the document tree from YAML parser events, with limits on nesting and alias expansion.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Span};
use serde_json::Value;

use super::{
    node::{MapEntry, Node, Shape},
    scalar,
};
use crate::diagnostic::{Diagnostic, Position};

/// Below the depth at which JSON readers give up, so that what is stored can be read back.
const MAX_NESTING: usize = 100;
/// Aliases of aliases grow exponentially; this bounds what they may expand to.
const MAX_ALIASED_BYTES: usize = 1 << 20;

/// Every document of `text`, leaving out empty ones such as that after a closing `---`.
pub(crate) fn parse_documents(text: &str) -> Result<Vec<Node>, Diagnostic> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut builder =
        Builder { events: Parser::new_from_str(text), anchors: HashMap::new(), aliased_bytes: 0 };
    let mut documents = Vec::new();
    while let Some(node) = builder.next_node(0).map_err(|fault| hint_at_unicode_space(text, fault))? {
        if !node.is_null() {
            documents.push(node);
        }
    }
    Ok(documents)
}

/// Adds a hint if a non-ASCII space is near the error. Text pasted from a web page often has them, and YAML does not
/// treat them as spaces.
fn hint_at_unicode_space(text: &str, fault: Diagnostic) -> Diagnostic {
    let mut nearby = text.lines().enumerate().take(fault.line).skip(fault.line.saturating_sub(2));
    let odd = nearby.find_map(|(index, line)| {
        Some((index + 1, line.chars().find(|c| c.is_whitespace() && !c.is_ascii())?))
    });
    match odd {
        Some((line, space)) if fault.suggestion.is_none() => {
            fault.suggest(format!("line {line} holds U+{:04X}, which is not a plain space", u32::from(space)))
        }
        _ => fault,
    }
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

struct Builder<I> {
    events: I,
    anchors: HashMap<usize, Node>,
    aliased_bytes: usize,
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> Builder<I> {
    /// The next value, or `None` at the end of the enclosing collection or of the text.
    fn next_node(&mut self, depth: usize) -> Result<Option<Node>, Diagnostic> {
        while let Some(next) = self.events.next() {
            let (event, span) = next.map_err(|error| position(error.marker()).error(error.info()))?;
            let at = position(&span.start);
            if depth > MAX_NESTING {
                return Err(too_deep(at));
            }
            let (shape, anchor) = match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let tagged_as_text = match tag {
                        Some(tag) if tag.is_yaml_core_schema_tag("str") => true,
                        Some(tag) => return Err(unsupported_tag(at, &tag.original())),
                        None => false,
                    };
                    if value.contains('\0') {
                        return Err(at.error("text must not contain a NUL character"));
                    }
                    let value = if matches!(style, ScalarStyle::Plain { .. }) && !tagged_as_text {
                        scalar::resolve(&value).map_err(|cause| at.error(cause))?
                    } else {
                        Value::String(value.into_owned())
                    };
                    (Shape::Scalar(value), anchor_id)
                }
                Event::SequenceStart { tag: Some(tag), .. } | Event::MappingStart { tag: Some(tag), .. } => {
                    return Err(unsupported_tag(at, &tag.original()));
                }
                Event::SequenceStart { anchor_id, .. } => (self.list(depth)?, anchor_id),
                Event::MappingStart { anchor_id, .. } => (self.map(depth)?, anchor_id),
                Event::Alias { anchor_id, .. } => (self.alias(anchor_id, at, depth)?, 0),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
                _ => continue,
            };
            let node = Node { at, shape };
            if anchor != 0 {
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn list(&mut self, depth: usize) -> Result<Shape, Diagnostic> {
        let mut items = Vec::new();
        while let Some(item) = self.next_node(depth + 1)? {
            items.push(item);
        }
        Ok(Shape::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Shape, Diagnostic> {
        let mut entries = Vec::new();
        let mut seen = HashSet::new();
        while let Some(Node { at, shape }) = self.next_node(depth + 1)? {
            let Shape::Scalar(key) = shape else {
                return Err(at.error("a key must be plain text").suggest("put `${…}` and `{…}` in quotes"));
            };
            let key = crate::template::plain(&key).into_owned();
            if !seen.insert(key.clone()) {
                return Err(at.error(format!("duplicate key `{key}`")).suggest("keep one of the two"));
            }
            let value = self.next_node(depth + 1)?.ok_or_else(|| at.error("this key has no value"))?;
            entries.push(MapEntry { key, at, value });
        }
        Ok(Shape::Map(entries))
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<Shape, Diagnostic> {
        let node = self.anchors.get(&anchor).ok_or_else(|| at.error("an alias cannot contain itself"))?;
        self.aliased_bytes += node.to_json().to_string().len();
        if self.aliased_bytes > MAX_ALIASED_BYTES {
            return Err(at.error("aliases expand to more than 1 MiB"));
        }
        if depth + height(node) > MAX_NESTING {
            return Err(too_deep(at));
        }
        Ok(node.shape.clone())
    }
}

fn height(node: &Node) -> usize {
    match &node.shape {
        Shape::Scalar(_) => 0,
        Shape::List(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Shape::Map(entries) => 1 + entries.iter().map(|entry| height(&entry.value)).max().unwrap_or(0),
    }
}

fn too_deep(at: Position) -> Diagnostic {
    at.error(format!("values are nested more than {MAX_NESTING} deep"))
}

fn unsupported_tag(at: Position, tag: &str) -> Diagnostic {
    at.error(format!("`{tag}` reads as a YAML tag")).suggest("put text that starts with `!` in quotes")
}
