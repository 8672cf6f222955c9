//! The proxy's traffic to each provider, by the hour.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "provider_hours")]
pub struct Model {
    /// Its start, in microseconds.
    #[sea_orm(primary_key, auto_increment = false)]
    pub hour: i64,
    #[sea_orm(primary_key, auto_increment = false)]
    pub provider: String,
    /// Those that were sent to it.
    pub requests: i64,
    pub errors: i64,
    /// Those that were not admitted, and so not sent.
    pub refused: i64,
    /// The sum of the times until its answers began.
    pub wait_micros: i64,
    pub tokens: i64,
    pub cost: f64,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
