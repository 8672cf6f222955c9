//! An `[mcp_servers.NAME]` of the config file.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use url::Url;

use super::{Grant, duration, minute};

/// An MCP server: a command that speaks it on stdio, or an address.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    /// The program and its arguments. No shell reads them.
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Variables whose values are the secrets with these names.
    #[serde(default)]
    pub secret_env: BTreeMap<String, String>,
    pub url: Option<Url>,
    /// The name of the secret to send to `url` as a bearer token.
    pub secret: Option<String>,
    #[serde(default = "minute", deserialize_with = "duration")]
    pub timeout: Duration,
    /// Whether none of its tools changes anything.
    #[serde(default)]
    pub read_only: bool,
    /// If set, the gateway does not offer this server, so only hosted agents can use it.
    #[serde(default)]
    pub hosted_only: bool,
    /// The agents that may use it through the gateway.
    #[serde(default)]
    pub grant: Grant,
}

impl McpServer {
    pub(super) fn secrets(&self) -> impl Iterator<Item = &String> {
        self.secret.iter().chain(self.secret_env.values())
    }
    /// Removes the server's URL from `text`, because a URL may contain a key.
    pub fn redact_url(&self, text: &str) -> String {
        self.url.as_ref().map_or_else(|| text.to_owned(), |url| text.replace(url.as_str(), "its address"))
    }
}
