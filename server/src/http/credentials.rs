//! Finds a request's credential: a bearer token, or the dashboard's cookie.

use std::time::Duration;

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, HeaderName, header, request::Parts},
};
use cookie::{Cookie, SameSite};
use url::Url;
use watchbill_base::{
    auth::{Caller, Credential, Preconditions, authenticate},
    config::Config,
    error::{Error, Result},
};

use super::{Services, content::ContentFilter};

const SESSION_COOKIE: &str = "watchbill_session";

impl FromRequestParts<Services> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        let caller = authenticate(&services.app, &credential(&parts.headers, &services.app.config)?).await?;
        ContentFilter::set_caller(parts, &caller);
        Ok(Self { preconditions: preconditions(parts), ..caller })
    }
}

fn preconditions(request: &Parts) -> Preconditions {
    let text = |name: &str| request.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let version = text("if-match").filter(|tag| tag != "*");
    let key = text("idempotency-key").filter(|_| !request.method.is_safe());
    Preconditions {
        based_on: version.map(|tag| tag.trim_start_matches("W/").replace('"', "")),
        asks_before_lifting: text("watchbill-lifting").is_some_and(|wish| wish == "ask"),
        idempotency_key: key.map(|key| std::sync::Arc::new(Some(key.into_owned()).into())),
    }
}

/// A caller authenticated through the token cache. Only for routes that do nothing but hand work to the pipeline,
/// which checks in its transaction that the token has not been revoked.
pub struct PipelineCaller(pub Caller);

impl FromRequestParts<Services> for PipelineCaller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        let credential = credential(&parts.headers, &services.app.config)?;
        let caller = services.recent_tokens.authenticate(&services.app, credential).await?;
        ContentFilter::set_caller(parts, &caller);
        Ok(Self(caller))
    }
}

pub fn credential(headers: &HeaderMap, config: &Config) -> Result<Credential> {
    if let Some(value) = headers.get(header::AUTHORIZATION) {
        return Ok(Credential::bearer(&String::from_utf8_lossy(value.as_bytes())));
    }
    let session = cookie_named(headers, SESSION_COOKIE)
        .ok_or_else(|| Error::unauthenticated("sign in, or send `Authorization: Bearer TOKEN`"))?;
    require_same_origin(headers, config)?;
    Ok(Credential::cookie(session.value()))
}

/// Guards against cross-site request forgery by refusing a browser request from another origin. `SameSite` cookies
/// are not enough, since they treat other ports and sibling subdomains as the same site.
pub fn require_same_origin(headers: &HeaderMap, config: &Config) -> Result<()> {
    let text = |name: HeaderName| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let same = match (text(HeaderName::from_static("sec-fetch-site")), text(header::ORIGIN)) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let is_public = |url: &Url| url.origin().ascii_serialization() == origin;
            let is_host = origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(header::HOST));
            is_host || config.public_url.as_ref().is_some_and(is_public)
        }
        // Browsers send `Sec-Fetch-Site` or `Origin` with every request that can change anything, so a request that
        // lacks both cannot be a cross-site attack.
        (None, None) => true,
    };
    if same {
        Ok(())
    } else {
        Err(Error::forbidden("a cookie is not accepted from another origin; use a token"))
    }
}

pub fn cookie_named<'a>(headers: &'a HeaderMap, name: &str) -> Option<Cookie<'a>> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name)
}

pub fn is_https(config: &Config) -> bool {
    config.public_url.as_ref().is_some_and(|url| url.scheme() == "https")
}

/// Builds a `Set-Cookie` value. A zero `lifetime` removes the cookie.
pub fn set_cookie(
    config: &Config,
    name: &str,
    value: String,
    lifetime: Duration,
    same_site: SameSite,
) -> String {
    let max_age = cookie::time::Duration::seconds(lifetime.as_secs().cast_signed());
    Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .same_site(same_site)
        .secure(is_https(config))
        .max_age(max_age)
        .to_string()
}

pub fn session_cookie(config: &Config, secret: String, lifetime: Duration) -> String {
    set_cookie(config, SESSION_COOKIE, secret, lifetime, SameSite::Strict)
}
