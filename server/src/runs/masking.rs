//! A run under way needs its raw values to resume. They are masked whenever they are read, and in
//! the database once it has ended.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use watchbill_entity::{
    Id, run,
    run_step::{Model as Step, StepKind},
};
use watchbill_policy::{DigestKey, Mask, Originals};

use crate::policies::RuleBook;

const ARGUMENTS: &str = "tool.args";
/// No path rule reaches here, so only patterns apply.
const TEXT: &str = "run";

#[derive(Clone, Copy)]
pub struct Masker<'a> {
    /// `None` under a supervisor that has been deleted.
    mask: Option<&'a Mask>,
    key: &'a DigestKey,
}

impl<'a> Masker<'a> {
    pub fn new(rules: &'a RuleBook, key: &'a DigestKey, supervisor_id: Id) -> Self {
        Self { mask: rules.inherited(supervisor_id).ok().map(|inherited| &inherited.mask), key }
    }

    pub fn is_idle(self) -> bool {
        self.mask.is_none_or(Mask::is_empty)
    }

    fn at(self, path: &str, value: &mut Value) -> Originals {
        self.mask.map(|mask| mask.apply_at(path, value, self.key)).unwrap_or_default()
    }

    pub fn arguments(self, mut value: Value) -> Value {
        self.at(ARGUMENTS, &mut value);
        value
    }

    /// Masks the texts of a value in place. Keys and numbers that are part of its type stay.
    pub fn texts<T: Serialize + DeserializeOwned>(self, value: &mut T) -> Originals {
        if self.is_idle() {
            return Originals::default();
        }
        let mut masked = json!(value);
        let originals = self.at(TEXT, &mut masked);
        if let Ok(masked) = serde_json::from_value(masked) {
            *value = masked;
        }
        originals
    }

    pub fn text(self, text: &str) -> String {
        let mut text = text.to_owned();
        self.texts(&mut text);
        text
    }

    /// The answer is left to the policies over runs.
    pub fn run(self, run::Model { request, message, verdict, .. }: &mut run::Model) {
        self.texts(message);
        verdict.iter_mut().for_each(|verdict| drop(self.texts(&mut verdict.0.metadata)));
        self.texts(&mut request.text);
        self.texts(&mut request.context);
        self.texts(&mut request.data);
    }

    pub fn step(self, step: &mut Step) {
        let arguments: Vec<&mut Value> =
            match (step.kind, step.input.as_deref_mut(), step.output.as_deref_mut()) {
                (StepKind::Tool, input, _) => input.into_iter().collect(),
                (StepKind::Dispatch, Some(input), _) => input.get_mut("args").into_iter().collect(),
                (StepKind::Model, _, Some(output)) => {
                    let calls = output
                        .pointer_mut("/reply/calls")
                        .and_then(Value::as_array_mut)
                        .into_iter()
                        .flatten();
                    calls.filter_map(|call| call.pointer_mut("/arguments/Ok")).collect()
                }
                _ => Vec::new(),
            };
        arguments.into_iter().for_each(|arguments| drop(self.at(ARGUMENTS, arguments)));
        step.input.iter_mut().chain(&mut step.output).for_each(|value| drop(self.at(TEXT, value)));
        self.texts(&mut step.error);
        step.ending.iter_mut().for_each(|ending| drop(self.texts(&mut ending.0)));
    }
}
