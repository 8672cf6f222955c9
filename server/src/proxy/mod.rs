//! The model proxy: admits each call to a provider, relays its reply, and judges the tool calls in that.

mod client;
mod exchange;
pub mod graphql;
mod judge;
mod record;
mod relay;
mod reservations;
mod traffic;
mod upstream;

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json,
    body::Bytes,
    http::{HeaderMap, HeaderValue, Method, StatusCode},
    response::{IntoResponse, Response},
};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use watchbill_base::{
    app::App,
    auth::{Caller, Permission},
    config::{Protocol, Provider},
    error::{Error, Result},
};
use watchbill_fleet::agents;
use watchbill_pipeline::Pipeline;
use watchbill_proxy_wire::Api;

use self::{client::Client, reservations::Reservations, traffic::Traffic};

#[derive(Clone)]
pub struct Proxy {
    app: App,
    pipeline: Pipeline,
    /// A call is a task that outlives its request, so that it is settled even if the client hangs up.
    calls: TaskTracker,
    reservations: Arc<Reservations>,
    traffic: Arc<Traffic>,
    lookups: Arc<Semaphore>,
}

/// A request whose sender is known.
pub struct ProxyRequest {
    pub caller: Caller,
    pub agent: String,
    pub provider: String,
    pub method: Method,
    /// What follows `/v1/`.
    pub route: String,
    pub query: Option<String>,
    /// The client's, without its token.
    pub headers: HeaderMap,
}

/// What the proxy does with a route.
pub enum Route {
    Gated(Api),
    /// It costs nothing.
    Free,
}

impl Route {
    pub fn of(protocol: Protocol, method: &Method, route: &str) -> Result<Self> {
        // A model's name goes into the provider's address, where it must not lead to another route.
        let is_plain = |name: &str| {
            !name.contains("..")
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/@".contains(&byte))
        };
        Ok(match (protocol, method.as_str(), route) {
            (Protocol::Openai, "POST", "chat/completions") => Self::Gated(Api::Chat),
            (Protocol::Openai, "POST", "responses") => Self::Gated(Api::Responses),
            (Protocol::Openai, "POST", "embeddings") => Self::Gated(Api::Embeddings),
            (Protocol::Anthropic, "POST", "messages") => Self::Gated(Api::Messages),
            (Protocol::Anthropic, "POST", "messages/count_tokens") | (_, "GET", "models") => Self::Free,
            (_, "GET", _) if route.strip_prefix("models/").is_some_and(is_plain) => Self::Free,
            _ => {
                let (kind, routes) = match protocol {
                    Protocol::Openai => ("OpenAI", "chat/completions, responses, embeddings and models"),
                    Protocol::Anthropic => ("Anthropic", "messages, messages/count_tokens and models"),
                };
                return Err(Error::not_found(format!(
                    "this provider speaks {kind}'s protocol, of which the proxy passes on only {routes}, since another route could spend unseen"
                )));
            }
        })
    }
}

/// An error in the form that the API's own clients read.
fn refusal(api: Api, status: StatusCode, code: &str, message: &str) -> Response {
    let mut response =
        (status, Json(api.error(status.as_u16(), code, &format!("Watchbill: {message}")))).into_response();
    if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS {
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}

pub fn error_response(api: Api, error: &Error) -> Response {
    let (parts, _) = error.respond_with(()).into_parts();
    let mut response = refusal(api, parts.status, error.kind.code(), &error.message);
    response.headers_mut().extend(parts.headers);
    response
}

impl Proxy {
    pub fn new(app: App, pipeline: Pipeline, calls: TaskTracker) -> Self {
        let lookups = Arc::new(Semaphore::new(judge::LOOKUPS_AT_ONCE));
        Self { app, pipeline, calls, reservations: Arc::default(), traffic: Arc::default(), lookups }
    }

    pub fn provider(&self, name: &str) -> Result<&Provider> {
        let unknown = || {
            Error::not_found(format!("there is no [providers.{}] in the config file", name.escape_debug()))
        };
        self.app.config.providers.get(name).ok_or_else(unknown)
    }

    /// The proxy calls a provider with the server's own key, so only agents that are granted it may use it.
    pub async fn require_grant(&self, caller: &Caller, agent: &str, name: &str) -> Result<()> {
        caller.require(Permission::TakeWork)?;
        let is_granted = match &self.provider(name)?.grant {
            Some(grant) => agents::is_granted(caller, agent, grant).await?,
            None => self.app.config.providers.len() == 1,
        };
        let advice = || format!("add it to `grant.agents` under [providers.{name}] in the config file");
        is_granted.then_some(()).ok_or_else(|| {
            Error::forbidden(format!(
                "the provider `{name}` is not granted to the agent `{agent}`; {}",
                advice()
            ))
        })
    }

    /// `memory` is dropped once the body has been.
    pub async fn call(
        &self,
        request: ProxyRequest,
        api: Api,
        body: Bytes,
        memory: impl Send + 'static,
    ) -> Response {
        let (client, response) = Client::new(self.app.clock.clone());
        let exchange = Box::pin(exchange::run(self.clone(), request, api, body, Box::new(memory), client));
        self.calls.spawn(exchange.in_current_span());
        response
            .await
            .unwrap_or_else(|_| error_response(api, &Error::internal("a proxied call ended with no answer")))
    }

    pub async fn pass_on(&self, request: ProxyRequest, api: Api, body: Bytes) -> Result<Response> {
        agents::require_may_act_for(&request.caller, &self.app.db, &[&request.agent]).await?;
        Ok(match upstream::send(self, &request, |_| body.clone()).await {
            Ok(reply) => reply.into_response(api).await,
            Err(failure) => failure.into_response(api),
        })
    }

    /// Renews this node's reservations, settles those of nodes that have died, and stores the traffic figures.
    pub async fn run_in_background(self) -> Infallible {
        loop {
            self.app.clock.sleep_until(self.app.clock.now() + reservations::RENEWAL_INTERVAL).await;
            // A failure is logged where it arises, and the next round tries again.
            drop(self.renew_reservations().await);
            drop(self.settle_abandoned(false).await);
            drop(self.store_traffic().await);
        }
    }
}
