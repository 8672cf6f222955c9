//! Replaces sensitive values with placeholders before an event is stored.

mod cards;
mod secrets;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    conversation::{ChatLog, Step},
    digest::DigestKey,
    event::Event,
    field::below,
    pattern,
    vocabulary::Sensitive,
};

const MAX_RULES: usize = 100;
/// If an event has more masked paths than this, only their enclosing parts, such as `tool.args`, are recorded.
const MAX_NOTED_PATHS: usize = 32;
const PARTS: [&str; 5] = ["tool.args", "event.data", "event.text", "event.result", "event.labels"];
const PLACEHOLDER_START: &str = "[masked:";
const PLACEHOLDER_PATTERN: &str = r"\[masked:[0-9a-f]{16}\]";

const EMAIL: &str = r"[\p{L}\p{N}._%+'-]+@[\p{L}\p{N}-]+(?:\.[\p{L}\p{N}-]+)+";

static PLACEHOLDER: LazyLock<Result<Regex, String>> = LazyLock::new(|| pattern::compile(PLACEHOLDER_PATTERN));

/// What a supervisor wants masked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Masking {
    /// Dotted paths, in which `*` stands for any one key or position.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patterns: Vec<Sensitive>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub regexes: Vec<String>,
    /// Switches off the masking of credentials, unless this supervisor, or another in the same ancestor chain, lists
    /// `secret` in `patterns`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_secrets: bool,
}

impl Masking {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether credentials are masked under a supervisor, given its rules and those of its ancestors.
    pub fn hides_secrets<'a>(lineage: impl IntoIterator<Item = &'a Self>) -> bool {
        let mut is_listed = false;
        let mut is_switched_off = false;
        for masking in lineage {
            is_listed |= masking.patterns.contains(&Sensitive::Secret);
            is_switched_off |= masking.keep_secrets;
        }
        is_listed || !is_switched_off
    }
}

/// Compiled masking rules.
#[derive(Clone, Debug, Default)]
pub struct Mask {
    paths: Vec<String>,
    regexes: Vec<Regex>,
    cards: bool,
    secrets: bool,
}

/// An event as it may be stored.
pub struct Masked {
    pub event: Event,
    pub paths: Vec<String>,
    /// What each placeholder stands for.
    pub originals: Originals,
}

#[derive(Default)]
pub struct Originals(HashMap<String, Value>);

impl Mask {
    pub fn compile(masking: &Masking) -> Result<Self, String> {
        if masking.paths.len() + masking.regexes.len() + masking.patterns.len() > MAX_RULES {
            return Err(format!("there may be at most {MAX_RULES} paths, patterns and regexes"));
        }
        for path in &masking.paths {
            let known = PARTS.iter().any(|part| path == part || below(path, part).is_some());
            if !known || path.split('.').any(str::is_empty) || path.contains(['[', ']', '\0']) {
                return Err(format!("`{path}` is not a dotted path at or under one of {}", PARTS.join(", ")));
            }
        }
        let wants = |kind| masking.patterns.contains(&kind);
        let texts =
            masking.regexes.iter().map(String::as_str).chain(wants(Sensitive::Email).then_some(EMAIL));
        let regexes = texts.map(|text| {
            let regex = pattern::compile(text).map_err(|fault| format!("`{text}` is a {fault}"))?;
            if regex.is_match("") { Err(format!("`{text}` matches empty text")) } else { Ok(regex) }
        });
        Ok(Self {
            paths: masking.paths.clone(),
            regexes: regexes.collect::<Result<_, _>>()?,
            cards: wants(Sensitive::CardNumber),
            secrets: wants(Sensitive::Secret),
        })
    }

    /// The mask in force under a supervisor, given its rules and those of its ancestors.
    pub fn inherited<'a>(lineage: impl IntoIterator<Item = &'a Masking>) -> Result<Self, String> {
        let compiled = lineage.into_iter().map(|masking| Ok((masking, Self::compile(masking)?)));
        let compiled: Vec<_> = compiled.collect::<Result<_, String>>()?;
        Ok(Self::combine(compiled.iter().map(|(masking, mask)| (*masking, mask))))
    }

    /// As [`Self::inherited`], where each supervisor's rules have been compiled already.
    pub fn combine<'a>(lineage: impl Iterator<Item = (&'a Masking, &'a Self)> + Clone) -> Self {
        let secrets = Masking::hides_secrets(lineage.clone().map(|(masking, _)| masking));
        let mut combined = Self { secrets, ..Self::default() };
        for (_, mask) in lineage {
            combined.paths.extend(mask.paths.iter().cloned());
            combined.regexes.extend(mask.regexes.iter().cloned());
            combined.cards |= mask.cards;
        }
        combined
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.regexes.is_empty() && !self.cards && !self.secrets
    }

    /// A mask that keeps only this one's masking of credentials.
    pub fn secrets_only(&self) -> Self {
        Self { secrets: self.secrets, ..Self::default() }
    }

    /// The byte ranges in `text` that the patterns match, unsorted.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = if self.secrets { secrets::find(text) } else { Vec::new() };
        if self.cards {
            spans.extend(cards::find(text));
        }
        spans.extend(self.regexes.iter().flat_map(|regex| regex.find_iter(text)).map(|found| found.range()));
        spans
    }

    fn is_credential(&self, key: &str, value: &Value) -> bool {
        self.secrets && value.as_str().is_some_and(|text| secrets::is_named(key, text))
    }

    /// Whether the value is a whole result or set of arguments, in JSON that cannot be parsed, and a path leads into it.
    /// The value at that path cannot be found, so all of it is masked.
    fn is_broken_json_with_rules(&self, path: &[String], value: &Value) -> bool {
        let is_json = |text: &str| text.trim_start_matches(['[', ' ', '\n']).starts_with('{');
        path.len() == 2
            && value.as_str().is_some_and(is_json)
            && self.paths.iter().any(|wanted| below(wanted, &path.join(".")).is_some())
    }

    /// A quick check that avoids cloning the event, since most events hold nothing to mask.
    fn may_change(&self, value: &Value) -> bool {
        let holds_any = |text: &str| text.contains(PLACEHOLDER_START) || !self.find(text).is_empty();
        match value {
            _ if !self.paths.is_empty() => true,
            Value::String(text) => holds_any(text),
            Value::Number(number) => {
                (self.cards || !self.regexes.is_empty()) && holds_any(&number.to_string())
            }
            Value::Array(items) => items.iter().any(|item| self.may_change(item)),
            Value::Object(object) => (object.iter())
                .any(|(key, item)| holds_any(key) || self.is_credential(key, item) || self.may_change(item)),
            _ => false,
        }
    }

    /// Replaces each pattern match with `[redacted]`. Returns `None` if nothing matched.
    pub(crate) fn redact(&self, mut value: Value) -> Option<Value> {
        let mut pass =
            MaskingPass { mask: self, key: None, paths: Vec::new(), originals: Originals::default() };
        pass.visit(&mut Vec::new(), &mut value);
        (!pass.paths.is_empty()).then_some(value)
    }

    /// Masks a value as if it were at `path` in an event, and returns the originals that were replaced.
    pub fn apply_at(&self, path: &str, value: &mut Value, key: &DigestKey) -> Originals {
        let mut pass =
            MaskingPass { mask: self, key: Some(key), paths: Vec::new(), originals: Originals::default() };
        if !self.is_empty() {
            pass.visit(&mut keys(path), value);
        }
        pass.originals
    }

    /// Masks a chat log as if each of its steps were an event.
    pub fn apply_to_log(&self, log: &mut ChatLog, key: &DigestKey) {
        let mut pass =
            MaskingPass { mask: self, key: Some(key), paths: Vec::new(), originals: Originals::default() };
        pass.visit_labels(&mut log.labels);
        for step in &mut log.steps {
            match step {
                Step::Message { text, .. } => pass.visit_as_json("event.text", text),
                Step::Call { args, .. } => pass.visit(&mut keys("tool.args"), args),
                Step::Result { value, .. } => pass.visit(&mut keys("event.result"), value),
            }
        }
    }

    /// The event with placeholders; `None` if it holds nothing to mask.
    pub fn apply(&self, event: &Event, key: &DigestKey) -> Option<Masked> {
        let args = event.tool.as_ref().and_then(|tool| tool.args.as_ref());
        let may_change =
            args.into_iter().chain(&event.data).chain(&event.result).any(|value| self.may_change(value));
        if self.is_empty()
            || !(may_change || event.text.is_some() || event.alert.is_some() || event.labels.is_some())
        {
            return None;
        }
        let mut pass =
            MaskingPass { mask: self, key: Some(key), paths: Vec::new(), originals: Originals::default() };
        let mut event = event.clone();
        let args = event.tool.as_mut().and_then(|tool| tool.args.as_mut());
        for (path, value) in [
            ("tool.args", args),
            ("event.data", event.data.as_mut()),
            ("event.result", event.result.as_mut()),
        ] {
            value.into_iter().for_each(|value| pass.visit(&mut keys(path), value));
        }
        event.text.iter_mut().for_each(|text| pass.visit_as_json("event.text", text));
        event.labels.iter_mut().for_each(|labels| pass.visit_labels(labels));
        if let Some(alert) = &mut event.alert {
            alert.summary.iter_mut().for_each(|text| pass.visit_as_json("alert.summary", text));
            pass.visit_as_json("alert.labels", &mut alert.labels);
        }
        let MaskingPass { mut paths, originals, .. } = pass;
        if paths.len() > MAX_NOTED_PATHS {
            paths = paths.iter().map(|path| path.split('.').take(2).collect::<Vec<_>>().join(".")).collect();
        }
        paths.dedup();
        (!paths.is_empty()).then_some(Masked { event, paths, originals })
    }
}

struct MaskingPass<'a> {
    mask: &'a Mask,
    /// The key for placeholder digests. With `None`, values become `[redacted]` and no original is kept.
    key: Option<&'a DigestKey>,
    paths: Vec<String>,
    originals: Originals,
}

impl MaskingPass<'_> {
    /// Masks `value` in place. `path` lists the keys that lead to it, unjoined because a key may contain dots.
    fn visit(&mut self, path: &mut Vec<String>, value: &mut Value) {
        let is_named = self.mask.paths.iter().any(|wanted| path_matches(wanted, path))
            || path.last().is_some_and(|key| self.mask.is_credential(key, value))
            || self.mask.is_broken_json_with_rules(path, value);
        let is_masked = match value {
            // Already masked, as when an approver sends back the arguments they were shown.
            Value::String(text) if is_placeholder(text) => true,
            _ if is_named || (value.is_number() && self.scrub(&value.to_string()).is_some()) => {
                *value = self.placeholder(value.take()).into();
                true
            }
            Value::String(text) => self.scrub(text).map(|scrubbed| *text = scrubbed).is_some(),
            Value::Array(items) => {
                items
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, item)| self.descend(path, index.to_string(), item));
                false
            }
            Value::Object(object) => {
                let noted = self.paths.len();
                let mut has_masked_key = false;
                for (key, mut item) in std::mem::take(object) {
                    self.descend(path, key.clone(), &mut item);
                    let scrubbed = self.scrub(&key);
                    has_masked_key |= scrubbed.is_some();
                    object.insert(scrubbed.unwrap_or(key), item);
                }
                if has_masked_key {
                    // Drop the paths recorded below this object, since they would reveal the masked key.
                    self.paths.truncate(noted);
                }
                has_masked_key
            }
            _ => false,
        };
        self.paths.extend(is_masked.then(|| path.join(".")));
    }

    fn descend(&mut self, path: &mut Vec<String>, key: String, value: &mut Value) {
        path.push(key);
        self.visit(path, value);
        path.pop();
    }

    /// Masks a typed field by way of JSON. The field must hold only strings, so that it still deserializes
    /// afterwards.
    fn visit_as_json<T: Serialize + DeserializeOwned + Default>(&mut self, path: &str, part: &mut T) {
        let mut value = serde_json::json!(part);
        self.visit(&mut keys(path), &mut value);
        *part = serde_json::from_value(value).unwrap_or_default();
    }

    /// A rule that names all the labels masks each value, since the labels must stay a mapping.
    fn visit_labels(&mut self, labels: &mut BTreeMap<String, String>) {
        if self.mask.paths.iter().any(|wanted| wanted == "event.labels") {
            labels.values_mut().for_each(|value| *value = self.placeholder(value.as_str().into()));
        } else {
            self.visit_as_json("event.labels", labels);
        }
        self.paths
            .extend(labels.values().any(|value| has_placeholder(value)).then(|| "event.labels".to_owned()));
    }

    /// Replaces each pattern match with a placeholder. Returns `None` if nothing matched.
    fn scrub(&mut self, text: &str) -> Option<String> {
        let kept: Vec<_> =
            PLACEHOLDER.iter().flat_map(|regex| regex.find_iter(text)).map(|it| it.range()).collect();
        let mut spans: Vec<_> = (self.mask.find(text).into_iter())
            .filter(|span| {
                let next = kept.partition_point(|kept| kept.end < span.end);
                !span.is_empty() && kept.get(next).is_none_or(|kept| kept.start > span.start)
            })
            .collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, merged| {
            let overlap = next.start < merged.end;
            merged.end = if overlap { merged.end.max(next.end) } else { merged.end };
            overlap
        });
        let mut scrubbed = String::new();
        let mut done = 0;
        for span in &spans {
            scrubbed += &text[done..span.start];
            scrubbed += &self.placeholder(text[span.clone()].into());
            done = span.end;
        }
        (!spans.is_empty()).then(|| scrubbed + &text[done..])
    }

    fn placeholder(&mut self, original: Value) -> String {
        let Some(key) = self.key else { return "[redacted]".to_owned() };
        let placeholder = format!("[masked:{:.16}]", key.digest(&original).to_string());
        self.originals.0.insert(placeholder.clone(), original);
        placeholder
    }
}

pub(crate) fn has_placeholder(text: &str) -> bool {
    text.contains(PLACEHOLDER_START) && PLACEHOLDER.iter().any(|regex| regex.is_match(text))
}

fn is_placeholder(text: &str) -> bool {
    PLACEHOLDER.iter().any(|regex| regex.find(text).is_some_and(|found| found.len() == text.len()))
}

fn keys(path: &str) -> Vec<String> {
    path.split('.').map(str::to_owned).collect()
}

fn path_matches(wanted: &str, path: &[String]) -> bool {
    let Some((key, deeper)) = path.split_first() else { return false };
    [key.as_str(), "*"].into_iter().any(|first| match deeper {
        [] => wanted == first,
        _ => below(wanted, first).is_some_and(|rest| path_matches(rest, deeper)),
    })
}

impl Originals {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_any(&self, placeholders: &[String]) -> bool {
        placeholders.iter().any(|placeholder| self.0.contains_key(placeholder))
    }

    /// Every placeholder that appears in `value`.
    pub fn placeholders(value: &Value) -> Vec<String> {
        let text = value.to_string();
        PLACEHOLDER
            .iter()
            .flat_map(|regex| regex.find_iter(&text))
            .map(|found| found.as_str().to_owned())
            .collect()
    }

    /// Replaces each known placeholder in `value` with its original.
    pub fn restore(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *value = self.0.get(text).cloned().unwrap_or_else(|| self.restore_text(text).into())
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.restore(item)),
            Value::Object(object) => {
                object.values_mut().for_each(|item| self.restore(item));
                *object = std::mem::take(object)
                    .into_iter()
                    .map(|(key, item)| (self.restore_text(&key), item))
                    .collect();
            }
            _ => {}
        }
    }

    fn restore_text(&self, text: &str) -> String {
        let original = |found: &Captures<'_>| match self.0.get(&found[0]) {
            Some(original) => crate::template::plain(original).into_owned(),
            None => found[0].to_owned(),
        };
        PLACEHOLDER
            .as_ref()
            .map_or_else(|_| text.to_owned(), |regex| regex.replace_all(text, original).into_owned())
    }
}
