//! Triggers, which say when a run policy applies. They compile to an ordinary condition, so that the same evaluator
//! serves every policy.

use regex::Regex;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::text_match::{Keyword, fold_for_matching, normalize_visible};
use crate::{
    condition::{Condition, Connective, ParseContext, Trace, truncate_value},
    diagnostic::{Diagnostic, Diagnostics, Position},
    eval_input::Scope,
    field::Field,
    pattern,
    source::{Node, read_list},
    truth::Truth,
};

const TEXT_SOURCES: [(&str, &str); 3] =
    [("request", "request.text"), ("context", "request.context"), ("answer", "answer.text")];

/// A test of a run's text.
#[derive(Clone, Debug)]
pub(crate) struct Trigger {
    places: Vec<Field>,
    test: TriggerTest,
    as_written: Value,
}

#[derive(Clone, Debug)]
enum TriggerTest {
    Keywords(Vec<Keyword>),
    Patterns(Vec<Regex>),
    Description(String),
}

/// A yes-or-no question that a model must answer before a `description` trigger can be decided. The answer goes into
/// the context under `judgements`, keyed by the description.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelQuestion {
    pub description: String,
    pub text: String,
}

/// Parses `triggers` into one condition. `usual_place` names the text to search when `in` is absent.
pub(super) fn read(
    node: Option<&Node>,
    usual_place: &str,
    parse_context: ParseContext<'_>,
) -> Result<Condition, Diagnostics> {
    let is_always = |node: &&Node| node.text().is_ok_and(|word| word.eq_ignore_ascii_case("always"));
    let Some(node) = node.filter(|node| !is_always(node)) else { return Ok(Condition::Always) };
    let fields = node.fields().map_err(|fault| {
        fault.suggest("write `always`, or any of `keywords`, `patterns`, `condition` and `description`")
    })?;
    fields.allow(&["keywords", "patterns", "condition", "description", "in"])?;
    let places =
        fields.optional("in", |node| read_list(node, "place", |node| Ok(place(node.text()?, node.at)?)))?;
    let places = places.map_or_else(|| place(usual_place, node.at).map(|field| vec![field]), Ok)?;

    let mut parts = Vec::new();
    for entry in fields.entries() {
        let node = &entry.value;
        let test = match entry.key.as_str() {
            "keywords" => TriggerTest::Keywords(read_list(node, "keyword", |node| {
                Ok(Keyword::new(node.text()?).ok_or_else(|| node.at.error("a keyword must not be blank"))?)
            })?),
            "patterns" => TriggerTest::Patterns(read_list(node, "pattern", |node| {
                let composed: String = node.text()?.nfc().collect();
                Ok(pattern::compile(&format!("(?i){composed}")).map_err(|fault| node.at.error(fault))?)
            })?),
            "description" => TriggerTest::Description(node.non_blank_text()?.to_owned()),
            "condition" => {
                parts.push(Condition::read(node, parse_context)?);
                continue;
            }
            _ => continue,
        };
        parts.push(Condition::Trigger(Trigger { places: places.clone(), test, as_written: node.to_json() }));
    }
    match parts.len() {
        0 => Err(node.at.error("there is no trigger here").suggest("write `triggers: always`").into()),
        1 => Ok(parts.remove(0)),
        _ => Ok(Condition::Composite(Connective::Or, parts)),
    }
}

fn place(word: &str, at: Position) -> Result<Field, Diagnostic> {
    let known = TEXT_SOURCES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    let unknown = || {
        at.error(format!("unknown place `{word}`")).suggest_among(word, &TEXT_SOURCES.map(|(name, _)| name))
    };
    Field::parse(known.ok_or_else(unknown)?.1, at)
}

fn add_texts(json: &Value, to: &mut String) {
    match json {
        Value::String(text) => to.extend(["\n", text]),
        Value::Array(items) => items.iter().for_each(|item| add_texts(item, to)),
        Value::Object(object) => object.iter().for_each(|(key, item)| {
            to.extend(["\n", key]);
            add_texts(item, to);
        }),
        _ => {}
    }
}

impl Trigger {
    pub fn fields(&self) -> Vec<&Field> {
        self.places.iter().collect()
    }

    fn text(&self, scope: Scope<'_>) -> Option<String> {
        let texts: Vec<&str> = self.places.iter().filter_map(|place| scope.get(place)?.as_str()).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    pub fn question(&self, scope: Scope<'_>) -> Option<ModelQuestion> {
        let TriggerTest::Description(description) = &self.test else { return None };
        Some(ModelQuestion { description: description.clone(), text: self.text(scope)? })
    }

    pub fn decide(&self, scope: Scope<'_>) -> Truth {
        let Some(mut text) = self.text(scope) else { return Truth::Unknown };
        // If the text is JSON, also search its decoded strings, so that escapes cannot hide a word.
        let escaped = self
            .places
            .iter()
            .filter_map(|place| scope.get(place)?.as_str())
            .filter(|text| text.contains('\\'));
        escaped.filter_map(super::formatter::parse_json_reply).for_each(|json| add_texts(&json, &mut text));
        match &self.test {
            TriggerTest::Keywords(keywords) => {
                let folded: Vec<char> = fold_for_matching(&text).chars().collect();
                keywords.iter().any(|keyword| keyword.is_in(&folded)).into()
            }
            TriggerTest::Patterns(patterns) => {
                let tidied = normalize_visible(&text);
                let forms = [fold_for_matching(&tidied), tidied, text];
                patterns.iter().any(|pattern| forms.iter().any(|form| pattern.is_match(form))).into()
            }
            TriggerTest::Description(description) => {
                scope.eval_input.context.value("judgements")[description].as_bool().into()
            }
        }
    }

    pub fn explain(&self, scope: Scope<'_>) -> Trace {
        let result = self.decide(scope);
        let text = self.text(scope);
        let operator = match self.test {
            TriggerTest::Keywords(_) => "has a keyword of",
            TriggerTest::Patterns(_) => "matches a pattern of",
            TriggerTest::Description(_) => "is judged to be",
        };
        let note =
            if text.is_some() { "no model has judged it; give `judgements`" } else { "the field is missing" };
        Trace::FieldComparison {
            field: self.places.iter().map(|place| &*place.path).collect::<Vec<_>>().join(" or "),
            operator: operator.to_owned(),
            value: Some(truncate_value(&self.as_written)),
            value_is_content: false,
            actual: text.map(|text| truncate_value(&json!(text))),
            result,
            note: (result == Truth::Unknown).then(|| note.to_owned()),
        }
    }
}
