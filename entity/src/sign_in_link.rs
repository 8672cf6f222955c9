//! A link that works once.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "sign_in_links")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SignInLinkId,
    /// `None` for the link that creates the first admin.
    pub user_id: Option<UserId>,
    /// The admin who asked for it, and so knows it.
    pub maker_id: Option<UserId>,
    #[serde(skip)]
    pub secret_hash: String,
    pub expires_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
