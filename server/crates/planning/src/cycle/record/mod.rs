//! Exports a supervisor's record: the planning state that a fresh server needs to carry on. The CLI saves it as the
//! mirror file.

mod restore;

pub use restore::{Restoration, restore};
use serde::{Deserialize, Serialize};
use watchbill_base::{auth::Caller, db, error::Result};
use watchbill_entity::{
    SupervisorId, TaskId, Timestamp,
    planning::{Provenance, Standing},
    supervisor,
    task::{self, TaskStatus},
};

use super::digest::{self, Digest, Gate};
use crate::roadmaps::{
    items::{GraphAnalysis, Link},
    spec::TaskSpec,
    task_graph::planning,
};

/// The version of the record's format.
pub const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct SupervisorRecord {
    format: u32,
    supervisor_id: SupervisorId,
    supervisor_name: String,
    /// Supervisor names from the root down. Unlike ids, they still apply in a new database.
    supervisor_path: Vec<String>,
    active_work: Vec<Link>,
    pending_gates: Vec<Gate>,
    standing_decisions: Vec<StandingDecision>,
    ledger: Vec<LedgerEntry>,
    digest: Digest,
}

#[derive(Serialize, Deserialize)]
struct StandingDecision {
    task_id: TaskId,
    #[serde(flatten)]
    standing: Standing,
}

/// A task key that has been seen, with enough of the task to recreate it.
#[derive(Serialize, Deserialize)]
struct LedgerEntry {
    task_id: TaskId,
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

pub async fn get(caller: &Caller, supervisor_id: SupervisorId) -> Result<SupervisorRecord> {
    let (digest, task_graph) = digest::get_with_task_graph(caller, supervisor_id).await?;
    let analysis = GraphAnalysis::of(&task_graph);
    let entry = |task: &task::Model| LedgerEntry {
        task_id: task.id,
        roadmap: task_graph.roadmap_name(task).map(str::to_owned),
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
        task: TaskSpec::of(&task_graph, task),
    };
    let decision = |task: &task::Model| {
        Some(StandingDecision { task_id: task.id, standing: planning(task).standing.clone()? })
    };
    let mut supervisor_path = Vec::new();
    for id in db::get::<supervisor::Model>(&caller.app.db, supervisor_id).await?.lineage() {
        supervisor_path.push(db::get::<supervisor::Model>(&caller.app.db, id).await?.name);
    }
    Ok(SupervisorRecord {
        format: FORMAT,
        supervisor_id,
        supervisor_name: digest.supervisor_name.clone(),
        supervisor_path,
        active_work: task_graph
            .planned()
            .filter(|task| TaskStatus::OPEN.contains(&task.status))
            .map(|task| analysis.link(task))
            .collect(),
        pending_gates: digest.needs_decision.gates.clone(),
        standing_decisions: task_graph.own().filter_map(decision).collect(),
        ledger: task_graph.own().map(entry).collect(),
        digest,
    })
}
