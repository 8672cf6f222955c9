//! A form that is built from a list of settings, and read back one typed value at a time.

use leptos::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Field, ModelSelect, SupervisorSelect, iso_time};
use crate::{
    api::{
        ApiError,
        types::{DateTime, Id, Labels},
    },
    format::{title, value_text},
};

#[derive(Clone, Copy)]
pub enum Control {
    Line,
    /// A line that must not be left blank.
    Required,
    Text,
    Number,
    /// A number that must not be left blank.
    RequiredNumber,
    /// A number with no fraction.
    Whole,
    Flag,
    Choice(&'static [&'static str]),
    /// A list of strings, one per line.
    Names,
    /// A list of criteria, one per line as `name: description`.
    Criteria,
    /// A map, one entry per line as `key=value`.
    Pairs,
    Json,
    Password,
    /// A date and time, entered in the browser's time zone.
    Time,
    /// A supervisor drop-down, with the label of its empty option.
    Supervisor(&'static str),
    /// A drop-down of the server's language models, with the label of its empty option.
    Model(&'static str),
}

/// One field of a form, as `(dotted path in the API's input, label, control, hint)`.
pub struct Setting(pub &'static str, pub &'static str, pub Control, pub &'static str);

#[derive(Clone, Copy)]
pub struct SettingsForm(StoredValue<Vec<(&'static Setting, RwSignal<String>)>>);

impl Control {
    fn show(self, value: &Value) -> String {
        let lines = |line: &dyn Fn(&Value) -> String| {
            value.as_array().into_iter().flatten().map(line).collect::<Vec<_>>().join("\n")
        };
        match self {
            Self::Choice(words) if value.is_null() => words.first().copied().unwrap_or_default().to_owned(),
            _ if value.is_null() => String::new(),
            Self::Names => lines(&value_text),
            Self::Criteria => {
                lines(&|each| format!("{}: {}", value_text(&each["name"]), value_text(&each["description"])))
            }
            Self::Pairs => Vec::from_iter(
                value
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| format!("{key}={}", value_text(value))),
            )
            .join("\n"),
            Self::Json => format!("{value:#}"),
            _ => value_text(value),
        }
    }

    /// What is wrong with the text, of what the browser does not check by itself.
    fn fault(self, text: &str) -> Option<String> {
        match self {
            _ if text.trim().is_empty() => None,
            Self::Json => {
                serde_json::from_str::<Value>(text).err().map(|fault| format!("must be JSON: {fault}"))
            }
            Self::Pairs => lines(text)
                .find(|line| !line.contains('='))
                .map(|line| format!("must be key=value on each line, unlike “{line}”")),
            _ => None,
        }
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

impl SettingsForm {
    pub fn new(settings: &'static [Setting], initial: &Value) -> Self {
        let at = |path: &str| path.split('.').fold(initial, |value, key| &value[key]);
        Self(StoredValue::new(
            settings.iter().map(|setting| (setting, RwSignal::new(setting.2.show(at(setting.0))))).collect(),
        ))
    }

    /// The current text of the control for the setting at `path`.
    pub fn text(self, path: &str) -> String {
        self.0
            .read_value()
            .iter()
            .find(|(setting, _)| setting.0 == path)
            .map(|(_, text)| text.get())
            .unwrap_or_default()
    }

    /// Checks what the browser cannot. Call it before reading the values.
    pub fn check(self) -> Result<(), ApiError> {
        let fault = |(setting, text): &(&Setting, RwSignal<String>)| {
            Some(ApiError::invalid(setting.0, setting.2.fault(&text.read_untracked())?))
        };
        self.0.read_value().iter().find_map(fault).map_or(Ok(()), Err)
    }

    /// The text as it was typed, for passwords and prose.
    pub fn typed(self, path: &str) -> String {
        untrack(|| self.text(path))
    }

    pub fn line(self, path: &str) -> String {
        self.typed(path).trim().to_owned()
    }

    /// The trimmed text, or `None` if it is blank.
    pub fn given(self, path: &str) -> Option<String> {
        Some(self.line(path)).filter(|text| !text.is_empty())
    }

    pub fn id(self, path: &str) -> Option<Id> {
        self.given(path).map(Id)
    }

    pub fn number(self, path: &str) -> Option<f64> {
        self.line(path).parse().ok()
    }

    pub fn whole(self, path: &str) -> Option<i32> {
        self.number(path).map(|number| number as i32)
    }

    pub fn flag(self, path: &str) -> bool {
        self.line(path) == "true"
    }

    pub fn choice<T: DeserializeOwned>(self, path: &str) -> Option<T> {
        T::deserialize(&Value::from(self.line(path))).ok()
    }

    pub fn time(self, path: &str) -> Option<DateTime> {
        self.given(path).map(|local| DateTime(iso_time(&local)))
    }

    pub fn json(self, path: &str) -> Option<Value> {
        serde_json::from_str(&self.typed(path)).ok()
    }

    pub fn names(self, path: &str) -> Vec<String> {
        lines(&self.typed(path)).map(str::to_owned).collect()
    }

    /// Each line, split at its first `separator`.
    pub fn pairs(self, path: &str, separator: char) -> Vec<(String, String)> {
        let pair = |line: &str| {
            let (key, value) = line.split_once(separator).unwrap_or((line, ""));
            (key.trim().to_owned(), value.trim().to_owned())
        };
        lines(&self.typed(path)).map(pair).collect()
    }

    pub fn labels(self, path: &str) -> Labels {
        Labels(self.pairs(path, '=').into_iter().collect())
    }

    /// Renders the controls of the settings whose paths pass `wanted`.
    pub fn controls(self, wanted: impl Fn(&str) -> bool) -> AnyView {
        let controls = self
            .0
            .get_value()
            .into_iter()
            .filter(|(setting, _)| wanted(setting.0))
            .map(|(setting, text)| control(setting, text));
        view! { <div class="settings">{controls.collect_view()}</div> }.into_any()
    }
}

fn control(&Setting(name, label, control, hint): &'static Setting, text: RwSignal<String>) -> AnyView {
    let input = match control {
        Control::Line | Control::Required => view! { <input bind:value=text required=matches!(control, Control::Required) /> }.into_any(),
        Control::Password => view! { <input type="password" autocomplete="new-password" bind:value=text /> }.into_any(),
        Control::Time => view! { <input type="datetime-local" on:input:target=move |input| text.set(input.target().value()) /> }.into_any(),
        Control::Supervisor(none) => view! { <SupervisorSelect value=text none /> }.into_any(),
        Control::Model(none) => view! { <ModelSelect value=text none /> }.into_any(),
        // The signal is not bound to the input, because writing it back would turn a typed `2.5` into `52`.
        Control::Number | Control::RequiredNumber | Control::Whole => {
            let is_whole = matches!(control, Control::Whole);
            view! {
                <input type="number" min="0" max=is_whole.then_some(i32::MAX) step=if is_whole { "1" } else { "any" } required=matches!(control, Control::RequiredNumber)
                    value=text.get_untracked() on:input:target=move |input| text.set(input.target().value()) />
            }
            .into_any()
        }
        Control::Flag | Control::Choice(_) => {
            let options: Vec<(&str, String)> = match control {
                Control::Choice(words) => words.iter().map(|word| (*word, if ["GET", "POST", "MCP"].contains(word) { (*word).to_owned() } else { title(word) })).collect(),
                _ => vec![("false", "No".to_owned()), ("true", "Yes".to_owned())],
            };
            let option = |(value, label): (&'static str, String)| view! { <option value=value selected=text.get_untracked() == value>{label}</option> };
            view! { <select on:change:target=move |change| text.set(change.target().value())>{options.into_iter().map(option).collect_view()}</select> }.into_any()
        }
        Control::Text | Control::Names | Control::Criteria | Control::Pairs | Control::Json => {
            let is_code = matches!(control, Control::Json);
            view! { <textarea class:code=is_code rows=if is_code { 8 } else { 3 } spellcheck=(!is_code).to_string() bind:value=text></textarea> }.into_any()
        }
    };
    view! { <Field label name hint>{input}</Field> }.into_any()
}
