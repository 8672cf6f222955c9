//! Takes back the votes and allowances of somebody who may no longer give them.

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter};
use watchbill_base::{db, db::Tx, error::Result, feed::Actor};
use watchbill_entity::{approval, approval::ApprovalStatus, token, user};

#[derive(Default)]
pub(super) struct Withdrawn {
    pub votes: usize,
    pub allowances: usize,
}

/// Whether there may be a call that the user could approve before this change, and cannot now.
pub(super) fn is_narrowed(before: &user::Model, after: &user::Model) -> bool {
    after.is_shut_out()
        || (before.role != after.role && after.role != user::Role::Admin)
        || after.supervisor_id.is_some_and(|scope| Some(scope) != before.supervisor_id)
        || before.groups.iter().any(|group| !after.groups.contains(group))
}

/// Covers what they gave through their tokens too. `tx` must be exclusive.
pub(super) async fn withdraw_users(tx: &Tx, user: &user::Model) -> Result<Withdrawn> {
    use token::Column::{CanApprove, OwnerId, RevokedAt};
    let tokens = token::Entity::find().filter(OwnerId.eq(user.id)).filter(CanApprove.eq(true));
    let tokens = tokens.filter(RevokedAt.is_null()).all(tx).await?;
    let names = tokens.iter().map(|token| Actor::token(token).label).chain([user.username.clone()]);
    withdraw(tx, &Vec::from_iter(names)).await
}

/// `tx` must be exclusive.
pub(super) async fn withdraw_tokens(tx: &Tx, token: &token::Model) -> Result<Withdrawn> {
    if token.can_approve {
        withdraw(tx, &[Actor::token(token).label]).await
    } else {
        Ok(Withdrawn::default())
    }
}

async fn withdraw(tx: &Tx, names: &[String]) -> Result<Withdrawn> {
    let is_open = Condition::any()
        .add(approval::Column::Status.eq(ApprovalStatus::Pending))
        .add(approval::Column::AllowsUntil.gt(tx.now));
    let mut withdrawn = Withdrawn::default();
    for mut approval in approval::Entity::find().filter(is_open).all(tx).await? {
        let Some(call) = approval.held_call.as_deref_mut() else { continue };
        let action = match &mut call.allowance {
            Some(allowance) if allowance.granted_by.iter().any(|name| names.contains(name)) => {
                (allowance.ended_by, approval.allows_until) = (Some(tx.actor.label.clone()), None);
                withdrawn.allowances += 1;
                "allowance_ended"
            }
            None if call.votes.iter().any(|vote| names.contains(&vote.by)) => {
                withdrawn.votes += call.votes.extract_if(.., |vote| names.contains(&vote.by)).count();
                "vote_dropped"
            }
            _ => continue,
        };
        db::update(tx, &approval).await?;
        tx.record(action, &approval);
    }
    Ok(withdrawn)
}
