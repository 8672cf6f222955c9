//! A digest of everything that a cycle reads. No clock goes into it, and nothing that a cycle writes.

use std::collections::BTreeSet;

use serde_json::json;
use watchbill_entity::{
    cycle::Outcome,
    task::{self, TaskStatus},
};
use watchbill_policy::Digest;

use super::sensors::Inputs;
use crate::{
    roadmaps::{
        board::{Board, planning, revision},
        items::Survey,
    },
    tasks::takers::Taker,
};

/// A sensor found it, and nobody has touched it since.
pub fn is_cycles_own(task: &task::Model) -> bool {
    let planning = planning(task);
    planning.sensed
        && task.status == TaskStatus::Candidate
        && planning.standing.is_none()
        && planning.score.is_none()
}

pub fn of(inputs: &Inputs, board: &Board) -> String {
    let plan = board.tasks.values().filter(|task| !is_cycles_own(task)).map(|task| {
        let planning = planning(task);
        let worth = (task.priority, planning.effort, &planning.tags, &planning.score);
        json!([task.id, task.roadmap_id, task.status, revision(task), worth, planning.standing])
    });
    let agents: BTreeSet<_> = board.takers.iter().map(Taker::kind).collect();
    Digest::of(&json!([inputs, agents, plan.collect::<Vec<_>>()])).to_string()
}

/// Whether a cycle would come to the same outcome. Those above and below may have surfaced work since.
pub fn holds(earlier: &Outcome, inputs: &Inputs, board: &Board) -> bool {
    earlier.fingerprint == of(inputs, board)
        && Survey::of(board).approvable() == earlier.ranked.iter().map(|item| item.id).collect()
}
