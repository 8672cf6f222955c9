//! The two MCP endpoints. Neither keeps sessions, so any node can take any request.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes},
    extract::{FromRequest, Request, State},
    http::{header::ORIGIN, request::Parts},
    response::Response,
};
use rmcp::{
    ServerHandler,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde::Deserialize;
use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
};

use crate::{
    http::{
        Services,
        credentials::require_same_origin,
        extract::{PathParam, Query, TextBody},
    },
    mcp::Assistant,
};

#[derive(Deserialize)]
pub struct GatewayParams {
    agent: Option<String>,
    conversation: Option<String>,
}

pub async fn gateway(
    State(services): State<Services>,
    caller: Caller,
    PathParam(server): PathParam,
    Query(params): Query<GatewayParams>,
    request: Request,
) -> Result<Response> {
    let visit = services.gateway.clone().admit(caller, &server, params.agent, params.conversation).await?;
    let (parts, body) = read_request(&services, request).await?;
    visit.handle_cancellation(&body);
    Ok(serve(&services, visit, parts, body).await)
}

pub async fn assistant(
    State(services): State<Services>,
    caller: Caller,
    request: Request,
) -> Result<Response> {
    let assistant = Assistant::admit(caller, services.cycles.clone())?;
    let (parts, body) = read_request(&services, request).await?;
    Ok(serve(&services, assistant, parts, body).await)
}

async fn read_request(services: &Services, request: Request) -> Result<(Parts, Bytes)> {
    if request.headers().contains_key(ORIGIN) {
        require_same_origin(request.headers(), &services.app.config)
            .map_err(|_| Error::forbidden("this takes no requests from another origin's pages"))?;
    }
    let (parts, body) = request.into_parts();
    let TextBody(body) = TextBody::from_request(Request::from_parts(parts.clone(), body), services).await?;
    Ok((parts, body.into()))
}

async fn serve(
    services: &Services,
    handler: impl ServerHandler + Clone,
    parts: Parts,
    body: Bytes,
) -> Response {
    // The allowed-hosts check guards against DNS rebinding. It is not needed here, because every request must carry
    // a token, which a rebinding page does not have.
    let settings = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .disable_allowed_hosts()
        .with_max_request_body_bytes(services.app.config.limits.body_bytes);
    let service = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        settings,
    );
    service.handle(Request::from_parts(parts, Body::from(body))).await.map(Body::new)
}
