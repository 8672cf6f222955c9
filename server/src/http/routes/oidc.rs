//! Routes for signing in through an OpenID Connect provider.

use std::time::Duration;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cookie::SameSite;
use serde::Deserialize;
use serde_json::json;
use url::{Position, Url, form_urlencoded::Serializer};
use watchbill_accounts::oidc::{self, PendingSignIn, SignInRefusal};
use watchbill_base::{
    config::{Config, Oidc},
    error::{Error, Result},
};

use crate::http::{
    Services,
    address::ClientAddress,
    credentials::{cookie_named, is_https, session_cookie, set_cookie},
    extract::Query,
};

const ATTEMPT_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Limits the path to return to after sign-in, which must fit in the attempt's cookie.
const MAX_NEXT_BYTES: usize = 2_000;

#[derive(Deserialize)]
pub struct Start {
    next: Option<String>,
}

#[derive(Deserialize)]
pub struct Callback {
    state: Option<String>,
    code: Option<String>,
    #[serde(default)]
    error: String,
    #[serde(default)]
    error_description: String,
}

fn settings(config: &Config) -> Result<&Oidc> {
    config.oidc.as_ref().ok_or_else(|| Error::not_found("this server has no [oidc] in its config file"))
}

/// The `__Host-` prefix stops a sibling subdomain from planting its own sign-in attempt cookie.
fn cookie_name(config: &Config) -> &'static str {
    if is_https(config) { "__Host-watchbill_oidc" } else { "watchbill_oidc" }
}

/// Uses `SameSite=Lax`, since the redirect to the callback starts on the provider's site.
fn attempt_cookie(config: &Config, value: String, lifetime: Duration) -> String {
    set_cookie(config, cookie_name(config), value, lifetime, SameSite::Lax)
}

/// Returns `next` as a path on this site, or `/` if it points anywhere else, to prevent open redirects.
fn safe_redirect_path(config: &Config, next: Option<&str>) -> String {
    let own = || {
        let site_url: Url = config.site_url().parse().ok()?;
        let url = site_url.join(next?).ok().filter(|url| url.origin() == site_url.origin())?;
        Some(url[Position::BeforePath..].to_owned())
            .filter(|path| !path.starts_with("//") && path.len() <= MAX_NEXT_BYTES)
    };
    own().unwrap_or_else(|| "/".to_owned())
}

fn back_to_sign_in(SignInRefusal(code): SignInRefusal, next: &str) -> Response {
    let query =
        Serializer::new(String::new()).append_pair("refused", code).append_pair("next", next).finish();
    Redirect::to(&format!("/sign-in?{query}")).into_response()
}

pub async fn describe(State(services): State<Services>) -> impl IntoResponse {
    Json(json!({"label": services.app.config.oidc.as_ref().map(|oidc| &oidc.label)}))
}

pub async fn start(
    State(services): State<Services>,
    ClientAddress(address): ClientAddress,
    Query(Start { next }): Query<Start>,
) -> Result<Response> {
    let config = &services.app.config;
    let settings = settings(config)?;
    let next = safe_redirect_path(config, next.as_deref());
    services.throttle.admit_address(address)?;
    Ok(match oidc::begin(&services.app, settings).await {
        Ok((url, attempt)) => {
            let kept = attempt_cookie(
                config,
                URL_SAFE_NO_PAD.encode(json!([attempt, next]).to_string()),
                ATTEMPT_LIFETIME,
            );
            ([(header::SET_COOKIE, kept)], Redirect::to(url.as_str())).into_response()
        }
        Err(refusal) => back_to_sign_in(refusal, &next),
    })
}

pub async fn callback(
    State(services): State<Services>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    Query(Callback { state, code, error, error_description }): Query<Callback>,
) -> Result<Response> {
    let config = &services.app.config;
    let settings = settings(config)?;
    services.throttle.admit_address(address)?;
    let kept = cookie_named(&headers, cookie_name(config))
        .and_then(|cookie| URL_SAFE_NO_PAD.decode(cookie.value()).ok());
    let kept = kept.and_then(|json| serde_json::from_slice::<(PendingSignIn, String)>(&json).ok());
    let Some((attempt, next)) = kept.filter(|(attempt, _)| state.as_ref() == Some(&attempt.state)) else {
        return Ok(back_to_sign_in(SignInRefusal::STALE, "/"));
    };
    let next = safe_redirect_path(config, Some(&next));
    let Some(code) = code else {
        return Ok(back_to_sign_in(SignInRefusal::from_provider(&error, &error_description), &next));
    };
    Ok(match oidc::finish(&services.app, settings, attempt, code).await {
        Ok(signed_in) => {
            let cookies = [
                session_cookie(config, signed_in.secret, signed_in.lifetime),
                attempt_cookie(config, String::new(), Duration::ZERO),
            ];
            (AppendHeaders(cookies.map(|cookie| (header::SET_COOKIE, cookie))), Redirect::to(&next))
                .into_response()
        }
        Err(refusal) => back_to_sign_in(refusal, &next),
    })
}
