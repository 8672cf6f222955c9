//! Ranks candidates and roadmap tasks in one list, and records the reasons for each task's points.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use watchbill_entity::{
    TaskId, Timestamp,
    cycle::{Factor, Ranked, Reason},
    planning::Effort,
    task::{self, TaskStatus},
};

use super::{render::count, sensors::Evidence};
use crate::roadmaps::{
    items::GraphAnalysis,
    task_graph::{planning, revision},
};

pub fn points(reasons: &[Reason]) -> i32 {
    reasons.iter().map(|reason| reason.points).sum()
}

/// Ranks the approvable tasks, highest points first, but never before a task that they wait for. `reported` holds
/// the existing tasks that a sensor reported again, which earn extra points.
pub fn rank(
    analysis: &GraphAnalysis,
    evidence: &Evidence,
    reported: &HashSet<TaskId>,
    now: Timestamp,
) -> Vec<Ranked> {
    let approvable = analysis.approvable();
    let judge = |task: &task::Model| {
        let reasons = [
            Some(readiness(analysis, task)),
            Some(value(task)),
            leverage(analysis, task),
            Some(effort(task)),
        ];
        let again = reported
            .contains(&task.id)
            .then(|| reason(Factor::Signals, 5, "its sensor still reports it".to_owned()));
        let reasons = reasons
            .into_iter()
            .chain([staleness(task, now), open_alert(task, evidence), again])
            .flatten()
            .collect();
        Ranked { id: task.id, revision: revision(task), is_new: false, reasons }
    };
    let mut ranked: Vec<Ranked> =
        analysis.task_graph.planned().filter(|task| approvable.contains(&task.id)).map(judge).collect();
    ranked.sort_by_key(|item| (Reverse(points(&item.reasons)), item.id));
    after_prerequisites(analysis, ranked)
}

/// Keeps the order, except that no task comes before one that it waits for.
fn after_prerequisites(analysis: &GraphAnalysis, mut ranked: Vec<Ranked>) -> Vec<Ranked> {
    let mut earliest: HashMap<TaskId, (usize, usize)> =
        ranked.iter().enumerate().map(|(place, item)| (item.id, (place, 0))).collect();
    let graph = analysis.task_graph;
    for task in graph.in_dependency_order().iter().flatten().filter_map(|id| graph.tasks.get(id)) {
        let waits = task
            .depends_on
            .iter()
            .filter_map(|id| earliest.get(id))
            .map(|(place, depth)| (*place, depth + 1));
        if let Some(latest) = waits.chain(earliest.get(&task.id).copied()).max() {
            earliest.insert(task.id, latest);
        }
    }

    ranked.sort_by_key(|item| earliest.get(&item.id).copied());
    ranked
}

fn reason(factor: Factor, points: i32, text: String) -> Reason {
    Reason { factor, points, text }
}

fn readiness(analysis: &GraphAnalysis, task: &task::Model) -> Reason {
    let waits: Vec<_> =
        analysis.task_graph.prerequisites(task).filter(|it| it.status != TaskStatus::Completed).collect();
    let unapproved = waits.iter().filter(|it| it.status.is_unapproved()).count();
    let (points, text) = match (unapproved, waits.len()) {
        _ if !analysis.task_graph.has_eligible_agent(task) => (0, "no agent could take it".to_owned()),
        (_, 0) => (30, "ready".to_owned()),
        (0, waits) => (15, format!("waits for {} under way", count(waits, "task"))),
        (unapproved, _) => (5, format!("waits for {} of this set", count(unapproved, "task"))),
    };
    reason(Factor::Readiness, points, text)
}

fn value(task: &task::Model) -> Reason {
    let priority = task.priority;
    match &planning(task).score {
        Some(score) => {
            let text =
                format!("priority {priority}, and {} scores it {}: {}", score.by, score.value, score.reason);
            reason(Factor::Value, (priority + score.value) / 5, text)
        }
        None => reason(Factor::Value, priority * 2 / 5, format!("priority {priority}")),
    }
}

/// Awards points for the unfinished tasks that depend on this one.
fn leverage(analysis: &GraphAnalysis, task: &task::Model) -> Option<Reason> {
    let waiting = analysis.unblocks(task).len();
    let points = 4 * i32::try_from(waiting.min(3)).unwrap_or_default();
    (waiting > 0).then(|| reason(Factor::Value, points, format!("unblocks {}", count(waiting, "task"))))
}

fn effort(task: &task::Model) -> Reason {
    let effort = planning(task).effort;
    let points = match effort {
        Effort::Xs => 10,
        Effort::S => 8,
        Effort::M => 5,
        Effort::L => 2,
        Effort::Xl => 0,
    };
    reason(Factor::Effort, points, format!("effort {effort}"))
}

fn staleness(task: &task::Model, now: Timestamp) -> Option<Reason> {
    let days = usize::try_from(now.since(task.created_at).as_secs() / 86_400).unwrap_or_default();
    let points = i32::try_from(days.min(10)).unwrap_or_default();
    (days > 0).then(|| reason(Factor::Staleness, points, format!("has waited {}", count(days, "day"))))
}

fn open_alert(task: &task::Model, evidence: &Evidence) -> Option<Reason> {
    let open =
        evidence.alerts.iter().filter(|alert| alert.is_open && planning(task).tags.contains(&alert.name));
    let worst = open.max_by_key(|alert| alert.severity)?;
    let text = format!("the {} alert {} is open", worst.severity, worst.name);
    Some(reason(Factor::Signals, 5 * (worst.severity as i32 + 1), text))
}
