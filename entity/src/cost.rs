//! What an agent has spent in a day on one model, in one team and under one set of labels. The counts are floats, which
//! no sum can overflow.

use std::collections::BTreeMap;

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "costs")]
pub struct Model {
    /// Its start in UTC as microseconds, by the time of receipt.
    #[sea_orm(primary_key, auto_increment = false)]
    pub day: i64,
    #[sea_orm(primary_key, auto_increment = false)]
    pub agent_id: AgentId,
    /// A digest of the model, the team and the labels.
    #[sea_orm(primary_key, auto_increment = false)]
    pub variant: String,
    pub model_name: Option<String>,
    pub team_id: Option<TeamId>,
    /// For when the team has been deleted.
    pub team_name: Option<String>,
    pub labels: JsonText<BTreeMap<String, String>>,
    pub cost: f64,
    pub tokens: f64,
    /// Those of `tokens` whose model had no price.
    pub unpriced_tokens: f64,
    /// The part of `cost` that stands for them.
    pub estimated_cost: f64,
    /// These four are the estimated tokens by what they are charged as, so that they can be priced again.
    pub fresh_input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
