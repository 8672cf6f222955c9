use std::{net::SocketAddr, time::Duration};

use axum::{
    extract::{ConnectInfo, State},
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use serde::Deserialize;

use crate::{
    accounts::{
        sessions::{self, SignedIn, Visitor},
        tokens::{self, CreateTokenInput},
        users::{self, CreateUserInput},
    },
    auth::Caller,
    error::{Error, Result},
    http::{
        Services,
        credentials::{require_same_origin, session_cookie},
        extract::{Body, PathId},
        reply::Created,
    },
    paging::PageRequest,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    username: Option<String>,
    password: Option<String>,
    link: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    username: String,
    password: String,
    link: String,
}

fn admit<'a>(services: &'a Services, headers: &HeaderMap, peer: SocketAddr) -> Result<Visitor<'a>> {
    // Or another site could sign the browser in to an account of its own choosing.
    require_same_origin(headers, &services.app.config)?;
    Visitor::admit(&services.app, &services.throttle, peer.ip())
}

fn welcome(services: &Services, SignedIn { user, secret, lifetime }: SignedIn) -> impl IntoResponse + use<> {
    ([(header::SET_COOKIE, session_cookie(&services.app.config, secret, lifetime))], Created(user))
}

pub async fn sign_in(
    State(services): State<Services>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Body(body): Body<SignIn>,
) -> Result<impl IntoResponse> {
    let visitor = admit(&services, &headers, peer)?;
    let signed_in = match body {
        SignIn { username: Some(username), password: Some(password), link: None } => {
            visitor.sign_in(&username, password).await?
        }
        SignIn { username: None, password: None, link: Some(link) } => visitor.sign_in_by_link(&link).await?,
        _ => return Err(Error::invalid("body", "must have `username` and `password`, or else `link`")),
    };
    Ok(welcome(&services, signed_in))
}

pub async fn create_first_admin(
    State(services): State<Services>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Body(Setup { username, password, link }): Body<Setup>,
) -> Result<impl IntoResponse> {
    let signed_in = admit(&services, &headers, peer)?.create_first_admin(&link, &username, password).await?;
    Ok(welcome(&services, signed_in))
}

pub async fn sign_out(caller: Caller) -> Result<impl IntoResponse> {
    sessions::sign_out(&caller).await?;
    Ok((
        [(header::SET_COOKIE, session_cookie(&caller.config, String::new(), Duration::ZERO))],
        StatusCode::NO_CONTENT,
    ))
}

pub async fn create_user(caller: Caller, Body(input): Body<CreateUserInput>) -> Result<impl IntoResponse> {
    users::create(&caller, input).await.map(Created)
}

pub async fn create_token(caller: Caller, Body(input): Body<CreateTokenInput>) -> Result<impl IntoResponse> {
    tokens::create(&caller, input).await.map(Created)
}

pub async fn list_tokens(caller: Caller, page: PageRequest) -> Result<impl IntoResponse> {
    tokens::list(&caller, page).await
}

pub async fn revoke_token(caller: Caller, PathId(id): PathId) -> Result<StatusCode> {
    tokens::revoke(&caller, id).await.map(|_| StatusCode::NO_CONTENT)
}
