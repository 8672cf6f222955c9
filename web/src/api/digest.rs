//! GraphQL operations for a supervisor's digest and its planning cycle.

use super::{
    approvals::ApprovalKind,
    roadmaps::WorkItem,
    schema,
    types::{ByIdFields, DateTime, EditVersion, Id, Severity},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct DigestGate {
    pub approval_id: Id,
    pub gate: ApprovalKind,
    pub subject: String,
    pub default_outcome: String,
    pub deadline: DateTime,
    pub escalated_to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct EscalatedAlert {
    pub id: Id,
    pub severity: Severity,
    pub summary: String,
    pub escalation: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct NeedsDecision {
    pub gates: Vec<DigestGate>,
    pub more_gates: i32,
    pub escalations: Vec<EscalatedAlert>,
    pub awaiting_review: Vec<WorkItem>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct BlockedWork {
    pub clears_itself: Vec<WorkItem>,
    pub needs_person: Vec<WorkItem>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RankReason {
    pub points: i32,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RankedItem {
    pub rank: i32,
    pub points: i32,
    pub reasons: Vec<RankReason>,
    pub is_new: bool,
    pub is_open: bool,
    pub item: WorkItem,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct SensorTally {
    pub name: String,
    pub new: i32,
    pub suppressed: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Cycle {
    pub at: DateTime,
    pub by: String,
    pub sensors: Vec<SensorTally>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Degraded {
    pub name: String,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct CycleSettings {
    pub schedule: Option<String>,
    pub time_zone: Option<String>,
    pub decision_hours: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Digest {
    pub supervisor_name: String,
    pub cycle: Option<Cycle>,
    pub is_running: bool,
    pub settings: CycleSettings,
    pub next_cycle_at: Option<DateTime>,
    pub needs_decision: NeedsDecision,
    pub ready_now: Vec<WorkItem>,
    pub blocked: BlockedWork,
    pub degraded: Vec<Degraded>,
    pub ranked: Vec<RankedItem>,
    pub approval_id: Option<Id>,
    pub unasked: i32,
    pub in_flight: Vec<WorkItem>,
    pub deferred: Vec<WorkItem>,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct LatestDigest {
    #[arguments(supervisorId: $id)]
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Digest")]
pub struct Written {
    pub markdown: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct AsMarkdown {
    #[arguments(supervisorId: $id)]
    pub digest: Written,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Digest")]
pub struct Outcome {
    pub unchanged: bool,
}

#[derive(cynic::QueryVariables)]
pub struct Start {
    pub id: Id,
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Start")]
pub struct RunCycle {
    #[arguments(supervisorId: $id, force: $force)]
    pub run_cycle: Outcome,
}

#[derive(cynic::QueryVariables)]
pub struct NewSchedule {
    pub id: Id,
    pub schedule: Option<String>,
    pub time_zone: Option<String>,
    pub decision_hours: i32,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewSchedule")]
pub struct SetCycle {
    #[arguments(supervisorId: $id, settings: { schedule: $schedule, timeZone: $time_zone, decisionHours: $decision_hours }, basedOn: $based_on)]
    pub set_cycle: Outcome,
}
