//! The model calls that the proxy has admitted and not yet settled.

use watchbill_policy::Event;

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "reservations")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AnyId,
    pub node: NodeId,
    /// Its node puts this off for as long as the call goes on.
    pub expires_at: Timestamp,
    /// How many units it keeps of each budget.
    pub shares: JsonText<Vec<(BudgetId, i64)>>,
    /// What to report if its node never settles it.
    pub event: JsonText<Event>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
