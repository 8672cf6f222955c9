//! A supervisor's record: what a fresh process needs to carry on. As a file, it is the mirror.

use std::collections::HashMap;

use async_graphql::SimpleObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use watchbill_entity::{
    Id, Timestamp,
    planning::{Provenance, Ruling, Standing},
    task::{self, TaskStatus},
};

use super::digest::{self, Digest, Gate};
use crate::{
    auth::{Caller, Permission},
    encoding::decode,
    error::{Error, Result},
    fleet::supervisors,
    roadmaps::{
        self,
        board::{planning, planning_mut},
        draft::{Change, Draft},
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
    active_work: Vec<Link>,
    pending_gates: Vec<Gate>,
    standing_decisions: Vec<StandingDecision>,
    ledger: Vec<Entry>,
    digest: Digest,
}

/// The parts that cannot be worked out again.
#[derive(Deserialize)]
struct Durable {
    standing_decisions: Vec<StandingDecision>,
    ledger: Vec<Entry>,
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
        rationale: planning(task).rationale.clone(),
        provenance: planning(task).provenance.clone(),
        task: TaskSpec::of(&board, task),
    };
    let decision = |task: &task::Model| {
        Some(StandingDecision { task_id: task.id, standing: planning(task).standing.clone()? })
    };
    Ok(Record {
        format: FORMAT,
        supervisor_id,
        supervisor_name: digest.supervisor_name.clone(),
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

/// What restoring a record did.
#[derive(Default, Serialize, Deserialize, SimpleObject)]
pub struct Restoration {
    /// How many entries the server lacked, or had an older ruling on.
    pub restored: u32,
    /// How many it had as new, or newer.
    pub kept: u32,
    /// Those that could not be restored, each with why.
    pub skipped: Vec<String>,
}

/// Entry by entry, the newer ruling wins. No approval is restored: unfinished work must be approved again.
pub async fn restore(caller: &Caller, supervisor_id: Id, record: Value) -> Result<Restoration> {
    caller.require(Permission::Operate)?;
    caller.supervisor(&caller.db, supervisor_id).await?;
    if record["format"] != FORMAT {
        return Err(Error::invalid(
            "record",
            format!("must have the format {FORMAT}, which is the latest that this server knows"),
        ));
    }
    let Durable { standing_decisions, ledger } = decode(record).map_err(|error| error.at("record"))?;
    let mut standings: HashMap<Id, Standing> =
        standing_decisions.into_iter().map(|it| (it.task_id, it.standing)).collect();

    let tx = roadmaps::begin(caller).await?;
    supervisors::open_for_additions(caller, &tx, supervisor_id).await?;
    let mut draft = Draft::open(caller, &tx, supervisor_id).await?;
    draft.board.fetch(&tx, ledger.iter().map(|entry| entry.task_id).collect()).await?;
    let mut merged = Vec::new();
    for entry in ledger {
        let key = entry.task.id.clone().unwrap_or_default();
        let standing = standings.remove(&entry.task_id);
        merged.push((
            merge(&mut draft, &key, entry, standing).map_err(|error| error.at(&format!("entry `{key}`")))?,
            key,
        ));
    }
    let discarded = draft.link_what_fits(&tx).await?;

    let mut report = Restoration::default();
    for (id, key) in merged {
        match (discarded.iter().find(|(at_fault, _)| *at_fault == id), draft.change_of(id)) {
            (Some((_, error)), _) => report.skipped.push(format!("`{key}`: {error}")),
            (None, Change::None) => report.kept += 1,
            (None, _) => report.restored += 1,
        }
    }
    if report.restored > 0 {
        caller.require_approver("restore what the server lacks")?;
        draft.store(&tx).await?;
        tx.commit().await?;
    }
    Ok(report)
}

fn merge(draft: &mut Draft, key: &str, entry: Entry, standing: Option<Standing>) -> Result<Id> {
    let same_id = draft.board.tasks.get(&entry.task_id);
    let same_key =
        || draft.keyed(key).find(|task| draft.board.roadmap_name(task) == entry.roadmap.as_deref());
    let known = same_id
        .filter(|task| task.supervisor_id == draft.board.supervisor_id && task.key.is_some())
        .or_else(same_key);
    let closed =
        Some(entry.status).filter(|status| [TaskStatus::Completed, TaskStatus::Rejected].contains(status));
    let id = match known {
        Some(known) => {
            let is_newer =
                standing.as_ref().map(|it| it.at) > planning(known).standing.as_ref().map(|it| it.at);
            let was_done = closed == Some(TaskStatus::Completed)
                && known.status.is_unapproved()
                && planning(known).standing.is_none();
            if !(is_newer || was_done)
                || !(known.status.is_unapproved() || known.status == TaskStatus::Rejected)
            {
                return Ok(known.id);
            }
            known.id
        }
        None => {
            let id = if same_id.is_some() { Id::generate() } else { entry.task_id };
            let roadmap = entry.roadmap.map(|name| draft.put_roadmap(name, None)).transpose()?;
            // What has ended needs nothing first, and its prerequisites may be gone.
            let depends_on = if closed.is_some() { Vec::new() } else { entry.task.depends_on };
            let task = draft.add(
                id,
                roadmap.map(|it| it.id),
                key.to_owned(),
                TaskSpec { depends_on, ..entry.task },
            )?;
            task.created_at = entry.created_at;
            let planning = planning_mut(task);
            (planning.rationale, planning.provenance, planning.surfaced_at) =
                (entry.rationale, entry.provenance, entry.surfaced_at);
            id
        }
    };
    let task = draft.edit(id)?;
    task.status =
        closed.unwrap_or(if task.roadmap_id.is_some() { TaskStatus::Planned } else { TaskStatus::Candidate });
    let until =
        standing.as_ref().filter(|it| it.ruling == Ruling::Defer && closed.is_none()).and_then(|it| it.until);
    let planning = planning_mut(task);
    planning.deferred_until = until.filter(|until| entry.surfaced_at < Some(*until));
    planning.standing = standing;
    Ok(id)
}
