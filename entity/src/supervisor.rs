//! The nodes of the tree. A deleted one keeps its row, so that its history keeps its scope.

use std::collections::BTreeMap;

use crate::prelude::*;

stored_enum! {
/// Where a supervisor is in its life.
SupervisorStatus {
/// Starting.
Spawning,
/// Its policies act.
Active,
/// Its policies only record what they would do, but for guards and those over runs. Its agents keep running.
Paused,
/// Its evaluation has stalled. Its parent watches its agents until it is restarted.
Failed,
/// Stopped for good. Its agents keep running, and its parent watches them.
Terminated,
}
}

/// What is kept of conversations.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    async_graphql::Enum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Capture {
    /// Calls, with their arguments.
    #[default]
    Calls,
    /// Also messages, and what tools returned.
    Content,
}

impl TryFrom<String> for Capture {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        word.parse().map_err(|_| "must be `calls` or `content`")
    }
}

crate::types::stored_as!([] Capture, String, |capture: Capture| capture.to_string(), |word: String| word.parse::<Capture>());

/// How its evaluations have gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulse {
    pub lag_ms: u32,
    pub error_rate: f64,
    pub last_error: Option<String>,
    pub restarts: u32,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "supervisors")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SupervisorId,
    pub parent_id: Option<SupervisorId>,
    /// The ids from its root down to itself, joined by `/`.
    #[serde(skip)]
    pub path: String,
    pub hierarchy_level: i32,
    pub name: String,
    pub description: Option<String>,
    pub status: SupervisorStatus,
    /// The settings it sets itself.
    pub config: JsonText<BTreeMap<String, serde_json::Number>>,
    /// What it masks itself, beside what its ancestors do.
    pub masking: JsonText<watchbill_policy::Masking>,
    /// `None` is its parent's.
    pub capture: Option<Capture>,
    pub policy_version: i32,
    pub last_heartbeat: Option<Timestamp>,
    /// When a node last started its evaluation.
    #[serde(skip)]
    pub swept_at: Option<Timestamp>,
    #[serde(skip)]
    pub pulse: JsonText<Pulse>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(skip)]
    pub deleted_at: Option<Timestamp>,
}

impl Model {
    /// The ids from its root down to itself.
    pub fn lineage(&self) -> impl DoubleEndedIterator<Item = SupervisorId> + '_ {
        self.path.split('/').filter_map(|id| id.parse().ok())
    }

    /// Whether it lies in the subtree of `root`, where `None` is the whole server.
    pub fn is_within(&self, root: Option<SupervisorId>) -> bool {
        root.is_none_or(|root| self.lineage().any(|id| id == root))
    }
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
