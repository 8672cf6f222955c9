//! A form that edits a JSON object, built from a list of settings. Blank fields are omitted unless the caller asks
//! for them.

use leptos::prelude::*;
use serde_json::{Value, json};

use super::{Field, SupervisorSelect, iso_time};
use crate::{
    api::ApiError,
    format::{title, value_text},
};

#[derive(Clone, Copy)]
pub enum Control {
    Line,
    Text,
    Number,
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
}

/// One field of a form, as `(dotted JSON path, label, control, hint)`.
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

    /// The value that clears a setting, for updates in which omitting it would keep its old value.
    fn blank(self) -> Option<Value> {
        match self {
            Self::Line | Self::Text => Some("".into()),
            Self::Names | Self::Criteria => Some(json!([])),
            Self::Pairs => Some(json!({})),
            Self::Supervisor(_) => Some(Value::Null),
            _ => None,
        }
    }

    fn read(self, text: &str) -> Result<Value, serde_json::Error> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let criterion = |line: &str| {
            let (name, description) = line.split_once(':').unwrap_or((line, ""));
            json!({"name": name.trim(), "description": description.trim()})
        };
        Ok(match self {
            Self::Line | Self::Choice(_) | Self::Supervisor(_) => text.trim().into(),
            Self::Text | Self::Password => text.into(),
            Self::Time => iso_time(text).into(),
            Self::Pairs => lines
                .map(|line| line.split_once('=').unwrap_or((line, "")))
                .map(|(key, value)| (key.trim(), value.trim()))
                .collect(),
            Self::Number => match text.parse::<f64>() {
                Ok(number) if number.fract() == 0.0 => (number as i64).into(),
                Ok(number) => number.into(),
                Err(_) => text.into(),
            },
            Self::Flag | Self::Json => serde_json::from_str(text)?,
            Self::Names => lines.collect(),
            Self::Criteria => lines.map(criterion).collect(),
        })
    }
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

    pub fn value(self) -> Result<Value, ApiError> {
        let mut whole = json!({});
        for (Setting(path, label, control, _), text) in self.0.get_value() {
            let text = text.get_untracked();
            if !text.trim().is_empty() {
                let value = control
                    .read(&text)
                    .map_err(|fault| ApiError::new(format!("{label}: this is not JSON: {fault}")))?;
                *path.split('.').fold(&mut whole, |value, key| &mut value[key]) = value;
            }
        }
        Ok(whole)
    }

    pub fn value_with_blanks(self) -> Result<Value, ApiError> {
        let mut whole = self.value()?;
        for (Setting(path, _, control, _), text) in self.0.get_value() {
            if let Some(blank) = control.blank().filter(|_| text.get_untracked().trim().is_empty()) {
                *path.split('.').fold(&mut whole, |value, key| &mut value[key]) = blank;
            }
        }
        Ok(whole)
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

fn control(&Setting(_, label, control, hint): &'static Setting, text: RwSignal<String>) -> AnyView {
    let input = match control {
        Control::Line => view! { <input bind:value=text /> }.into_any(),
        Control::Password => view! { <input type="password" autocomplete="new-password" bind:value=text /> }.into_any(),
        Control::Time => view! { <input type="datetime-local" on:input:target=move |input| text.set(input.target().value()) /> }.into_any(),
        Control::Supervisor(none) => view! { <SupervisorSelect value=text none /> }.into_any(),
        // The signal is not bound to the input, because writing it back would turn a typed `2.5` into `52`.
        Control::Number => view! { <input type="number" min="0" step="any" value=text.get_untracked() on:input:target=move |input| text.set(input.target().value()) /> }.into_any(),
        Control::Flag | Control::Choice(_) => {
            let options: Vec<(&str, String)> = match control {
                Control::Choice(words) => words.iter().map(|word| (*word, if word.len() > 4 { title(word) } else { (*word).to_owned() })).collect(),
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
    match hint {
        "" => view! { <Field label>{input}</Field> }.into_any(),
        hint => view! { <Field label hint>{input}</Field> }.into_any(),
    }
}
