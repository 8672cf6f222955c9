//! GraphQL operations for teams and their members.

use super::{
    fleet::HealthMetrics,
    schema,
    types::{
        AgentName, ByIdFields, DateTime, EditVersion, Id, PageInfo, PagingFields, SupervisorName, TeamName,
    },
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
    pub id: Id,
    pub name: String,
    pub description: Option<String>,
    pub objective: Option<String>,
    pub supervisor: Option<SupervisorName>,
    pub health: HealthMetrics,
    pub coherence: Coherence,
    pub edit_version: EditVersion,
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

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "TeamConnection")]
pub struct TeamChoices {
    pub nodes: Vec<TeamName>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct Teams {
    #[arguments(first: 500, after: $after)]
    pub teams: TeamChoices,
}

#[derive(cynic::InputObject)]
pub struct CreateTeamInput {
    pub name: String,
    pub description: Option<String>,
    pub objective: Option<String>,
}

#[derive(cynic::InputObject)]
pub struct UpdateTeamInput {
    pub name: String,
    pub description: Option<String>,
    pub objective: Option<String>,
}

#[derive(cynic::QueryVariables)]
pub struct NewTeam {
    pub supervisor_id: Id,
    pub input: CreateTeamInput,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewTeam")]
pub struct CreateTeam {
    #[arguments(supervisorId: $supervisor_id, input: $input)]
    pub create_team: TeamName,
}

#[derive(cynic::QueryVariables)]
pub struct TeamChange {
    pub id: Id,
    pub input: UpdateTeamInput,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "TeamChange")]
pub struct UpdateTeam {
    #[arguments(id: $id, input: $input, basedOn: $based_on)]
    pub update_team: TeamName,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeleteTeam {
    #[arguments(id: $id)]
    pub delete_team: Id,
}

#[derive(cynic::QueryVariables)]
pub struct Joining {
    pub team_id: Id,
    pub agent_id: Id,
    pub role: Option<TeamRole>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Joining")]
pub struct AddMember {
    #[arguments(teamId: $team_id, agentId: $agent_id, role: $role)]
    pub add_team_member: TeamName,
}

#[derive(cynic::QueryVariables)]
pub struct Leaving {
    pub team_id: Id,
    pub agent_id: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Leaving")]
pub struct RemoveMember {
    #[arguments(teamId: $team_id, agentId: $agent_id)]
    pub remove_team_member: TeamName,
}
