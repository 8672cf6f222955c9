//! Ends, in one step, all that a person who leaves can do or has left in force.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::Serialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db,
    db::Lock,
    error::{Error, Result},
};
use watchbill_entity::{UserId, token, user, user::Role};

use crate::{consent, sessions, tokens, users};

#[derive(Serialize)]
pub struct Offboarded {
    pub user: user::Model,
    /// The tokens that acted for them.
    pub revoked: Vec<token::Model>,
    /// Their AGENT tokens, which go on working. They may know these secrets.
    pub handed_over: Vec<token::Model>,
    /// How many of their votes on pending calls no longer count.
    pub votes_dropped: usize,
    pub allowances_ended: usize,
}

/// `heir` gets their AGENT tokens, and is by default the caller. Doing it again changes nothing more.
pub async fn offboard(caller: &Caller, id: UserId, heir: Option<UserId>) -> Result<Offboarded> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let user = users::lock_other(caller, &tx, id).await?;
    if heir == Some(id) {
        return Err(Error::invalid("hand_over_to", "must be somebody else"));
    }
    let user = user::Model { disabled: true, slack_user_id: None, updated_at: tx.now, ..user };
    db::update(&tx, &user).await?;
    sessions::end_all(&tx, id, None).await?;
    let withdrawn = consent::withdraw_users(&tx, &user).await?;

    let (mut revoked, mut handed_over) = (Vec::new(), Vec::new());
    let owned = token::Entity::find()
        .filter(token::Column::OwnerId.eq(id))
        .filter(token::Column::RevokedAt.is_null());
    for mut token in owned.order_by_asc(token::Column::Id).all(&tx).await? {
        if token.role != Role::Agent || token.expires_at.is_some_and(|end| end <= tx.now) {
            token.revoked_at = Some(tx.now);
            db::update(&tx, &token).await?;
            tx.record("revoked", &token);
            revoked.push(token);
        } else if heir.is_none() && caller.person.is_none() {
            // The preset admin token has nobody behind it, like the tokens that it makes.
            token.owner_id = None;
            db::update(&tx, &token).await?;
            tx.record("handed_over", &token);
            handed_over.push(token);
        } else {
            caller.require_scope(&tx, token.supervisor_id).await?;
            handed_over.push(tokens::hand_over_in(caller, &tx, token, ("hand_over_to", heir)).await?);
        }
    }

    tx.record("offboarded", &user);
    tx.commit().await?;
    Ok(Offboarded {
        user,
        revoked,
        handed_over,
        votes_dropped: withdrawn.votes,
        allowances_ended: withdrawn.allowances,
    })
}
