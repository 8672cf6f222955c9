//! HTTP: the `/api/v1` routes, GraphQL's two transports, health, and the dashboard's files.

mod credentials;
mod dashboard;
mod extract;
mod reply;
mod routes;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderName, HeaderValue, Method, header},
    middleware,
    response::{IntoResponse, Response},
};
use tokio_util::task::TaskTracker;
use tower_http::{
    catch_panic::CatchPanicLayer, decompression::RequestDecompressionLayer,
    set_header::SetResponseHeaderLayer, trace::TraceLayer,
};

use crate::{
    accounts::SignInThrottle,
    app::App,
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
pub(crate) struct Services {
    pub app: App,
    pub pipeline: Pipeline,
    pub backtests: Backtests,
    pub monitor: Monitor,
    pub runner: Runner,
    pub cycles: Cycles,
    pub gateway: Gateway,
    pub schema: Schema,
    pub throttle: Arc<SignInThrottle>,
    /// Upgraded connections outlive their requests, so shutdown waits for them here.
    pub sockets: TaskTracker,
}

/// The method and path of every route that the server has, apart from the dashboard's files.
pub fn route_table() -> Vec<(Method, &'static str)> {
    routes::all().into_iter().map(|route| (route.method, route.path)).collect()
}

pub(crate) fn router(services: Services) -> Router {
    let unless_set = |name: HeaderName, value| {
        SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value))
    };
    routes::all()
        .into_iter()
        .fold(Router::new(), |router, routes::Route { method, path, handler }| {
            let meters = services.app.meters.clone();
            let count = move |response: Response| {
                meters.count_request(method.as_str(), path, response.status().as_u16());
                std::future::ready(response)
            };
            router.route(path, handler.route_layer(middleware::map_response(count)))
        })
        .fallback_service(dashboard::files())
        .method_not_allowed_fallback(async |method: Method| {
            Error::new(Kind::MethodNotAllowed, format!("this route does not take {method}"))
        })
        .layer(DefaultBodyLimit::max(services.app.config.limits.body_bytes))
        .layer(RequestDecompressionLayer::new().pass_through_unaccepted(true))
        .layer(CatchPanicLayer::custom(|_| Error::internal("a handler panicked").into_response()))
        .layer(unless_set(header::CACHE_CONTROL, "no-store"))
        .layer(unless_set(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(unless_set(header::REFERRER_POLICY, "same-origin"))
        .layer(TraceLayer::new_for_http())
        .with_state(services)
}
