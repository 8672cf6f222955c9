use super::{
    fleet::HealthMetrics,
    schema,
    types::{AgentName, ByIdFields, DateTime, SupervisorName},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum TeamRole {
    Lead,
    Member,
    Trainee,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct DuplicatedWork {
    pub work: String,
    pub agents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Coherence {
    pub score: f64,
    pub alignment: Option<f64>,
    pub load_balance: f64,
    pub duplicated_work: f64,
    pub duplicates: Vec<DuplicatedWork>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Team {
    pub name: String,
    pub description: Option<String>,
    pub objective: Option<String>,
    pub supervisor: Option<SupervisorName>,
    pub health: HealthMetrics,
    pub coherence: Coherence,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Membership {
    pub agent: Option<AgentName>,
    pub role: TeamRole,
    pub joined_at: DateTime,
    pub left_at: Option<DateTime>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct MembershipConnection {
    pub nodes: Vec<Membership>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneTeam {
    #[arguments(id: $id)]
    pub team: Team,
    #[arguments(teamId: $id, first: 20)]
    pub memberships: MembershipConnection,
}
