//! Scalars, enums and the fragments that several pages share.

use super::schema;

#[derive(Clone, Debug, PartialEq, Eq, Hash, cynic::Scalar)]
#[cynic(graphql_type = "UUID")]
pub struct Id(pub String);

#[derive(Clone, Debug, PartialEq, cynic::Scalar)]
pub struct DateTime(pub String);

impl DateTime {
    /// The time must be finite, and within the range of a JavaScript date.
    pub fn from_millis(millis: f64) -> Self {
        Self(js_sys::Date::new(&millis.into()).to_iso_string().into())
    }

    pub fn millis(&self) -> f64 {
        js_sys::Date::parse(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, cynic::Scalar)]
pub struct Long(pub u64);

#[derive(Clone, Debug, PartialEq, cynic::Scalar)]
#[cynic(graphql_type = "JSONObject")]
pub struct Labels(pub std::collections::BTreeMap<String, String>);

#[derive(Clone, Debug, PartialEq, cynic::Scalar)]
pub struct EditVersion(pub String);

impl EditVersion {
    /// The version to base a save on: the record's own, or `none` for a new record, which stops the save from
    /// replacing an existing one.
    pub fn of(known: Option<&Self>) -> Self {
        known.cloned().unwrap_or_else(|| Self("none".to_owned()))
    }
}

cynic::impl_scalar!(serde_json::Value, schema::JSON);

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ActionOutcome {
    Taken,
    Shadow,
    SupervisorInactive,
    Cooldown,
    LateEvent,
    AlreadyOpen,
    Overruled,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum AgentStatus {
    Spawning,
    Idle,
    Running,
    Degraded,
    Failed,
    Paused,
    Quarantined,
    Terminated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Rejected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum AssignmentMode {
    Enforce,
    Shadow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum CommandStatus {
    Pending,
    Delivered,
    Succeeded,
    Failed,
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum EventKind {
    Heartbeat,
    Metric,
    ToolCall,
    ModelCall,
    Task,
    Alert,
    Message,
    SignOff,
    Tick,
    Escalation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum InterventionStatus {
    Pending,
    Approved,
    Rejected,
    Executing,
    Completed,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum InterventionType {
    AgentPause,
    AgentResume,
    AgentQuarantine,
    AgentRelease,
    AgentRestart,
    AgentTerminate,
    AgentSteer,
    TeamPause,
    TeamResume,
    TeamQuarantine,
    TeamRelease,
    TeamRestart,
    TeamTerminate,
    TaskReassign,
    TaskCancel,
    TaskReprioritize,
    CapacityReallocate,
    PolicyDisable,
    PolicyEnable,
    PolicyRollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum PolicyType {
    Intervention,
    Coordination,
    Escalation,
    Learning,
    Guard,
    IntentGuard,
    Routing,
    Sequencing,
    Playbook,
    AgentApproval,
    OutputFormatter,
}

impl PolicyType {
    pub fn is_run_policy(self) -> bool {
        !matches!(
            self,
            Self::Intervention | Self::Coordination | Self::Escalation | Self::Learning | Self::Guard
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Role {
    Viewer,
    Auditor,
    Operator,
    Admin,
    Agent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Severity {
    Info,
    Warning,
    Error,
    Critical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum SupervisorStatus {
    Spawning,
    Active,
    Paused,
    Failed,
    Terminated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Verdict {
    Allow,
    Deny,
    Pending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Verification {
    Cleared,
    CameBack,
    Unobserved,
    Failed,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PageInfo {
    pub has_next_page: bool,
    pub end_cursor: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Agent")]
pub struct AgentName {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Policy")]
pub struct PolicyName {
    pub id: Id,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Supervisor")]
pub struct SupervisorName {
    pub id: Id,
    pub name: String,
    pub status: SupervisorStatus,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Team")]
pub struct TeamName {
    pub id: Id,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Escalation {
    pub supervisor_name: String,
    pub level: i32,
    pub nowhere_to_go: bool,
    pub nobody_told: bool,
    pub reason: String,
    pub at: DateTime,
}

#[derive(cynic::QueryVariables)]
pub struct FromLevel {
    pub id: Id,
    pub level: i32,
}

impl FromLevel {
    pub fn of(id: Id, so_far: Option<&Escalation>) -> Self {
        Self { id, level: so_far.map_or(0, |so_far| so_far.level) }
    }
}

/// Limits a list to one supervisor's subtree, one team or one agent.
#[derive(Clone, Default)]
pub struct ScopeFilter {
    pub supervisor_id: Option<Id>,
    pub team_id: Option<Id>,
    pub agent_id: Option<Id>,
}

#[derive(cynic::QueryVariables)]
pub struct ById {
    pub id: Id,
}

#[derive(cynic::QueryVariables)]
pub struct Paging {
    pub after: Option<String>,
}

#[derive(cynic::QueryVariables)]
pub struct NewName {
    pub id: Id,
    pub name: String,
}
