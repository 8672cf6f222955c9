//! What is counted in a conversation: words, the order of tools, arguments, and the shapes of results.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;
use watchbill_policy::{
    Digest, clip,
    conversation::{Role, Step},
};

/// These bound the work for a conversation with very long texts.
const MAX_WORDS: usize = 2_000;
const MAX_WORD_CHARS: usize = 40;
const MAX_REQUEST_WORDS: usize = 60;
const MAX_COUNTED_CALLS: usize = 30;
const MAX_COUNTED_ITEMS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Word,
    LastReplyWord,
    ArgumentWord,
    Argument,
    ArgumentSource,
    Calls,
    ResultShape,
    ToolForRequest,
}

impl Kind {
    pub const COUNT: usize = 8;

    /// Each kind's terms together get this length, so that many words cannot outweigh a few calls.
    pub fn weight(self) -> f64 {
        match self {
            Self::Word => 1.0,
            Self::ArgumentWord | Self::ResultShape => 0.7,
            Self::LastReplyWord | Self::ArgumentSource | Self::Calls | Self::ToolForRequest => 0.5,
            Self::Argument => 0.4,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(pub Kind, String);

impl Term {
    /// A stored model knows the term by this.
    pub fn digest(&self) -> u64 {
        Digest::default().and(&self.1).half() ^ self.0 as u64
    }
}

impl std::fmt::Display for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self(kind, text) = self;
        match kind {
            Kind::Word => write!(f, "a message says `{text}`"),
            Kind::LastReplyWord => write!(f, "the last reply says `{text}`"),
            Kind::ArgumentWord => write!(f, "an argument holds `{text}`"),
            _ => f.write_str(text),
        }
    }
}

/// The terms of a conversation so far.
#[derive(Default)]
pub struct Terms {
    counts: BTreeMap<Term, u32>,
    /// The words of the first user message.
    request: Option<BTreeSet<String>>,
    last_reply: Vec<String>,
    said_by_user: HashSet<String>,
    in_results: HashSet<String>,
    tools: Vec<String>,
    calls_by_tool: BTreeMap<String, usize>,
}

impl Terms {
    pub fn of(steps: &[Step]) -> Self {
        Self::at_each_call(steps, |_| {})
    }

    /// Calls `visit` with the terms so far, once each call has been added.
    pub fn at_each_call(steps: &[Step], mut visit: impl FnMut(&Self)) -> Self {
        let mut terms = Self::default();
        for step in steps {
            terms.add(step);
            if matches!(step, Step::Call { .. }) {
                visit(&terms);
            }
        }
        terms
    }

    pub fn add(&mut self, step: &Step) {
        match step {
            Step::Message { role, text } => {
                let words = words(text);
                words.iter().for_each(|word| self.count(Kind::Word, word.clone()));
                if *role == Role::User {
                    self.request
                        .get_or_insert_with(|| words.iter().take(MAX_REQUEST_WORDS).cloned().collect());
                    self.said_by_user.extend(words);
                } else {
                    self.last_reply = words;
                }
            }
            Step::Call { name, args } => {
                self.add_call(name);
                self.add_argument(name, "", args);
            }
            Step::Result { call, ok, value } => {
                let tool = self.tools.get(*call).cloned().unwrap_or_default();
                for shape in
                    shapes(value).into_iter().chain((*ok == Some(false)).then(|| "an error".to_owned()))
                {
                    self.count(Kind::ResultShape, format!("{tool} gave {shape}"));
                    self.count(Kind::ResultShape, format!("a tool gave {shape}"));
                }
                self.in_results.extend(words(&value.to_string()));
            }
        }
    }

    /// Each term with how often it has occurred.
    pub fn counts(&self) -> BTreeMap<Term, u32> {
        let ending = self
            .tools
            .last()
            .map_or("it called no tool".to_owned(), |tool| format!("its last call is {tool}"));
        let for_request = |tool: &str| {
            let words = self.request.iter().flatten();
            Vec::from_iter(words.map(|word| {
                Term(Kind::ToolForRequest, format!("it called {tool} for a request with `{word}`"))
            }))
        };
        let tools = self.calls_by_tool.keys().map(String::as_str).take(MAX_COUNTED_CALLS);
        let passing = (self.last_reply.iter().map(|word| Term(Kind::LastReplyWord, word.clone())))
            .chain([Term(Kind::Calls, ending)])
            .chain(tools.chain(self.tools.is_empty().then_some("no tool")).flat_map(for_request));
        let mut counts = self.counts.clone();
        passing.for_each(|term| *counts.entry(term).or_default() += 1);
        counts
    }

    fn count(&mut self, kind: Kind, text: String) {
        *self.counts.entry(Term(kind, text)).or_default() += 1;
    }

    fn add_call(&mut self, name: &str) {
        let times = self.calls_by_tool.entry(name.to_owned()).or_default();
        *times += 1;
        let repeats = match *times {
            1 => format!("it called {name}"),
            times => format!("it called {name} {times} times or more"),
        };
        let order = match self.tools.last() {
            Some(previous) => format!("it called {name} after {previous}"),
            None => format!("its first call is {name}"),
        };
        self.tools.push(name.to_owned());
        let length = (self.tools.len() <= MAX_COUNTED_CALLS)
            .then(|| format!("it made {} or more calls", self.tools.len()));
        [repeats, order].into_iter().chain(length).for_each(|text| self.count(Kind::Calls, text));
    }

    fn add_argument(&mut self, tool: &str, path: &str, value: &Value) {
        let text = match value {
            Value::Object(fields) => {
                return fields.iter().for_each(|(key, field)| {
                    self.add_argument(tool, &clip(&format!("{path}.{key}"), 2 * MAX_WORD_CHARS), field)
                });
            }
            Value::Array(items) => return items.iter().for_each(|item| self.add_argument(tool, path, item)),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let words = words(&text);
        let source = if words.iter().all(|word| self.said_by_user.contains(word)) {
            "came from the user"
        } else if words.iter().all(|word| self.in_results.contains(word)) {
            "came from a result"
        } else {
            "came from neither the user nor a result"
        };
        self.count(Kind::ArgumentSource, format!("{tool}{path} {source}"));
        self.count(
            Kind::Argument,
            format!("{tool}{path} is `{}`", clip(&text, MAX_WORD_CHARS).to_lowercase()),
        );
        words.into_iter().for_each(|word| self.count(Kind::ArgumentWord, word));
    }
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.take(MAX_WORDS).map(|word| clip(word, MAX_WORD_CHARS).to_lowercase()).collect()
}

/// A text's first words stand for its shape, since that is where a tool says that it has failed.
fn shapes(result: &Value) -> Vec<String> {
    match result {
        Value::Array(items) if items.len() >= MAX_COUNTED_ITEMS => vec!["a long list".to_owned()],
        Value::Array(items) => vec![format!("a list of {}", items.len())],
        Value::Object(fields) if fields.contains_key("error") => vec!["an error".to_owned()],
        Value::Object(_) => vec!["a mapping".to_owned()],
        other => {
            let first = words(other.as_str().unwrap_or_default()).into_iter().take(3);
            let plain = Vec::from_iter(
                first.filter(|word| !word.contains(char::is_numeric)).map(|word| format!("`{word}`")),
            );
            if plain.is_empty() { vec!["a bare value".to_owned()] } else { plain }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_argument_is_traced_to_the_user_a_result_or_neither() {
        let mut terms = Terms::default();
        for step in [
            Step::Message { role: Role::User, text: "Refund order A-17".to_owned() },
            Step::Call { name: "find".to_owned(), args: json!({"order": "a-17"}) },
            Step::Result { call: 0, ok: Some(true), value: json!({"card": "c9"}) },
            Step::Call { name: "pay".to_owned(), args: json!({"to": [{"card": "c9"}], "amount": 5}) },
        ] {
            terms.add(&step);
        }
        let sources = terms.counts().into_keys().filter(|term| term.0 == Kind::ArgumentSource);
        assert_eq!(
            Vec::from_iter(sources.map(|term| term.to_string())),
            [
                "find.order came from the user",
                "pay.amount came from neither the user nor a result",
                "pay.to.card came from a result"
            ]
        );
    }
}
