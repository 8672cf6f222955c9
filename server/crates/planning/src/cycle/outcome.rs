//! Turns the sensors' reports into a cycle's outcome: drops duplicate candidates, and ranks the tasks that could be
//! approved.

use std::collections::HashSet;

use sea_orm::ConnectionTrait;
use watchbill_base::{error::Result, validate};
use watchbill_entity::{
    Id, JsonText, TaskId, Timestamp,
    cycle::{self, Degraded, Outcome, SensorTally},
    planning::Ruling,
    task::TaskStatus,
};
use watchbill_policy::clip;

use super::{
    Options, fingerprint, rank,
    sensors::{SensorInputs, SensorReport},
};
use crate::roadmaps::{
    candidates::{self, MAX_CANDIDATES_AT_ONCE, OfferResult},
    draft::Draft,
    items::{GraphAnalysis, is_deferred},
    task_graph::{TaskGraph, planning, planning_mut},
};

const MAX_FAULTS_LISTED: usize = 3;

/// The ids of new tasks, each with the label that error messages use for it.
type AddedTasks = Vec<(TaskId, String)>;

/// The deferred tasks whose deferral has run out.
pub fn expired_deferrals(task_graph: &TaskGraph, now: Timestamp) -> impl Iterator<Item = TaskId> {
    let is_due = move |task| is_deferred(task) && planning(task).deferred_until <= Some(now);
    task_graph.planned().filter(move |task| is_due(task)).map(|task| task.id)
}

/// Adds the reported candidates to `draft`, ranks the tasks, and puts the outcome in `row`. Returns false if the
/// previous outcome was kept.
pub async fn update_outcome(
    db: &impl ConnectionTrait,
    draft: &mut Draft,
    row: &mut cycle::Model,
    inputs: &SensorInputs,
    reports: Option<Vec<SensorReport>>,
    options: Options,
) -> Result<bool> {
    let Some(mut reports) = reports else { return Ok(false) };
    let (sensors, reported) = deduplicate(db, draft, &mut reports).await?;
    let degraded: Vec<Degraded> = reports.into_iter().filter_map(degradation).collect();
    let returned: Vec<TaskId> = expired_deferrals(&draft.task_graph, draft.now).collect();
    for id in &returned {
        let planning = planning_mut(draft.edit(*id)?);
        planning.deferred_until = None;
        planning.surfaced_to = Vec::new();
    }

    let mut ranked =
        rank::rank(&GraphAnalysis::of(&draft.task_graph), &inputs.evidence, &reported, draft.now);
    for item in &mut ranked {
        let now = draft.now;
        let task = draft.edit(item.id)?;
        let is_candidate = task.status == TaskStatus::Candidate;
        let planning = planning_mut(task);
        let is_back = planning.standing.as_ref().is_some_and(|standing| standing.ruling == Ruling::Defer);
        item.is_new = (is_candidate || is_back) && !planning.surfaced_to.contains(&row.id);
        if item.is_new {
            planning.surfaced_at = Some(now);
            planning.surfaced_to.push(row.id);
        }
    }
    let fingerprint = fingerprint::of(inputs, &draft.task_graph);
    let has_news = ranked.iter().any(|item| item.is_new) || sensors.iter().any(|sensor| sensor.new > 0);
    let is_same = |earlier: &Outcome| {
        fingerprint::is_still_valid(earlier, inputs, &draft.task_graph) && earlier.degraded == degraded
    };
    row.failure = None;
    row.culprit = None;
    if !options.force && !has_news && row.outcome.as_deref().is_some_and(is_same) {
        return Ok(false);
    }
    row.outcome = Some(JsonText(Outcome {
        id: Id::generate(),
        at: draft.now,
        by: draft.by.clone(),
        fingerprint,
        ranked,
        sensors,
        degraded,
        approval_id: None,
    }));
    Ok(true)
}

/// Adds the candidates that are new to `draft`. Returns each sensor's tally, and the ids of existing tasks that a
/// sensor reported again.
async fn deduplicate(
    db: &impl ConnectionTrait,
    draft: &mut Draft,
    reports: &mut [SensorReport],
) -> Result<(Vec<SensorTally>, HashSet<TaskId>)> {
    let nearby = candidates::related_supervisor_keys(db, draft.task_graph.supervisor_id).await?;
    let mut offer_results = Vec::new();
    let mut reported = HashSet::new();
    for report in reports.iter_mut() {
        let mut new = Vec::new();
        let mut suppressed = 0;
        for candidate in std::mem::take(&mut report.candidates) {
            if new.len() == MAX_CANDIDATES_AT_ONCE && draft.tasks_with_key(&candidate.key()).next().is_none()
            {
                report.faults.push(format!(
                    "it has more than {MAX_CANDIDATES_AT_ONCE} new candidates, and the next cycle takes more"
                ));
                break;
            }
            let place = format!("`{}`", clip(&candidate.title, 60));
            match candidates::offer(draft, &nearby, candidate, true) {
                Ok(OfferResult::New(id)) => new.push((id, place)),
                Ok(OfferResult::Suppressed(known)) => {
                    reported.extend(known);
                    suppressed += 1;
                }
                Err(error) => report.faults.push(error.at(&place).message),
            }
        }
        offer_results.push((new, suppressed));
    }

    let discarded = draft.link_discarding_invalid(db).await?;
    let tally = |(report, (added, suppressed)): (&mut SensorReport, (AddedTasks, u32))| {
        let mut new = 0;
        for (id, place) in added {
            reported.remove(&id);
            match discarded.iter().find(|(at_fault, _)| *at_fault == id) {
                Some((_, error)) => report.faults.push(error.clone().at(&place).message),
                None => new += 1,
            }
        }
        SensorTally { name: report.name.clone(), new, suppressed, from_last_report: report.from_last_report }
    };
    let tallies = reports.iter_mut().zip(offer_results).map(tally).collect();
    Ok((tallies, reported))
}

/// Summarises a sensor's faults for the digest, or returns `None` if it had none.
fn degradation(SensorReport { name, mut faults, .. }: SensorReport) -> Option<Degraded> {
    let more = faults.len().saturating_sub(MAX_FAULTS_LISTED);
    faults.truncate(MAX_FAULTS_LISTED);
    faults.extend((more > 0).then(|| format!("and {more} more")));
    (!faults.is_empty()).then(|| Degraded { name, cause: validate::storable_text(&faults.join("; ")) })
}
