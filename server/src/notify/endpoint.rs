//! A channel's address and secret, made into a request.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;
use watchbill_entity::{
    Id,
    channel::{self, ChannelType},
};

use crate::{
    app::App,
    config::{Config, SECRET_PREFIX},
    error::{Error, Result},
    outbound::{self, Answer},
};

const PAGERDUTY_URL: &str = "https://events.pagerduty.com/v2/enqueue";
const TIMEOUT: Duration = Duration::from_secs(20);
const LEAST_KEY_BYTES: usize = 24;

pub struct Endpoint {
    url: Url,
    proof: Proof,
}

enum Proof {
    /// Knowing the address is the proof.
    Address,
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
        let (url, proof) = match (channel.channel_type, channel.url.as_deref(), secret) {
            (ChannelType::Slack | ChannelType::Ping, None, Some(url)) => {
                (address("secret", url)?, Proof::Address)
            }
            (ChannelType::Slack | ChannelType::Ping, Some(url), None) => {
                (address("url", url)?, Proof::Address)
            }
            (ChannelType::Slack | ChannelType::Ping, ..) => {
                return Err(Error::invalid(
                    "secret",
                    "(holding the address) or `url` must be given, and not both",
                ));
            }
            (_, _, None) => return Err(needed("secret")),
            (ChannelType::Pagerduty, url, Some(key)) => {
                (address("url", url.unwrap_or(PAGERDUTY_URL))?, Proof::RoutingKey(key.to_owned()))
            }
            (_, None, _) => return Err(needed("url")),
            (_, Some(url), Some(key)) => {
                (address("url", url)?, Proof::Signature(Box::new(signing_key(key)?)))
            }
        };
        Ok(Self { url, proof })
    }

    /// `id` is the same for every attempt, so that a receiver can tell a repeat.
    pub async fn send(self, app: &App, id: Id, mut body: Value) -> Result<Answer, String> {
        if let Proof::RoutingKey(key) = &self.proof {
            body["routing_key"] = json!(key);
        }
        let (body, mut headers) =
            (watchbill_policy::content::unmark(&body.to_string()).into_owned(), Vec::new());
        if let Proof::Signature(mut mac) = self.proof {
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

/// The name is not echoed: it may well be the secret itself.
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

fn address(field: &str, text: &str) -> Result<Url> {
    let url =
        Url::parse(text).map_err(|_| Error::invalid(field, "must give an http:// or https:// address"))?;
    outbound::check_url(&url).map_err(|rule| Error::invalid(field, rule))?;
    Ok(url)
}

fn signing_key(secret: &str) -> Result<Hmac<Sha256>> {
    let bytes = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
    let key = bytes
        .filter(|bytes| bytes.len() >= LEAST_KEY_BYTES)
        .and_then(|bytes| Hmac::new_from_slice(&bytes).ok());
    key.ok_or_else(|| {
        Error::invalid("secret", format!("must hold `whsec_` and {LEAST_KEY_BYTES} or more bytes in base64"))
    })
}
