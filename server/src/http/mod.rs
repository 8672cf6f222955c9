//! HTTP: the `/api/v1` routes, GraphQL's two transports, health, and the dashboard's files.

mod address;
mod body_budget;
mod content;
mod credentials;
mod dashboard;
mod extract;
mod query;
mod reply;
mod request_id;
mod routes;

use std::{ops::Deref, panic::AssertUnwindSafe, sync::Arc};

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, Method, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
pub(crate) use body_budget::BodyBudget;
use futures_util::FutureExt;
use tokio_util::task::TaskTracker;
use tower_http::decompression::RequestDecompressionLayer;
use tracing::Instrument;
use watchbill_accounts::SignInThrottle;
use watchbill_base::{
    app::App,
    auth::RecentTokens,
    error::{Error, Kind},
};
use watchbill_monitoring::{monitor::Monitor, replay::Backtests};
use watchbill_pipeline::Pipeline;
use watchbill_planning::cycle::Cycles;
use watchbill_runs::Runner;
use watchbill_supervision::interventions::executors::Executors;

use crate::{
    gateway::Gateway,
    graphql::{Schema, socket},
};

/// The state shared by all handlers. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Services(pub Arc<ServicesInner>);

impl Deref for Services {
    type Target = ServicesInner;

    fn deref(&self) -> &ServicesInner {
        &self.0
    }
}

pub(crate) struct ServicesInner {
    pub app: App,
    pub pipeline: Pipeline,
    pub executors: Executors,
    pub backtests: Backtests,
    pub monitor: Monitor,
    pub runner: Runner,
    pub cycles: Cycles,
    pub gateway: Gateway,
    pub proxy: crate::proxy::Proxy,
    pub proxy_bodies: Arc<BodyBudget>,
    pub schema: Schema,
    pub recent_tokens: RecentTokens,
    pub throttle: Arc<SignInThrottle>,
    /// Tracks WebSocket tasks, which outlive their HTTP requests, so that shutdown can wait for them.
    pub sockets: TaskTracker,
    pub socket_turns: socket::Turns,
}

/// The method and path of every route that the server has, apart from the dashboard's files.
pub fn route_table() -> Vec<(Method, &'static str)> {
    routes::all().into_iter().map(|route| (route.method, route.path)).collect()
}

pub(crate) fn router(services: Services) -> Router {
    let state = Arc::new(MiddlewareState {
        body_budget: Arc::new(BodyBudget::new(&services.app.config.limits)),
        app: services.app.clone(),
    });
    routes::all()
        .into_iter()
        .fold(Router::new(), |router, route| router.route(route.path, route.handler))
        .fallback_service(dashboard::files())
        .method_not_allowed_fallback(async |method: Method| {
            Error::new(Kind::MethodNotAllowed, format!("this route does not take {method}"))
        })
        .layer((
            middleware::from_fn_with_state(state, request_middleware),
            RequestDecompressionLayer::new().pass_through_unaccepted(true),
        ))
        .with_state(services)
}

struct MiddlewareState {
    app: App,
    body_budget: Arc<BodyBudget>,
}

/// Runs around every request: gives it an id, reserves body memory, catches panics, filters content, sets default headers and counts
/// the request. These share one layer because each extra layer adds latency to every check.
async fn request_middleware(
    State(state): State<Arc<MiddlewareState>>,
    mut request: Request,
    next: Next,
) -> Response {
    let method = request.method().clone();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let reservation = state.body_budget.new_reservation(request.headers());
    request.extensions_mut().insert(reservation.clone());
    let content_filter = content::ContentFilter::default();
    request.extensions_mut().insert(content_filter.clone());
    let request_id = request_id::of(request.headers());
    let span = tracing::info_span!("request", id = request_id.to_str().unwrap_or_default());
    let answered = AssertUnwindSafe(next.run(request)).catch_unwind().instrument(span.clone()).await;
    let response = answered.unwrap_or_else(|_| Error::internal("a handler panicked").into_response());
    let mut response = content_filter.apply(response).await;
    let usual = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    for (name, value) in usual {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    let route = route.as_ref().map(MatchedPath::as_str);
    let status = response.status();
    // A provider's own id for a proxied call stays, since that is what its support asks for.
    response.headers_mut().entry(request_id::HEADER).or_insert(request_id);
    tracing::debug!(parent: &span, %method, route, status = status.as_u16(), "answered");
    // A client can send any method name, so methods that the route does not take are kept out of metric labels.
    if let Some(route) = route.filter(|_| status != axum::http::StatusCode::METHOD_NOT_ALLOWED) {
        state.app.meters.count_request(method.as_str(), route, status.as_u16());
    }
    response
}
