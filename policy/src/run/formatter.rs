//! What an OUTPUT_FORMATTER does to an answer.

use std::sync::Arc;

use serde_json::Value;

use super::{RunDecision, read_reply};
use crate::{
    diagnostic::Diagnostics,
    eval_input::Scope,
    field::Field,
    json_schema::JsonSchema,
    mask::{Mask, Masking},
    source::{Fields, Node, read_list},
    template::TextTemplate,
};

const FORMS: [&str; 4] = ["block", "schema", "redact", "template"];

#[derive(Clone, Debug)]
pub(crate) enum Formatter {
    Block(TextTemplate),
    Schema(Arc<JsonSchema>),
    Redact(Mask),
    Template(TextTemplate),
}

/// Parses a model's reply as JSON, with or without a Markdown code fence around it.
pub fn parse_json_reply(text: &str) -> Option<Value> {
    let fenced = text.trim().strip_prefix("```").and_then(|inner| inner.strip_suffix("```"));
    serde_json::from_str(fenced.map_or(text, |inner| inner.trim_start_matches("json"))).ok()
}

impl Formatter {
    pub const KEYS: &[&str] = &FORMS;

    pub fn read(definition: &Node, fields: &Fields<'_>) -> Result<Self, Diagnostics> {
        let mut given = fields.entries().iter().filter(|entry| FORMS.contains(&entry.key.as_str()));
        let one_of = "exactly one of `block`, `schema`, `redact` and `template`";
        let entry = given.next().ok_or_else(|| definition.at.error(format!("a formatter needs {one_of}")))?;
        if let Some(second) = given.next() {
            return Err(second.at.error(format!("give it {one_of}")).suggest("make a policy of each").into());
        }
        let node = &entry.value;
        Ok(match entry.key.as_str() {
            "block" => Self::Block(read_reply(node)?),
            "template" => Self::Template(read_reply(node)?),
            "schema" => Self::Schema(Arc::new(
                JsonSchema::compile(node.to_json())
                    .map_err(|fault| node.at.error(format!("the schema {fault}")))?,
            )),
            _ => Self::Redact(read_redaction(node)?),
        })
    }

    /// The order in which formatters apply, chosen so that a template is filled from text that is already redacted.
    pub fn evaluation_order(&self) -> u8 {
        match self {
            Self::Block(_) => 0,
            Self::Schema(_) => 1,
            Self::Redact(_) => 2,
            Self::Template(_) => 3,
        }
    }

    pub fn fields(&self) -> Vec<&Field> {
        match self {
            Self::Block(text) | Self::Template(text) => text.fields(),
            Self::Schema(_) | Self::Redact(_) => Vec::new(),
        }
    }

    pub fn instruction(&self) -> Option<RunDecision> {
        let Self::Schema(schema) = self else { return None };
        Some(RunDecision::Instruct {
            text: format!("The final answer must be only JSON that fits this schema: {}", schema.source()),
        })
    }

    pub fn apply(&self, answer: &str, scope: Scope<'_>) -> RunDecision {
        match self {
            Self::Block(reply) => RunDecision::Block { reply: reply.fill_for_display(scope) },
            Self::Template(template) => match template.fill(scope) {
                Some(text) => RunDecision::Format { text },
                None => {
                    let missing = template.fields().into_iter().filter(|field| scope.get(field).is_none());
                    let missing: Vec<_> = missing.map(|field| &*field.path).collect();
                    RunDecision::Refuse {
                        reason: format!("The answer's template needs {}.", missing.join(" and ")),
                    }
                }
            },
            Self::Schema(schema) => match parse_json_reply(answer).map(|json| (schema.check(&json), json)) {
                Some((Ok(()), json)) => RunDecision::Format { text: json.to_string() },
                unfit => {
                    let fault =
                        unfit.and_then(|(checked, _)| checked.err()).unwrap_or("it is not JSON".to_owned());
                    let reason =
                        format!("The answer must be only JSON that fits {}, but {fault}.", schema.source());
                    RunDecision::Refuse { reason }
                }
            },
            Self::Redact(mask) => {
                // Redact the parsed JSON first, so that escapes cannot hide a match and the answer stays valid JSON.
                let structured = parse_json_reply(answer).filter(|json| json.is_object() || json.is_array());
                let as_json = structured.and_then(|json| mask.redact(json)).map(|json| json.to_string());
                // Then redact the text, because a regex may span a key and its value.
                let as_text = mask.redact(as_json.as_deref().unwrap_or(answer).into());
                let as_text = as_text.and_then(|text| Some(text.as_str()?.to_owned()));
                as_text.or(as_json).map_or(RunDecision::Allow, |text| RunDecision::Redact { text })
            }
        }
    }
}

fn read_redaction(node: &Node) -> Result<Mask, Diagnostics> {
    let fields = node.fields()?;
    fields.allow(&["patterns", "regexes"])?;
    let patterns =
        fields.optional("patterns", |node| read_list(node, "pattern", |node| Ok(node.word("pattern")?)))?;
    let regexes =
        fields.optional("regexes", |node| read_list(node, "regex", |node| Ok(node.text()?.to_owned())))?;
    let masking = Masking {
        patterns: patterns.unwrap_or_default(),
        regexes: regexes.unwrap_or_default(),
        ..Masking::default()
    };
    if masking.is_empty() {
        return Err(node.at.error("`redact` needs `patterns` or `regexes`").into());
    }
    Ok(Mask::compile(&masking).map_err(|fault| node.at.error(fault))?)
}
