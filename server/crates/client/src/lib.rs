//! The HTTP client that the command line uses to call the public API.

pub mod wrap;

use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder, StatusCode, header::HeaderValue};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

pub const URL_VARIABLE: &str = "WATCHBILL_URL";
pub const TOKEN_VARIABLE: &str = "WATCHBILL_TOKEN";
const DEFAULT_URL: &str = "http://127.0.0.1:7420";
/// Long, because applying a large fleet file is slow.
const GRAPHQL_TIMEOUT: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The same request may succeed later.
    #[error("cannot reach the server: {0}")]
    Unreachable(String),
    #[error("the server refused: {0}")]
    Refused(String),
}

/// The first error of a GraphQL response.
#[derive(Debug, thiserror::Error)]
#[error("the server refused: {message}")]
pub struct GraphqlError {
    message: String,
    pub extensions: Value,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: HeaderValue,
}

fn non_empty_env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn parse_server_url(url: &str) -> anyhow::Result<Url> {
    let base = Url::parse(url).ok().filter(|base| matches!(base.scheme(), "http" | "https"));
    base.with_context(|| format!("{URL_VARIABLE} must be like {DEFAULT_URL}, not `{url}`"))
}

pub fn server_from_environment() -> anyhow::Result<Url> {
    parse_server_url(non_empty_env_var(URL_VARIABLE).as_deref().unwrap_or(DEFAULT_URL))
}

pub fn token_from_environment() -> anyhow::Result<String> {
    let token =
        non_empty_env_var(TOKEN_VARIABLE).with_context(|| format!("set {TOKEN_VARIABLE} to an API token"))?;
    Ok(token.trim().to_owned())
}

/// Appends `segments` to the server's URL, escaping each one.
pub fn endpoint_url(server: &Url, segments: &[&str]) -> Url {
    let mut url = server.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

impl Client {
    pub fn from_environment() -> anyhow::Result<Self> {
        Self::new(server_from_environment()?.as_str(), &token_from_environment()?)
    }

    pub fn new(url: &str, token: &str) -> anyhow::Result<Self> {
        let base = parse_server_url(url)?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .context("the token holds a control character")?;
        authorization.set_sensitive(true);
        let mut http = watchbill_base::outbound::client_for(&base).timeout(TIMEOUT);
        if matches!(base.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build().context("cannot set up an HTTP client")?, base, authorization })
    }

    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let url = endpoint_url(&self.base, segments);
        self.http.request(method, url).header(reqwest::header::AUTHORIZATION, self.authorization.clone())
    }

    /// Posts to a route under `/api/v1`.
    pub async fn post(&self, route: &[&str], body: &Value) -> Result<Value, ClientError> {
        send(self.request(Method::POST, &[&["api", "v1"], route].concat()).json(body)).await
    }

    /// Fetches every page of a list under `/api/v1`.
    pub async fn list(&self, route: &[&str], query: &[(&str, &str)]) -> Result<Vec<Value>, ClientError> {
        let mut items = Vec::new();
        let mut after = None::<String>;
        loop {
            let request = self
                .request(Method::GET, &[&["api", "v1"], route].concat())
                .query(query)
                .query(&[("after", after)]);
            let mut page: Value = send(request).await?;
            items.extend(page["items"].as_array_mut().map(std::mem::take).unwrap_or_default());
            after = page["next"].as_str().map(str::to_owned);
            if after.is_none() {
                return Ok(items);
            }
        }
    }

    /// Runs a GraphQL operation and returns its `data`. Fails if the response has any error.
    pub async fn graphql(&self, query: &str, variables: Value) -> anyhow::Result<Value> {
        let request =
            self.request(Method::POST, &["graphql"]).json(&json!({"query": query, "variables": variables}));
        let mut answer: Value = send(request.timeout(GRAPHQL_TIMEOUT)).await?;
        if let Some(errors) = answer.get("errors") {
            let message = errors[0]["message"].as_str().unwrap_or_default().to_owned();
            return Err(GraphqlError { message, extensions: errors[0]["extensions"].clone() }.into());
        }
        Ok(answer["data"].take())
    }
}

pub async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ClientError> {
    send_and_check_status(request).await?.json().await.map_err(unreachable)
}

/// Sends a request and checks only its status, for routes that answer with no body.
pub async fn send_ignoring_body(request: RequestBuilder) -> Result<(), ClientError> {
    send_and_check_status(request).await.map(drop)
}

fn unreachable(error: reqwest::Error) -> ClientError {
    ClientError::Unreachable(anyhow::Error::from(error).root_cause().to_string())
}

pub async fn send_and_check_status(request: RequestBuilder) -> Result<reqwest::Response, ClientError> {
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body: Value = response.json().await.unwrap_or_default();
    match body["message"].as_str() {
        Some(message) if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => {
            Err(ClientError::Refused(message.to_owned()))
        }
        // Server errors and rate limits are worth retrying. So is a response without the API's error body, which
        // comes from a proxy whose server is down.
        message => {
            Err(ClientError::Unreachable(message.map_or_else(|| format!("HTTP {status}"), str::to_owned)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_below_the_servers_path() {
        let server = parse_server_url("https://example.org/watch/").unwrap();
        assert_eq!(
            endpoint_url(&server, &["agents", "a/b?c"]).as_str(),
            "https://example.org/watch/agents/a%2Fb%3Fc"
        );
        assert!(parse_server_url("localhost:7420").is_err());
    }
}
