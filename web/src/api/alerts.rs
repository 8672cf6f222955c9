//! GraphQL operations for alert groups and silences.

use super::{
    schema,
    types::{
        AgentName, ByIdFields, DateTime, Escalation, FromLevelFields, Id, Labels, Long, PageInfo, PolicyName,
        Severity, SupervisorName, TeamName,
    },
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AlertGroup {
    pub id: Id,
    pub name: String,
    pub supervisor_id: Id,
    pub team_id: Option<Id>,
    pub affected_agents: Vec<Id>,
    pub severity: Severity,
    pub alert_count: Long,
    pub correlation_summary: String,
    pub first_alert_at: DateTime,
    pub last_alert_at: DateTime,
    pub acknowledged_by: Option<String>,
    pub escalation: Option<Escalation>,
    pub escalates_at: Option<DateTime>,
    pub silenced_until: Option<DateTime>,
    pub flapping: bool,
    pub resolved_by: Option<String>,
    pub resolved_at: Option<DateTime>,
    pub supervisor: Option<SupervisorName>,
    pub team: Option<TeamName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AlertGroupConnection {
    pub nodes: Vec<AlertGroup>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct GroupListing {
    pub oldest_first: Option<bool>,
    pub worst_first: Option<bool>,
    pub supervisor_id: Option<Id>,
    pub team_id: Option<Id>,
    pub agent_id: Option<Id>,
    pub resolved: Option<bool>,
    pub escalated: Option<bool>,
    pub first: i32,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "GroupListing")]
pub struct GroupList {
    #[arguments(filter: { supervisorId: $supervisor_id, teamId: $team_id, agentId: $agent_id, resolved: $resolved, escalated: $escalated, oldestFirst: $oldest_first, worstFirst: $worst_first }, first: $first, after: $after)]
    pub alert_groups: AlertGroupConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Firing {
    pub agent: Option<AgentName>,
    pub labels: Labels,
    pub count: Long,
    pub last_at: DateTime,
    pub recovered_at: Option<DateTime>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct FiringConnection {
    pub nodes: Vec<Firing>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Alert {
    pub severity: Severity,
    pub summary: Option<String>,
    pub agent: Option<AgentName>,
    pub conversation: Option<String>,
    pub created_at: DateTime,
    pub policy: Option<PolicyName>,
    pub event: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Event")]
pub struct Cause {
    pub number: Long,
    pub trace_id: Option<String>,
    pub agent: Option<AgentName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AlertConnection {
    pub nodes: Vec<Alert>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneGroup {
    #[arguments(id: $id)]
    pub alert_group: AlertGroup,
    #[arguments(groupId: $id, first: 100)]
    pub firings: FiringConnection,
    #[arguments(groupId: $id, first: 8)]
    pub alerts: AlertConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Acknowledge {
    #[arguments(id: $id)]
    pub acknowledge_alert_group: AlertGroup,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "FromLevel")]
pub struct Escalate {
    #[arguments(id: $id, fromLevel: $level)]
    pub escalate_alert_group: AlertGroup,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Resolve {
    #[arguments(id: $id)]
    pub resolve_alert_group: AlertGroup,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Silence {
    pub id: Id,
    pub alert_name: Option<String>,
    pub labels: Labels,
    pub reason: String,
    pub created_by: String,
    pub starts_at: DateTime,
    pub expires_at: DateTime,
    pub supervisor: Option<SupervisorName>,
    pub team: Option<TeamName>,
    pub agent: Option<AgentName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct SilenceConnection {
    pub nodes: Vec<Silence>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Silences {
    #[arguments(expired: false, first: 100)]
    pub silences: SilenceConnection,
}

#[derive(cynic::QueryVariables)]
pub struct NewSilence {
    pub supervisor_id: Id,
    pub alert_name: Option<String>,
    pub team_id: Option<Id>,
    pub agent_id: Option<Id>,
    pub reason: String,
    pub expires_at: DateTime,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewSilence")]
pub struct CreateSilence {
    #[arguments(input: { supervisorId: $supervisor_id, alertName: $alert_name, teamId: $team_id, agentId: $agent_id, reason: $reason, expiresAt: $expires_at })]
    pub create_silence: Silence,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct EndSilence {
    #[arguments(id: $id)]
    pub end_silence: Silence,
}
