//! A subtree's planned tasks, roadmaps and dependencies, loaded into memory.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::{algo::kosaraju_scc, graphmap::DiGraphMap};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QuerySelect};
use serde_json::json;
use watchbill_base::{auth::Subtree, db, error::Result};
use watchbill_entity::{
    JsonText, RoadmapId, SupervisorId, TaskId,
    planning::Planning,
    roadmap, supervisor,
    task::{self, Column},
};
use watchbill_policy::Digest;
use watchbill_supervision::tasks::eligible_agents::{self, EligibleAgent};

pub struct TaskGraph {
    pub supervisor_id: SupervisorId,
    /// The subtree's planned tasks, and everything that they depend on.
    pub tasks: BTreeMap<TaskId, task::Model>,
    pub roadmaps: BTreeMap<RoadmapId, roadmap::Model>,
    pub eligible_agents: Vec<EligibleAgent>,
    /// The supervisors in the subtree.
    members: BTreeSet<SupervisorId>,
    /// The supervisors in the caller's scope; `None` is all.
    visible: Option<BTreeSet<SupervisorId>>,
}

/// The default for a task that has no planning data.
static UNPLANNED: std::sync::LazyLock<Planning> = std::sync::LazyLock::new(Planning::default);

pub fn planning(task: &task::Model) -> &Planning {
    task.planning.as_deref().unwrap_or(&UNPLANNED)
}

pub fn planning_mut(task: &mut task::Model) -> &mut Planning {
    task.planning.get_or_insert_with(JsonText::default)
}

/// A hash of everything that the task's agent would be told, or that decides who does the task and when. An approval
/// covers one revision of a task.
pub fn revision(task: &task::Model) -> String {
    let task::Model { title, description, payload, required_capability, depends_on, .. } = task;
    let Planning { acceptance, delivery, .. } = planning(task);
    Digest::of(&json!([title, description, payload, required_capability, depends_on, acceptance, delivery]))
        .to_string()
}

async fn members(db: &impl ConnectionTrait, root: SupervisorId) -> Result<BTreeSet<SupervisorId>> {
    let below = supervisor::Entity::find().filter(supervisor::Column::Path.contains(root.to_string()));
    Ok(below
        .select_only()
        .column(supervisor::Column::Id)
        .into_tuple::<SupervisorId>()
        .all(db)
        .await?
        .into_iter()
        .collect())
}

impl TaskGraph {
    /// Loads the plan of a supervisor's subtree. `scope` is the viewer's scope, and decides which tasks are visible.
    /// No permission is checked here.
    pub async fn load(
        scope: Option<SupervisorId>,
        db: &impl ConnectionTrait,
        supervisor_id: SupervisorId,
    ) -> Result<Self> {
        let subtree = Subtree(Some(supervisor_id));
        let planned = task::Entity::find()
            .filter(Column::Key.is_not_null())
            .filter(subtree.holds(Column::SupervisorId));
        let roadmaps = roadmap::Entity::find().filter(subtree.holds(roadmap::Column::SupervisorId));
        let mut task_graph = Self {
            supervisor_id,
            tasks: planned.all(db).await?.into_iter().map(|task| (task.id, task)).collect(),
            roadmaps: roadmaps.all(db).await?.into_iter().map(|roadmap| (roadmap.id, roadmap)).collect(),
            eligible_agents: eligible_agents::under(db, subtree).await?,
            members: members(db, supervisor_id).await?,
            visible: match scope {
                Some(scope) => Some(members(db, scope).await?),
                None => None,
            },
        };
        task_graph.fetch(db, Vec::new()).await?;
        Ok(task_graph)
    }

    /// Loads the tasks with the `wanted` ids that exist, and the transitive dependencies of every task in the graph.
    pub async fn fetch(&mut self, db: &impl ConnectionTrait, mut wanted: Vec<TaskId>) -> Result<()> {
        wanted.extend(self.tasks.values().flat_map(|task| task.depends_on.iter()));
        loop {
            wanted.retain(|id| !self.tasks.contains_key(id));
            let found = db::find_in(db, task::Entity::find(), Column::Id, &wanted).await?;
            if found.is_empty() {
                return Ok(());
            }
            wanted = found.iter().flat_map(|task| task.depends_on.iter().copied()).collect();
            self.tasks.extend(found.into_iter().map(|task| (task.id, task)));
        }
    }

    /// Whether the task belongs to the subtree, rather than being an outside dependency.
    pub fn holds(&self, task: &task::Model) -> bool {
        self.members.contains(&task.supervisor_id)
    }

    pub fn is_visible(&self, task: &task::Model) -> bool {
        self.visible.as_ref().is_none_or(|visible| visible.contains(&task.supervisor_id))
    }

    /// The subtree's planned tasks, oldest first.
    pub fn planned(&self) -> impl Iterator<Item = &task::Model> {
        self.tasks.values().filter(|task| task.key.is_some() && self.holds(task))
    }

    /// The planned tasks of the supervisor itself, without those of its descendants.
    pub fn own(&self) -> impl Iterator<Item = &task::Model> {
        self.planned().filter(|task| task.supervisor_id == self.supervisor_id)
    }

    pub fn prerequisites<'a>(&'a self, task: &'a task::Model) -> impl Iterator<Item = &'a task::Model> {
        task.depends_on.iter().filter_map(|id| self.tasks.get(id))
    }

    pub fn roadmap_name(&self, task: &task::Model) -> Option<&str> {
        Some(&self.roadmaps.get(&task.roadmap_id?)?.name)
    }

    /// What people call a task: `roadmap/key`, its key, or else its id.
    pub fn label(&self, id: TaskId) -> String {
        let task = self.tasks.get(&id).filter(|task| self.holds(task));
        match task.and_then(|task| Some((self.roadmap_name(task), task.key.as_ref()?))) {
            Some((Some(roadmap), key)) => format!("{roadmap}/{key}"),
            Some((None, key)) => key.clone(),
            None => id.to_string(),
        }
    }

    pub fn has_eligible_agent(&self, task: &task::Model) -> bool {
        self.eligible_agents.iter().any(|agent| agent.can_do(task))
    }

    /// The task ids in groups, each after the groups that it depends on. Tasks share a group only if they form a
    /// dependency cycle.
    pub fn in_dependency_order(&self) -> Vec<Vec<TaskId>> {
        let mut graph = DiGraphMap::<TaskId, ()>::new();
        for task in self.tasks.values() {
            graph.add_node(task.id);
            for earlier in self.prerequisites(task) {
                graph.add_edge(task.id, earlier.id, ());
            }
        }
        kosaraju_scc(&graph)
    }

    /// Finds a dependency cycle, as a path on which each task depends on the next and the last repeats the first.
    pub fn find_cycle(&self) -> Option<Vec<TaskId>> {
        let next_in = |group: &[TaskId], id: TaskId| {
            self.tasks.get(&id)?.depends_on.iter().copied().find(|id| group.contains(id))
        };
        let group = self
            .in_dependency_order()
            .into_iter()
            .find(|group| group.iter().any(|id| next_in(group, *id).is_some()))?;
        let mut path = vec![*group.iter().min()?];
        loop {
            let next = next_in(&group, *path.last()?)?;
            let start = path.iter().position(|id| *id == next);
            path.push(next);
            if let Some(start) = start {
                return Some(path.split_off(start));
            }
        }
    }
}
