//! Alerts of one cause, from one agent or team, that came close together.

use crate::prelude::*;

stored_enum! {
/// How bad an alert is, from least to most.
#[graphql(remote = "watchbill_policy::Severity")]
Severity { Info, Warning, Error, Critical }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "alert_groups")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AlertGroupId,
    pub supervisor_id: SupervisorId,
    pub team_id: Option<TeamId>,
    pub group_key: String,
    pub name: String,
    pub severity: Severity,
    pub alert_count: i64,
    /// The latest of its alerts.
    pub alert_ids: JsonText<Vec<AlertId>>,
    pub affected_agents: JsonText<Vec<AgentId>>,
    pub correlation_summary: String,
    /// Whether it is the latest unresolved group of its key. There is at most one.
    #[serde(skip)]
    pub joinable: bool,
    /// When it was last, or is next to be, appended to the feed.
    #[serde(skip)]
    pub announced_at: Timestamp,
    pub first_alert_at: Timestamp,
    pub last_alert_at: Timestamp,
    pub escalation: Option<JsonText<crate::Escalation>>,
    pub acknowledged_by: Option<String>,
    pub acknowledged_at: Option<Timestamp>,
    /// When it goes up a level, unless somebody acknowledges it.
    pub escalates_at: Option<Timestamp>,
    pub silenced_until: Option<Timestamp>,
    /// Whether it came back soon after recovering. It then resolves only once it has stayed quiet.
    pub flapping: bool,
    /// Set while all of its alerts have recovered.
    pub recovered_at: Option<Timestamp>,
    pub resolved_by: Option<String>,
    pub resolved_at: Option<Timestamp>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
