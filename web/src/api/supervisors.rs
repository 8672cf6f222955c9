use super::{
    fleet::HealthMetrics,
    schema,
    types::{ByIdFields, DateTime, Id, PageInfo, SupervisorName, SupervisorStatus},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Supervisor")]
pub struct Node {
    pub id: Id,
    pub parent_id: Option<Id>,
    pub name: String,
    pub status: SupervisorStatus,
    pub subtree_health: HealthMetrics,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "SupervisorConnection")]
pub struct Nodes {
    pub nodes: Vec<Node>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Team")]
pub struct Leaf {
    pub id: Id,
    pub supervisor_id: Id,
    pub name: String,
    pub health: HealthMetrics,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "TeamConnection")]
pub struct Leaves {
    pub nodes: Vec<Leaf>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Tree {
    #[arguments(first: 500)]
    pub supervisors: Nodes,
    #[arguments(first: 500)]
    pub teams: Leaves,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "HealthMetrics")]
pub struct Pulse {
    pub lag_ms: i32,
    pub error_rate: f64,
    pub restarts: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct EffectiveConfig {
    pub heartbeat_interval_seconds: i32,
    pub policy_evaluation_interval_seconds: i32,
    pub escalation_timeout_seconds: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Supervisor {
    #[cynic(spread)]
    pub node: Node,
    pub description: Option<String>,
    pub parent: Option<SupervisorName>,
    pub last_heartbeat: Option<DateTime>,
    pub last_error: Option<String>,
    pub health_metrics: Pulse,
    pub effective_config: EffectiveConfig,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneSupervisor {
    #[arguments(id: $id)]
    pub supervisor: Supervisor,
    #[arguments(supervisorId: $id, first: 100)]
    pub teams: Leaves,
}

#[derive(cynic::QueryVariables)]
pub struct Destination {
    pub id: Id,
    pub parent_id: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Destination")]
pub struct MoveSupervisor {
    #[arguments(id: $id, parentId: $parent_id)]
    pub move_supervisor: SupervisorName,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Evaluate {
    #[arguments(id: $id)]
    pub evaluate_supervisor: SupervisorName,
}
