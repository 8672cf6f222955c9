//! Whether an intervention worked, and what that does to its policy's score.

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select,
    sea_query::LockType,
};
use watchbill_entity::{
    Timestamp, approval, event,
    intervention::{self, InterventionStatus, Verification},
    policy::{self, PolicyType},
};
use watchbill_policy::Truth;

use super::adjust::Adjust;
use crate::{
    db::{self, Tx},
    error::{Error, Result},
    fleet::supervisors::Settings,
    interventions::{self, Concluded},
    jobs,
    journal::{self, Found},
    policies,
};

pub async fn verify(tx: &Tx, job: Concluded) -> Result<()> {
    let intervention: intervention::Model = db::get(tx, job.id).await?;
    let (Some(policy_id), Some(version), Some(ended_at)) =
        (intervention.policy_id, intervention.policy_version, intervention.completed_at)
    else {
        return Ok(());
    };
    let verification = match (intervention.status, intervention.approval_id) {
        (InterventionStatus::Completed, _) => {
            let settle =
                policies::compile_stored(&policies::source_at(tx, policy_id, version).await?)?.settle;
            if tx.now < ended_at + settle {
                return jobs::enqueue(tx, job, ended_at + settle).await;
            }
            observe(tx, &intervention, job.after_number, ended_at + settle).await?
        }
        (InterventionStatus::Rejected, Some(id)) if db::get::<approval::Model>(tx, id).await?.expired => {
            Verification::Unobserved
        }
        (InterventionStatus::Rejected, _) => Verification::Rejected,
        _ => Verification::Failed,
    };

    let (_, mut intervention) = interventions::lock(tx, job.id).await?;
    let policy = policy::Entity::find_by_id(policy_id).lock(LockType::NoKeyUpdate).one(tx).await?;
    let mut policy = policy.ok_or_else(|| Error::internal("an intervention's policy is missing"))?;
    if verification != Verification::Unobserved {
        let (rate, success) = (
            Settings::of(tx, intervention.supervisor_id).await?.policy_learning_rate,
            verification == Verification::Cleared,
        );
        policy.effectiveness_score =
            (rate * f64::from(u8::from(success)) + (1.0 - rate) * policy.effectiveness_score).min(1.0);
        policy.total_evaluations += 1;
        policy.successful_evaluations += i32::from(success);
        db::update(tx, &policy).await?;
        if policy.policy_type == PolicyType::Learning {
            jobs::enqueue_once(tx, Adjust { policy_id }, tx.now).await?;
        }
    }
    intervention.verification = Some(verification);
    intervention.effectiveness_after = Some(policy.effectiveness_score);
    (intervention.verified_at, intervention.updated_at) = (Some(tx.now), tx.now);
    db::update(tx, &intervention).await?;
    tx.record("verified", &intervention);
    Ok(())
}

/// What the policy said, up to `until`, about the agent that had set it off.
async fn observe(
    tx: &Tx,
    intervention: &intervention::Model,
    after_number: i64,
    until: Timestamp,
) -> Result<Verification> {
    if recurrence(tx, intervention, after_number).await?.is_some_and(|event| event.received_at <= until) {
        return Ok(Verification::CameBack);
    }
    let (Some((agent_id, number)), Some(calm)) = (
        intervention.event_agent_id.zip(intervention.event_number),
        since(intervention, after_number, Truth::False),
    ) else {
        return Ok(Verification::Unobserved);
    };
    // That a heartbeat does not match says nothing about a trigger that was a failed call.
    let Some(trigger) = journal::numbered(tx, agent_id, number).await? else {
        return Ok(Verification::Unobserved);
    };
    let calm = calm.filter(event::Column::Kind.eq(trigger.kind)).filter(event::Column::ReceivedAt.lte(until));
    Ok(if calm.one(tx).await?.is_some() { Verification::Cleared } else { Verification::Unobserved })
}

/// The first event that the policy matched again once the intervention had completed.
pub(super) async fn recurrence(
    db: &impl ConnectionTrait,
    intervention: &intervention::Model,
    after_number: i64,
) -> Result<Option<event::Model>> {
    let Some(matches) = since(intervention, after_number, Truth::True) else { return Ok(None) };
    Ok(matches.order_by_asc(event::Column::Number).one(db).await?)
}

fn since(
    intervention: &intervention::Model,
    after_number: i64,
    result: Truth,
) -> Option<Select<event::Entity>> {
    let policy_id = intervention.policy_id?;
    let later = journal::of_agent(intervention.event_agent_id?)
        .filter(event::Column::Number.gt(after_number))
        .filter(event::Column::At.gte(intervention.completed_at?));
    Some(later.filter(journal::judged_by(policy_id)).filter(Found(policy_id).result(result)))
}
