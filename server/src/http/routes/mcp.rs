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

use crate::{
    auth::Caller,
    error::{Error, Result},
    http::{
        Services,
        credentials::require_same_origin,
        extract::{Name, Query, Text},
    },
    mcp::Assistant,
};

#[derive(Deserialize)]
pub struct Speaker {
    agent: Option<String>,
    conversation: Option<String>,
}

pub async fn gateway(
    State(services): State<Services>,
    caller: Caller,
    Name(server): Name,
    Query(speaker): Query<Speaker>,
    request: Request,
) -> Result<Response> {
    let visit = services.gateway.clone().admit(caller, &server, speaker.agent, speaker.conversation).await?;
    let (parts, body) = read(&services, request).await?;
    visit.heed_cancellation(&body);
    Ok(serve(&services, visit, parts, body).await)
}

pub async fn assistant(
    State(services): State<Services>,
    caller: Caller,
    request: Request,
) -> Result<Response> {
    let assistant = Assistant::admit(caller, services.cycles.clone())?;
    let (parts, body) = read(&services, request).await?;
    Ok(serve(&services, assistant, parts, body).await)
}

async fn read(services: &Services, request: Request) -> Result<(Parts, Bytes)> {
    if request.headers().contains_key(ORIGIN) {
        require_same_origin(request.headers(), &services.app.config)
            .map_err(|_| Error::forbidden("this takes no requests from another origin's pages"))?;
    }
    let (parts, body) = request.into_parts();
    let Text(body) = Text::from_request(Request::from_parts(parts.clone(), body), services).await?;
    Ok((parts, body.into()))
}

async fn serve(
    services: &Services,
    handler: impl ServerHandler + Clone,
    parts: Parts,
    body: Bytes,
) -> Response {
    // Every request bears a token, which a page that rebinds a host name does not have.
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
