//! HTTP: the `/api/v1` routes, GraphQL's two transports, health, and the dashboard's files.

mod address;
mod bodies;
mod content;
mod credentials;
mod dashboard;
mod extract;
mod query;
mod reply;
mod routes;

use std::{ops::Deref, panic::AssertUnwindSafe, sync::Arc};

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, Method, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use bodies::Bodies;
use futures_util::FutureExt;
use tokio_util::task::TaskTracker;
use tower_http::decompression::RequestDecompressionLayer;

use crate::{
    accounts::SignInThrottle,
    app::App,
    auth::RecentTokens,
    cycle::Cycles,
    error::{Error, Kind},
    gateway::Gateway,
    graphql::Schema,
    monitor::Monitor,
    pipeline::Pipeline,
    replay::Backtests,
    runs::Runner,
};

/// What handlers work with.
#[derive(Clone)]
pub(crate) struct Services(pub Arc<Parts>);

impl Deref for Services {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

pub(crate) struct Parts {
    pub app: App,
    pub pipeline: Pipeline,
    pub backtests: Backtests,
    pub monitor: Monitor,
    pub runner: Runner,
    pub cycles: Cycles,
    pub gateway: Gateway,
    pub schema: Schema,
    pub recent_tokens: RecentTokens,
    pub throttle: Arc<SignInThrottle>,
    /// Upgraded connections outlive their requests, so shutdown waits for them here.
    pub sockets: TaskTracker,
}

/// The method and path of every route that the server has, apart from the dashboard's files.
pub fn route_table() -> Vec<(Method, &'static str)> {
    routes::all().into_iter().map(|route| (route.method, route.path)).collect()
}

pub(crate) fn router(services: Services) -> Router {
    let around = Arc::new(Around {
        bodies: Arc::new(Bodies::new(&services.app.config.limits)),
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
            middleware::from_fn_with_state(around, serve),
            RequestDecompressionLayer::new().pass_through_unaccepted(true),
        ))
        .with_state(services)
}

struct Around {
    app: App,
    bodies: Arc<Bodies>,
}

/// What is done for every request. It is one layer, since each layer costs a check its time.
async fn serve(State(around): State<Arc<Around>>, mut request: Request, next: Next) -> Response {
    let (method, route) = (request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let charge = around.bodies.open(request.headers());
    request.extensions_mut().insert(charge.clone());
    let audience = content::Audience::default();
    request.extensions_mut().insert(audience.clone());
    let answered = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    let response = answered.unwrap_or_else(|_| Error::internal("a handler panicked").into_response());
    let mut response = audience.resolve(response).await;
    let usual = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    for (name, value) in usual {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    let (route, status) = (route.as_ref().map(MatchedPath::as_str), response.status());
    tracing::debug!(%method, route, status = status.as_u16(), "answered");
    // A method that no route takes is the client's own word, and must not become a label.
    if let Some(route) = route.filter(|_| status != axum::http::StatusCode::METHOD_NOT_ALLOWED) {
        around.app.meters.count_request(method.as_str(), route, status.as_u16());
    }
    response
}
