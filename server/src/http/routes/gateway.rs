use axum::{
    extract::{FromRequest, Request, State},
    http::header::ORIGIN,
    response::Response,
};
use serde::Deserialize;

use crate::{
    auth::Caller,
    error::{Error, Result},
    http::{
        Services,
        credentials::require_same_origin,
        extract::{Name, Query, Raw},
    },
};

#[derive(Deserialize)]
pub struct Speaker {
    agent: Option<String>,
    conversation: Option<String>,
}

pub async fn serve(
    State(services): State<Services>,
    caller: Caller,
    Name(server): Name,
    Query(speaker): Query<Speaker>,
    request: Request,
) -> Result<Response> {
    if request.headers().contains_key(ORIGIN) {
        require_same_origin(request.headers(), &caller.config)
            .map_err(|_| Error::forbidden("the gateway takes no requests from another origin's pages"))?;
    }
    let visit = services.gateway.clone().admit(caller, &server, speaker.agent, speaker.conversation).await?;
    let (parts, body) = request.into_parts();
    let Raw(body) = Raw::from_request(Request::from_parts(parts.clone(), body), &services).await?;
    Ok(visit.serve(parts, body).await)
}
