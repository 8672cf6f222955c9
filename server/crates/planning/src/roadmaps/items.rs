//! Works out whether each planned task is ready, in flight or blocked, and what blocks it.

use std::collections::{HashMap, HashSet};

use async_graphql::{Enum, SimpleObject};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    RoadmapId, RunId, TaskId,
    planning::Planning,
    task::{self, TaskStatus},
};

use super::task_graph::{TaskGraph, planning};

/// Where a planned task stands, given what it depends on.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Enum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[graphql(name = "WorkStage")]
pub enum Stage {
    /// All that it depends on is complete. It waits for approval, or else for an agent.
    Ready,
    /// An agent has it.
    InFlight,
    /// Something must happen first.
    Blocked,
    /// A person has put it off.
    Deferred,
    /// Completed.
    Done,
    /// Failed, cancelled or rejected.
    Dropped,
}

/// Another task, in short.
#[derive(Clone, Serialize, Deserialize, SimpleObject)]
#[graphql(name = "WorkLink")]
pub struct Link {
    /// Its id.
    pub id: TaskId,
    /// `roadmap/key`, its key, or else its id.
    pub label: String,
    /// Its title, unless it lies outside the caller's scope.
    pub title: String,
    /// The roadmap that it is in.
    pub roadmap_id: Option<RoadmapId>,
    /// Its status.
    pub status: TaskStatus,
}

/// One thing in a task's way.
#[derive(Clone, Serialize, Deserialize, SimpleObject)]
pub struct Blocker {
    /// The prerequisite. Null where no agent can do the task itself.
    pub task: Option<Link>,
    /// What is the matter, in a sentence.
    pub why: String,
    /// Whether it stays until a person acts.
    pub needs_person: bool,
}

/// A planned task, and where it stands.
#[derive(Clone, Serialize, Deserialize, SimpleObject)]
pub struct WorkItem {
    /// The task's id.
    pub id: TaskId,
    /// Its stable key.
    pub key: String,
    /// `roadmap/key`, or else its key.
    pub label: String,
    /// The roadmap that it is in.
    pub roadmap_id: Option<RoadmapId>,
    /// What is to be done, in a line.
    pub title: String,
    /// What is to be done, in full.
    pub description: Option<String>,
    /// From 0 to 100.
    pub priority: i32,
    /// Only agents with this capability may do it.
    pub capability: Option<String>,
    /// Any JSON object, for the agent.
    pub payload: serde_json::Value,
    /// Its effort, acceptance outcomes, provenance, and what people have said of it.
    pub planning: Planning,
    /// Its status as a task.
    pub status: TaskStatus,
    /// Where it stands.
    pub stage: Stage,
    /// Why its last attempt failed.
    pub error: Option<String>,
    /// The run that carries it, or last did.
    pub run_id: Option<RunId>,
    /// All that it depends on.
    pub depends_on: Vec<Link>,
    /// What is in its way.
    pub blockers: Vec<Blocker>,
    /// The unfinished planned tasks that depend on it.
    pub unblocks: Vec<Link>,
}

impl WorkItem {
    pub fn needs_person(&self) -> bool {
        self.status.is_unapproved() || self.blockers.iter().any(|blocker| blocker.needs_person)
    }
}

/// What is derived from a `TaskGraph`: each task's blockers and dependents, and which tasks could be approved.
pub struct GraphAnalysis<'a> {
    pub task_graph: &'a TaskGraph,
    /// Approved tasks that will not complete until a person acts.
    stuck: HashSet<TaskId>,
    dependents: HashMap<TaskId, Vec<&'a task::Model>>,
}

pub fn is_deferred(task: &task::Model) -> bool {
    task.status.is_unapproved() && planning(task).deferred_until.is_some()
}

impl<'a> GraphAnalysis<'a> {
    pub fn of(task_graph: &'a TaskGraph) -> Self {
        let mut analysis = Self { task_graph, stuck: HashSet::new(), dependents: HashMap::new() };
        for task in
            task_graph.in_dependency_order().iter().flatten().filter_map(|id| task_graph.tasks.get(id))
        {
            if TaskStatus::OPEN.contains(&task.status)
                && analysis.blockers(task).iter().any(|it| it.needs_person)
            {
                analysis.stuck.insert(task.id);
            }
        }
        for task in task_graph.planned().filter(|task| !task.status.has_ended()) {
            task.depends_on.iter().for_each(|id| analysis.dependents.entry(*id).or_default().push(task));
        }
        analysis
    }

    pub fn unblocks(&self, task: &task::Model) -> &[&'a task::Model] {
        self.dependents.get(&task.id).map_or(&[], Vec::as_slice)
    }

    pub fn link(&self, task: &task::Model) -> Link {
        let is_shown = self.task_graph.is_visible(task);
        Link {
            id: task.id,
            label: self.task_graph.label(task.id),
            title: if is_shown { task.title.clone() } else { "A task of another supervisor".to_owned() },
            roadmap_id: task.roadmap_id.filter(|_| is_shown),
            status: task.status,
        }
    }

    fn blockers(&self, task: &task::Model) -> Vec<Blocker> {
        if task.status.has_ended() || task.status == TaskStatus::Running {
            return Vec::new();
        }
        let waits = self.task_graph.prerequisites(task).filter_map(|earlier| {
            let (needs_person, state) = match earlier.status {
                TaskStatus::Completed => return None,
                _ if is_deferred(earlier) => (true, "is deferred"),
                TaskStatus::Candidate | TaskStatus::Planned => (true, "is not approved"),
                TaskStatus::Failed => (true, "has failed"),
                TaskStatus::Cancelled => (true, "was cancelled"),
                TaskStatus::Rejected => (true, "was rejected"),
                _ if self.stuck.contains(&earlier.id) => (true, "waits for a person itself"),
                TaskStatus::Blocked => (false, "waits its turn"),
                TaskStatus::Queued => (false, "is queued"),
                TaskStatus::Running => (false, "is in flight"),
            };
            let link = self.link(earlier);
            Some(Blocker { why: format!("“{}” {state}.", link.title), task: Some(link), needs_person })
        });
        let unserved =
            (self.task_graph.holds(task) && !self.task_graph.has_eligible_agent(task)).then(|| Blocker {
                task: None,
                why: match &task.required_capability {
                    Some(capability) => {
                        format!("No agent that could take it has the capability {capability}.")
                    }
                    None => "There is no agent that could take it.".to_owned(),
                },
                needs_person: true,
            });
        waits.chain(unserved).collect()
    }

    pub fn item(&self, task: &task::Model) -> WorkItem {
        let blockers = self.blockers(task);
        WorkItem {
            id: task.id,
            key: task.key.clone().unwrap_or_default(),
            label: self.task_graph.label(task.id),
            roadmap_id: task.roadmap_id,
            title: task.title.clone(),
            description: task.description.clone(),
            priority: task.priority,
            capability: task.required_capability.clone(),
            payload: task.payload.0.clone(),
            planning: planning(task).clone(),
            status: task.status,
            stage: match task.status {
                TaskStatus::Completed => Stage::Done,
                TaskStatus::Running => Stage::InFlight,
                status if status.has_ended() => Stage::Dropped,
                _ if is_deferred(task) => Stage::Deferred,
                _ if blockers.is_empty() => Stage::Ready,
                _ => Stage::Blocked,
            },
            error: task.error.clone(),
            run_id: task.carried_by,
            depends_on: self.task_graph.prerequisites(task).map(|earlier| self.link(earlier)).collect(),
            blockers,
            unblocks: self.unblocks(task).iter().map(|later| self.link(later)).collect(),
        }
    }

    pub fn items(&self, ids: &[TaskId]) -> Vec<WorkItem> {
        ids.iter().filter_map(|id| self.task_graph.tasks.get(id)).map(|task| self.item(task)).collect()
    }

    /// The unapproved tasks that could be carried out if all of them were approved.
    pub fn approvable(&self) -> HashSet<TaskId> {
        // The tasks that are done, or would be if the set were approved. That includes approved tasks which wait for
        // one in the set.
        let mut viable = HashSet::new();
        let mut set = HashSet::new();
        for task in self
            .task_graph
            .in_dependency_order()
            .iter()
            .flatten()
            .filter_map(|id| self.task_graph.tasks.get(id))
        {
            let follows = task.depends_on.iter().all(|id| viable.contains(id));
            if task.status.is_unapproved() && follows && self.task_graph.holds(task) && !is_deferred(task) {
                set.insert(task.id);
            }
            let goes_on = follows && (TaskStatus::OPEN.contains(&task.status) || set.contains(&task.id));
            if goes_on || matches!(task.status, TaskStatus::Completed | TaskStatus::Running) {
                viable.insert(task.id);
            }
        }
        set
    }
}
