//! When a policy over runs applies. Its triggers become one condition, so one evaluator serves all.

use regex::Regex;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::wording::{Keyword, fold, tidy};
use crate::{
    condition::{Condition, Connective, Reading, Trace, abridge},
    diagnostic::{Diagnostic, Diagnostics, Position},
    field::Field,
    pattern,
    situation::Scope,
    source::{Node, read_list},
    truth::Truth,
};

const PLACES: [(&str, &str); 3] =
    [("request", "request.text"), ("context", "request.context"), ("answer", "answer.text")];

/// A test of a run's text.
#[derive(Clone, Debug)]
pub(crate) struct Trigger {
    places: Vec<Field>,
    test: Test,
    as_written: Value,
}

#[derive(Clone, Debug)]
enum Test {
    Keywords(Vec<Keyword>),
    Patterns(Vec<Regex>),
    Description(String),
}

/// What a model must say before a trigger can be decided. Its yes or no goes into the context
/// under `judgements`, by the description.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub description: String,
    pub text: String,
}

/// `usual_place` is where text is looked at unless `in` says otherwise.
pub(super) fn read(
    node: Option<&Node>,
    usual_place: &str,
    reading: Reading<'_>,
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
            "keywords" => Test::Keywords(read_list(node, "keyword", |node| {
                Ok(Keyword::new(node.text()?).ok_or_else(|| node.at.error("a keyword must not be blank"))?)
            })?),
            "patterns" => Test::Patterns(read_list(node, "pattern", |node| {
                let composed: String = node.text()?.nfc().collect();
                Ok(pattern::compile(&format!("(?i){composed}")).map_err(|fault| node.at.error(fault))?)
            })?),
            "description" => Test::Description(node.filled_text()?.to_owned()),
            "condition" => {
                parts.push(Condition::read(node, reading)?);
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
    let known = PLACES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    let unknown =
        || at.error(format!("unknown place `{word}`")).suggest_among(word, &PLACES.map(|(name, _)| name));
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

    pub fn question(&self, scope: Scope<'_>) -> Option<Question> {
        let Test::Description(description) = &self.test else { return None };
        Some(Question { description: description.clone(), text: self.text(scope)? })
    }

    pub fn decide(&self, scope: Scope<'_>) -> Truth {
        let Some(mut text) = self.text(scope) else { return Truth::Unknown };
        // Whoever reads JSON gets the words that its escapes hide.
        let escaped = self
            .places
            .iter()
            .filter_map(|place| scope.get(place)?.as_str())
            .filter(|text| text.contains('\\'));
        escaped.filter_map(super::formatter::json_in).for_each(|json| add_texts(&json, &mut text));
        match &self.test {
            Test::Keywords(keywords) => {
                let folded: Vec<char> = fold(&text).chars().collect();
                keywords.iter().any(|keyword| keyword.is_in(&folded)).into()
            }
            Test::Patterns(patterns) => {
                let tidied = tidy(&text);
                let forms = [fold(&tidied), tidied, text];
                patterns.iter().any(|pattern| forms.iter().any(|form| pattern.is_match(form))).into()
            }
            Test::Description(description) => {
                scope.situation.context["judgements"][description].as_bool().into()
            }
        }
    }

    pub fn explain(&self, scope: Scope<'_>) -> Trace {
        let (result, text) = (self.decide(scope), self.text(scope));
        let operator = match self.test {
            Test::Keywords(_) => "has a keyword of",
            Test::Patterns(_) => "matches a pattern of",
            Test::Description(_) => "is judged to be",
        };
        let note =
            if text.is_some() { "no model has judged it; give `judgements`" } else { "the field is missing" };
        Trace::FieldComparison {
            field: self.places.iter().map(|place| &*place.path).collect::<Vec<_>>().join(" or "),
            operator: operator.to_owned(),
            value: Some(abridge(&self.as_written)),
            value_is_content: false,
            actual: text.map(|text| abridge(&json!(text))),
            result,
            note: (result == Truth::Unknown).then(|| note.to_owned()),
        }
    }
}
