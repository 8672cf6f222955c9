//! Templates with `${path}` placeholders. Filling is a single pass: a placeholder inside a filled-in value is not
//! expanded.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    content,
    diagnostic::{Diagnostic, Position},
    eval_input::Scope,
    field::Field,
    source::{Node, Shape},
};

/// A value as it reads inside a sentence: text without quotes, anything else as JSON.
pub(crate) fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}

#[derive(Clone, Debug)]
enum Segment {
    Literal(String),
    Field(Field),
}

#[derive(Clone, Debug)]
pub(crate) struct TextTemplate(Vec<Segment>);

impl TextTemplate {
    pub fn read(node: &Node) -> Result<Self, Diagnostic> {
        Self::parse(node.text()?, node.at)
    }

    fn parse(mut text: &str, at: Position) -> Result<Self, Diagnostic> {
        let mut parts = Vec::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                parts.push(Segment::Literal(format!("{before}${{")));
                text = after;
                continue;
            }
            let (path, rest) = after.split_once('}').ok_or_else(|| {
                at.error("`${` is never closed")
                    .suggest("add `}`, or write `\\${` for the characters themselves")
            })?;
            if !before.is_empty() {
                parts.push(Segment::Literal(before.to_owned()));
            }
            parts.push(Segment::Field(Field::parse(path.trim(), at)?));
            text = rest;
        }
        if !text.is_empty() {
            parts.push(Segment::Literal(text.to_owned()));
        }
        Ok(Self(parts))
    }

    pub fn fields(&self) -> Vec<&Field> {
        self.0
            .iter()
            .filter_map(|part| if let Segment::Field(field) = part { Some(field) } else { None })
            .collect()
    }

    /// The text, or `None` if a field is missing.
    pub fn fill(&self, scope: Scope<'_>) -> Option<String> {
        self.0.iter().map(|part| part.fill(scope).ok()).collect()
    }

    /// The text for a person to read: a missing field is shown as missing.
    pub fn fill_for_display(&self, scope: Scope<'_>) -> String {
        let missing = |field: &Field| Cow::Owned(format!("[no {}]", field.path));
        self.0.iter().map(|part| part.fill(scope.shown()).unwrap_or_else(missing)).collect()
    }

    /// As [`Self::fill_for_display`], with marks around what comes from content.
    pub fn fill_marked(&self, scope: Scope<'_>) -> String {
        let fill = |part: &Segment| match (part, part.fill(scope.shown())) {
            (_, Err(field)) => format!("[no {}]", field.path),
            (Segment::Field(field), Ok(text)) if content::is_content(&field.path) => content::mark(&text),
            (_, Ok(text)) => text.into_owned(),
        };
        self.0.iter().map(fill).collect()
    }
}

impl Segment {
    fn fill<'a>(&'a self, scope: Scope<'a>) -> Result<Cow<'a, str>, &'a Field> {
        match self {
            Self::Literal(text) => Ok(Cow::Borrowed(text)),
            Self::Field(field) => scope.get(field).map(plain).ok_or(field),
        }
    }
}

/// Any value, with placeholders anywhere inside it.
#[derive(Clone, Debug)]
pub(crate) enum ValueTemplate {
    Constant(Value),
    /// A placeholder that stands alone keeps the type of what it names.
    Field(Field),
    Text(TextTemplate),
    List(Vec<ValueTemplate>),
    Map(Vec<(String, ValueTemplate)>),
}

impl ValueTemplate {
    pub fn read(node: &Node) -> Result<Self, Diagnostic> {
        let template = match &node.shape {
            Shape::Scalar(Value::String(_)) => {
                let text = TextTemplate::read(node)?;
                match text.0.as_slice() {
                    [Segment::Field(field)] => Self::Field(field.clone()),
                    _ => Self::Text(text),
                }
            }
            Shape::Scalar(value) => Self::Constant(value.clone()),
            Shape::List(items) => Self::List(items.iter().map(Self::read).collect::<Result<_, _>>()?),
            Shape::Map(entries) => {
                let entries = entries.iter().map(|entry| Ok((entry.key.clone(), Self::read(&entry.value)?)));
                Self::Map(entries.collect::<Result<_, Diagnostic>>()?)
            }
        };
        // A template that can be filled from an empty scope has no placeholders, so store it as a constant rather
        // than rebuild it for each event.
        let nothing = Scope::of_variables(&Value::Null);
        let constant = template.fill(nothing).map(Cow::into_owned);
        Ok(constant.map_or(template, Self::Constant))
    }

    pub fn fields(&self) -> Vec<&Field> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Field(field) => vec![field],
            Self::Text(text) => text.fields(),
            Self::List(items) => items.iter().flat_map(Self::fields).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(_, value)| value.fields()).collect(),
        }
    }

    pub fn reads_content(&self) -> bool {
        self.fields().iter().any(|field| content::is_content(&field.path))
    }

    /// The value, or `None` if a field is missing.
    pub fn fill<'a>(&'a self, scope: Scope<'a>) -> Option<Cow<'a, Value>> {
        let owned = |template: &Self| template.fill(scope).map(Cow::into_owned);
        match self {
            Self::Constant(value) => Some(Cow::Borrowed(value)),
            Self::Field(field) => scope.get(field).map(Cow::Borrowed),
            Self::Text(text) => text.fill(scope).map(|text| Cow::Owned(text.into())),
            Self::List(items) => items.iter().map(owned).collect::<Option<Value>>().map(Cow::Owned),
            Self::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Some((key.clone(), owned(value)?)));
                entries.collect::<Option<Value>>().map(Cow::Owned)
            }
        }
    }
}
