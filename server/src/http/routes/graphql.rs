use axum::{
    Json,
    extract::{FromRequest, Request, State, WebSocketUpgrade, ws::rejection::WebSocketUpgradeRejection},
    http::HeaderMap,
    response::{IntoResponse, Redirect, Response},
};
use serde_json::json;

use crate::{
    auth::{Caller, Permission},
    error::{Error, Kind, Result},
    graphql::{server_error, socket},
    http::{Services, credentials::credential, dashboard, extract::Body},
};

/// A request refused before execution: the usual status, around a GraphQL body.
pub struct Refused(Error);

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        self.0.respond_with(json!({"errors": [server_error(self.0.clone())]}))
    }
}

pub async fn execute(
    State(services): State<Services>,
    caller: Result<Caller>,
    request: Request,
) -> Result<Response, Refused> {
    // The body is read only for someone who has signed in.
    let caller = caller.map_err(Refused)?;
    let Body(request) = Body::from_request(request, &services).await.map_err(Refused)?;
    Ok(Json(services.schema.execute(caller, request).await).into_response())
}

pub async fn upgrade(
    State(Services { app, schema, sockets, .. }): State<Services>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    let not_ours = || {
        Error::new(
            Kind::Invalid,
            format!("this route takes a WebSocket with the subprotocol {}", socket::PROTOCOL),
        )
    };
    let upgrade = upgrade.map_err(|_| not_ours())?.protocols([socket::PROTOCOL]);
    upgrade.selected_protocol().ok_or_else(not_ours)?;
    let from_headers = credential(&headers, &app.config);
    let upgrade = upgrade.max_message_size(app.config.limits.body_bytes);
    Ok(upgrade.on_upgrade(move |connection| {
        sockets.track_future(socket::serve(connection, app, schema, from_headers))
    }))
}

pub async fn explorer(caller: Result<Caller>, headers: HeaderMap) -> Result<Response> {
    match caller {
        Err(_) if dashboard::wants_html(&headers) => {
            Ok(Redirect::to("/sign-in?next=/graphiql").into_response())
        }
        caller => caller?.require(Permission::Read).map(|()| dashboard::explorer()),
    }
}
