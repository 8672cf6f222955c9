//! A supervisor's record: what a fresh process needs to carry on. As a file, it is the mirror.

mod restore;

pub use restore::{Restoration, restore};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id, Timestamp,
    planning::{Provenance, Standing},
    supervisor,
    task::{self, TaskStatus},
};

use super::digest::{self, Digest, Gate};
use crate::{
    auth::Caller,
    db,
    error::Result,
    roadmaps::{
        board::planning,
        items::{Link, Survey},
        spec::TaskSpec,
    },
};

pub const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Record {
    format: u32,
    supervisor_id: Id,
    supervisor_name: String,
    /// The names from its root down, which outlast a database.
    supervisor_path: Vec<String>,
    active_work: Vec<Link>,
    pending_gates: Vec<Gate>,
    standing_decisions: Vec<StandingDecision>,
    ledger: Vec<Entry>,
    digest: Digest,
}

#[derive(Serialize, Deserialize)]
struct StandingDecision {
    task_id: Id,
    #[serde(flatten)]
    standing: Standing,
}

/// A key that has been seen, with enough of its task to make that again.
#[derive(Serialize, Deserialize)]
struct Entry {
    task_id: Id,
    roadmap: Option<String>,
    status: TaskStatus,
    surfaced_at: Option<Timestamp>,
    created_at: Timestamp,
    updated_at: Timestamp,
    finished_at: Option<Timestamp>,
    approved_by: Option<String>,
    approved_at: Option<Timestamp>,
    error: Option<String>,
    rationale: Option<String>,
    provenance: Option<Provenance>,
    task: TaskSpec,
}

pub async fn get(caller: &Caller, supervisor_id: Id) -> Result<Record> {
    let (digest, board) = digest::with_board(caller, supervisor_id).await?;
    let survey = Survey::of(&board);
    let entry = |task: &task::Model| Entry {
        task_id: task.id,
        roadmap: board.roadmap_name(task).map(str::to_owned),
        status: task.status,
        surfaced_at: planning(task).surfaced_at,
        created_at: task.created_at,
        updated_at: task.updated_at,
        finished_at: task.finished_at,
        approved_by: planning(task).approved_by.clone(),
        approved_at: planning(task).approved_at,
        error: task.error.clone(),
        rationale: planning(task).rationale.clone(),
        provenance: planning(task).provenance.clone(),
        task: TaskSpec::of(&board, task),
    };
    let decision = |task: &task::Model| {
        Some(StandingDecision { task_id: task.id, standing: planning(task).standing.clone()? })
    };
    let mut supervisor_path = Vec::new();
    for id in db::get::<supervisor::Model>(&caller.db, supervisor_id).await?.lineage() {
        supervisor_path.push(db::get::<supervisor::Model>(&caller.db, id).await?.name);
    }
    Ok(Record {
        format: FORMAT,
        supervisor_id,
        supervisor_name: digest.supervisor_name.clone(),
        supervisor_path,
        active_work: board
            .planned()
            .filter(|task| TaskStatus::OPEN.contains(&task.status))
            .map(|task| survey.link(task))
            .collect(),
        pending_gates: digest.needs_decision.gates.clone(),
        standing_decisions: board.own().filter_map(decision).collect(),
        ledger: board.own().map(entry).collect(),
        digest,
    })
}
