//! Sends a request to a model's provider, and retries it while the failure may pass.

use std::time::Duration;

use serde_json::Value;
use url::Url;
use watchbill_base::{app::App, backoff::Backoff, config::Model, validate};

use crate::{
    ModelError, Request,
    wire::{Api, Failure},
};

/// If a provider asks for a wait beyond the longest, the call fails instead.
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };

/// Returns the API that answered, and the body of its answer.
pub async fn send(app: &App, model: &Model, request: &Request) -> Result<(Api, Value), ModelError> {
    let key = model.api_key.as_ref().and_then(|name| app.config.secret(name));
    let mut api = Api::of(model);
    let mut attempt = 0;
    loop {
        let backoff = BACKOFF.jittered_delay(attempt);
        let body = api.body(model, request).to_string();
        let (cause, pause) =
            match app.outbound.post(url(api, model)?, &api.headers(key), body, model.timeout).await {
                Err(cause) => (cause, Some(backoff)),
                Ok(answer) => {
                    let body = answer.json();
                    let Some(failure) = Failure::read(answer.status.as_u16(), &body, &answer.body) else {
                        return Ok((api, body));
                    };
                    if let Some(other) = api.asked_for(&failure) {
                        api = other;
                        continue;
                    }
                    let advice = answer.header("x-should-retry").and_then(|advice| advice.parse().ok());
                    let pause =
                        answer.retry_after(app.clock.now()).or(failure.retry_after).unwrap_or(backoff);
                    (describe(&failure, key), advice.unwrap_or(failure.is_transient).then_some(pause))
                }
            };
        let Some(pause) = pause.filter(|pause| *pause <= BACKOFF.longest && attempt < model.retries.into())
        else {
            return Err(ModelError(cause));
        };
        attempt += 1;
        tokio::select! {
            () = app.clock.sleep_until(app.clock.now() + pause) => {}
            () = app.stopping.cancelled() => return Err(ModelError(cause)),
        }
    }
}

fn url(api: Api, model: &Model) -> Result<Url, ModelError> {
    let base = model.base_url.clone().map_or_else(|| Url::parse(api.default_base_url()), Ok);
    let mut url = base.map_err(|fault| ModelError(fault.to_string()))?;
    url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), api.path()));
    Ok(url)
}

/// The API key is redacted, since some servers quote it.
fn describe(Failure { status, message, .. }: &Failure, key: Option<&str>) -> String {
    let said = key.map_or_else(|| message.clone(), |key| message.replace(key, "[key]"));
    validate::storable_text(format!("HTTP {status}: {said}").trim_end_matches([' ', ':']))
}
