//! GraphQL operations for roadmaps, work intake and rulings on planned tasks.

use super::{
    schema,
    tasks::TaskStatus,
    types::{ByIdFields, DateTime, Id, NewNameFields, PageInfo, SupervisorName},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Effort {
    Xs,
    S,
    M,
    L,
    Xl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum WorkStage {
    Ready,
    InFlight,
    Blocked,
    Deferred,
    Done,
    Dropped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Ruling {
    Defer,
    Reject,
    Reopen,
    Accept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum IntakeOutcome {
    Duplicate,
    Task,
    Proposal,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Provenance {
    pub source: String,
    pub generator: String,
    pub finding_ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Standing {
    pub ruling: Ruling,
    pub by: String,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Planning {
    pub effort: Effort,
    pub acceptance: Vec<String>,
    pub rationale: Option<String>,
    pub provenance: Option<Provenance>,
    pub standing: Option<Standing>,
    pub deferred_until: Option<DateTime>,
    pub approved_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct WorkLink {
    pub id: Id,
    pub label: String,
    pub title: String,
    pub status: TaskStatus,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Blocker {
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct WorkItem {
    pub id: Id,
    pub label: String,
    pub roadmap_id: Option<Id>,
    pub title: String,
    pub description: Option<String>,
    pub capability: Option<String>,
    pub payload: serde_json::Value,
    pub priority: i32,
    pub status: TaskStatus,
    pub stage: WorkStage,
    pub error: Option<String>,
    pub planning: Planning,
    pub depends_on: Vec<WorkLink>,
    pub blockers: Vec<Blocker>,
    pub unblocks: Vec<WorkLink>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "WorkItem")]
pub struct Staged {
    pub stage: WorkStage,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Roadmap")]
pub struct RoadmapRow {
    pub id: Id,
    pub name: String,
    pub description: Option<String>,
    pub supervisor: Option<SupervisorName>,
    pub items: Vec<Staged>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RoadmapConnection {
    pub nodes: Vec<RoadmapRow>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct After {
    pub retired: bool,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "After")]
pub struct RoadmapList {
    #[arguments(retired: $retired, first: 25, after: $after)]
    pub roadmaps: RoadmapConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Roadmap {
    pub id: Id,
    pub retired_at: Option<DateTime>,
    pub name: String,
    pub description: Option<String>,
    pub supervisor_id: Id,
    pub items: Vec<WorkItem>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneRoadmap {
    #[arguments(id: $id)]
    pub roadmap: Roadmap,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeleteRoadmap {
    #[arguments(id: $id)]
    pub delete_roadmap: Id,
}

#[derive(cynic::QueryVariables)]
pub struct Which {
    pub supervisor_id: Id,
    pub roadmap_id: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Which")]
pub struct Export {
    #[arguments(supervisorId: $supervisor_id, roadmapId: $roadmap_id)]
    pub export_roadmaps: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ImportReport {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub not_in_file: Vec<String>,
}

#[derive(cynic::QueryVariables)]
pub struct File {
    pub supervisor_id: Id,
    pub source: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "File")]
pub struct Import {
    #[arguments(supervisorId: $supervisor_id, source: $source)]
    pub import_roadmaps: ImportReport,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct IntakeMatch {
    pub task: WorkLink,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct IntakeReport {
    pub outcome: IntakeOutcome,
    pub matches: Vec<IntakeMatch>,
    pub roadmap: Option<String>,
    pub notes: Vec<String>,
    pub tasks: Vec<WorkItem>,
}

#[derive(cynic::QueryVariables)]
pub struct Request {
    pub supervisor_id: Id,
    pub request: String,
    pub roadmap: Option<String>,
    pub insist: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Request")]
pub struct Intake {
    #[arguments(supervisorId: $supervisor_id, input: { request: $request, roadmap: $roadmap, insist: $insist })]
    pub intake: IntakeReport,
}

#[derive(cynic::QueryVariables)]
pub struct Ruled {
    pub id: Id,
    pub ruling: Ruling,
    pub until: Option<DateTime>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Ruled")]
pub struct Rule {
    #[arguments(id: $id, input: { ruling: $ruling, until: $until, reason: $reason })]
    pub rule_on_task: super::tasks::TaskRow,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Roadmap")]
pub struct RoadmapId {
    pub id: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewName")]
pub struct RenameRoadmap {
    #[arguments(id: $id, input: { name: $name })]
    pub update_roadmap: RoadmapId,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct RetireRoadmap {
    #[arguments(id: $id)]
    pub retire_roadmap: RoadmapId,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct RestoreRoadmap {
    #[arguments(id: $id)]
    pub restore_roadmap: RoadmapId,
}
