//! Parses YAML 1.2 (and so JSON) into a tree that keeps each value's source position.

mod node;
mod parse;
mod scalar;

pub(crate) use node::{Fields, Node, Shape, read_list};
pub(crate) use parse::parse_documents;
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Position};

/// Reads one YAML or JSON value by the same rules as a policy, so duplicate keys are refused.
pub fn read_value(text: &str) -> Result<Value, Diagnostic> {
    only_document(text).map(|node| node.to_json())
}

/// As [`read_value`], for a text of any number of documents.
pub fn read_values(text: &str) -> Result<Vec<Value>, Diagnostic> {
    Ok(parse_documents(text)?.iter().map(Node::to_json).collect())
}

pub(crate) fn only_document(text: &str) -> Result<Node, Diagnostic> {
    let mut documents = parse_documents(text)?.into_iter();
    match (documents.next(), documents.next()) {
        (Some(document), None) => Ok(document),
        (_, Some(second)) => Err(second.at.error("expected one document, but another starts here")),
        (None, None) => Err(Position::START.error("the document is empty")),
    }
}
