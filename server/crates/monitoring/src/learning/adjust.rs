//! Adjusts one variable of a LEARNING policy, based on the outcomes of its interventions.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    app::App,
    db::{self, Lock},
    error::Result,
    feed::Actor,
    jobs::{Job, JobKind},
};
use watchbill_entity::{
    PolicyId,
    intervention::{self, Verification},
    policy,
    proposal::{self, ProposalStatus},
};
use watchbill_pipeline::event_store;
use watchbill_policy::{OUTCOMES_CONSIDERED, PastOutcome, Policy, Truth, TuningCandidate};
use watchbill_supervision::policies::{self, Draft, proposals::ProposedChange};

use super::verify;
use crate::replay::Backtests;

/// A job queued when the policy has a new outcome to learn from.
#[derive(Serialize, Deserialize)]
pub struct AdjustPolicy {
    pub policy_id: PolicyId,
}

impl Job for AdjustPolicy {
    const KIND: JobKind = JobKind::AdjustPolicy;
}

pub async fn adjust(app: App, backtests: Backtests, job: AdjustPolicy) -> Result<()> {
    let stored: policy::Model = db::get(&app.db, job.policy_id).await?;
    let policy = policies::compile_stored(&stored.source)?;
    let Some(learning) = policy.learning.as_ref().filter(|_| stored.is_active) else { return Ok(()) };
    let latest = latest_proposal(&app.db, stored.id).await?;
    if latest.as_ref().is_some_and(|latest| latest.status == ProposalStatus::Pending) {
        return Ok(());
    }
    let outcomes = outcomes(&app, &stored, latest.as_ref()).await?;
    if PastOutcome::false_alarms(outcomes.iter().map(|(past_outcome, _)| *past_outcome))
        < learning.min_outcomes as usize
    {
        return Ok(());
    }
    let candidates = TuningCandidate::all(&policy, &stored.source);
    let past_outcomes = past_outcomes(&app, &policy, &candidates, outcomes).await?;
    let Some((chosen, avoided)) = TuningCandidate::choose(candidates, &past_outcomes, learning.min_outcomes)
    else {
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
    // The policy or its proposals changed meanwhile, by someone else or by an earlier run of this job.
    if base.version != stored.version || latest_proposal(&tx, stored.id).await? != latest {
        return Ok(());
    }
    let change = ProposedChange { draft, base: Some(base), home: None, summary, backtest };
    if learning.automatic {
        change.apply(&tx).await?;
    } else {
        change.ask(&tx).await?;
    }
    tx.commit().await
}

async fn latest_proposal(
    db: &impl sea_orm::ConnectionTrait,
    policy_id: PolicyId,
) -> Result<Option<proposal::Model>> {
    let proposals = proposal::Entity::find().filter(proposal::Column::PolicyId.eq(policy_id));
    Ok(proposals.order_by_desc(proposal::Column::Id).one(db).await?)
}

/// Loads the verified interventions to learn from. Those that helped count from any policy version. A false alarm
/// counts only once, so that a change that was rejected or rolled back is not proposed again without new evidence.
async fn outcomes(
    app: &App,
    policy: &policy::Model,
    latest: Option<&proposal::Model>,
) -> Result<Vec<(PastOutcome, intervention::Model)>> {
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
    let past_outcome = |each: &intervention::Model| match each.verification {
        Some(Verification::Cleared) => PastOutcome::Helped,
        Some(Verification::Rejected) => PastOutcome::Rejected,
        _ => PastOutcome::CameBack,
    };
    Ok(helped.into_iter().chain(false_alarms).map(|each| (past_outcome(&each), each)).collect())
}

/// For each outcome, finds which candidates would still have started the intervention.
async fn past_outcomes(
    app: &App,
    policy: &Policy,
    candidates: &[TuningCandidate],
    mut outcomes: Vec<(PastOutcome, intervention::Model)>,
) -> Result<Vec<(PastOutcome, Vec<bool>)>> {
    let versions: Vec<&Policy> =
        [policy].into_iter().chain(candidates.iter().map(|each| &each.policy)).collect();
    // One event may have started several interventions, and counts as having helped if any did.
    outcomes.sort_by_key(|(past_outcome, each)| {
        (each.event_agent_id, each.event_number, *past_outcome != PastOutcome::Helped)
    });
    outcomes.dedup_by_key(|(_, each)| (each.event_agent_id, each.event_number));
    let mut past_outcomes = Vec::new();
    for (past_outcome, intervention) in outcomes {
        let Some((agent_id, number)) = intervention.event_agent_id.zip(intervention.event_number) else {
            continue;
        };
        let Some(trigger) = event_store::find_by_number(&app.db, agent_id, number).await? else { continue };
        // An intervention may have reduced a real fault to a level that a low threshold still matches. So a
        // candidate avoids a recurring outcome if it fails to match either the trigger or the recurrence.
        let recurrence = match past_outcome {
            PastOutcome::CameBack => verify::recurrence(&app.db, &intervention, number).await?,
            _ => None,
        };
        let mut repeats = vec![true; versions.len()];
        for event in [trigger].into_iter().chain(recurrence) {
            let (history, record) = event_store::load_with_history(&app.db, event, versions.clone()).await?;
            let mut conversation = None;
            if versions.iter().any(|version| version.reads_conversation) {
                conversation =
                    watchbill_pipeline::conversations::read::at(&app.db, agent_id, &record).await?;
            }
            for (repeats, version) in repeats.iter_mut().zip(&versions) {
                *repeats &=
                    version.evaluate_record(&history, conversation.as_ref(), &record).result == Truth::True;
            }
        }
        // Skip outcomes that the current version does not match, since no change can lose or avoid them.
        if repeats.remove(0) {
            past_outcomes.push((past_outcome, repeats));
        }
    }
    Ok(past_outcomes)
}
