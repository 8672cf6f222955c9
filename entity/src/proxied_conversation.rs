//! Where each conversation at the proxy stands, so that its next request is recognised. Every key is a keyed digest that
//! covers the agent.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "proxied_conversations")]
pub struct Model {
    /// Of its name.
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub name: String,
    pub last_at: Timestamp,
    /// Of the messages of its last request.
    pub request: String,
    /// The same, where a request with those messages can only be a retry.
    pub retry_key: Option<String>,
    /// Of its last turn, until a request has gone on from there.
    pub turn_key: Option<String>,
    /// Of all its turns.
    pub history: Option<String>,
    /// Of the id of its last reply, which a client may send in place of the messages.
    pub response_key: Option<String>,
    /// Of the id of that reply's first item.
    pub item_key: Option<String>,
    /// The provider's ids of the calls that were taken out of that reply.
    pub denied_calls: JsonText<Vec<String>>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
