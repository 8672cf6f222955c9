//! The two MCP endpoints. Neither keeps sessions, so any node can take any request.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{FromRequest, Request, State},
    http::{
        Method, StatusCode,
        header::{ACCEPT, ORIGIN},
        request::Parts,
    },
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_channel::mpsc::UnboundedReceiver;
use futures_util::{StreamExt, stream};
use rmcp::{
    ServerHandler,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde::Deserialize;
use serde_json::Value;
use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
};
use watchbill_entity::AnyId;

use crate::{
    http::{
        Services,
        credentials::require_same_origin,
        extract::{PathParam, Query, TextBody, media_types},
    },
    mcp::Assistant,
};

const SESSION_ID: &str = "mcp-session-id";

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
    let (mut parts, body) = request.into_parts();
    let session = parts.headers.remove(SESSION_ID).and_then(|id| Some(id.to_str().ok()?.to_owned()));
    let (visit, own_messages) =
        services.gateway.clone().admit(caller, &server, params.agent, params.conversation, session).await?;
    let (parts, body) = read_request(&services, Request::from_parts(parts, body)).await?;
    if parts.method == Method::GET {
        if !media_types(&parts.headers, ACCEPT).any(|wanted| wanted == "text/event-stream") {
            return Ok("This is an MCP server. Give its address to an MCP client.\n".into_response());
        }
        let events = visit.change_notifications().await.map(|message| Event::default().json_data(message));
        return Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response());
    }
    if visit.take_posted_answer(&body).await? {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    visit.handle_cancellation(&body);
    let is_initialize = serde_json::from_slice(&body).is_ok_and(|Named { method }| method == "initialize");
    let mut response = serve(&services, visit, parts, body).await;
    // Without an id, some clients would not open the stream on which they hear of changes.
    if let Some(id) = is_initialize.then(AnyId::generate).and_then(|id| id.to_string().parse().ok()) {
        response.headers_mut().insert(SESSION_ID, id);
    }
    Ok(response.map(|body| with_messages(body, own_messages)))
}

#[derive(Deserialize)]
struct Named {
    method: String,
}

/// Adds `messages` to a body that is a stream of events, until that body ends.
fn with_messages(body: Body, messages: UnboundedReceiver<Value>) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    let own = messages.map(|message| Some(Ok(Bytes::from(format!("data: {message}\n\n")))));
    let given = body.into_data_stream().map(Some).chain(stream::iter([None]));
    Body::from_stream(stream::select(given, own).scan((), |(), chunk| std::future::ready(chunk)))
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
