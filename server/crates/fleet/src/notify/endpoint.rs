//! Builds and sends an authenticated HTTP request from a channel's URL and secret.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;
use watchbill_base::{
    app::App,
    config::{Config, SECRET_PREFIX},
    error::{Error, Result},
    outbound::{self, OutboundResponse},
};
use watchbill_entity::{
    AnyId,
    channel::{self, ChannelType},
};

const PAGERDUTY_URL: &str = "https://events.pagerduty.com/v2/enqueue";
const TIMEOUT: Duration = Duration::from_secs(20);
const MIN_KEY_BYTES: usize = 24;

pub struct Endpoint {
    url: Url,
    authentication: Authentication,
}

enum Authentication {
    /// No separate credential: the URL itself is the secret.
    SecretUrl,
    Signature(Box<Hmac<Sha256>>),
    RoutingKey(String),
}

impl Endpoint {
    /// Refuses a channel that could not be sent to, naming the field at fault.
    pub fn of(config: &Config, channel: &channel::Model) -> Result<Self> {
        let secret = channel.secret.as_deref().map(|name| secret(config, name)).transpose()?;
        let needed = |field: &str| {
            Error::invalid(field, format!("is required for a {} channel", channel.channel_type))
        };
        let (url, authentication) = match (channel.channel_type, channel.url.as_deref(), secret) {
            (ChannelType::Slack | ChannelType::Ping, None, Some(url)) => {
                (parse_url("secret", url)?, Authentication::SecretUrl)
            }
            (ChannelType::Slack | ChannelType::Ping, Some(url), None) => {
                (parse_url("url", url)?, Authentication::SecretUrl)
            }
            (ChannelType::Slack | ChannelType::Ping, ..) => {
                return Err(Error::invalid(
                    "secret",
                    "(holding the address) or `url` must be given, and not both",
                ));
            }
            (_, _, None) => return Err(needed("secret")),
            (ChannelType::Pagerduty, url, Some(key)) => {
                (parse_url("url", url.unwrap_or(PAGERDUTY_URL))?, Authentication::RoutingKey(key.to_owned()))
            }
            (_, None, _) => return Err(needed("url")),
            (_, Some(url), Some(key)) => {
                (parse_url("url", url)?, Authentication::Signature(Box::new(signing_key(key)?)))
            }
        };
        Ok(Self { url, authentication })
    }

    /// Posts `body`. `id` must be the same for every attempt, so that the receiver can deduplicate.
    pub async fn send(self, app: &App, id: AnyId, mut body: Value) -> Result<OutboundResponse, String> {
        if let Authentication::RoutingKey(key) = &self.authentication {
            body["routing_key"] = json!(key);
        }
        let body = watchbill_policy::content::unmark(&body.to_string()).into_owned();
        let mut headers = Vec::new();
        if let Authentication::Signature(mut mac) = self.authentication {
            let seconds = app.clock.now().as_micros() / 1_000_000;
            mac.update(format!("{id}.{seconds}.{body}").as_bytes());
            headers.extend([
                ("webhook-id", id.to_string()),
                ("webhook-timestamp", seconds.to_string()),
                ("webhook-signature", format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))),
            ]);
        }
        app.outbound.post(self.url, &headers, body, TIMEOUT).await
    }
}

/// Looks up a secret by name. Errors omit the name, in case the user entered the secret itself by mistake.
fn secret<'a>(config: &'a Config, name: &str) -> Result<&'a str> {
    if config.reserves_secret(name) {
        return Err(Error::invalid(
            "secret",
            "names one of the server's own keys, or one for a model or a tool",
        ));
    }
    let unset = || {
        Error::invalid("secret", format!("must be the NAME of a {SECRET_PREFIX}NAME variable of the server"))
    };
    config.secret(name).ok_or_else(unset)
}

fn parse_url(field: &str, text: &str) -> Result<Url> {
    let url =
        Url::parse(text).map_err(|_| Error::invalid(field, "must give an http:// or https:// address"))?;
    outbound::check_url(&url).map_err(|rule| Error::invalid(field, rule))?;
    Ok(url)
}

fn signing_key(secret: &str) -> Result<Hmac<Sha256>> {
    let bytes = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
    let key = bytes
        .filter(|bytes| bytes.len() >= MIN_KEY_BYTES)
        .and_then(|bytes| Hmac::new_from_slice(&bytes).ok());
    key.ok_or_else(|| {
        Error::invalid("secret", format!("must hold `whsec_` and {MIN_KEY_BYTES} or more bytes in base64"))
    })
}
