//! Signing in and out, by password or by a link that works once.

use std::{net::IpAddr, time::Duration};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    app::App,
    auth::{Caller, Credential, Permission},
    db::{self, Lock, Tx, Wake},
    error::{Error, Result},
    feed::{Actor, sha256},
};
use watchbill_entity::{
    Id, UserId, session, sign_in_link,
    user::{self, Role},
};

use super::{SignInThrottle, password, secret::Secret, users};

const LINK_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub struct SignedIn {
    pub user: user::Model,
    /// The value for the session cookie.
    pub secret: String,
    pub lifetime: Duration,
}

/// An unauthenticated client that has passed the rate limit for its address, and may try to sign in once.
pub struct SignInAttempt<'a> {
    app: &'a App,
    throttle: &'a SignInThrottle,
    address: IpAddr,
}

impl<'a> SignInAttempt<'a> {
    pub fn admit(app: &'a App, throttle: &'a SignInThrottle, address: IpAddr) -> Result<Self> {
        throttle.admit_address(address)?;
        Ok(Self { app, throttle, address })
    }

    pub async fn sign_in(self, username: &str, given_password: String) -> Result<SignedIn> {
        let username = username.trim().to_lowercase();
        self.throttle.admit_username(&username, Some(self.address))?;
        let user = match users::check_username(self.app, &username) {
            Ok(username) => {
                user::Entity::find().filter(user::Column::Username.eq(username)).one(&self.app.db).await?
            }
            Err(_) => None,
        };
        let right =
            password::verify(given_password, user.as_ref().map(|user| user.password_hash.clone())).await?;
        let refused = || Error::unauthenticated("the username or password is wrong");
        let Some(user) = user.filter(|user| right && !user.disabled) else {
            tracing::warn!(username = ?watchbill_policy::clip(&username, 64), "a sign-in was refused");
            return Err(refused());
        };
        let tx = self.app.begin(Actor::user(&user), Lock::Shared).await?;
        // Hashing takes a while; a password changed meanwhile must not let the old one in.
        if users::lock(&tx, user.id).await?.password_hash != user.password_hash {
            return Err(refused());
        }
        start(tx, user, self.app.config.session_lifetime).await
    }

    pub async fn sign_in_by_link(self, link: &str) -> Result<SignedIn> {
        let tx = self.app.begin(Actor::system(), Lock::Shared).await?;
        let user_id = use_link(&tx, link).await?.ok_or_else(invalid_link)?;
        let user: user::Model = db::get(&tx, user_id).await?;
        if user.disabled {
            Err(invalid_link())
        } else {
            start(tx, user, self.app.config.session_lifetime).await
        }
    }

    pub async fn create_first_admin(
        self,
        link: &str,
        username: &str,
        new_password: String,
    ) -> Result<SignedIn> {
        let password_hash = password::hash(new_password).await?;
        let username = users::check_username(self.app, username)?;
        let tx = self.app.begin(Actor::system(), Lock::Shared).await?;
        if use_link(&tx, link).await?.is_some() || has_local_user(&tx).await? {
            return Err(invalid_link());
        }
        let user =
            users::insert(&tx, user::Model { password_hash, ..users::new(&tx, username, Role::Admin) })
                .await?;
        start(tx, user, self.app.config.session_lifetime).await
    }
}

pub async fn sign_out(caller: &Caller) -> Result<()> {
    let Credential::Session(hash) = &caller.credential else {
        return Err(Error::forbidden("a token has no session to end; revoke it instead"));
    };
    let tx = caller.begin(Permission::Read, Lock::Shared).await?;
    session::Entity::delete_many().filter(session::Column::SecretHash.eq(hash)).exec(&tx).await?;
    tx.wake(Wake::Credentials);
    tx.commit().await
}

/// Creates a one-time sign-in link for `user_id`, and returns its dashboard path.
pub async fn create_link(caller: &Caller, user_id: UserId) -> Result<String> {
    let tx = caller.begin(Permission::Administer, Lock::Shared).await?;
    let user: user::Model = caller.fetch(&tx, user_id).await?;
    users::require_may_grant(caller, user.role)?;
    users::require_local(&user)?;
    if user.disabled {
        return Err(Error::conflict(format!(
            "{} is disabled, so a link would not sign them in",
            user.username
        )));
    }
    let secret =
        insert_link(&tx, Some(user.id), caller.person.as_ref().and_then(|person| person.id).map(Id::typed))
            .await?;
    tx.record("sign_in_link_created", &user);
    tx.commit().await?;
    // After the `#`, the secret is not sent to proxies or written to their logs.
    Ok(format!("/sign-in#{secret}"))
}

/// Creates the link that sets up the first admin, and returns its dashboard path. Returns `None` if there is an
/// admin token or a local user.
pub async fn create_setup_link(app: &App) -> Result<Option<String>> {
    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    sign_in_link::Entity::delete_many().filter(sign_in_link::Column::UserId.is_null()).exec(&tx).await?;
    let needed = app.config.admin_token.is_none() && !has_local_user(&tx).await?;
    let path = if needed { Some(format!("/setup#{}", insert_link(&tx, None, None).await?)) } else { None };
    tx.commit().await?;
    Ok(path)
}

/// Users of an identity provider do not count, because it is possible that none of them is an admin.
async fn has_local_user(tx: &Tx) -> Result<bool> {
    Ok(user::Entity::find().filter(user::Column::Identity.is_null()).one(tx).await?.is_some())
}

/// Ends the user's sessions and sign-in links, except the session whose hash is `keep`.
pub(super) async fn end_all(tx: &Tx, user_id: UserId, keep: Option<&str>) -> Result<()> {
    let sessions = session::Entity::delete_many().filter(session::Column::UserId.eq(user_id));
    sessions.filter(session::Column::SecretHash.ne(keep.unwrap_or_default())).exec(tx).await?;
    sign_in_link::Entity::delete_many().filter(sign_in_link::Column::UserId.eq(user_id)).exec(tx).await?;
    tx.wake(Wake::Credentials);
    Ok(())
}

async fn insert_link(tx: &Tx, user_id: Option<UserId>, maker_id: Option<UserId>) -> Result<String> {
    let Secret { text, hash } = Secret::generate("wbl")?;
    let link = sign_in_link::Model {
        id: Id::generate(),
        maker_id,
        user_id,
        secret_hash: hash,
        expires_at: tx.now + LINK_LIFETIME,
    };
    db::insert(tx, &link).await?;
    Ok(text)
}

/// Consumes a link and returns its user, or `None` for a setup link. Of two racing requests, only the one that
/// deletes the row succeeds.
async fn use_link(tx: &Tx, secret: &str) -> Result<Option<UserId>> {
    let spent = sign_in_link::Entity::delete_many()
        .filter(sign_in_link::Column::SecretHash.eq(sha256(secret)))
        .filter(sign_in_link::Column::ExpiresAt.gt(tx.now))
        .exec_with_returning(tx)
        .await?;
    let link = spent.first().ok_or_else(invalid_link)?;
    if let Some(maker_id) = link.maker_id {
        let maker: user::Model = db::get(tx, maker_id).await?;
        if maker.is_shut_out() || maker.role != user::Role::Admin {
            return Err(Error::unauthenticated(
                "whoever made this link is no longer an admin; ask for a new one",
            ));
        }
    }
    Ok(link.user_id)
}

fn invalid_link() -> Error {
    Error::unauthenticated("this link has been used or has expired")
}

pub(super) async fn start(tx: Tx, user: user::Model, lifetime: Duration) -> Result<SignedIn> {
    let expired = session::Entity::delete_many().filter(session::Column::ExpiresAt.lte(tx.now));
    expired.filter(session::Column::UserId.eq(user.id)).exec(&tx).await?;
    let Secret { text, hash } = Secret::generate("wbs")?;
    let session = session::Model {
        id: Id::generate(),
        user_id: user.id,
        secret_hash: hash,
        created_at: tx.now,
        expires_at: tx.now + lifetime,
    };
    db::insert(&tx, &session).await?;
    tx.record_as(&Actor::user(&user), "signed_in", &user);
    tx.commit().await?;
    Ok(SignedIn { user, secret: text, lifetime })
}
