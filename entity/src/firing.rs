//! The distinct alerts of a group: one row however often each repeats.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "firings")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: FiringId,
    pub group_id: AlertGroupId,
    pub fingerprint: String,
    /// The agent, task or supervisor that it is about.
    pub subject_id: AnyId,
    pub team_id: Option<TeamId>,
    pub name: String,
    pub labels: JsonText<std::collections::BTreeMap<String, String>>,
    /// The latest `at` of the events that reported it. One that a policy or the server raised has
    /// none, and no event can end it.
    pub reported_at: Option<Timestamp>,
    /// When it ends, unless its monitor says again that it is firing.
    pub ends_at: Option<Timestamp>,
    /// When the job that watches `ends_at` is due.
    pub review_at: Option<Timestamp>,
    pub count: i64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub recovered_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
