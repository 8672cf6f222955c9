//! Authentication: turns a token or a session cookie into a `Caller`.

use std::sync::Arc;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_entity::{Timestamp, older_secret, reporting_token, session, token, user, user::Role};

use super::{Caller, Subtree, TokenUses};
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
    /// Marks a caller that the server made for itself. It never authenticates.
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
    let caller = match credential {
        Credential::Internal => Err(Error::unauthenticated("the server has no credential of its own")),
        Credential::Token(hash) => db::with_deadline(db::RESPONSE_DEADLINE, by_any_token(app, hash)).await,
        Credential::Session(hash) => by_session(app, hash).await,
    };
    Ok(Caller { credential: credential.clone(), ..caller? })
}

pub fn revoked() -> Error {
    Error::unauthenticated("the token has been revoked")
}

async fn by_any_token(app: &App, hash: &str) -> Result<Caller> {
    if let Some(caller) = by_token(app, hash).await? {
        return Ok(caller);
    }
    let unknown = || Error::unauthenticated("the token is not known to this server");
    let reporting = reporting_token::Entity::find().filter(reporting_token::Column::SecretHash.eq(hash));
    let reporting = reporting.one(app.db.reserved()).await?.ok_or_else(unknown)?;
    let parent = by_token(app, &reporting.parent_hash).await?.ok_or_else(unknown)?;
    parent.require_agent_name(&reporting.agent)?;
    Ok(Caller { role: Role::Agent, can_approve: false, reports_for: Some(reporting.agent), ..parent })
}

async fn by_token(app: &App, hash: &str) -> Result<Option<Caller>> {
    // Only hashes are compared, so the comparison's timing reveals nothing useful about the token.
    if app.config.admin_token.as_deref().is_some_and(|preset| sha256(preset) == hash) {
        return Ok(Some(Caller {
            can_approve: true,
            ..Caller::internal(app, Actor::preset_admin_token(), None)
        }));
    }
    let Some((token, secret_ends_at, last_used_at)) = find_token(app, hash).await? else { return Ok(None) };
    if token.revoked_at.is_some() {
        return Err(revoked());
    }
    if token.expires_at.is_some_and(|end| end <= app.clock.now()) {
        return Err(Error::unauthenticated("the token has expired"));
    }
    if secret_ends_at.is_some_and(|end| end <= app.clock.now()) {
        return Err(Error::unauthenticated("the token has been rotated, and its old secret no longer works"));
    }
    let mut caller = Caller {
        role: token.role,
        can_approve: token.can_approve,
        expires_at: token.expires_at.into_iter().chain(secret_ends_at).min(),
        ..Caller::internal(app, Actor::token(&token), token.supervisor_id)
    };
    if let Some(owner_id) = token.owner_id {
        let owner: user::Model = db::get(app.db.reserved(), owner_id).await?;
        // An agent must not stop working because the person who set it up has left.
        if token.role != Role::Agent {
            limit_to_owner(&mut caller, &owner).await?;
        }
        caller.person = Some(Actor::user(&owner));
    }
    TokenUses::note(app, hash, last_used_at);
    Ok(Some(Caller { token: Some(Arc::new(token)), ..caller }))
}

/// The token that has or had this secret, when that secret ends, and when it was last used.
async fn find_token(
    app: &App,
    hash: &str,
) -> Result<Option<(token::Model, Option<Timestamp>, Option<Timestamp>)>> {
    let db = app.db.reserved();
    if let Some(token) = token::Entity::find().filter(token::Column::SecretHash.eq(hash)).one(db).await? {
        let last_used_at = token.last_used_at;
        return Ok(Some((token, None, last_used_at)));
    }
    let Some(older) = older_secret::Entity::find_by_id(hash).one(db).await? else { return Ok(None) };
    Ok(Some((db::get(db, older.token_id).await?, Some(older.expires_at), older.last_used_at)))
}

/// Narrows a token's role and scope to what its owner has now.
async fn limit_to_owner(caller: &mut Caller, owner: &user::Model) -> Result<()> {
    let refusal =
        |why: &str| Error::unauthenticated(format!("the token acts for {}, who {why}", owner.username));
    if owner.is_shut_out() {
        return Err(refusal("can no longer sign in"));
    }
    caller.role = match (caller.role, owner.role) {
        (role, Role::Admin) | (Role::Admin, role) => role,
        (role, owners) if role == owners => role,
        _ => Role::Viewer,
    };
    caller.can_approve &= caller.role.may_decide();
    if !Subtree(owner.supervisor_id).covers(caller.app.db.reserved(), caller.scope).await? {
        if !Subtree(caller.scope).covers(caller.app.db.reserved(), owner.supervisor_id).await? {
            return Err(refusal("is now limited to another subtree"));
        }
        caller.scope = owner.supervisor_id;
    }
    Ok(())
}

async fn by_session(app: &App, hash: &str) -> Result<Caller> {
    let ended = || Error::unauthenticated("the session has ended; sign in again");
    let session =
        session::Entity::find().filter(session::Column::SecretHash.eq(hash)).one(app.db.reserved()).await?;
    let session = session.filter(|session| session.expires_at > app.clock.now()).ok_or_else(ended)?;
    let user: user::Model = db::get(app.db.reserved(), session.user_id).await?;
    if user.disabled {
        return Err(ended());
    }
    Ok(Caller { expires_at: Some(session.expires_at), ..Caller::of_user(app, user) })
}

impl Caller {
    /// A person who has proved who they are. It holds no credential that can be presented again.
    pub fn of_user(app: &App, user: user::Model) -> Self {
        let actor = Actor::user(&user);
        Self {
            credential: Credential::Session(String::new()),
            role: user.role,
            can_approve: user.role.may_decide(),
            groups: user.groups.0,
            person: Some(actor.clone()),
            ..Self::internal(app, actor, user.supervisor_id)
        }
    }
}
