//! A hash of everything that a cycle reads, used to skip a cycle when nothing has changed. It leaves out the time
//! and whatever a cycle itself writes, or it would differ on every run.

use std::collections::BTreeSet;

use serde_json::json;
use watchbill_entity::{
    cycle::Outcome,
    task::{self, TaskStatus},
};
use watchbill_policy::Digest;
use watchbill_supervision::tasks::eligible_agents::EligibleAgent;

use super::sensors::SensorInputs;
use crate::roadmaps::{
    items::GraphAnalysis,
    task_graph::{TaskGraph, planning, revision},
};

/// Whether the task is a sensor's candidate that nobody has ruled on or scored. Such a task is the cycle's own
/// output, and so does not count as an input.
pub fn is_untouched_candidate(task: &task::Model) -> bool {
    let planning = planning(task);
    planning.sensed
        && task.status == TaskStatus::Candidate
        && planning.standing.is_none()
        && planning.score.is_none()
}

pub fn of(inputs: &SensorInputs, task_graph: &TaskGraph) -> String {
    let plan = task_graph.tasks.values().filter(|task| !is_untouched_candidate(task)).map(|task| {
        let planning = planning(task);
        let worth = (task.priority, planning.effort, &planning.tags, &planning.score);
        json!([task.id, task.roadmap_id, task.status, revision(task), worth, planning.standing])
    });
    let agents: BTreeSet<_> = task_graph.eligible_agents.iter().map(EligibleAgent::kind).collect();
    Digest::of(&json!([inputs, agents, plan.collect::<Vec<_>>()])).to_string()
}

/// Whether a new cycle would reach the same outcome as `earlier`. The approvable tasks are compared too, since the
/// cycles of other supervisors may have added candidates that the fingerprint leaves out.
pub fn is_still_valid(earlier: &Outcome, inputs: &SensorInputs, task_graph: &TaskGraph) -> bool {
    earlier.fingerprint == of(inputs, task_graph)
        && GraphAnalysis::of(task_graph).approvable() == earlier.ranked.iter().map(|item| item.id).collect()
}
