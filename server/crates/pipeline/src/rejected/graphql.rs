//! The GraphQL API for rejected input.

use async_graphql::{Context, Object, Result};
use watchbill_base::api::{Long, caller, object};
use watchbill_entity::{
    Timestamp,
    rejected_input::{self, InputKind},
};
use watchbill_macros::boxed_resolvers;

pub(super) const MAX_LISTED: u64 = 100;

object! {
    /// Input from one sender that could not be taken, whole or in part, for one cause.
    RejectedInput from input: rejected_input::Model {
        /// The token or user that sent it.
        sender: String,
        /// What it was.
        kind: InputKind,
        /// Why the latest was not taken. Viewers are not shown it.
        cause: String,
        /// How many items, or whole requests.
        count: Long = input.count.into(),
        /// When the first came.
        first_at: Timestamp,
        /// When the latest came.
        last_at: Timestamp,
    }
}

#[derive(Default)]
pub struct RejectedInputQuery;

#[boxed_resolvers]
#[Object]
impl RejectedInputQuery {
    /// The latest 100 causes of the last seven days, from senders whose scope lies in the caller's subtree.
    async fn rejected_inputs(&self, ctx: &Context<'_>) -> Result<Vec<RejectedInput>> {
        Ok(super::list(caller(ctx)).await?.into_iter().map(Into::into).collect())
    }
}
