//! GraphQL operations for listing, reading and creating tasks.

use serde_json::Value;

use super::{
    schema,
    types::{AgentName, ByIdFields, DateTime, Id, PageInfo, SupervisorName, TeamName},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum TaskStatus {
    Candidate,
    Planned,
    Blocked,
    Queued,
    Running,
    Completed,
    Failed,
    Cancelled,
    Rejected,
}

impl TaskStatus {
    pub fn is_unapproved(self) -> bool {
        matches!(self, Self::Candidate | Self::Planned)
    }
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Task")]
pub struct TaskRow {
    pub id: Id,
    pub title: String,
    pub status: TaskStatus,
    pub priority: i32,
    pub deadline: Option<DateTime>,
    pub overdue: bool,
    pub error: Option<String>,
    pub created_at: DateTime,
    pub agent: Option<AgentName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct TaskConnection {
    pub nodes: Vec<TaskRow>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct TaskListing {
    pub oldest_first: Option<bool>,
    pub supervisor_id: Option<Id>,
    pub team_id: Option<Id>,
    pub agent_id: Option<Id>,
    pub status: Option<Vec<TaskStatus>>,
    pub first: i32,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "TaskListing")]
pub struct TaskList {
    #[arguments(filter: { supervisorId: $supervisor_id, teamId: $team_id, agentId: $agent_id, status: $status, oldestFirst: $oldest_first }, first: $first, after: $after)]
    pub tasks: TaskConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Task {
    #[cynic(spread)]
    pub row: TaskRow,
    pub description: Option<String>,
    pub run_id: Option<Id>,
    pub carried_by: Option<Id>,
    pub roadmap_id: Option<Id>,
    pub planning: Option<super::roadmaps::Planning>,
    pub payload: Value,
    pub result: Option<Value>,
    pub answer: Option<String>,
    pub required_capability: Option<String>,
    pub attempts: i32,
    pub max_attempts: i32,
    pub leased_until: Option<DateTime>,
    pub created_by: String,
    pub supervisor: Option<SupervisorName>,
    pub team: Option<TeamName>,
    pub dependencies: Vec<TaskRow>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneTask {
    #[arguments(id: $id)]
    pub task: Task,
}

#[derive(cynic::QueryVariables)]
pub struct NewTask {
    pub supervisor_id: Option<Id>,
    pub team_id: Option<Id>,
    pub title: String,
    pub description: String,
    pub priority: i32,
    pub capability: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewTask")]
pub struct CreateTask {
    #[arguments(input: { supervisorId: $supervisor_id, teamId: $team_id, title: $title, description: $description, priority: $priority, requiredCapability: $capability })]
    pub create_task: TaskRow,
}
