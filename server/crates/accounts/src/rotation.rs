//! Giving a token a new secret, and a fleet token's agents to another token.

use std::{collections::HashMap, time::Duration};

use sea_orm::{
    Condition, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{Expr, ExprTrait},
};
use serde_json::json;
use watchbill_base::{
    api::{Batched, grouped},
    app::App,
    auth::{Caller, Permission, Subtree},
    bulk, db,
    db::{Lock, Tx, Wake},
    error::{Error, Result},
    feed::WithExtra,
    validate,
};
use watchbill_entity::{Id, TokenId, agent, kind, older_secret, token, user::Role};

use crate::{secret::Secret, tokens::IssuedToken};

const USUAL_OVERLAP: u32 = 24 * 3600;
const LONGEST_OVERLAP: u32 = 90 * USUAL_OVERLAP;

fn require_live(tx: &Tx, token: &token::Model) -> Result<()> {
    if token.revoked_at.is_some() || token.expires_at.is_some_and(|end| end <= tx.now) {
        return Err(Error::conflict(format!(
            "the token `{}` has been revoked or has expired; create a new one",
            token.name
        )));
    }
    Ok(())
}

/// The token keeps its id, and so its agents, leases and approvals. Each older secret works until the overlap ends, or
/// until its own earlier end. Whoever rotates it is given the secret, and so becomes its owner.
pub async fn rotate(caller: &Caller, id: TokenId, overlap_seconds: Option<u32>) -> Result<IssuedToken> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let overlap =
        validate::within("overlap_seconds", overlap_seconds.unwrap_or(USUAL_OVERLAP), 0..=LONGEST_OVERLAP)?;
    let token: token::Model = caller.fetch(&tx, id).await?;
    require_live(&tx, &token)?;
    if token.can_approve {
        caller.require_approver("rotate a token that can approve")?;
    }
    // Otherwise one admin could act under another's name.
    let rotator = caller.person.as_ref().and_then(|person| person.id).map(Id::typed);
    let is_own = token.owner_id.is_none_or(|owner| Some(owner) == rotator);
    if token.role != Role::Agent && !is_own {
        return Err(Error::forbidden(
            "this token acts for its maker, so only they can rotate it; you can revoke it",
        ));
    }

    use older_secret::Column::{ExpiresAt, TokenId as Token};
    let ends_at = tx.now + Duration::from_secs(overlap.into());
    let later = older_secret::Entity::update_many().col_expr(ExpiresAt, Expr::value(ends_at));
    later.filter(Expr::col(Token).eq(id)).filter(Expr::col(ExpiresAt).gt(ends_at)).exec(&tx).await?;
    let older = older_secret::Model {
        last_used_at: caller.app.token_uses.latest(&token.secret_hash, token.last_used_at),
        secret_hash: token.secret_hash.clone(),
        token_id: id,
        expires_at: ends_at,
    };
    bulk::insert_all(&tx, vec![older.into_active_model()]).await?;

    let Secret { text, hash } = Secret::generate("wbt")?;
    let record = token::Model {
        secret_hash: hash,
        owner_id: rotator.or(token.owner_id),
        last_used_at: None,
        rotated_at: Some(tx.now),
        ..token
    };
    db::update(&tx, &record).await?;
    tx.record("rotated", &WithExtra { record: &record, more: json!({"older_secrets_end_at": ends_at}) });
    tx.wake(Wake::Credentials);
    tx.commit().await?;
    Ok(IssuedToken { record, token: text })
}

/// The older secrets of a token that still work, the last to end first.
#[derive(Clone)]
pub struct OlderSecrets(pub Vec<older_secret::Model>);

impl Batched for OlderSecrets {
    type Kind = kind::Token;

    async fn load(app: &App, ids: &[TokenId]) -> Result<HashMap<TokenId, Self>> {
        use older_secret::Column::{ExpiresAt, TokenId as Token};
        let live = older_secret::Entity::find()
            .filter(Expr::col(ExpiresAt).gt(app.clock.now()))
            .order_by_desc(ExpiresAt);
        let mut secrets = db::find_in(&app.db, live, Token, ids).await?;
        for secret in &mut secrets {
            secret.last_used_at = app.token_uses.latest(&secret.secret_hash, secret.last_used_at);
        }
        Ok(grouped(secrets, |secret| secret.token_id).into_iter().map(|(id, own)| (id, Self(own))).collect())
    }
}

/// Lets the fleet token `to` act for the agents that `from` has registered, in its place. Returns their names.
pub async fn pass_agents(caller: &Caller, from: TokenId, to: TokenId) -> Result<Vec<String>> {
    use agent::Column::{DeletedAt, Name, RegisteredBy, SupervisorId, Version};
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let (from, to): (token::Model, token::Model) =
        (caller.fetch(&tx, from).await?, caller.fetch(&tx, to).await?);
    if !from.fleet {
        return Err(Error::conflict("this is not a fleet token, so it has registered no agents"));
    }
    if !to.fleet || from.id == to.id {
        return Err(Error::invalid("to", "must be another fleet token"));
    }
    require_live(&tx, &to)?;
    // One that has moved out of the new token's subtree stays with the old token.
    let passed = Condition::all()
        .add(Expr::col(RegisteredBy).eq(from.id))
        .add(Expr::col(DeletedAt).is_null())
        .add(Subtree(to.supervisor_id).holds(SupervisorId));
    let names = agent::Entity::find().select_only().column(Name).filter(passed.clone()).order_by_asc(Name);
    let names: Vec<String> = names.into_tuple().all(&tx).await?;
    let change = agent::Entity::update_many().col_expr(RegisteredBy, Expr::value(to.id));
    change.col_expr(Version, Expr::col(Version).add(1)).filter(passed).exec(&tx).await?;
    tx.record("agents_passed", &WithExtra { record: &to, more: json!({"from": from.id, "agents": names}) });
    tx.commit().await.map(|()| names)
}
