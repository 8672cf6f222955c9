//! The server's settings, as the config file spells them.

use std::{net::SocketAddr, num::NonZeroU32, path::Path, time::Duration};

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, de};
use url::Url;

const HOUR: Duration = Duration::from_secs(3600);
const MIB: usize = 1 << 20;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    /// `None` is SQLite in the user's data folder.
    pub database: Option<String>,
    /// Where browsers reach the server, when that is not `listen`.
    pub public_url: Option<Url>,
    #[serde(deserialize_with = "duration")]
    pub approval_deadline: Duration,
    #[serde(deserialize_with = "duration")]
    pub session_lifetime: Duration,
    pub limits: Limits,
    /// From the environment only: a config file is too easily shared.
    #[serde(skip)]
    pub admin_token: Option<String>,
    /// From the environment only. Without it, a key is made and kept in the database.
    #[serde(skip)]
    pub digest_key: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub body_bytes: usize,
    pub event_bytes: usize,
    pub events_per_request: usize,
    pub policy_bytes: usize,
    pub condition_depth: usize,
    pub name_chars: usize,
    pub text_chars: usize,
    pub graphql_depth: usize,
    pub graphql_complexity: usize,
    pub page_size: usize,
    pub held_calls_per_agent: usize,
    pub backtests_per_second: NonZeroU32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7420).into(),
            database: None,
            public_url: None,
            approval_deadline: HOUR,
            session_lifetime: HOUR * 24 * 7,
            limits: Limits::default(),
            admin_token: None,
            digest_key: None,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let policy = watchbill_policy::Limits::default();
        Self {
            body_bytes: 16 * MIB,
            event_bytes: MIB,
            events_per_request: 10_000,
            policy_bytes: policy.document_bytes,
            condition_depth: policy.condition_depth,
            name_chars: policy.name_chars,
            text_chars: 10_000,
            graphql_depth: 20,
            graphql_complexity: 50_000,
            page_size: 500,
            held_calls_per_agent: 100,
            backtests_per_second: NonZeroU32::MIN.saturating_add(9),
        }
    }
}

impl Limits {
    pub(crate) fn for_policies(&self) -> watchbill_policy::Limits {
        watchbill_policy::Limits {
            document_bytes: self.policy_bytes,
            condition_depth: self.condition_depth,
            name_chars: self.name_chars,
        }
    }
}

impl Config {
    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        let text = crate::encoding::read_text_file(path)?;
        toml::from_str(&text).with_context(|| format!("{} is not a valid config file", path.display()))
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if let Some(url) = &self.public_url {
            ensure!(
                matches!(url.scheme(), "http" | "https") && url.path() == "/",
                "public_url must be an http:// or https:// address with no path, not `{url}`"
            );
        }
        Ok(())
    }

    pub(crate) fn database_url(&self) -> anyhow::Result<String> {
        if let Some(url) = &self.database {
            return Ok(url.clone());
        }
        let folder = dirs::data_dir().context("there is no data folder for this user; pass --database")?;
        Ok(format!("sqlite://{}", folder.join("watchbill/watchbill.db").display()))
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer)?;
    let allowed = Duration::from_secs(1)..=HOUR * 24 * 365;
    humantime::parse_duration(&text.to_lowercase())
        .ok()
        .filter(|duration| allowed.contains(duration))
        .ok_or_else(|| de::Error::custom("expected a duration from `1s` to `365d`, such as `30m`"))
}
