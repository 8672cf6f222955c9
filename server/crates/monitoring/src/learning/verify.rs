//! Verifies whether an intervention worked, and updates its policy's effectiveness score.

use sea_orm::{ConnectionTrait, EntityTrait, QuerySelect, sea_query::LockType};
use watchbill_base::{
    app::App,
    db::{self, Db, Lock},
    error::{Error, Result},
    feed::Actor,
    jobs,
};
use watchbill_entity::{
    Timestamp, approval, event,
    intervention::{self, InterventionStatus, Verification},
    policy::{self, PolicyType},
};
use watchbill_fleet::supervisors::Settings;
use watchbill_pipeline::event_store::{self, Events};
use watchbill_policy::Truth;
use watchbill_supervision::{
    interventions::{self, InterventionConcluded},
    policies,
};

use super::adjust::AdjustPolicy;

/// Reads the agent's events before it takes the writer, since there may be many.
pub async fn verify(app: App, job: InterventionConcluded) -> Result<()> {
    let begin = || app.begin(Actor::system(), Lock::Grouped);
    let intervention: intervention::Model = db::get(&app.db, job.id).await?;
    let (Some(policy_id), Some(version), Some(ended_at)) =
        (intervention.policy_id, intervention.policy_version, intervention.completed_at)
    else {
        return Ok(());
    };
    let verification = match (intervention.status, intervention.approval_id) {
        (InterventionStatus::Completed, _) => {
            let settle =
                policies::compile_stored(&policies::source_at(&app.db, policy_id, version).await?)?.settle;
            if app.clock.now() < ended_at + settle {
                let tx = begin().await?;
                jobs::enqueue(&tx, job, ended_at + settle).await?;
                return tx.commit().await;
            }
            observe(&app.db, &intervention, job.after_number, ended_at + settle).await?
        }
        (InterventionStatus::Rejected, Some(id))
            if db::get::<approval::Model>(&app.db, id).await?.expired =>
        {
            Verification::Unobserved
        }
        (InterventionStatus::Rejected, _) => Verification::Rejected,
        _ => Verification::Failed,
    };

    let tx = begin().await?;
    let (_, mut intervention) = interventions::lock(&tx, job.id).await?;
    // The job may run more than once.
    if intervention.verified_at.is_some() {
        return Ok(());
    }
    let policy = policy::Entity::find_by_id(policy_id).lock(LockType::NoKeyUpdate).one(&tx).await?;
    let mut policy = policy.ok_or_else(|| Error::internal("an intervention's policy is missing"))?;
    if verification != Verification::Unobserved {
        let rate = Settings::of(&tx, intervention.supervisor_id).await?.policy_learning_rate;
        let success = verification == Verification::Cleared;
        policy.effectiveness_score =
            (rate * f64::from(u8::from(success)) + (1.0 - rate) * policy.effectiveness_score).min(1.0);
        policy.total_evaluations += 1;
        policy.successful_evaluations += i32::from(success);
        db::update(&tx, &policy).await?;
        if policy.policy_type == PolicyType::Learning {
            jobs::enqueue_once(&tx, AdjustPolicy { policy_id }, tx.now).await?;
        }
    }
    intervention.verification = Some(verification);
    intervention.effectiveness_after = Some(policy.effectiveness_score);
    intervention.verified_at = Some(tx.now);
    intervention.updated_at = tx.now;
    db::update(&tx, &intervention).await?;
    tx.record("verified", &intervention);
    tx.commit().await
}

/// Classifies a completed intervention by the policy's results, up to `until`, on later events of the agent that
/// triggered it.
async fn observe(
    db: &Db,
    intervention: &intervention::Model,
    after_number: i64,
    until: Timestamp,
) -> Result<Verification> {
    if recurrence(db, intervention, after_number).await?.is_some_and(|event| event.received_at <= until) {
        return Ok(Verification::CameBack);
    }
    let (Some((agent_id, number)), Some(calm)) = (
        intervention.event_agent_id.zip(intervention.event_number),
        later_events_with_result(intervention, after_number, Truth::False),
    ) else {
        return Ok(Verification::Unobserved);
    };
    // Only events of the trigger's kind count: a heartbeat that does not match says nothing about a failed call.
    let Some(trigger) = event_store::find_by_number(db, agent_id, number).await? else {
        return Ok(Verification::Unobserved);
    };
    let calm = calm.of_kinds([trigger.kind]).received(..=until);
    Ok(if calm.has_at_least(db, 1).await? { Verification::Cleared } else { Verification::Unobserved })
}

/// The first event that the policy matched again once the intervention had completed.
pub(super) async fn recurrence(
    db: &impl ConnectionTrait,
    intervention: &intervention::Model,
    after_number: i64,
) -> Result<Option<event::Model>> {
    let Some(matches) = later_events_with_result(intervention, after_number, Truth::True) else {
        return Ok(None);
    };
    matches.oldest_first().first(db).await
}

fn later_events_with_result(
    intervention: &intervention::Model,
    after_number: i64,
    result: Truth,
) -> Option<Events> {
    let policy_id = intervention.policy_id?;
    let later = Events::of_agent(intervention.event_agent_id?)
        .numbers(after_number + 1..)
        .happened(intervention.completed_at?..);
    Some(later.judged_by(policy_id).with_result(policy_id, result))
}
