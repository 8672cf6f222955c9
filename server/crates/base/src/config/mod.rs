//! The server's settings, as the config file spells them.

mod grant;
mod limits;
mod mcp_server;
mod model;
mod oidc;
mod prices;
mod provider;
mod retention;
mod sensor;

use std::{
    collections::BTreeMap, net::SocketAddr, ops::RangeInclusive, path::Path, sync::Arc, time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de};
use tokio::process::Command;
use url::Url;

pub use self::{
    grant::Grant,
    limits::{Limits, PARSED_PER_BYTE},
    mcp_server::McpServer,
    model::Model,
    oidc::{Oidc, OidcRole},
    prices::{ListPrice, Prices, Rates},
    provider::{Protocol, Provider},
    retention::Retention,
    sensor::Sensor,
};
use crate::{error::Result, tool::Tool};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    /// `None` is SQLite in the user's data folder.
    pub database: Option<String>,
    /// Where browsers reach the server, when that is not `listen`.
    pub public_url: Option<Url>,
    /// The proxies whose `X-Forwarded-For` is believed.
    #[serde(deserialize_with = "networks")]
    pub trusted_proxies: Vec<IpNet>,
    #[serde(deserialize_with = "duration")]
    pub approval_deadline: Duration,
    #[serde(deserialize_with = "duration")]
    pub session_lifetime: Duration,
    pub limits: Limits,
    pub retention: Retention,
    pub prices: Prices,
    pub oidc: Option<Oidc>,
    pub slack: Option<Slack>,
    pub models: BTreeMap<String, Model>,
    /// The model of supervisors that name none.
    pub default_model: Option<String>,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub providers: BTreeMap<String, Provider>,
    pub sensors: BTreeMap<String, Sensor>,
    /// Tools supplied by a program that embeds the server.
    #[serde(skip)]
    pub tools: Vec<Arc<dyn Tool>>,
    /// The model that judges whether agents keep to their tasks.
    pub alignment_model: Option<String>,
    /// The shortest time between two alignment judgements of one agent.
    #[serde(deserialize_with = "duration")]
    pub alignment_interval: Duration,
    /// From the environment only, by the `NAME` of `WATCHBILL_SECRET_NAME`.
    #[serde(skip)]
    pub secrets: BTreeMap<String, String>,
    /// From the environment only: a config file is too easily shared.
    #[serde(skip)]
    pub admin_token: Option<String>,
}

/// The Slack app whose buttons decide approvals.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    /// The `NAME` of a secret.
    pub signing_secret: String,
}

pub const SECRET_PREFIX: &str = "WATCHBILL_SECRET_";
/// The secret that keys digests. Without it, a key is made and kept in the database.
pub const DIGEST_KEY: &str = "DIGEST_KEY";

/// A secret named through the API must start with the prefix for its use, so that a model's key, say, cannot be sent
/// to a tool.
pub const MODEL_SECRETS: &str = "MODEL_";
pub const TOOL_SECRETS: &str = "TOOL_";
pub const CONTEXT_TOKENS: RangeInclusive<u32> = 512..=100_000_000;

/// Deserializes a list in which each item is an address, or a network such as `10.0.0.0/8`.
fn networks<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<IpNet>, D::Error> {
    let read = |text: String| {
        let network = text.parse().or_else(|_| text.parse::<std::net::IpAddr>().map(IpNet::from));
        network.map_err(|_| {
            serde::de::Error::custom(format!("`{text}` is not an address, or a network such as 10.0.0.0/8"))
        })
    };
    Vec::deserialize(from)?.into_iter().map(read).collect()
}

fn minute() -> Duration {
    Duration::from_secs(60)
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7420).into(),
            database: None,
            public_url: None,
            trusted_proxies: Vec::new(),
            approval_deadline: HOUR,
            session_lifetime: HOUR * 24 * 7,
            limits: Limits::default(),
            retention: Retention::default(),
            prices: Prices::default(),
            oidc: None,
            slack: None,
            admin_token: None,
            models: BTreeMap::new(),
            default_model: None,
            mcp_servers: BTreeMap::new(),
            providers: BTreeMap::new(),
            sensors: BTreeMap::new(),
            tools: Vec::new(),
            alignment_model: None,
            alignment_interval: minute(),
            secrets: BTreeMap::new(),
        }
    }
}

impl Config {
    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        let text = crate::encoding::read_text_file(path)?;
        let mut config: Self = toml::from_str(&text)
            .with_context(|| format!("{} is not a valid config file", path.display()))?;
        for checkout in config.sensors.values_mut().filter_map(|sensor| sensor.checkout.as_mut()) {
            *checkout = std::path::absolute(path.parent().unwrap_or(path).join(&checkout))?;
        }
        Ok(config)
    }

    pub fn check(&self) -> anyhow::Result<()> {
        if let Some(url) = &self.public_url {
            ensure!(
                matches!(url.scheme(), "http" | "https") && url.path() == "/",
                "public_url must be an http:// or https:// address with no path, not `{url}`"
            );
        }
        for (name, model) in &self.models {
            if let Some(url) = &model.base_url {
                crate::outbound::check_url(url).map_err(|fault| anyhow!("models.{name}.base_url {fault}"))?;
            }
            ensure!(
                CONTEXT_TOKENS.contains(&model.context_tokens) && model.output_tokens > 0,
                "models.{name} needs context_tokens of {} or more, and output_tokens above 0",
                CONTEXT_TOKENS.start()
            );
            model.check_passed_settings().map_err(|fault| anyhow!("models.{name}.{fault}"))?;
            // The value is not echoed: it may well be the key itself.
            ensure!(
                model.api_key.as_ref().is_none_or(|secret| self.secret(secret).is_some()),
                "models.{name}.api_key must be the NAME of a {SECRET_PREFIX}NAME variable that is set"
            );
        }
        for (name, server) in &self.mcp_servers {
            let has_own_keys = match &server.url {
                Some(url) => {
                    crate::outbound::check_url(url)
                        .map_err(|fault| anyhow!("mcp_servers.{name}.url {fault}"))?;
                    server.command.is_empty() && server.env.is_empty() && server.secret_env.is_empty()
                }
                None => !server.command.is_empty() && server.secret.is_none(),
            };
            ensure!(
                has_own_keys,
                "mcp_servers.{name} needs either `command` (with any `env` and `secret_env`) or `url` (with any `secret`)"
            );
            ensure!(
                server.secrets().all(|secret| self.secret(secret).is_some()),
                "each secret of mcp_servers.{name} must be the NAME of a {SECRET_PREFIX}NAME variable that is set"
            );
        }
        self.providers.iter().try_for_each(|(name, provider)| provider.check(self, name))?;
        self.oidc.iter().try_for_each(|oidc| oidc.check(self))?;
        for (name, sensor) in &self.sensors {
            sensor.check(self, name)?;
        }
        ensure!(
            self.slack
                .iter()
                .all(|slack| self.secret(&slack.signing_secret).is_some_and(|key| !key.trim().is_empty())),
            "slack.signing_secret must be the NAME of a {SECRET_PREFIX}NAME variable that is set"
        );
        self.prices.check()?;
        if let Some(name) = &self.alignment_model {
            ensure!(
                self.models.contains_key(name),
                "alignment_model is `{name}`, but there is no [models.{name}]"
            );
        }
        Ok(())
    }

    pub fn secret(&self, name: &str) -> Option<&str> {
        self.secrets.get(&name.to_ascii_uppercase()).map(String::as_str)
    }

    /// Whether the config file refers to this secret, or it is the digest key.
    fn is_own_secret(&self, name: &str) -> bool {
        let keys = self.models.values().filter_map(|model| model.api_key.as_ref());
        let keys = keys.chain(self.mcp_servers.values().flat_map(McpServer::secrets));
        let keys = keys
            .chain(self.sensors.values().flat_map(|sensor| sensor.secret_env.values()))
            .chain(self.providers.values().flat_map(|provider| &provider.api_key))
            .chain(self.oidc.iter().flat_map(|oidc| &oidc.client_secret))
            .chain(self.slack.iter().map(|slack| &slack.signing_secret))
            .map(String::as_str);
        keys.chain([DIGEST_KEY]).any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Whether this secret is the server's own, a model's or a tool's, so that no channel may send it anywhere.
    pub fn reserves_secret(&self, name: &str) -> bool {
        self.is_own_secret(name)
            || [MODEL_SECRETS, TOOL_SECRETS].iter().any(|kind| name.to_ascii_uppercase().starts_with(kind))
    }

    /// Looks up a secret that was named through the API, whose name must start with `kind`. The error does not echo
    /// the name, which may be the secret itself.
    pub fn secret_for(&self, kind: &str, name: &str) -> Result<&str, String> {
        if self.is_own_secret(name) {
            return Err("names a secret that the config file uses".to_owned());
        }
        let secret = self.secret(name).filter(|_| name.to_ascii_uppercase().starts_with(kind));
        secret.ok_or_else(|| {
            format!("must be the {kind}NAME of a {SECRET_PREFIX}{kind}NAME variable of the server")
        })
    }

    /// Builds a command that the config file declares. The child inherits no `WATCHBILL_` variable, since those hold
    /// the server's secrets, token and database URL.
    pub fn command(
        &self,
        line: &[String],
        env: &BTreeMap<String, String>,
        secret_env: &BTreeMap<String, String>,
    ) -> Result<Command, String> {
        let (program, arguments) = line.split_first().ok_or("it has no command")?;
        let mut command = Command::new(program);
        command.args(arguments).kill_on_drop(true);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"WATCHBILL_"))
        {
            command.env_remove(name);
        }
        command
            .envs(env)
            .envs(secret_env.iter().filter_map(|(name, secret)| Some((name, self.secret(secret)?))));
        Ok(command)
    }

    /// Where a browser reaches the server, with no slash at the end.
    pub fn site_url(&self) -> String {
        match &self.public_url {
            Some(url) => url.origin().ascii_serialization(),
            None if self.listen.ip().is_unspecified() => format!("http://localhost:{}", self.listen.port()),
            None => format!("http://{}", self.listen),
        }
    }

    pub fn database_url(&self) -> anyhow::Result<String> {
        if let Some(url) = &self.database {
            return Ok(url.clone());
        }
        let folder = dirs::data_dir().context("there is no data folder for this user; pass --database")?;
        Ok(format!("sqlite://{}", folder.join("watchbill/watchbill.db").display()))
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration_up_to(365, deserializer)
}

fn duration_up_to<'de, D: Deserializer<'de>>(days: u32, deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer)?;
    let allowed = Duration::from_secs(1)..=HOUR * 24 * days;
    humantime::parse_duration(&text.to_lowercase())
        .ok()
        .filter(|duration| allowed.contains(duration))
        .ok_or_else(|| {
            de::Error::custom(format!("expected a duration from `1s` to `{days}d`, such as `30m`"))
        })
}
