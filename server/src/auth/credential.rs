use std::sync::Arc;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_entity::{session, token, user, user::Role};

use super::Caller;
use crate::{
    app::App,
    db,
    error::{Error, Result},
    feed::{Actor, sha256},
};

/// What a caller presented, kept as a hash only.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Credential {
    Token(String),
    Session(String),
    /// The server itself. Nobody can present it.
    Internal,
}

impl Credential {
    /// From an `Authorization` value, with or without its `Bearer`.
    pub fn bearer(value: &str) -> Self {
        let token = match value.trim().split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token,
            _ => value,
        };
        Self::Token(sha256(token.trim()))
    }

    pub fn cookie(value: &str) -> Self {
        Self::Session(sha256(value))
    }
}

/// The caller that `credential` stands for at this moment.
pub async fn authenticate(app: &App, credential: &Credential) -> Result<Caller> {
    let without_rights = Caller {
        credential: credential.clone(),
        role: Role::Viewer,
        ..Caller::internal(app, Actor::system(), None)
    };
    match credential {
        Credential::Internal => Err(Error::unauthenticated("the server has no credential of its own")),
        // Comparing hashes leaks nothing of use through timing.
        Credential::Token(hash)
            if app.config.admin_token.as_deref().is_some_and(|preset| sha256(preset) == *hash) =>
        {
            Ok(Caller {
                actor: Actor::preset_admin_token(),
                role: Role::Admin,
                can_approve: true,
                ..without_rights
            })
        }
        Credential::Token(hash) => {
            let token = db::in_time(db::ANSWER_DEADLINE, valid_token(app, hash)).await?;
            Ok(Caller {
                actor: Actor::token(&token),
                role: token.role,
                scope: token.supervisor_id,
                can_approve: token.can_approve,
                expires_at: token.expires_at,
                token: Some(Arc::new(token)),
                ..without_rights
            })
        }
        Credential::Session(hash) => {
            let (session, user) = valid_session(app, hash).await?;
            Ok(Caller {
                actor: Actor::user(&user),
                role: user.role,
                scope: user.supervisor_id,
                can_approve: user.role != Role::Viewer,
                groups: user.groups.0,
                expires_at: Some(session.expires_at),
                ..without_rights
            })
        }
    }
}

pub fn revoked() -> Error {
    Error::unauthenticated("the token has been revoked")
}

async fn valid_token(app: &App, hash: &str) -> Result<token::Model> {
    match token::Entity::find().filter(token::Column::SecretHash.eq(hash)).one(&app.db).await? {
        None => Err(Error::unauthenticated("the token is not known to this server")),
        Some(token) if token.revoked_at.is_some() => Err(revoked()),
        Some(token) if token.expires_at.is_some_and(|end| end <= app.clock.now()) => {
            Err(Error::unauthenticated("the token has expired"))
        }
        Some(token) => Ok(token),
    }
}

async fn valid_session(app: &App, hash: &str) -> Result<(session::Model, user::Model)> {
    let ended = || Error::unauthenticated("the session has ended; sign in again");
    let session = session::Entity::find().filter(session::Column::SecretHash.eq(hash)).one(&app.db).await?;
    let session = session.filter(|session| session.expires_at > app.clock.now()).ok_or_else(ended)?;
    let user: user::Model = db::get(&app.db, session.user_id).await?;
    if user.disabled { Err(ended()) } else { Ok((session, user)) }
}
