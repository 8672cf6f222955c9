//! A `[providers.NAME]` of the config file: a model provider that agents reach through the proxy.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use serde::Deserialize;
use url::Url;

use super::{Config, Grant, SECRET_PREFIX, duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, async_graphql::Enum)]
#[serde(rename_all = "lowercase")]
#[graphql(name = "ProviderProtocol")]
/// Whose API a provider speaks.
pub enum Protocol {
    /// OpenAI's chat completions, Responses and embeddings.
    Openai,
    /// Anthropic's Messages.
    Anthropic,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub protocol: Protocol,
    /// `None` is the protocol's own provider.
    pub base_url: Option<Url>,
    /// The name of the secret that holds its key. With none, the client's own credential is passed on.
    pub api_key: Option<String>,
    /// `None` opens it to every agent if it is the only provider, and else to none.
    pub grant: Option<Grant>,
    /// The providers to try in turn while this one is overloaded or down.
    #[serde(default)]
    pub fallbacks: Vec<String>,
    /// How long it may stay silent.
    #[serde(default = "ten_minutes", deserialize_with = "duration")]
    pub timeout: Duration,
}

fn ten_minutes() -> Duration {
    Duration::from_secs(600)
}

impl Provider {
    pub(super) fn check(&self, config: &Config, name: &str) -> anyhow::Result<()> {
        ensure!(
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)),
            "the name of providers.{name} is part of an address, so it may have only letters, digits, `-` and `_`"
        );
        if let Some(url) = &self.base_url {
            crate::outbound::check_url(url).map_err(|fault| anyhow!("providers.{name}.base_url {fault}"))?;
        }
        // The value is not echoed: it may well be the key itself.
        ensure!(
            self.api_key.as_ref().is_none_or(|secret| config.secret(secret).is_some()),
            "providers.{name}.api_key must be the NAME of a {SECRET_PREFIX}NAME variable that is set"
        );
        for other in &self.fallbacks {
            let fallback = config.providers.get(other).filter(|_| other != name);
            ensure!(
                fallback.is_some_and(|fallback| fallback.protocol == self.protocol),
                "providers.{name}.fallbacks names `{other}`, which is not another provider of the same protocol"
            );
        }
        Ok(())
    }

    /// The address of a route such as `messages`.
    pub fn url(&self, route: &str) -> Result<Url, url::ParseError> {
        let own = match self.protocol {
            Protocol::Openai => "https://api.openai.com/v1",
            Protocol::Anthropic => "https://api.anthropic.com",
        };
        let mut url = self.base_url.clone().map_or_else(|| Url::parse(own), Ok)?;
        let base = url.path().trim_end_matches('/');
        // Anthropic's own clients are given the address without its version.
        let version = if self.protocol == Protocol::Anthropic && !base.ends_with("/v1") { "/v1" } else { "" };
        url.set_path(&format!("{base}{version}/{route}"));
        Ok(url)
    }
}
