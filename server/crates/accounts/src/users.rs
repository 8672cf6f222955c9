//! Creating, listing and changing users.

use std::collections::BTreeSet;

use async_graphql::{InputObject, MaybeUndefined};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    app::App,
    auth::{Caller, Credential, Permission},
    db::{self, Lock, Tx},
    error::{Error, OrDuplicate, Result},
    feed::Actor,
    paging::{Order, Page, PageRequest},
    validate,
};
use watchbill_entity::{
    Id, JsonText, SupervisorId, UserId,
    user::{self, Column, Role},
};

use super::{SignInThrottle, password, sessions};

const MAX_GROUPS: usize = 100;

/// A new user.
#[derive(serde::Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateUserInput {
    /// Stored in lower case. It may not hold a colon.
    pub username: String,
    /// At least 12 characters.
    #[graphql(secret)]
    pub password: String,
    /// Any role but AGENT.
    pub role: Role,
    /// The subtree to limit them to. The default is the caller's own scope.
    pub supervisor_id: Option<SupervisorId>,
    /// Names that a policy can ask for approval by. Stored in lower case.
    pub groups: Option<Vec<String>>,
}

/// Changes to a user. What is left out stays as it is.
#[derive(InputObject)]
pub struct UpdateUserInput {
    /// Any role but AGENT.
    pub role: Option<Role>,
    /// The subtree to limit them to; null widens it to the caller's own scope.
    pub supervisor_id: MaybeUndefined<SupervisorId>,
    /// Replaces all of their groups.
    pub groups: Option<Vec<String>>,
    /// A disabled user cannot sign in.
    pub disabled: Option<bool>,
    /// A new password.
    #[graphql(secret)]
    pub password: Option<String>,
}

pub async fn list(caller: &Caller, page: PageRequest) -> Result<Page<user::Model>> {
    let subtree = caller.subtree(Permission::Audit, None).await?;
    let users = user::Entity::find().filter(subtree.holds(Column::SupervisorId));
    page.fetch(&caller.app, users, Column::Username, Order::Ascending, |user| user.username.clone()).await
}

pub async fn create(caller: &Caller, input: CreateUserInput) -> Result<user::Model> {
    require_may_grant(caller, input.role)?;
    let username = check_username(&caller.app, &input.username)?;
    let groups = check_groups(caller, input.groups.unwrap_or_default())?;
    let password_hash = password::hash(input.password).await?;
    let tx = caller.begin(Permission::Administer, Lock::Shared).await?;
    let supervisor_id = caller.scope_to_grant(&tx, input.supervisor_id).await?;
    let user = user::Model {
        password_hash,
        supervisor_id,
        groups: JsonText(groups),
        ..new(&tx, username, input.role)
    };
    let user = insert(&tx, user).await?;
    tx.commit().await?;
    Ok(user)
}

/// Any change ends the user's sessions, and so their open sockets.
pub async fn update(caller: &Caller, id: UserId, input: UpdateUserInput) -> Result<user::Model> {
    caller.require(Permission::Administer)?;
    let password_hash = match input.password {
        Some(password) => Some(password::hash(password).await?),
        None => None,
    };
    // An exclusive lock starts a new revision, which makes every node's pipeline check this user's tokens again.
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let mut user = lock_other(caller, &tx, id).await?;
    caller.require_version(&tx, id, &user).await?;
    let before = user.clone();
    if password_hash.is_some()
        || input.role.is_some()
        || input.groups.is_some()
        || !input.supervisor_id.is_undefined()
    {
        require_local(&user)?;
    }
    user.role = input.role.unwrap_or(user.role);
    require_may_grant(caller, user.role)?;
    if !input.supervisor_id.is_undefined() {
        user.supervisor_id = caller.scope_to_grant(&tx, input.supervisor_id.take()).await?;
    }
    if let Some(groups) = input.groups {
        user.groups = JsonText(check_groups(caller, groups)?);
    }
    user.disabled = input.disabled.unwrap_or(user.disabled);
    user.password_hash = password_hash.unwrap_or(user.password_hash);
    if crate::consent::is_narrowed(&before, &user) {
        crate::consent::withdraw_users(&tx, &user).await?;
    }
    save(tx, user, "updated", None).await
}

/// Locks a user whom the caller may manage, and who is not the caller.
pub(super) async fn lock_other(caller: &Caller, tx: &Tx, id: UserId) -> Result<user::Model> {
    let user = lock(tx, id).await?;
    caller.require_scope(tx, user.supervisor_id).await?;
    if caller.person.as_ref().is_some_and(|person| person.id == Some(id.untyped())) {
        // So that the last admin cannot lock everyone out.
        return Err(Error::conflict("you cannot change your own account; ask another admin"));
    }
    require_may_grant(caller, user.role).map(|()| user)
}

/// Whoever has this Slack account can then approve as the user, so only an admin of the whole server may say who it is.
pub async fn set_slack_user(
    caller: &Caller,
    id: UserId,
    slack_user_id: Option<String>,
) -> Result<user::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Shared).await?;
    caller.require_scope(&tx, None).await?;
    caller.require_approver("say who a user is in Slack")?;
    let slack_user_id = slack_user_id.map(|id| id.trim().to_ascii_uppercase()).filter(|id| !id.is_empty());
    let is_member_id = |id: &String| {
        id.starts_with(['U', 'W']) && id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric())
    };
    if !slack_user_id.iter().all(is_member_id) {
        return Err(Error::invalid(
            "slack_user_id",
            "must be a member ID from a Slack profile, such as U012AB3CD",
        ));
    }
    let user = user::Model { slack_user_id, updated_at: tx.now, ..lock(&tx, id).await? };
    db::update(&tx, &user)
        .await
        .or_duplicate("slack_user_id", || "another user has that Slack member ID".to_owned())?;
    tx.record("updated", &user);
    tx.commit().await.map(|()| user)
}

/// The user with this member id in Slack, unless they are shut out.
pub async fn of_slack_user(app: &App, slack_user_id: &str) -> Result<Option<user::Model>> {
    let user = user::Entity::find().filter(Column::SlackUserId.eq(validate::storable_text(slack_user_id)));
    Ok(user.one(&app.db).await?.filter(|user| !user.is_shut_out()))
}

/// Changes the caller's own password, and ends their other sessions.
pub async fn change_password(
    caller: &Caller,
    throttle: &SignInThrottle,
    current: String,
    new: String,
) -> Result<user::Model> {
    let (Credential::Session(session), Some(id)) = (&caller.credential, caller.actor.id.map(Id::typed))
    else {
        return Err(Error::forbidden("only a signed-in user has a password to change"));
    };
    let before: user::Model = db::get(&caller.app.db, id).await?;
    require_local(&before)?;
    throttle.admit_username(&before.username, None)?;
    if !password::verify(current, Some(before.password_hash)).await? {
        return Err(Error::invalid("current_password", "is wrong"));
    }
    let password_hash = password::hash(new).await?;
    let tx = caller.begin(Permission::Read, Lock::Shared).await?;
    let user = user::Model { password_hash, ..lock(&tx, id).await? };
    save(tx, user, "password_changed", Some(session)).await
}

async fn save(
    tx: Tx,
    mut user: user::Model,
    action: &'static str,
    keep_session: Option<&str>,
) -> Result<user::Model> {
    user.updated_at = tx.now;
    db::update(&tx, &user).await?;
    sessions::end_all(&tx, user.id, keep_session).await?;
    tx.record(action, &user);
    tx.commit().await?;
    Ok(user)
}

pub(super) async fn lock(tx: &Tx, id: UserId) -> Result<user::Model> {
    db::lock(tx, id).await
}

/// Refuses unless the caller may manage users with `role`. A token that cannot approve must not be able to create a
/// user who can.
pub(super) fn require_may_grant(caller: &Caller, role: Role) -> Result<()> {
    caller.require(Permission::Administer)?;
    match role {
        Role::Agent => {
            Err(Error::invalid("role", "must be VIEWER, AUDITOR, OPERATOR or ADMIN; AGENT is for tokens"))
        }
        Role::Viewer | Role::Auditor => Ok(()),
        Role::Operator | Role::Admin => caller.require_approver("manage users who can approve"),
    }
}

pub(super) fn check_username(app: &App, username: &str) -> Result<String> {
    let username = app.config.limits.name("username", username.trim().to_lowercase())?;
    if username.contains(':') || username == Actor::SYSTEM_LABEL {
        return Err(Error::invalid("username", "must not contain a colon or be `system`"));
    }
    Ok(username)
}

fn check_groups(caller: &Caller, groups: Vec<String>) -> Result<Vec<String>> {
    if groups.len() > MAX_GROUPS {
        return Err(Error::invalid("groups", format!("must number at most {MAX_GROUPS}")));
    }
    let checked =
        groups.iter().map(|group| caller.app.config.limits.name("groups", group.trim().to_lowercase()));
    let groups = checked.collect::<Result<BTreeSet<_>>>()?;
    // Otherwise the admin of a subtree could create the approvers that a policy from above asks for.
    if let Some(foreign) =
        groups.iter().find(|group| caller.scope.is_some() && !caller.groups.contains(group))
    {
        return Err(Error::forbidden(format!(
            "you are limited to a subtree, and are not in the group `{foreign}`"
        )));
    }
    Ok(groups.into_iter().collect())
}

/// Builds an unsaved user with no way to sign in, and no limit on scope.
pub(super) fn new(tx: &Tx, username: String, role: Role) -> user::Model {
    user::Model {
        id: Id::generate(),
        username,
        password_hash: String::new(),
        identity: None,
        role,
        supervisor_id: None,
        groups: JsonText::default(),
        disabled: false,
        slack_user_id: None,
        refused_by_provider: false,
        created_at: tx.now,
        updated_at: tx.now,
    }
}

/// Refuses a user of an identity provider. A password or link would let them sign in after the provider has shut
/// them out.
pub(super) fn require_local(user: &user::Model) -> Result<()> {
    match user.identity {
        Some(_) => Err(Error::conflict(
            "this user signs in through OpenID Connect, so they can only be disabled or enabled here",
        )),
        None => Ok(()),
    }
}

pub(super) async fn insert(tx: &Tx, user: user::Model) -> Result<user::Model> {
    db::insert(tx, &user)
        .await
        .or_duplicate("username", || format!("the username `{}` is taken", user.username))?;
    tx.record("created", &user);
    Ok(user)
}
