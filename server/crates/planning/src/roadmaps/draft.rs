//! Unsaved changes to one supervisor's plan, which are validated before they are stored. A dry run is a draft that
//! is never stored.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use sea_orm::ConnectionTrait;
use watchbill_base::{
    auth::Caller,
    config::Config,
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    Id, JsonText, RoadmapId, SupervisorId, TaskId, Timestamp, roadmap,
    task::{self, TaskStatus},
};
use watchbill_fleet::supervisors::masking::SecretMasker;
use watchbill_policy::{Digest, clip};
use watchbill_supervision::tasks::{self, planned};

use super::{
    spec::{TaskSpec, check_key, slug},
    task_graph::{TaskGraph, planning, planning_mut},
};

/// Limits a supervisor's unapproved tasks, since a cycle ranks them all and puts them in one approval.
const MAX_UNAPPROVED: usize = 2_000;
pub const MAX_TASKS_AT_ONCE: usize = 10_000;

pub struct Draft {
    pub task_graph: TaskGraph,
    pub config: Arc<Config>,
    pub now: Timestamp,
    pub by: String,
    secrets: SecretMasker,
    /// The stored version of each task that the draft has touched, or `None` for a new task.
    before: BTreeMap<TaskId, Option<task::Model>>,
    roadmaps_before: BTreeMap<RoadmapId, Option<roadmap::Model>>,
    /// Dependencies as they were written, until [`Self::link`] resolves them.
    references: BTreeMap<TaskId, Vec<String>>,
    /// The ids of the supervisor's own tasks, by key.
    by_key: HashMap<String, Vec<TaskId>>,
}

impl Draft {
    pub async fn open(
        caller: &Caller,
        db: &impl ConnectionTrait,
        supervisor_id: SupervisorId,
    ) -> Result<Self> {
        let task_graph = TaskGraph::load(caller.scope, db, supervisor_id).await?;
        let mut by_key = HashMap::<String, Vec<TaskId>>::new();
        for task in task_graph.own() {
            by_key.entry(task.key.clone().unwrap_or_default()).or_default().push(task.id);
        }
        Ok(Self {
            task_graph,
            by_key,
            config: caller.app.config.clone(),
            secrets: SecretMasker::under(&caller.app, db, supervisor_id).await?,
            now: caller.app.clock.now(),
            by: caller.actor.label.clone(),
            before: BTreeMap::new(),
            roadmaps_before: BTreeMap::new(),
            references: BTreeMap::new(),
        })
    }

    pub fn roadmap_named(&self, name: &str) -> Option<&roadmap::Model> {
        self.task_graph
            .roadmaps
            .values()
            .find(|it| it.supervisor_id == self.task_graph.supervisor_id && it.name == name)
    }

    /// Creates the roadmap if it does not exist. If `description` is `None`, an existing roadmap keeps its own.
    pub fn put_roadmap(&mut self, name: String, description: Option<String>) -> Result<roadmap::Model> {
        let description = self.config.limits.optional_text("description", description)?;
        let known = self.roadmap_named(&name).cloned();
        known.iter().try_for_each(super::require_in_use)?;
        let roadmap = match known.clone() {
            Some(known) => roadmap::Model { description: description.or(known.description), ..known },
            None => roadmap::Model {
                id: Id::generate(),
                supervisor_id: self.task_graph.supervisor_id,
                name: self.config.limits.name("name", name)?,
                description,
                created_by: self.by.clone(),
                created_at: self.now,
                updated_at: self.now,
                retired_at: None,
            },
        };
        self.roadmaps_before.entry(roadmap.id).or_insert(known);
        self.task_graph.roadmaps.insert(roadmap.id, roadmap.clone());
        Ok(roadmap)
    }

    /// Gives the roadmap named `former` the name `name`, unless there is none or that has been done. Says
    /// whether it did.
    pub fn rename_roadmap(&mut self, former: &str, name: &str) -> Result<bool> {
        let Some(known) = self.roadmap_named(former).cloned().filter(|_| self.roadmap_named(name).is_none())
        else {
            return Ok(false);
        };
        let name = self.config.limits.name("name", name.to_owned())?;
        self.task_graph.roadmaps.insert(known.id, roadmap::Model { name, ..known.clone() });
        self.roadmaps_before.entry(known.id).or_insert(Some(known));
        Ok(true)
    }

    /// The supervisor's own tasks with this key, in any roadmap or none.
    pub fn tasks_with_key(&self, key: &str) -> impl Iterator<Item = &task::Model> {
        self.by_key.get(key).into_iter().flatten().filter_map(|id| self.task_graph.tasks.get(id))
    }

    pub fn in_roadmap(&self, roadmap_id: Option<RoadmapId>, key: &str) -> Option<&task::Model> {
        self.tasks_with_key(key).find(|task| task.roadmap_id == roadmap_id)
    }

    /// Derives a key from the title, adding a number if the roadmap already uses that key.
    pub fn unused_key(&self, roadmap_id: RoadmapId, title: &str) -> String {
        let plain = slug(title);
        let mut keys = (1..).map(|n| if n == 1 { plain.clone() } else { format!("{plain}-{n}") });
        keys.find(|key| self.in_roadmap(Some(roadmap_id), key).is_none()).unwrap_or_default()
    }

    /// Adds an unapproved task. With no roadmap it is a candidate.
    pub fn add(
        &mut self,
        id: TaskId,
        roadmap_id: Option<RoadmapId>,
        key: String,
        spec: TaskSpec,
    ) -> Result<&mut task::Model> {
        let mut task = task::Model {
            id,
            key: Some(check_key(&self.config.limits, "id", key.clone())?),
            roadmap_id,
            status: if roadmap_id.is_some() { TaskStatus::Planned } else { TaskStatus::Candidate },
            ..tasks::default_task(self.task_graph.supervisor_id, self.by.clone(), self.now)
        };
        let references = spec.apply_to(&self.config.limits, &mut task)?;
        tasks::masking::mask(&self.secrets, &mut task)?;
        self.references.insert(id, references);
        self.before.insert(id, None);
        self.by_key.entry(key).or_default().push(id);
        Ok(self.task_graph.tasks.entry(id).or_insert(task))
    }

    /// Undoes an [`Self::add`].
    fn discard(&mut self, id: TaskId) {
        self.task_graph.tasks.remove(&id);
        self.before.remove(&id);
        self.references.remove(&id);
    }

    pub fn edit(&mut self, id: TaskId) -> Result<&mut task::Model> {
        let task = self
            .task_graph
            .tasks
            .get_mut(&id)
            .ok_or_else(|| Error::not_found(format!("no task has the id {id}")))?;
        self.before.entry(id).or_insert_with(|| Some(task.clone()));
        Ok(task)
    }

    /// Adds each task, or rewrites the one with its key.
    pub fn put_tasks(&mut self, roadmap_id: RoadmapId, specs: Vec<TaskSpec>) -> Result<Vec<TaskId>> {
        if specs.len() > MAX_TASKS_AT_ONCE {
            return Err(Error::invalid("tasks", format!("must number at most {MAX_TASKS_AT_ONCE}")));
        }
        let mut keys = BTreeSet::new();
        let put = |spec: TaskSpec| {
            let key = spec.id.clone().unwrap_or_else(|| self.key_of_title(roadmap_id, &spec.title));
            let place = format!("task `{}`", clip(&key, 100));
            if !keys.insert(key.clone()) {
                return Err(Error::invalid("id", "is given twice").at(&place));
            }
            self.put_task(roadmap_id, key, spec).map_err(|error| error.at(&place))
        };
        specs.into_iter().map(put).collect()
    }

    /// Derives a repeatable key from a title. If a task with another title has the plain slug, a hash of the title
    /// is appended.
    fn key_of_title(&self, roadmap_id: RoadmapId, title: &str) -> String {
        let plain = slug(title);
        match self.in_roadmap(Some(roadmap_id), &plain) {
            Some(other) if other.title != title => {
                format!("{plain}-{:08x}", Digest::of(&title.into()).short())
            }
            _ => plain,
        }
    }

    fn put_task(&mut self, roadmap_id: RoadmapId, key: String, spec: TaskSpec) -> Result<TaskId> {
        let Some(id) = self.in_roadmap(Some(roadmap_id), &key).map(|known| known.id) else {
            return Ok(self.add(Id::generate(), Some(roadmap_id), key, spec)?.id);
        };
        self.rewrite(id, spec).map(|()| id)
    }

    pub fn rewrite(&mut self, id: TaskId, spec: TaskSpec) -> Result<()> {
        let mut task = self.edit(id)?.clone();
        let before = task.clone();
        let references = spec.apply_to(&self.config.limits, &mut task)?;
        tasks::masking::mask(&self.secrets, &mut task)?;
        // An export holds placeholders instead of secrets, so importing it unchanged must keep the stored secrets.
        if (&task.title, &task.description, &task.payload)
            == (&before.title, &before.description, &before.payload)
        {
            task.unmasked = before.unmasked.or(task.unmasked);
        }
        *self.edit(id)? = task;
        self.references.insert(id, references);
        Ok(())
    }

    /// Resolves a dependency written as an id, `roadmap/key` or `key`. A bare key is looked up in the roadmap `from`
    /// first.
    pub fn resolve(&self, from: Option<RoadmapId>, reference: &str) -> Result<TaskId> {
        let found: Vec<&task::Model> = match (reference.parse::<TaskId>(), reference.rsplit_once('/')) {
            (Ok(id), _) => self
                .task_graph
                .tasks
                .get(&id)
                .filter(|task| self.task_graph.is_visible(task))
                .into_iter()
                .collect(),
            (_, Some((roadmap, key))) => self
                .tasks_with_key(key)
                .filter(|it| self.task_graph.roadmap_name(it) == Some(roadmap))
                .collect(),
            _ => match self.in_roadmap(from, reference) {
                Some(sibling) => vec![sibling],
                None => self.tasks_with_key(reference).collect(),
            },
        };
        let fault = match found.as_slice() {
            [only] => return Ok(only.id),
            [] => "which is no task".to_owned(),
            several => {
                let labels: Vec<String> = several.iter().map(|task| self.task_graph.label(task.id)).collect();
                format!("which could be {}", labels.join(" or "))
            }
        };
        Err(Error::invalid("depends_on", format!("names `{}`, {fault}", clip(reference, 300))))
    }

    /// Resolves dependencies, and refuses any that dangle or make a cycle.
    pub async fn link(&mut self, db: &impl ConnectionTrait) -> Result<()> {
        self.fetch_referenced(db).await?;
        match self.first_invalid_task() {
            Some((id, error)) => Err(error.at(&format!("task `{}`", self.task_graph.label(id)))),
            None => Ok(()),
        }
    }

    /// Like [`Self::link`], but discards each invalid new task instead of failing. Returns the discarded ids with
    /// their errors.
    pub async fn link_discarding_invalid(
        &mut self,
        db: &impl ConnectionTrait,
    ) -> Result<Vec<(TaskId, Error)>> {
        self.fetch_referenced(db).await?;
        let mut discarded = Vec::new();
        while let Some((id, error)) = self.first_invalid_task() {
            if self.before.get(&id) != Some(&None) {
                return Err(error);
            }
            self.discard(id);
            discarded.push((id, error));
        }
        Ok(discarded)
    }

    async fn fetch_referenced(&mut self, db: &impl ConnectionTrait) -> Result<()> {
        let ids = self.references.values().flatten().filter_map(|reference| reference.parse().ok()).collect();
        self.task_graph.fetch(db, ids).await
    }

    /// Resolves dependencies, and returns the first task that breaks a rule: too many unapproved tasks, a bad
    /// reference, a dependency cycle, or an edit to an approved task.
    fn first_invalid_task(&mut self) -> Option<(TaskId, Error)> {
        let unapproved: Vec<TaskId> =
            self.task_graph.own().filter(|task| task.status.is_unapproved()).map(|task| task.id).collect();
        let last_added = unapproved.iter().rfind(|id| self.change_of(**id) == Change::Added);
        if let Some(id) = last_added.filter(|_| unapproved.len() > MAX_UNAPPROVED) {
            let message =
                format!("a supervisor may have {MAX_UNAPPROVED} unapproved tasks; decide some of them first");
            return Some((*id, Error::conflict(message)));
        }
        for (id, references) in &self.references {
            let task = self.task_graph.tasks.get(id)?;
            // An existing dependency is kept, even if it lies outside the caller's scope.
            let kept = |reference: &String| {
                reference
                    .parse()
                    .ok()
                    .filter(|id| task.depends_on.contains(id) && self.task_graph.tasks.contains_key(id))
            };
            match references
                .iter()
                .map(|it| kept(it).map_or_else(|| self.resolve(task.roadmap_id, it), Ok))
                .collect::<Result<BTreeSet<TaskId>>>()
            {
                Ok(ids) => {
                    self.task_graph.tasks.get_mut(id)?.depends_on = JsonText(ids.into_iter().collect())
                }
                Err(error) => return Some((*id, error)),
            }
        }
        if let Some(cycle) = self.task_graph.find_cycle() {
            let labels: Vec<String> = cycle.iter().map(|id| self.task_graph.label(*id)).collect();
            let at_fault = cycle.into_iter().find(|id| self.references.contains_key(id))?;
            return Some((
                at_fault,
                Error::invalid("depends_on", format!("would make a cycle: {}", labels.join(" → "))),
            ));
        }
        self.references.keys().find_map(|id| {
            let before = self.before.get(id)?.as_ref().filter(|before| !before.status.is_unapproved())?;
            let after = self.task_graph.tasks.get(id)?;
            // Priority is not compared: interventions change it on queued tasks, so an imported file may have an
            // older value.
            let is_same = task::Model { priority: before.priority, ..after.clone() } == *before;
            (!is_same)
                .then(|| (*id, Error::conflict(format!("it is {}, so it cannot be changed", before.status))))
        })
    }

    /// Whether a task is new, and if not, whether it differs from what is stored.
    pub fn change_of(&self, id: TaskId) -> Change {
        match (self.before.get(&id), self.task_graph.tasks.get(&id)) {
            (Some(None), _) => Change::Added,
            (Some(Some(before)), Some(after)) if before != after && is_edit_allowed(before, after) => {
                Change::Edited
            }
            _ => Change::None,
        }
    }

    /// Whether the draft changes the status or standing ruling of a stored task. Only a caller who may approve can
    /// do that.
    pub fn changes_status_or_ruling(&self) -> bool {
        let state = |task: &task::Model| (task.status, planning(task).standing.clone());
        self.before.iter().any(|(id, before)| {
            before.as_ref().is_some_and(|it| self.task_graph.tasks.get(id).map(state) != Some(state(it)))
        })
    }

    pub async fn store(self, tx: &Tx) -> Result<TaskGraph> {
        for (id, before) in &self.roadmaps_before {
            let Some(roadmap) = self.task_graph.roadmaps.get(id).filter(|it| Some(*it) != before.as_ref())
            else {
                continue;
            };
            let roadmap = roadmap::Model { updated_at: tx.now, ..roadmap.clone() };
            db::put(tx, &roadmap).await?;
            tx.record(if before.is_some() { "updated" } else { "created" }, &roadmap);
        }
        for (id, mut task) in
            self.before.keys().filter_map(|id| Some((*id, self.task_graph.tasks.get(id)?.clone())))
        {
            task.updated_at = tx.now;
            match self.change_of(id) {
                Change::Added => {
                    task.finished_at = task.status.has_ended().then_some(task.finished_at.unwrap_or(tx.now));
                    db::insert(tx, &task).await?;
                    tx.record(if task.roadmap_id.is_some() { "planned" } else { "proposed" }, &task);
                }
                Change::Edited if task.status.has_ended() => {
                    planning_mut(&mut task).deferred_until = None;
                    let status = tasks::lock(tx, id).await.map(|_| task.status)?;
                    planned::close(tx, &mut task, status).await?;
                }
                Change::Edited
                    if self.before.get(&id).into_iter().flatten().any(|before| before.status.has_ended()) =>
                {
                    task.status = tasks::lock(tx, id).await?.status;
                    planned::reopen(tx, &mut task).await?;
                }
                Change::Edited => {
                    db::update(tx, &task).await?;
                    tx.record("updated", &task);
                }
                Change::None => {}
            }
        }
        Ok(self.task_graph)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Added,
    Edited,
    None,
}

/// Whether a draft may store this edit. A task that is open in the queue cannot be edited, and an ended one only
/// along with a change of its ruling.
fn is_edit_allowed(before: &task::Model, after: &task::Model) -> bool {
    before.status.is_unapproved()
        || (before.status.has_ended() && planning(before).standing != planning(after).standing)
}
