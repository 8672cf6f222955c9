//! Sends a request to a provider or its fallbacks, and keeps the provider's key out of what comes back.

use std::time::Duration;

use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use watchbill_base::{
    clock::Clock,
    config::{Protocol, Provider},
    outbound::NetworkError,
};
use watchbill_proxy_wire::Api;

use super::{Proxy, ProxyRequest, refusal};

const MAX_WHOLE_BYTES: usize = 256 << 20;
/// They are about one connection, or one site, and so go no further in either direction.
const OWN_HEADERS: [&str; 17] = [
    "host",
    "connection",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
    "content-length",
    "accept-encoding",
    "cookie",
    "set-cookie",
    "forwarded",
    "x-real-ip",
    "alt-svc",
    "strict-transport-security",
    "origin",
];
const OWN_HEADER_PREFIXES: [&str; 4] = ["x-watchbill-", "x-forwarded-", "proxy-", "access-control-"];
/// They choose the account that pays.
const ACCOUNT_HEADERS: [&str; 5] =
    ["authorization", "x-api-key", "api-key", "openai-organization", "openai-project"];
/// A shorter key is a stand-in for none, and is a word that a reply may hold by chance.
const SHORTEST_KEY_IN_ERRORS: usize = 6;
const SHORTEST_KEY_IN_REPLIES: usize = 12;

/// A provider's answer, whose body is still to be read.
pub(super) struct Reply {
    pub provider: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: reqwest::Response,
    key: Option<String>,
    timeout: Duration,
    clock: Clock,
}

/// No provider has answered.
pub(super) struct Failure {
    pub provider: String,
    pub error: NetworkError,
}

impl Failure {
    pub fn into_response(self, api: Api) -> Response {
        let message = format!("the provider `{}` gave no answer: {}", self.provider, self.error.cause);
        refusal(api, StatusCode::BAD_GATEWAY, "server_error", &message)
    }
}

fn passed_on(headers: &HeaderMap, is_kept: impl Fn(&HeaderName, &HeaderValue) -> bool) -> HeaderMap {
    let is_own = |name: &str| {
        OWN_HEADERS.contains(&name) || OWN_HEADER_PREFIXES.iter().any(|start| name.starts_with(start))
    };
    let kept = headers.iter().filter(|(name, value)| !is_own(name.as_str()) && is_kept(name, value));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// An overload or an outage, which another provider may not have.
fn calls_for_fallback(status: StatusCode) -> bool {
    status.is_server_error() || [408, 429].contains(&status.as_u16())
}

/// `body` is asked once for each provider that is tried.
pub(super) async fn send(
    proxy: &Proxy,
    request: &ProxyRequest,
    body: impl Fn(&Provider) -> Bytes,
) -> Result<Reply, Failure> {
    let providers = &proxy.app.config.providers;
    let fallbacks = providers.get(&request.provider).map_or(&[][..], |first| &first.fallbacks);
    let unknown = NetworkError { cause: "it is not configured".to_owned(), was_sent: false };
    let mut last = Err(Failure { provider: request.provider.clone(), error: unknown });
    for (name, provider) in
        [&request.provider].into_iter().chain(fallbacks).filter_map(|name| providers.get_key_value(name))
    {
        let began = proxy.app.clock.monotonic();
        let answer = send_to(proxy, request, name, provider, body(provider)).await;
        let waited = proxy.app.clock.monotonic() - began;
        proxy.count_request(name, waited, !answer.as_ref().is_ok_and(|reply| reply.status.is_success()));
        // A provider that has worked on the request until the timeout may charge for it.
        let is_final =
            answer.as_ref().map_or(waited >= provider.timeout, |reply| !calls_for_fallback(reply.status));
        let answer = answer.map_err(|error| Failure { provider: name.clone(), error });
        if is_final {
            return answer;
        }
        // A provider's own error says more than a failure to connect.
        if answer.is_ok() || last.is_err() {
            last = answer;
        }
    }
    last
}

async fn send_to(
    proxy: &Proxy,
    request: &ProxyRequest,
    name: &str,
    provider: &Provider,
    body: Bytes,
) -> Result<Reply, NetworkError> {
    let unsent = |cause: String| NetworkError { cause, was_sent: false };
    let mut url = provider.url(&request.route).map_err(|fault| unsent(fault.to_string()))?;
    let query = Vec::from_iter(url.query().into_iter().chain(request.query.as_deref())).join("&");
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));

    let key = provider.api_key.as_ref().and_then(|name| proxy.app.config.secret(name)).map(str::trim);
    // The client's own credential is for the provider that it named, and for no fallback.
    let takes_clients_account = key.is_none() && name == request.provider;
    let mut headers = passed_on(&request.headers, |name, _| {
        takes_clients_account || !ACCOUNT_HEADERS.contains(&name.as_str())
    });
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if let Some(key) = key {
        let (name, value) = match provider.protocol {
            Protocol::Openai => ("authorization", format!("Bearer {key}")),
            Protocol::Anthropic => ("x-api-key", key.to_owned()),
        };
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| unsent("its key cannot stand in a header".to_owned()))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }

    let (clock, client) = (proxy.app.clock.clone(), proxy.app.outbound.client(&url).await.map_err(unsent)?);
    let sending = client.request(request.method.clone(), url).headers(headers).body(body).send();
    let body = tokio::select! {
        biased;
        answer = sending => answer?,
        () = clock.sleep_until(clock.now() + provider.timeout) => return Err(timed_out()),
    };
    // A client that followed a redirect would take its token there.
    if body.status().is_redirection() {
        return Err(unsent("it answered with a redirect; correct its `base_url`".to_owned()));
    }
    let shortest = if body.status().is_success() { SHORTEST_KEY_IN_REPLIES } else { SHORTEST_KEY_IN_ERRORS };
    let key = key.filter(|key| key.len() >= shortest).map(str::to_owned);
    let has_key = |value: &HeaderValue| {
        key.as_ref().is_some_and(|key| String::from_utf8_lossy(value.as_bytes()).contains(key))
    };
    let headers = passed_on(body.headers(), |_, value| !has_key(value));
    Ok(Reply {
        provider: name.to_owned(),
        status: body.status(),
        headers,
        body,
        key,
        timeout: provider.timeout,
        clock,
    })
}

fn timed_out() -> NetworkError {
    NetworkError { cause: "it timed out".to_owned(), was_sent: true }
}

impl Reply {
    /// A compressed one is not, since the client could read calls in it that the proxy cannot.
    pub fn may_be_event_stream(&self) -> bool {
        let is_json = |kind: &HeaderValue| kind.as_bytes().starts_with(b"application/json");
        !self.headers.get(header::CONTENT_TYPE).is_some_and(is_json)
            && self.headers.get(header::CONTENT_ENCODING).is_none_or(|encoding| encoding == "identity")
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// It has no timeout, and may be cancelled.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, NetworkError> {
        Ok(self.body.chunk().await?)
    }

    pub async fn whole(&mut self) -> Result<Vec<u8>, NetworkError> {
        let mut bytes = Vec::new();
        loop {
            let chunk = tokio::select! {
                biased;
                chunk = self.body.chunk() => chunk?,
                () = self.clock.sleep_until(self.clock.now() + self.timeout) => return Err(timed_out()),
            };
            match chunk {
                None => return Ok(bytes),
                Some(_) if bytes.len() > MAX_WHOLE_BYTES => {
                    return Err(NetworkError {
                        cause: format!("its reply is over {MAX_WHOLE_BYTES} bytes"),
                        was_sent: true,
                    });
                }
                Some(chunk) => bytes.extend(chunk),
            }
        }
    }

    /// Some servers quote the key that they were given.
    pub fn without_key(&self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(key) = &self.key else { return bytes };
        let text = String::from_utf8_lossy(&bytes);
        if text.contains(key) { text.replace(key, "[key]").into_bytes() } else { bytes }
    }

    /// For an answer that can hold no tool call.
    pub async fn into_response(mut self, api: Api) -> Response {
        match self.whole().await {
            Ok(body) => self.response_with(body),
            Err(error) => Failure { provider: self.provider, error }.into_response(api),
        }
    }

    pub fn response_with(&self, body: Vec<u8>) -> Response {
        (self.status, self.headers.clone(), axum::body::Body::from(self.without_key(body))).into_response()
    }
}
