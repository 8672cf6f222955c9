//! Routes for GraphQL over HTTP and WebSocket, and for GraphiQL.

use async_graphql::parser::types::OperationType;
use async_graphql_axum::{GraphQLProtocol, GraphQLResponse};
use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use serde_json::json;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tracing::Instrument;
use watchbill_base::{
    auth::{Caller, Permission},
    error::{Error, Kind, Result},
};

use crate::{
    graphql::{server_error, socket},
    http::{
        Services,
        credentials::credential,
        dashboard,
        extract::{Body, Query, media_types},
    },
};

/// A client that accepts this media type gets status 400, instead of 200, for a request that could not be executed
/// at all.
const GRAPHQL_RESPONSE: &str = "application/graphql-response+json";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GetParams {
    #[serde(default)]
    query: String,
    operation_name: Option<String>,
    variables: Option<String>,
}

/// Builds a request from a GET's query parameters. async-graphql's own parser ignores `operationName`.
fn request_from_params(sent: GetParams) -> Result<async_graphql::Request> {
    let mut operation = async_graphql::Request::new(sent.query);
    operation.operation_name = sent.operation_name.filter(|name| !name.is_empty());
    if let Some(variables) = sent.variables.filter(|variables| !variables.is_empty()) {
        operation.variables = serde_json::from_str(&variables)
            .map_err(|_| Error::invalid("variables", "must be a JSON object"))?;
    }
    Ok(operation)
}

async fn read_operation(services: &Services, request: Request) -> Result<async_graphql::Request> {
    let is_post = request.method() == Method::POST;
    // `fetch` sends text/plain when it is given no content type.
    if is_post && media_types(request.headers(), header::CONTENT_TYPE).all(|kind| kind == "text/plain") {
        return Err(Error::invalid("Content-Type", "must be application/json"));
    }
    let mut operation = match is_post {
        true => Body::from_request(request, services).await?.0,
        false => {
            request_from_params(Query::from_request_parts(&mut request.into_parts().0, services).await?.0)?
        }
    };
    if operation.query.is_empty() {
        return Err(Error::invalid("query", "is required"));
    }
    if !is_post && services.schema.kind_of(&mut operation, &services.app) == Some(OperationType::Mutation) {
        return Err(Error::new(Kind::MethodNotAllowed, "a mutation needs POST"));
    }
    Ok(operation)
}

pub async fn execute(State(services): State<Services>, caller: Result<Caller>, request: Request) -> Response {
    let takes_statuses = media_types(request.headers(), header::ACCEPT).any(|name| name == GRAPHQL_RESPONSE);
    let running = async {
        // The body is read only for someone who has signed in.
        let caller = caller?;
        Ok::<_, Error>(services.schema.execute(caller, read_operation(&services, request).await?).await)
    };
    let mut response = match running.await {
        Err(error) => error.respond_with(Json(json!({"errors": [server_error(error.clone())]}))),
        // An error with no path was raised before any field ran.
        Ok(answer)
            if answer.data == async_graphql::Value::Null
                && answer.errors.iter().all(|error| error.path.is_empty()) =>
        {
            let status = if takes_statuses { StatusCode::BAD_REQUEST } else { StatusCode::OK };
            (status, Json(json!({"errors": answer.errors}))).into_response()
        }
        Ok(answer) => GraphQLResponse::from(answer).into_response(),
    };
    if response.status() == StatusCode::METHOD_NOT_ALLOWED {
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
    }
    let media_type = if takes_statuses { GRAPHQL_RESPONSE } else { "application/json" };
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub async fn upgrade(State(services): State<Services>, request: Request) -> Result<Response> {
    let offered = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).iter();
    let is_ours = (offered.filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(',')))
        .any(|protocol| protocol.trim() == socket::PROTOCOL);
    let response = create_response_with_body(&request, axum::body::Body::empty).ok().filter(|_| is_ours);
    let mut response = response.ok_or_else(|| {
        Error::new(
            Kind::Invalid,
            format!("this route takes a WebSocket with the subprotocol {}", socket::PROTOCOL),
        )
    })?;
    response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(socket::PROTOCOL));
    let (mut parts, _) = request.into_parts();
    // The library takes the first subprotocol that it knows, which could be the older one.
    parts.headers.insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(socket::PROTOCOL));
    let protocol = GraphQLProtocol::from_request_parts(&mut parts, &()).await.map_err(Error::internal)?;
    let app = services.app.clone();
    let schema = services.schema.clone();
    let turns = services.socket_turns.clone();
    let from_headers = credential(&parts.headers, &app.config);
    let upgrading = hyper::upgrade::on(Request::from_parts(parts, ()));
    let serving = async move {
        if let Ok(connection) = upgrading.await {
            socket::serve(connection, protocol, app, schema, turns, from_headers).await;
        }
    };
    services.sockets.spawn(serving.in_current_span());
    Ok(response)
}

pub async fn explorer(caller: Result<Caller>, headers: HeaderMap) -> Result<Response> {
    match caller {
        Err(_) if dashboard::wants_html(&headers) => {
            Ok(Redirect::to("/sign-in?next=/graphiql").into_response())
        }
        caller => caller?.require(Permission::Read).map(|()| dashboard::explorer()),
    }
}
