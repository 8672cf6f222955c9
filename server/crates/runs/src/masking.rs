//! Masks a run's content before it is stored. Resuming needs the raw values, so those are kept encrypted until the
//! run ends.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use watchbill_base::{
    encryption,
    error::{Error, Result},
};
use watchbill_entity::{
    JsonText, SupervisorId, run,
    run_step::{Model as Step, StepKind},
};
use watchbill_policy::{DigestKey, Mask, Originals};
use watchbill_supervision::policies::RuleBook;

const ARGUMENTS: &str = "tool.args";
/// A path that no masking rule matches, so that only patterns apply to the text.
const TEXT: &str = "run";

#[derive(Clone, Copy)]
pub struct Masker<'a> {
    /// `None` if the supervisor has been deleted.
    mask: Option<&'a Mask>,
    key: &'a DigestKey,
}

impl<'a> Masker<'a> {
    pub fn new(rules: &'a RuleBook, key: &'a DigestKey, supervisor_id: SupervisorId) -> Self {
        Self { mask: rules.inherited(supervisor_id).ok().map(|inherited| &inherited.mask), key }
    }

    pub fn with(mask: &'a Mask, key: &'a DigestKey) -> Self {
        Self { mask: Some(mask), key }
    }

    /// Masks the request of a new run, and keeps an encrypted copy of the original if masking changed it.
    pub fn mask_request(self, run: &mut run::Model) -> Result<()> {
        let raw = run.request.clone();
        self.run(run);
        run.unmasked = (run.request != raw).then(|| encryption::encrypt(self.key, &raw.0)).transpose()?;
        Ok(())
    }

    /// Returns the step as it may be stored: masked, with an encrypted copy of the original if masking changed it.
    pub fn masked_step(self, raw: &Step) -> Result<Step> {
        let mut step = Step { unmasked: None, ..raw.clone() };
        self.step(&mut step);
        if content(&step) != content(raw) {
            step.unmasked = Some(encryption::encrypt(self.key, &content(raw))?);
        }
        Ok(step)
    }

    /// Masks only credentials in an answer. Any other redaction is left to the run's policies.
    pub fn answer(self, text: &str) -> String {
        self.mask
            .map_or_else(|| text.to_owned(), |mask| Masker::with(&mask.secrets_only(), self.key).text(text))
    }

    pub fn masks_nothing(self) -> bool {
        self.mask.is_none_or(Mask::is_empty)
    }

    fn at(self, path: &str, value: &mut Value) -> Originals {
        self.mask.map(|mask| mask.apply_at(path, value, self.key)).unwrap_or_default()
    }

    pub fn arguments(self, mut value: Value) -> Value {
        self.at(ARGUMENTS, &mut value);
        value
    }

    /// Masks the strings in a value in place. Keys and numbers that are part of its type stay.
    pub fn texts<T: Serialize + DeserializeOwned>(self, value: &mut T) -> Originals {
        if self.masks_nothing() {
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

fn content(step: &Step) -> impl Serialize + PartialEq + '_ {
    (step.input.as_deref(), step.output.as_deref(), &step.error, step.ending.as_deref())
}

/// Decrypts the raw values of an unfinished run and its steps, in place.
pub fn unmask(key: &DigestKey, run: &mut run::Model, steps: &mut [Step]) -> Result<()> {
    let lost = || Error::conflict("Its content was stored under another digest key, and cannot be read.");
    if let Some(stored) = &run.unmasked {
        run.request = JsonText(encryption::decrypt(key, stored).ok_or_else(lost)?);
    }
    for step in steps {
        let Some(stored) = step.unmasked.take() else { continue };
        let (input, output, error, ending): (Option<_>, Option<_>, _, Option<_>) =
            encryption::decrypt(key, &stored).ok_or_else(lost)?;
        step.input = input.map(JsonText);
        step.output = output.map(JsonText);
        step.error = error;
        step.ending = ending.map(JsonText);
    }
    Ok(())
}
