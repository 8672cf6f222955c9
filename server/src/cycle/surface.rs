//! From the sensors' reports to a cycle's outcome: deduplicating, and ranking what is left.

use std::collections::HashSet;

use sea_orm::ConnectionTrait;
use watchbill_entity::{
    Id, JsonText, Timestamp,
    cycle::{self, Degraded, Outcome, SensorTally},
    planning::Ruling,
    task::TaskStatus,
};
use watchbill_policy::clip;

use super::{
    Options, fingerprint, rank,
    sensors::{Inputs, Report},
};
use crate::{
    error::Result,
    roadmaps::{
        board::{Board, planning, planning_mut},
        candidates::{self, Fate, MAX_AT_ONCE},
        draft::Draft,
        items::{Survey, is_deferred},
    },
    validate,
};

const FAULTS_NAMED: usize = 3;

/// New tasks, each with what to call it in a fault.
type Added = Vec<(Id, String)>;

/// The deferred tasks whose date has come.
pub fn due(board: &Board, now: Timestamp) -> impl Iterator<Item = Id> {
    let is_due = move |task| is_deferred(task) && planning(task).deferred_until <= Some(now);
    board.planned().filter(move |task| is_due(task)).map(|task| task.id)
}

/// Puts the outcome in `row`, and says whether it is a new one.
pub async fn conclude(
    db: &impl ConnectionTrait,
    draft: &mut Draft,
    row: &mut cycle::Model,
    inputs: &Inputs,
    reports: Option<Vec<Report>>,
    options: Options,
) -> Result<bool> {
    let Some(mut reports) = reports else { return Ok(false) };
    let (sensors, reported) = deduplicate(db, draft, &mut reports).await?;
    let degraded: Vec<Degraded> = reports.into_iter().filter_map(degradation).collect();
    let returned: Vec<Id> = due(&draft.board, draft.now).collect();
    for id in &returned {
        let planning = planning_mut(draft.edit(*id)?);
        (planning.deferred_until, planning.surfaced_to) = (None, Vec::new());
    }

    let mut ranked = rank::rank(&Survey::of(&draft.board), &inputs.evidence, &reported, draft.now);
    for item in &mut ranked {
        let now = draft.now;
        let task = draft.edit(item.id)?;
        let (is_candidate, planning) = (task.status == TaskStatus::Candidate, planning_mut(task));
        let is_back = planning.standing.as_ref().is_some_and(|standing| standing.ruling == Ruling::Defer);
        item.is_new = (is_candidate || is_back) && !planning.surfaced_to.contains(&row.id);
        if item.is_new {
            planning.surfaced_at = Some(now);
            planning.surfaced_to.push(row.id);
        }
    }
    let fingerprint = fingerprint::of(inputs, &draft.board);
    let has_news = ranked.iter().any(|item| item.is_new) || sensors.iter().any(|sensor| sensor.new > 0);
    let is_same =
        |earlier: &Outcome| fingerprint::holds(earlier, inputs, &draft.board) && earlier.degraded == degraded;
    (row.failure, row.culprit) = (None, None);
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

/// Adds what is new. Gives each sensor's tally, and the known tasks that a sensor reports again.
async fn deduplicate(
    db: &impl ConnectionTrait,
    draft: &mut Draft,
    reports: &mut [Report],
) -> Result<(Vec<SensorTally>, HashSet<Id>)> {
    let nearby = candidates::keys_nearby(db, draft.board.supervisor_id).await?;
    let (mut fates, mut reported) = (Vec::new(), HashSet::new());
    for report in reports.iter_mut() {
        let (mut new, mut suppressed) = (Vec::new(), 0);
        for candidate in std::mem::take(&mut report.candidates) {
            if new.len() == MAX_AT_ONCE && draft.keyed(&candidate.key()).next().is_none() {
                report.faults.push(format!(
                    "it has more than {MAX_AT_ONCE} new candidates, and the next cycle takes more"
                ));
                break;
            }
            let place = format!("`{}`", clip(&candidate.title, 60));
            match candidates::offer(draft, &nearby, candidate, true) {
                Ok(Fate::New(id)) => new.push((id, place)),
                Ok(Fate::Suppressed(known)) => {
                    reported.extend(known);
                    suppressed += 1;
                }
                Err(error) => report.faults.push(error.at(&place).message),
            }
        }
        fates.push((new, suppressed));
    }

    let discarded = draft.link_what_fits(db).await?;
    let tally = |(report, (added, suppressed)): (&mut Report, (Added, u32))| {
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
    let tallies = reports.iter_mut().zip(fates).map(tally).collect();
    Ok((tallies, reported))
}

fn degradation(Report { name, mut faults, .. }: Report) -> Option<Degraded> {
    let more = faults.len().saturating_sub(FAULTS_NAMED);
    faults.truncate(FAULTS_NAMED);
    faults.extend((more > 0).then(|| format!("and {more} more")));
    (!faults.is_empty()).then(|| Degraded { name, cause: validate::remark(&faults.join("; ")) })
}
