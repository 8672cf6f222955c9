//! A `[models.NAME]` of the config file.

use std::time::Duration;

use serde::Deserialize;
use url::Url;
use watchbill_entity::language_model::{EmptyContent, ModelProvider, ModelSettings};

use super::{duration, minute};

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
