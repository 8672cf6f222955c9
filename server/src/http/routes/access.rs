//! Routes for first-time setup, sessions, users and tokens.

use std::{net::IpAddr, time::Duration};

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use serde::Deserialize;
use serde_json::json;
use watchbill_accounts::{
    reporting, rotation,
    sessions::{self, SignInAttempt, SignedIn},
    tokens::{self, CreateTokenInput},
    users::{self, CreateUserInput},
};
use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
    paging::PageRequest,
};
use watchbill_entity::{TokenId, UserId};
use watchbill_fleet::agents;

use crate::http::{
    Services,
    address::ClientAddress,
    credentials::{require_same_origin, session_cookie},
    extract::{Body, PathId, PathParam, SmallTextBody},
    reply::Created,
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

fn admit<'a>(services: &'a Services, headers: &HeaderMap, address: IpAddr) -> Result<SignInAttempt<'a>> {
    // Without this check, another site could sign the browser in to an account of that site's choosing.
    require_same_origin(headers, &services.app.config)?;
    SignInAttempt::admit(&services.app, &services.throttle, address)
}

fn session_response(
    services: &Services,
    SignedIn { user, secret, lifetime }: SignedIn,
) -> impl IntoResponse + use<> {
    ([(header::SET_COOKIE, session_cookie(&services.app.config, secret, lifetime))], Created(user))
}

pub async fn sign_in(
    State(services): State<Services>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    SmallTextBody(body): SmallTextBody,
) -> Result<impl IntoResponse> {
    let Body(body) = Body::<SignIn>::read(&body)?;
    let visitor = admit(&services, &headers, address)?;
    let signed_in = match body {
        SignIn { username: Some(username), password: Some(password), link: None } => {
            visitor.sign_in(&username, password).await?
        }
        SignIn { username: None, password: None, link: Some(link) } => visitor.sign_in_by_link(&link).await?,
        _ => return Err(Error::invalid("body", "must have `username` and `password`, or else `link`")),
    };
    Ok(session_response(&services, signed_in))
}

pub async fn create_first_admin(
    State(services): State<Services>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    SmallTextBody(body): SmallTextBody,
) -> Result<impl IntoResponse> {
    let Body(Setup { username, password, link }) = Body::read(&body)?;
    let signed_in =
        admit(&services, &headers, address)?.create_first_admin(&link, &username, password).await?;
    Ok(session_response(&services, signed_in))
}

pub async fn sign_out(caller: Caller) -> Result<impl IntoResponse> {
    sessions::sign_out(&caller).await?;
    Ok((
        [(header::SET_COOKIE, session_cookie(&caller.app.config, String::new(), Duration::ZERO))],
        StatusCode::NO_CONTENT,
    ))
}

pub async fn create_user(caller: Caller, Body(input): Body<CreateUserInput>) -> Result<impl IntoResponse> {
    users::create(&caller, input).await.map(Created)
}

pub async fn list_users(caller: Caller, page: PageRequest) -> Result<impl IntoResponse> {
    users::list(&caller, page).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offboarding {
    hand_over_to: Option<UserId>,
}

pub async fn offboard(
    caller: Caller,
    PathId(id): PathId<UserId>,
    Body(input): Body<Offboarding>,
) -> Result<impl IntoResponse> {
    watchbill_accounts::offboard(&caller, id, input.hand_over_to).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    overlap_seconds: Option<u32>,
}

pub async fn rotate_token(
    caller: Caller,
    PathId(id): PathId<TokenId>,
    Body(input): Body<Rotation>,
) -> Result<impl IntoResponse> {
    rotation::rotate(&caller, id, input.overlap_seconds).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewRegistrar {
    to: TokenId,
}

pub async fn pass_agents(
    caller: Caller,
    PathId(id): PathId<TokenId>,
    Body(input): Body<NewRegistrar>,
) -> Result<impl IntoResponse> {
    Ok(Json(json!({"agents": rotation::pass_agents(&caller, id, input.to).await?})))
}

pub async fn create_token(caller: Caller, Body(input): Body<CreateTokenInput>) -> Result<impl IntoResponse> {
    tokens::create(&caller, input).await.map(Created)
}

pub async fn list_tokens(caller: Caller, page: PageRequest) -> Result<impl IntoResponse> {
    tokens::list(&caller, false, page).await
}

pub async fn revoke_token(caller: Caller, PathId(id): PathId<TokenId>) -> Result<StatusCode> {
    tokens::revoke(&caller, id).await.map(|_| StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportingToken {
    sha256: String,
}

pub async fn set_reporting_token(
    caller: Caller,
    PathParam(name): PathParam,
    Body(token): Body<ReportingToken>,
) -> Result<StatusCode> {
    agents::require_may_act_for(&caller, &caller.app.db, &[&name]).await?;
    let agent = agents::named(&caller.app.db, &name).await?;
    reporting::register(&caller, agent.name, token.sha256).await.map(|()| StatusCode::NO_CONTENT)
}
