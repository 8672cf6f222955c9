//! The route of the model proxy.

use axum::{
    body::{Body, Bytes},
    extract::{Request, State},
    http::{HeaderMap, header},
    response::Response,
};
use futures_util::StreamExt;
use watchbill_base::{
    auth::{Credential, authenticate},
    config::Protocol,
    error::{Error, Result},
};
use watchbill_proxy_wire::Api;

use crate::{
    http::{
        Services,
        extract::{PathParam, RawBody},
    },
    proxy::{ProxyRequest, Route, error_response},
};

const TOKEN_HEADERS: [&str; 3] = ["x-watchbill-token", "x-api-key", "authorization"];
const DRAINING_TIME: std::time::Duration = std::time::Duration::from_secs(10);

pub async fn call(
    State(services): State<Services>,
    PathParam((provider, path)): PathParam<(String, String)>,
    request: Request,
) -> Response {
    let is_anthropic = match services.proxy.provider(&provider) {
        Ok(known) => known.protocol == Protocol::Anthropic,
        Err(_) => request.headers().contains_key("anthropic-version"),
    };
    let error_form = if is_anthropic { Api::Messages } else { Api::Chat };
    let (parts, body) = request.into_parts();
    let mut body = Some(body);
    let answer = Box::pin(answer(&services, provider, &path, parts, &mut body, error_form)).await;
    // A client that is still sending would see a reset connection, and not the refusal.
    if let Some(mut rest) = body.map(Body::into_data_stream) {
        let draining = async move { while let Some(Ok(_)) = rest.next().await {} };
        tokio::spawn(tokio::time::timeout(DRAINING_TIME, draining));
    }
    answer.unwrap_or_else(|error| error_response(error_form, &error))
}

/// Takes the token out of every header that has it, so that it cannot reach the provider.
fn take_token(headers: &mut HeaderMap) -> Result<String> {
    let values = TOKEN_HEADERS.into_iter().filter_map(|name| headers.get(name)?.to_str().ok());
    let token = values.filter_map(|value| value.split_whitespace().last()).next().map(str::to_owned);
    let token = token.ok_or_else(|| {
        Error::unauthenticated("send an AGENT token as the API key, or in `X-Watchbill-Token`")
    })?;
    let has_token = |value: &header::HeaderValue| String::from_utf8_lossy(value.as_bytes()).contains(&token);
    for name in
        Vec::from_iter(headers.iter().filter(|(_, value)| has_token(value)).map(|(name, _)| name.clone()))
    {
        headers.remove(name);
    }
    Ok(token)
}

async fn answer(
    services: &Services,
    provider: String,
    path: &str,
    mut parts: axum::http::request::Parts,
    body: &mut Option<Body>,
    error_form: Api,
) -> Result<Response> {
    let (app, proxy) = (&services.app, &services.proxy);
    let token = take_token(&mut parts.headers)?;
    let credential = Credential::bearer(&token);
    // Only a gated call goes through the pipeline, which finds out a token that has been revoked on another node.
    let caller = services.recent_tokens.authenticate(app, credential.clone()).await?;
    let route = path.trim_start_matches("v1/").trim_matches('/').to_owned();
    let asked = parts
        .headers
        .get("x-watchbill-agent")
        .map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
    let agent = caller.agent_name(asked, "proxy-client")?;
    proxy.require_grant(&caller, &agent, &provider).await?;
    let kind = Route::of(proxy.provider(&provider)?.protocol, &parts.method, &route)?;

    let limit = app.config.limits.proxy_body_bytes;
    let length = parts
        .headers
        .get(header::CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if length.is_some_and(|length| length > limit) {
        return Err(Error::too_large("the body's size", "proxy_body_bytes", limit));
    }
    let memory = services.proxy_bodies.reservation_for(Some(credential.clone()));
    let bytes: Bytes = RawBody::read(
        (limit, "proxy_body_bytes"),
        &parts.headers,
        body.take().unwrap_or_default(),
        &memory,
        app,
    )
    .await?
    .0;
    let query = parts
        .uri
        .query()
        .map(|query| Vec::from_iter(query.split('&').filter(|pair| !pair.contains(&token))).join("&"));
    let request =
        ProxyRequest { caller, agent, provider, method: parts.method, route, query, headers: parts.headers };
    match kind {
        Route::Gated(api) => Ok(proxy.call(request, api, bytes, memory).await),
        Route::Free => {
            let request = ProxyRequest { caller: authenticate(app, &credential).await?, ..request };
            proxy.pass_on(request, error_form, bytes).await
        }
    }
}
