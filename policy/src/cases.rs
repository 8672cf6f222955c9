//! Policy test cases: example inputs with expected results, kept in a file beside the policy.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    backtest::Recorder,
    conversation::Conversation,
    diagnostic::{Diagnostic, Diagnostics},
    document::{Evaluation, Policy},
    event::Event,
    history::{History, HistorySpec},
    source::{self, Node},
    template::plain,
    truth::Truth,
};

const MAX_NAME_CHARS: usize = 255;

/// One example of a test file.
#[derive(Debug)]
pub struct Case {
    pub name: String,
    pub line: usize,
    /// The name of the policy under test, for when the policy file holds several.
    pub policy: Option<String>,
    given: CaseInput,
    result: Truth,
    actions: Option<Vec<String>>,
}

#[derive(Debug)]
enum CaseInput {
    Context(Value),
    /// The last event is judged; the earlier ones form its history.
    Events(Vec<Event>),
}

impl Case {
    /// Reads a test file: each of its documents is a list of cases.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, Diagnostics> {
        let documents = source::parse_documents(text)?;
        let lists = Diagnostics::gather(documents.iter().map(Node::list))?;
        Diagnostics::gather(lists.into_iter().flatten().map(Self::read))
    }

    fn read(node: &Node) -> Result<Self, Diagnostics> {
        let fields = node.fields()?;
        fields.allow(&["name", "policy", "context", "events", "result", "actions"])?;
        let given = match (fields.get("context"), fields.get("events")) {
            (Some(context), None) => CaseInput::Context(context.fields().map(|_| context.to_json())?),
            (None, Some(events)) if !events.list()?.is_empty() => {
                let events = events.list()?;
                let is_of_conversation =
                    |event: Value| ["role", "result", "labels"].iter().any(|key| event.get(key).is_some());
                let has_conversation = events.iter().map(Node::to_json).any(is_of_conversation);
                CaseInput::Events(Diagnostics::gather(
                    events.iter().map(|event| read_event(event, has_conversation)),
                )?)
            }
            _ => return Err(node.at.error("give a case either a `context` or one or more `events`").into()),
        };
        let result = fields.required("result")?;
        let read_actions = |node: &Node| -> Result<Vec<String>, Diagnostic> {
            node.list()?.iter().map(|action| Ok(action.text()?.to_ascii_lowercase())).collect()
        };
        Ok(Self {
            name: fields.required("name")?.text()?.to_owned(),
            line: node.at.line,
            policy: fields.optional("policy", Node::text)?.map(str::to_owned),
            given,
            result: (plain(&result.to_json()).parse())
                .map_err(|_| result.at.error("expected `true`, `false` or `unknown`"))?,
            actions: fields.optional("actions", read_actions)?,
        })
    }

    /// Runs the case. The error describes how the outcome differed from what was expected.
    pub fn run(&self, policy: &Policy) -> Result<(), String> {
        let Evaluation { result, actions, trace } = self.evaluate(policy)?;
        let actions: Vec<&str> = actions.iter().map(|action| action.name()).collect();
        match &self.actions {
            _ if result != self.result => Err(format!(
                "expected {}, got {result}, because {}",
                self.result,
                trace.evidence().join("; ")
            )),
            Some(expected) if *expected != actions => {
                Err(format!("expected the actions [{}], got [{}]", expected.join(", "), actions.join(", ")))
            }
            _ => Ok(()),
        }
    }

    fn evaluate(&self, policy: &Policy) -> Result<Evaluation, String> {
        let events = match &self.given {
            CaseInput::Context(context) => return Ok(policy.evaluate(context)),
            CaseInput::Events(events) => events,
        };
        let mut recorder = Recorder::default();
        let records: Option<Vec<_>> = events.iter().map(|event| recorder.record(event.clone())).collect();
        let Some((last, earlier)) = records.as_deref().and_then(<[_]>::split_last) else {
            return Err("two of its events have the same id".to_owned());
        };
        if !policy.judges_in_replay(last) {
            return Err(format!("the policy does not judge its last event, of kind `{}`", last.event.kind));
        }
        let mut history = History::new(Arc::new(HistorySpec::of([policy])));
        let mut conversation = Conversation::default();
        for record in earlier.iter().filter(|each| each.event.agent == last.event.agent) {
            history.add_record(record);
            if record.event.conversation == last.event.conversation {
                conversation.add_event(record.into());
            }
        }
        history.open(last);
        conversation.open(last.into());
        Ok(policy.evaluate_record(&history, last.event.conversation.as_ref().map(|_| &conversation), last))
    }
}

/// Reads a case's event, which may omit `agent`, and also `kind` if it has a `tool` or a `role`. With
/// `has_conversation`, it may omit `conversation` too.
fn read_event(node: &Node, has_conversation: bool) -> Result<Event, Diagnostic> {
    let mut event = node.to_json();
    if let Some(fields) = event.as_object_mut() {
        fields.entry("agent").or_insert("agent".into());
        if fields.contains_key("role") {
            fields.entry("kind").or_insert("message".into());
        }
        if has_conversation {
            fields.entry("conversation").or_insert("conversation".into());
        }
        if fields.contains_key("tool") {
            fields.entry("kind").or_insert("tool_call".into());
        }
    }
    Event::from_json(event, MAX_NAME_CHARS).map_err(|fault| node.at.error(fault.to_string()))
}
