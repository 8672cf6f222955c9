//! Merges an exported record into the stored plan. Where both have a task, the newer state wins and, separately, the
//! newer text.

use std::collections::{HashMap, HashSet};

use async_graphql::SimpleObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    encoding::decode,
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    Id, SupervisorId, TaskId,
    planning::{Ruling, Standing},
    task::{self, TaskStatus},
};
use watchbill_fleet::supervisors;
use watchbill_supervision::tasks::{self, planned};

use super::{FORMAT, LedgerEntry, StandingDecision};
use crate::roadmaps::{
    self,
    draft::{Change, Draft, MAX_TASKS_AT_ONCE},
    task_graph::{planning, planning_mut},
};

/// The parts of a record that are restored. The rest can be derived again.
#[derive(Deserialize)]
struct RestorableParts {
    standing_decisions: Vec<StandingDecision>,
    ledger: Vec<LedgerEntry>,
}

/// What restoring a record did.
#[derive(Default, Serialize, Deserialize, SimpleObject)]
pub struct Restoration {
    /// How many entries the server lacked, or had in an older form.
    pub restored: u32,
    /// How many it had as new, or newer.
    pub kept: u32,
    /// Those that could not be restored, each with why.
    pub skipped: Vec<String>,
    /// Dependencies that were dropped, since neither side has their task.
    pub warnings: Vec<String>,
}

/// Merges `record` into the supervisor's plan. Approvals are not restored, so unfinished work must be approved
/// again.
pub async fn restore(caller: &Caller, supervisor_id: SupervisorId, record: Value) -> Result<Restoration> {
    caller.require(Permission::Operate)?;
    caller.supervisor(&caller.app.db, supervisor_id).await?;
    if record["format"] != FORMAT {
        return Err(Error::invalid(
            "record",
            format!("must have the format {FORMAT}, which is the latest that this server knows"),
        ));
    }
    let RestorableParts { standing_decisions, ledger } =
        decode(record).map_err(|error| error.at("record"))?;
    if ledger.len() > MAX_TASKS_AT_ONCE {
        return Err(Error::invalid(
            "ledger",
            format!("must have at most {MAX_TASKS_AT_ONCE} entries; send those that have ended first"),
        ));
    }
    let mut standings: HashMap<TaskId, Standing> =
        standing_decisions.into_iter().map(|it| (it.task_id, it.standing)).collect();

    let tx = roadmaps::begin(caller).await?;
    supervisors::open_for_additions(caller, &tx, supervisor_id).await?;
    let mut draft = Draft::open(caller, &tx, supervisor_id).await?;
    let listed: HashSet<TaskId> = ledger.iter().map(|entry| entry.task_id).collect();
    let named =
        ledger.iter().flat_map(|entry| &entry.task.depends_on).filter_map(|reference| reference.parse().ok());
    draft.task_graph.fetch(&tx, named.chain(listed.iter().copied()).collect()).await?;
    let mut merger = RecordMerger {
        draft,
        listed,
        merged: HashSet::new(),
        done_since: Vec::new(),
        report: Restoration::default(),
    };
    let mut merged = Vec::new();
    for entry in ledger {
        let key = entry.task.id.clone().unwrap_or_default();
        let standing = standings.remove(&entry.task_id);
        merged.push((
            merger.merge(&key, entry, standing).map_err(|error| error.at(&format!("entry `{key}`")))?,
            key,
        ));
    }
    let RecordMerger { mut draft, done_since, mut report, .. } = merger;
    let discarded: HashMap<TaskId, Error> = draft.link_discarding_invalid(&tx).await?.into_iter().collect();

    for (id, key) in merged {
        match discarded.get(&id) {
            Some(error) => report.skipped.push(format!("`{key}`: {error}")),
            None if draft.change_of(id) == Change::None && !done_since.contains(&id) => report.kept += 1,
            None => report.restored += 1,
        }
    }
    if report.restored == 0 {
        return Ok(report);
    }
    caller.require_approver("restore what the server lacks")?;
    draft.store(&tx).await?;
    for id in done_since {
        let mut task = tasks::lock(&tx, id).await?;
        if !task.status.has_ended() {
            planned::close(&tx, &mut task, TaskStatus::Completed).await?;
        }
    }
    tx.commit().await.map(|()| report)
}

struct RecordMerger {
    draft: Draft,
    listed: HashSet<TaskId>,
    /// The tasks that earlier entries describe.
    merged: HashSet<TaskId>,
    /// Tasks that are open here, but that the record shows as completed since their approval. They are closed, so
    /// that they are not done twice.
    done_since: Vec<TaskId>,
    report: Restoration,
}

impl RecordMerger {
    /// Finds the stored task that an entry describes: by id, or else by key and roadmap.
    fn known(&self, key: &str, entry: &LedgerEntry) -> Option<task::Model> {
        let task_graph = &self.draft.task_graph;
        let same_id = task_graph
            .tasks
            .get(&entry.task_id)
            .filter(|task| task.supervisor_id == task_graph.supervisor_id && task.key.is_some());
        // The tasks of deleted roadmaps have no roadmap, and may share a key.
        let may_share_key = entry.roadmap.is_none() && entry.status.has_ended();
        same_id
            .or_else(|| {
                self.draft
                    .tasks_with_key(key)
                    .filter(|task| !(may_share_key && self.merged.contains(&task.id)))
                    .find(|task| task_graph.roadmap_name(task) == entry.roadmap.as_deref())
            })
            .cloned()
    }

    fn merge(&mut self, key: &str, mut entry: LedgerEntry, standing: Option<Standing>) -> Result<TaskId> {
        let Some(known) = self.known(key, &entry) else {
            let id = self.add(key, &mut entry)?;
            self.merged.insert(id);
            return self.restore_state(id, entry, standing).map(|()| id);
        };
        self.merged.insert(known.id);
        if known.status.is_unapproved() && entry.updated_at > known.updated_at && !entry.status.has_ended() {
            self.drop_missing_prerequisites(key, &mut entry);
            self.draft.rewrite(known.id, entry.task.clone())?;
        }
        let theirs = entry.finished_at.max(standing.as_ref().map(|it| it.at));
        let ours = known.finished_at.max(planning(&known).standing.as_ref().map(|it| it.at));
        if TaskStatus::OPEN.contains(&known.status) {
            let is_done =
                entry.status == TaskStatus::Completed && entry.finished_at > planning(&known).approved_at;
            self.done_since.extend(is_done.then_some(known.id));
        } else if theirs > ours {
            self.restore_state(known.id, entry, standing)?;
        }
        Ok(known.id)
    }

    fn add(&mut self, key: &str, entry: &mut LedgerEntry) -> Result<TaskId> {
        let id = if self.draft.task_graph.tasks.contains_key(&entry.task_id) {
            Id::generate()
        } else {
            entry.task_id
        };
        let roadmap = entry.roadmap.take().map(|name| self.draft.put_roadmap(name, None)).transpose()?;
        // An ended task needs no prerequisites. Dropping them lets it be restored before they are.
        if entry.status.has_ended() {
            entry.task.depends_on.clear();
        }
        self.drop_missing_prerequisites(key, entry);
        let home = self.draft.task_graph.supervisor_id;
        let task = self.draft.add(id, roadmap.map(|it| it.id), key.to_owned(), entry.task.clone())?;
        task.created_at = entry.created_at;
        let planning = planning_mut(task);
        planning.rationale = entry.rationale.take();
        planning.provenance = entry.provenance.take();
        planning.surfaced_at = entry.surfaced_at;
        planning.surfaced_to = entry.surfaced_at.map(|_| home).into_iter().collect();
        Ok(id)
    }

    fn drop_missing_prerequisites(&mut self, key: &str, entry: &mut LedgerEntry) {
        entry.task.depends_on.retain(|reference| {
            let is_lost = reference
                .parse()
                .is_ok_and(|id| !self.listed.contains(&id) && !self.draft.task_graph.tasks.contains_key(&id));
            self.report.warnings.extend(
                is_lost.then(|| format!("`{key}` no longer waits for the task {reference}, which is gone")),
            );
            !is_lost
        });
    }

    /// Gives the task the entry's status and standing ruling. An unfinished task becomes unapproved.
    fn restore_state(&mut self, id: TaskId, entry: LedgerEntry, standing: Option<Standing>) -> Result<()> {
        let task = self.draft.edit(id)?;
        let has_ended = entry.status.has_ended();
        let unapproved = if task.roadmap_id.is_some() { TaskStatus::Planned } else { TaskStatus::Candidate };
        (task.status, task.finished_at) =
            if has_ended { (entry.status, entry.finished_at) } else { (unapproved, None) };
        task.attempts = 0;
        task.error = entry.error.filter(|_| has_ended).as_deref().map(validate::storable_text);
        let until = standing
            .as_ref()
            .filter(|it| it.ruling == Ruling::Defer && entry.status.is_unapproved())
            .and_then(|it| it.until);
        let planning = planning_mut(task);
        (planning.approved_by, planning.approved_at) =
            if has_ended { (entry.approved_by, entry.approved_at) } else { (None, None) };
        planning.deferred_until = until.filter(|until| entry.surfaced_at < Some(*until));
        planning.standing = standing;
        Ok(())
    }
}
