use std::{net::IpAddr, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use serde::Deserialize;

use crate::{
    accounts::{
        reporting,
        sessions::{self, SignedIn, Visitor},
        tokens::{self, CreateTokenInput},
        users::{self, CreateUserInput},
    },
    auth::Caller,
    error::{Error, Result},
    fleet::agents,
    http::{
        Services,
        address::ClientAddress,
        credentials::{require_same_origin, session_cookie},
        extract::{Body, Name, PathId, SmallText},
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

fn admit<'a>(services: &'a Services, headers: &HeaderMap, address: IpAddr) -> Result<Visitor<'a>> {
    // Or another site could sign the browser in to an account of its own choosing.
    require_same_origin(headers, &services.app.config)?;
    Visitor::admit(&services.app, &services.throttle, address)
}

fn welcome(services: &Services, SignedIn { user, secret, lifetime }: SignedIn) -> impl IntoResponse + use<> {
    ([(header::SET_COOKIE, session_cookie(&services.app.config, secret, lifetime))], Created(user))
}

pub async fn sign_in(
    State(services): State<Services>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    SmallText(body): SmallText,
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
    Ok(welcome(&services, signed_in))
}

pub async fn create_first_admin(
    State(services): State<Services>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    SmallText(body): SmallText,
) -> Result<impl IntoResponse> {
    let Body(Setup { username, password, link }) = Body::read(&body)?;
    let signed_in =
        admit(&services, &headers, address)?.create_first_admin(&link, &username, password).await?;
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
    tokens::list(&caller, false, page).await
}

pub async fn revoke_token(caller: Caller, PathId(id): PathId) -> Result<StatusCode> {
    tokens::revoke(&caller, id).await.map(|_| StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportingToken {
    sha256: String,
}

pub async fn set_reporting_token(
    caller: Caller,
    Name(name): Name,
    Body(token): Body<ReportingToken>,
) -> Result<StatusCode> {
    agents::require_voice(&caller, &caller.db, &[&name]).await?;
    let agent = agents::named(&caller.db, &name).await?;
    reporting::register(&caller, agent.name, token.sha256).await.map(|()| StatusCode::NO_CONTENT)
}
