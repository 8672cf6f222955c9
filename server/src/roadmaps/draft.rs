//! Changes to one supervisor's plan that are not stored yet. A dry run never stores them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use sea_orm::ConnectionTrait;
use watchbill_entity::{
    Id, JsonText, Timestamp, roadmap,
    task::{self, TaskStatus},
};
use watchbill_policy::{Digest, clip};

use super::{
    board::{Board, planning, planning_mut},
    spec::{TaskSpec, check_key, slug},
};
use crate::{
    auth::Caller,
    config::Config,
    db::{self, Tx},
    error::{Error, Result},
    fleet::supervisors::masking::Secrets,
    tasks::{self, planned},
};

/// All of them are ranked, and stand in one approval.
const MAX_UNAPPROVED: usize = 2_000;
pub const MAX_AT_ONCE: usize = 10_000;

pub struct Draft {
    pub board: Board,
    pub config: Arc<Config>,
    pub now: Timestamp,
    pub by: String,
    secrets: Secrets,
    /// Each touched task as it was stored; `None` is new.
    before: BTreeMap<Id, Option<task::Model>>,
    roadmaps_before: BTreeMap<Id, Option<roadmap::Model>>,
    /// Dependencies as they were written, until [`Self::link`] resolves them.
    references: BTreeMap<Id, Vec<String>>,
    /// The supervisor's own tasks.
    by_key: HashMap<String, Vec<Id>>,
}

impl Draft {
    pub async fn open(caller: &Caller, db: &impl ConnectionTrait, supervisor_id: Id) -> Result<Self> {
        let board = Board::load(caller.scope, db, supervisor_id).await?;
        let mut by_key = HashMap::<String, Vec<Id>>::new();
        for task in board.own() {
            by_key.entry(task.key.clone().unwrap_or_default()).or_default().push(task.id);
        }
        Ok(Self {
            board,
            by_key,
            config: caller.config.clone(),
            secrets: Secrets::under(caller, db, supervisor_id).await?,
            now: caller.clock.now(),
            by: caller.actor.label.clone(),
            before: BTreeMap::new(),
            roadmaps_before: BTreeMap::new(),
            references: BTreeMap::new(),
        })
    }

    pub fn roadmap_named(&self, name: &str) -> Option<&roadmap::Model> {
        self.board
            .roadmaps
            .values()
            .find(|it| it.supervisor_id == self.board.supervisor_id && it.name == name)
    }

    /// Makes the roadmap if it is missing. With no `description`, it keeps the one it has.
    pub fn put_roadmap(&mut self, name: String, description: Option<String>) -> Result<roadmap::Model> {
        let description = self.config.limits.optional_text("description", description)?;
        let known = self.roadmap_named(&name).cloned();
        let roadmap = match known.clone() {
            Some(known) => roadmap::Model { description: description.or(known.description), ..known },
            None => roadmap::Model {
                id: Id::generate(),
                supervisor_id: self.board.supervisor_id,
                name: self.config.limits.name("name", name)?,
                description,
                created_by: self.by.clone(),
                created_at: self.now,
                updated_at: self.now,
            },
        };
        self.roadmaps_before.entry(roadmap.id).or_insert(known);
        self.board.roadmaps.insert(roadmap.id, roadmap.clone());
        Ok(roadmap)
    }

    /// The supervisor's own tasks with this key, in any roadmap or none.
    pub fn keyed(&self, key: &str) -> impl Iterator<Item = &task::Model> {
        self.by_key.get(key).into_iter().flatten().filter_map(|id| self.board.tasks.get(id))
    }

    pub fn in_roadmap(&self, roadmap_id: Option<Id>, key: &str) -> Option<&task::Model> {
        self.keyed(key).find(|task| task.roadmap_id == roadmap_id)
    }

    /// A key for a title that the roadmap does not have yet.
    pub fn free_key(&self, roadmap_id: Id, title: &str) -> String {
        let plain = slug(title);
        let mut keys = (1..).map(|n| if n == 1 { plain.clone() } else { format!("{plain}-{n}") });
        keys.find(|key| self.in_roadmap(Some(roadmap_id), key).is_none()).unwrap_or_default()
    }

    /// Adds an unapproved task. With no roadmap it is a candidate.
    pub fn add(
        &mut self,
        id: Id,
        roadmap_id: Option<Id>,
        key: String,
        spec: TaskSpec,
    ) -> Result<&mut task::Model> {
        let mut task = task::Model {
            id,
            key: Some(check_key(&self.config.limits, "id", key.clone())?),
            roadmap_id,
            status: if roadmap_id.is_some() { TaskStatus::Planned } else { TaskStatus::Candidate },
            ..tasks::blank(self.board.supervisor_id, self.by.clone(), self.now)
        };
        let references = spec.fill(&self.config.limits, &mut task)?;
        tasks::masking::mask(&self.secrets, &mut task)?;
        self.references.insert(id, references);
        self.before.insert(id, None);
        self.by_key.entry(key).or_default().push(id);
        Ok(self.board.tasks.entry(id).or_insert(task))
    }

    /// Takes back an [`Self::add`].
    fn discard(&mut self, id: Id) {
        self.board.tasks.remove(&id);
        self.before.remove(&id);
        self.references.remove(&id);
    }

    pub fn edit(&mut self, id: Id) -> Result<&mut task::Model> {
        let task = self
            .board
            .tasks
            .get_mut(&id)
            .ok_or_else(|| Error::not_found(format!("no task has the id {id}")))?;
        self.before.entry(id).or_insert_with(|| Some(task.clone()));
        Ok(task)
    }

    /// Adds each task, or rewrites the one with its key.
    pub fn put_tasks(&mut self, roadmap_id: Id, specs: Vec<TaskSpec>) -> Result<Vec<Id>> {
        if specs.len() > MAX_AT_ONCE {
            return Err(Error::invalid("tasks", format!("must number at most {MAX_AT_ONCE}")));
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

    /// The same title gives the same key, and no other title's.
    fn key_of_title(&self, roadmap_id: Id, title: &str) -> String {
        let plain = slug(title);
        match self.in_roadmap(Some(roadmap_id), &plain) {
            Some(other) if other.title != title => {
                format!("{plain}-{:08x}", Digest::of(&title.into()).short())
            }
            _ => plain,
        }
    }

    fn put_task(&mut self, roadmap_id: Id, key: String, spec: TaskSpec) -> Result<Id> {
        let Some(id) = self.in_roadmap(Some(roadmap_id), &key).map(|known| known.id) else {
            return Ok(self.add(Id::generate(), Some(roadmap_id), key, spec)?.id);
        };
        self.rewrite(id, spec).map(|()| id)
    }

    pub fn rewrite(&mut self, id: Id, spec: TaskSpec) -> Result<()> {
        let mut task = self.edit(id)?.clone();
        let before = task.clone();
        let references = spec.fill(&self.config.limits, &mut task)?;
        tasks::masking::mask(&self.secrets, &mut task)?;
        // An export has placeholders, and importing it again must not lose what they stand for.
        if (&task.title, &task.description, &task.payload)
            == (&before.title, &before.description, &before.payload)
        {
            task.unmasked = before.unmasked.or(task.unmasked);
        }
        *self.edit(id)? = task;
        self.references.insert(id, references);
        Ok(())
    }

    /// The task that a reference means, to a task of the roadmap `from`.
    pub fn resolve(&self, from: Option<Id>, reference: &str) -> Result<Id> {
        let found: Vec<&task::Model> = match (reference.parse::<Id>(), reference.rsplit_once('/')) {
            (Ok(id), _) => {
                self.board.tasks.get(&id).filter(|task| self.board.shows(task)).into_iter().collect()
            }
            (_, Some((roadmap, key))) => {
                self.keyed(key).filter(|it| self.board.roadmap_name(it) == Some(roadmap)).collect()
            }
            _ => match self.in_roadmap(from, reference) {
                Some(sibling) => vec![sibling],
                None => self.keyed(reference).collect(),
            },
        };
        let fault = match found.as_slice() {
            [only] => return Ok(only.id),
            [] => "which is no task".to_owned(),
            several => {
                let labels: Vec<String> = several.iter().map(|task| self.board.label(task.id)).collect();
                format!("which could be {}", labels.join(" or "))
            }
        };
        Err(Error::invalid("depends_on", format!("names `{}`, {fault}", clip(reference, 300))))
    }

    /// Resolves dependencies, and refuses any that dangle or make a cycle.
    pub async fn link(&mut self, db: &impl ConnectionTrait) -> Result<()> {
        self.fetch_named(db).await?;
        match self.first_fault() {
            Some((id, error)) => Err(error.at(&format!("task `{}`", self.board.label(id)))),
            None => Ok(()),
        }
    }

    /// As [`Self::link`], but it discards each new task that is at fault, and gives why.
    pub async fn link_what_fits(&mut self, db: &impl ConnectionTrait) -> Result<Vec<(Id, Error)>> {
        self.fetch_named(db).await?;
        let mut discarded = Vec::new();
        while let Some((id, error)) = self.first_fault() {
            if self.before.get(&id) != Some(&None) {
                return Err(error);
            }
            self.discard(id);
            discarded.push((id, error));
        }
        Ok(discarded)
    }

    async fn fetch_named(&mut self, db: &impl ConnectionTrait) -> Result<()> {
        let ids = self.references.values().flatten().filter_map(|reference| reference.parse().ok()).collect();
        self.board.fetch(db, ids).await
    }

    fn first_fault(&mut self) -> Option<(Id, Error)> {
        let unapproved: Vec<Id> =
            self.board.own().filter(|task| task.status.is_unapproved()).map(|task| task.id).collect();
        let last_added = unapproved.iter().rfind(|id| self.change_of(**id) == Change::Added);
        if let Some(id) = last_added.filter(|_| unapproved.len() > MAX_UNAPPROVED) {
            let message =
                format!("a supervisor may have {MAX_UNAPPROVED} unapproved tasks; decide some of them first");
            return Some((*id, Error::conflict(message)));
        }
        for (id, references) in &self.references {
            let task = self.board.tasks.get(id)?;
            // One that it has already stays, though it may lie outside the caller's scope.
            let kept = |reference: &String| {
                reference
                    .parse()
                    .ok()
                    .filter(|id| task.depends_on.contains(id) && self.board.tasks.contains_key(id))
            };
            match references
                .iter()
                .map(|it| kept(it).map_or_else(|| self.resolve(task.roadmap_id, it), Ok))
                .collect::<Result<BTreeSet<Id>>>()
            {
                Ok(ids) => self.board.tasks.get_mut(id)?.depends_on = JsonText(ids.into_iter().collect()),
                Err(error) => return Some((*id, error)),
            }
        }
        if let Some(cycle) = self.board.find_cycle() {
            let labels: Vec<String> = cycle.iter().map(|id| self.board.label(*id)).collect();
            let at_fault = cycle.into_iter().find(|id| self.references.contains_key(id))?;
            return Some((
                at_fault,
                Error::invalid("depends_on", format!("would make a cycle: {}", labels.join(" → "))),
            ));
        }
        self.references.keys().find_map(|id| {
            let before = self.before.get(id)?.as_ref().filter(|before| !before.status.is_unapproved())?;
            let after = self.board.tasks.get(id)?;
            // Interventions change a queued task's priority, so a file may well be behind on it.
            let is_same = task::Model { priority: before.priority, ..after.clone() } == *before;
            (!is_same)
                .then(|| (*id, Error::conflict(format!("it is {}, so it cannot be changed", before.status))))
        })
    }

    /// Whether a task is new, and if not, whether it differs from what is stored.
    pub fn change_of(&self, id: Id) -> Change {
        match (self.before.get(&id), self.board.tasks.get(&id)) {
            (Some(None), _) => Change::Added,
            (Some(Some(before)), Some(after)) if before != after && is_open_to(before, after) => {
                Change::Edited
            }
            _ => Change::None,
        }
    }

    /// Whether it would end or revive a stored task, or change a ruling on one. That is for those who may approve.
    pub fn overrules(&self) -> bool {
        let state = |task: &task::Model| (task.status, planning(task).standing.clone());
        self.before.iter().any(|(id, before)| {
            before.as_ref().is_some_and(|it| self.board.tasks.get(id).map(state) != Some(state(it)))
        })
    }

    pub async fn store(self, tx: &Tx) -> Result<Board> {
        for (id, before) in &self.roadmaps_before {
            let Some(roadmap) = self.board.roadmaps.get(id).filter(|it| Some(*it) != before.as_ref()) else {
                continue;
            };
            let roadmap = roadmap::Model { updated_at: tx.now, ..roadmap.clone() };
            db::put(tx, &roadmap).await?;
            tx.record(if before.is_some() { "updated" } else { "created" }, &roadmap);
        }
        for (id, mut task) in
            self.before.keys().filter_map(|id| Some((*id, self.board.tasks.get(id)?.clone())))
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
        Ok(self.board)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Added,
    Edited,
    None,
}

/// What is in the queue, or has been, belongs to the queue.
fn is_open_to(before: &task::Model, after: &task::Model) -> bool {
    before.status.is_unapproved()
        || (before.status.has_ended() && planning(before).standing != planning(after).standing)
}
