//! A LEARNING policy moving one of its variables.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id,
    intervention::{self, Verification},
    policy,
    proposal::{self, ProposalStatus},
};
use watchbill_policy::{Candidate, Lesson, OUTCOMES_CONSIDERED, Policy, Truth};

use super::verify;
use crate::{
    app::App,
    db::{self, Lock},
    error::Result,
    feed::Actor,
    jobs::Job,
    journal,
    policies::{self, Draft, proposals::Change},
    replay::Backtests,
};

/// The policy has a new outcome to learn from.
#[derive(Serialize, Deserialize)]
pub struct Adjust {
    pub policy_id: Id,
}

impl Job for Adjust {
    const KIND: &'static str = "adjust_policy";
}

pub async fn adjust(app: App, backtests: Backtests, job: Adjust) -> Result<()> {
    let stored: policy::Model = db::get(&app.db, job.policy_id).await?;
    let policy = policies::compile_stored(&stored.source)?;
    let Some(learning) = policy.learning.as_ref().filter(|_| stored.is_active) else { return Ok(()) };
    let latest = latest_proposal(&app.db, stored.id).await?;
    if latest.as_ref().is_some_and(|latest| latest.status == ProposalStatus::Pending) {
        return Ok(());
    }
    let outcomes = outcomes(&app, &stored, latest.as_ref()).await?;
    if Lesson::false_alarms(outcomes.iter().map(|(lesson, _)| *lesson)) < learning.min_outcomes as usize {
        return Ok(());
    }
    let candidates = Candidate::all(&policy, &stored.source);
    let lessons = lessons(&app, &policy, &candidates, outcomes).await?;
    let Some((chosen, avoided)) = Candidate::choose(candidates, &lessons, learning.min_outcomes) else {
        return Ok(());
    };

    let summary = format!(
        "Move {} from {} to {}. That avoids {avoided} interventions that were rejected or did not help, and none that helped.",
        chosen.variable, policy.variables[&chosen.variable], chosen.value
    );
    let draft = Draft { source: chosen.source, policy: chosen.policy };
    let backtest = super::backtest(&app, &backtests, &draft, Some(&stored), None).await?;

    let tx = app.begin(Actor::policy(stored.id, &stored.name), Lock::Exclusive).await?;
    let base: policy::Model = db::get(&tx, stored.id).await?;
    // Somebody else was first, or this job has run before.
    if base.version != stored.version || latest_proposal(&tx, stored.id).await? != latest {
        return Ok(());
    }
    let change = Change { draft, base: Some(base), home: None, summary, backtest };
    if learning.automatic {
        change.apply(&tx).await?;
    } else {
        change.ask(&tx).await?;
    }
    tx.commit().await
}

async fn latest_proposal(
    db: &impl sea_orm::ConnectionTrait,
    policy_id: Id,
) -> Result<Option<proposal::Model>> {
    let proposals = proposal::Entity::find().filter(proposal::Column::PolicyId.eq(policy_id));
    Ok(proposals.order_by_desc(proposal::Column::Id).one(db).await?)
}

/// What helped counts from any version. A false alarm counts once, so that a change which was
/// rejected or rolled back does not come again without new evidence.
async fn outcomes(
    app: &App,
    policy: &policy::Model,
    latest: Option<&proposal::Model>,
) -> Result<Vec<(Lesson, intervention::Model)>> {
    use intervention::Column;
    let verified = |wanted: &[Verification]| {
        intervention::Entity::find()
            .filter(Column::PolicyId.eq(policy.id))
            .filter(Column::VerifiedAt.is_not_null())
            .filter(Column::Verification.is_in(wanted.iter().copied()))
            .order_by_desc(Column::VerifiedAt)
            .limit(OUTCOMES_CONSIDERED)
    };
    let helped = verified(&[Verification::Cleared]).all(&app.db).await?;
    let mut false_alarms = verified(&[Verification::Rejected, Verification::CameBack]).all(&app.db).await?;
    false_alarms.retain(|each| {
        each.policy_version == Some(policy.version)
            && latest.is_none_or(|latest| each.verified_at > Some(latest.created_at))
    });
    let lesson = |each: &intervention::Model| match each.verification {
        Some(Verification::Cleared) => Lesson::Helped,
        Some(Verification::Rejected) => Lesson::Rejected,
        _ => Lesson::CameBack,
    };
    Ok(helped.into_iter().chain(false_alarms).map(|each| (lesson(&each), each)).collect())
}

/// Judges each outcome again by each candidate.
async fn lessons(
    app: &App,
    policy: &Policy,
    candidates: &[Candidate],
    mut outcomes: Vec<(Lesson, intervention::Model)>,
) -> Result<Vec<(Lesson, Vec<bool>)>> {
    let versions: Vec<&Policy> =
        [policy].into_iter().chain(candidates.iter().map(|each| &each.policy)).collect();
    // One event may have started several interventions, and counts as having helped if any did.
    outcomes
        .sort_by_key(|(lesson, each)| (each.event_agent_id, each.event_number, *lesson != Lesson::Helped));
    outcomes.dedup_by_key(|(_, each)| (each.event_agent_id, each.event_number));
    let mut lessons = Vec::new();
    for (lesson, intervention) in outcomes {
        let Some((agent_id, number)) = intervention.event_agent_id.zip(intervention.event_number) else {
            continue;
        };
        let Some(trigger) = journal::numbered(&app.db, agent_id, number).await? else { continue };
        // A real fault may have been cured down to a level that a low threshold still matches. So
        // what came back is avoided as soon as either it or its trigger is.
        let recurrence = match lesson {
            Lesson::CameBack => verify::recurrence(&app.db, &intervention, number).await?,
            _ => None,
        };
        let mut repeats = vec![true; versions.len()];
        for event in [trigger].into_iter().chain(recurrence) {
            let (history, record) = journal::revisit(&app.db, event, versions.clone()).await?;
            for (repeats, version) in repeats.iter_mut().zip(&versions) {
                *repeats &= version.evaluate_record(&history, &record).result == Truth::True;
            }
        }
        // What the present version does not match, no change can lose or avoid.
        if repeats.remove(0) {
            lessons.push((lesson, repeats));
        }
    }
    Ok(lessons)
}
