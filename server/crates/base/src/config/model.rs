//! A `[models.NAME]` of the config file.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use url::Url;
use watchbill_entity::language_model::{EmptyContent, ModelProvider, ModelSettings};

use super::{duration, minute};
use crate::error::{Error, Result};

/// The parts of a request that runs write themselves, or whose change would make the reply unreadable.
const OWN_KEYS: [&str; 8] =
    ["model", "messages", "input", "system", "instructions", "tools", "stream", "background"];

/// A language model that the server may call.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub provider: ModelProvider,
    /// The provider's name for it.
    pub model: String,
    /// Up to and including the version, as in `https://api.openai.com/v1`.
    pub base_url: Option<Url>,
    /// The name of the secret that holds the key.
    pub api_key: Option<String>,
    #[serde(default = "minute", deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(default = "usual_retries")]
    pub retries: u8,
    #[serde(default = "usual_context")]
    pub context_tokens: u32,
    #[serde(default = "usual_output")]
    pub output_tokens: u32,
    #[serde(default)]
    pub empty_content: EmptyContent,
    pub reasoning_effort: Option<String>,
    pub max_output_tokens: Option<u32>,
    /// Merged into every request's body.
    pub extra_body: Option<Value>,
}

impl Model {
    /// Checks the settings that are passed on to the provider.
    pub fn check_passed_settings(&self) -> Result<()> {
        if self.max_output_tokens == Some(0) {
            return Err(Error::invalid("max_output_tokens", "must be above 0"));
        }
        let Some(extra) = &self.extra_body else { return Ok(()) };
        let extra = extra.as_object().ok_or_else(|| Error::invalid("extra_body", "must be a mapping"))?;
        match OWN_KEYS.iter().find(|key| extra.contains_key(**key)) {
            Some(key) => Err(Error::invalid("extra_body", format!("may not set `{key}`"))),
            None => Ok(()),
        }
    }
}

fn usual_context() -> u32 {
    ModelSettings::default().context_tokens
}

fn usual_output() -> u32 {
    ModelSettings::default().output_tokens
}

fn usual_retries() -> u8 {
    ModelSettings::default().retries
}
