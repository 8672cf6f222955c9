//! A digest of everything that a cycle reads. No clock goes into it, and nothing that a cycle writes.

use serde_json::json;
use watchbill_entity::task::{self, TaskStatus};
use watchbill_policy::Digest;

use super::sensors::Inputs;
use crate::roadmaps::board::{Board, planning, revision};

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
        json!([
            task.id,
            task.roadmap_id,
            task.status,
            revision(task),
            worth,
            planning.standing,
            board.is_served(task)
        ])
    });
    Digest::of(&json!([inputs, plan.collect::<Vec<_>>()])).to_string()
}
