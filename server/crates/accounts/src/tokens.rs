//! Creating, listing, revoking and handing over API tokens.

use async_graphql::InputObject;
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait,
    sea_query::{Condition, SelectStatement},
};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    db::{self, Lock, Tx, Wake},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    Id, SupervisorId, Timestamp, TokenId, UserId, agent,
    token::{self, Column},
    user::{self, Role},
};

use super::secret::Secret;

/// A new API token.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateTokenInput {
    /// What the audit log calls it.
    pub name: String,
    /// What it may do.
    pub role: Role,
    /// The subtree to limit it to. The default is the caller's own scope.
    pub supervisor_id: Option<SupervisorId>,
    /// Whether an OPERATOR or ADMIN token may decide approvals.
    #[serde(default)]
    #[graphql(default)]
    pub can_approve: bool,
    /// For AGENT: the name of the one agent it acts for.
    pub agent: Option<String>,
    /// For AGENT: it acts for the agents that it registers.
    #[serde(default)]
    #[graphql(default)]
    pub fleet: bool,
    /// When it stops working. The default is never.
    pub expires_at: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub record: token::Model,
    pub token: String,
}

/// Lists tokens, newest first. With `to_hand_over`, lists only the valid AGENT tokens whose owner is no longer an
/// admin.
pub async fn list(caller: &Caller, to_hand_over: bool, page: PageRequest) -> Result<Page<token::Model>> {
    let subtree = caller.subtree(Permission::Audit, None).await?;
    let mut tokens = token::Entity::find().filter(subtree.holds(Column::SupervisorId));
    if to_hand_over {
        tokens = tokens
            .filter(Column::Role.eq(Role::Agent))
            .filter(Column::RevokedAt.is_null())
            .filter(
                Condition::any()
                    .add(Column::ExpiresAt.is_null())
                    .add(Column::ExpiresAt.gt(caller.app.clock.now())),
            )
            .filter(Column::OwnerId.in_subquery(former_admins()));
    }
    let page = page.fetch(&caller.app, tokens, Column::Id, Order::Descending, |token| token.id).await?;
    Ok(page.map(|token| with_latest_use(caller, token)))
}

pub async fn get(caller: &Caller, id: TokenId) -> Result<token::Model> {
    caller.require(Permission::Audit)?;
    Ok(with_latest_use(caller, caller.fetch(&caller.app.db, id).await?))
}

fn with_latest_use(caller: &Caller, token: token::Model) -> token::Model {
    token::Model {
        last_used_at: caller.app.token_uses.latest(&token.secret_hash, token.last_used_at),
        ..token
    }
}

pub async fn create(caller: &Caller, input: CreateTokenInput) -> Result<IssuedToken> {
    let tx = caller.begin(Permission::Administer, Lock::Shared).await?;
    let scope = caller.scope_to_grant(&tx, input.supervisor_id).await?;
    check_privileges(caller, &tx, &input)?;
    let limits = &tx.config.limits;
    let agent = input.agent.map(|name| limits.name("agent", name)).transpose()?;
    if let Some(name) = &agent
        && let Some(agent) = agent::Entity::find().filter(agent::Column::Name.eq(name)).one(&tx).await?
        && !Subtree(scope).covers(&tx, Some(agent.supervisor_id)).await?
    {
        return Err(Error::forbidden(format!("the agent `{name}` lies outside the token's subtree")));
    }

    let Secret { text, hash } = Secret::generate("wbt")?;
    let record = token::Model {
        id: Id::generate(),
        name: limits.name("name", input.name)?,
        secret_hash: hash,
        role: input.role,
        supervisor_id: scope,
        can_approve: input.can_approve,
        agent,
        fleet: input.fleet,
        owner_id: caller.person.as_ref().and_then(|person| person.id).map(Id::typed),
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
        expires_at: input.expires_at,
        revoked_at: None,
        last_used_at: None,
        rotated_at: None,
    };
    db::insert(&tx, &record).await?;
    tx.record("created", &record);
    tx.commit().await?;
    Ok(IssuedToken { record, token: text })
}

fn check_privileges(caller: &Caller, tx: &Tx, input: &CreateTokenInput) -> Result<()> {
    match (input.role, input.agent.is_some(), input.fleet) {
        (Role::Agent, true, false) | (Role::Agent, false, true) => {}
        (Role::Agent, ..) => {
            return Err(Error::invalid(
                "agent",
                "or `fleet: true` is needed for an AGENT token, but not both",
            ));
        }
        (_, false, false) => {}
        _ => return Err(Error::invalid("role", "must be AGENT when `agent` or `fleet` is given")),
    }
    if input.expires_at.is_some_and(|end| end <= tx.now) {
        return Err(Error::invalid("expires_at", "must be in the future"));
    }
    match (input.can_approve, input.role) {
        (false, _) => Ok(()),
        (true, Role::Operator | Role::Admin) => caller.require_approver("make a token that can approve"),
        (true, _) => Err(Error::invalid("can_approve", "is only for OPERATOR and ADMIN tokens")),
    }
}

/// Revoking a token twice changes nothing.
pub async fn revoke(caller: &Caller, id: TokenId) -> Result<token::Model> {
    // An exclusive lock starts a new revision, which tells every node's pipeline of the revocation.
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let token = token::Model { revoked_at: Some(tx.now), ..caller.fetch(&tx, id).await? };
    if !db::update_if(&tx, &token, Column::RevokedAt.is_null()).await? {
        return db::get(&tx, id).await;
    }
    crate::consent::withdraw_tokens(&tx, &token).await?;
    tx.record("revoked", &token);
    tx.wake(Wake::Credentials);
    tx.commit().await?;
    Ok(token)
}

fn former_admins() -> SelectStatement {
    let has_left = Condition::any()
        .add(user::Column::Disabled.eq(true))
        .add(user::Column::RefusedByProvider.eq(true))
        .add(user::Column::Role.ne(Role::Admin));
    user::Entity::find().select_only().column(user::Column::Id).filter(has_left).into_query()
}

/// Makes an admin, by default the caller, the owner of an AGENT token.
pub async fn hand_over(caller: &Caller, id: TokenId, user_id: Option<UserId>) -> Result<token::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let token = hand_over_in(caller, &tx, caller.fetch(&tx, id).await?, ("user_id", user_id)).await?;
    tx.commit().await.map(|()| token)
}

/// `field` names the new owner in errors.
pub(super) async fn hand_over_in(
    caller: &Caller,
    tx: &Tx,
    mut token: token::Model,
    (field, user_id): (&str, Option<UserId>),
) -> Result<token::Model> {
    if token.role != Role::Agent {
        return Err(Error::conflict("only an AGENT token can be handed over; any other acts for its maker"));
    }
    let user_id = user_id.or(caller.person.as_ref().and_then(|person| person.id).map(Id::typed));
    let owner: user::Model =
        caller.fetch(tx, user_id.ok_or_else(|| Error::invalid(field, "is required"))?).await?;
    let has_scope = Subtree(owner.supervisor_id).covers(tx, token.supervisor_id).await?;
    if owner.role != Role::Admin || owner.is_shut_out() || !has_scope {
        return Err(Error::invalid(
            field,
            "must be an admin who can sign in, and whose scope covers the token's",
        ));
    }
    token.owner_id = Some(owner.id);
    db::update(tx, &token).await?;
    tx.record("handed_over", &token);
    tx.wake(Wake::Credentials);
    Ok(token)
}
