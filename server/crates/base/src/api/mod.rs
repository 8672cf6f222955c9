//! What the features' GraphQL resolvers share.

mod loader;
mod paged_loader;
mod relatives;

use async_graphql::{
    Context, OutputType,
    connection::{Connection, Edge},
};
pub use loader::{Batched, Loaders, batched, grouped, in_scope, referenced, related};
pub use paged_loader::{PagedBatch, paged, pages_of_each};
pub use relatives::{Relatives, add_relatives};
use serde::{Deserialize, Serialize};

use crate::{
    auth::Caller,
    edits::EditVersion,
    paging::{Page, PageRequest, Total},
};

pub type Paged<T> = async_graphql::Result<Connection<String, T, Counted>>;

/// The fields that every connection has besides its rows.
pub struct Counted(Total);

#[async_graphql::Object]
impl Counted {
    /// How many there are on all the pages together.
    #[graphql(complexity = 5)]
    async fn total_count(&self) -> async_graphql::Result<Long> {
        Ok(Long(self.0.count().await?))
    }
}

/// Returns the request's caller. The HTTP and WebSocket transports both add it to the context before executing.
pub fn caller<'a>(ctx: &Context<'a>) -> &'a Caller {
    ctx.data_unchecked()
}

/// Returns the caller with `based_on` as a precondition, so that an update of a stale version is a conflict.
pub fn editor(ctx: &Context<'_>, based_on: Option<EditVersion>) -> Caller {
    let mut editor = caller(ctx).clone();
    editor.preconditions.based_on = based_on.map(|version| version.0);
    editor
}

impl<R> Page<R> {
    pub fn into_connection<T: From<R> + OutputType>(self) -> Connection<String, T, Counted> {
        let mut connection =
            Connection::with_additional_fields(self.has_previous, self.has_next, Counted(self.total));
        connection.edges.extend(self.rows.into_iter().map(|(cursor, row)| Edge::new(cursor, row.into())));
        connection
    }
}

/// The cost of a paged field, counted against the query complexity limit.
pub fn page_cost(first: Option<i32>, row_cost: usize) -> usize {
    // Capped, so that adding up many such fields cannot overflow.
    let rows =
        first.map_or(PageRequest::DEFAULT_SIZE, |first| first.clamp(1, 1 << 20).unsigned_abs() as usize);
    rows.saturating_mul(row_cost).min(u32::MAX as usize)
}

/// A count that may pass GraphQL's 32-bit `Int`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Long(pub u64);

async_graphql::scalar!(Long, "Long", "A whole number of up to 64 bits, as a JSON number.");

impl From<i64> for Long {
    fn from(count: i64) -> Self {
        Self(count.unsigned_abs())
    }
}

/// Declares a GraphQL object and how it is made from a row. A field with no `= value` is the row's
/// field of the same name. Tables can then change without changing the API.
#[macro_export]
macro_rules! object {
    (
        $(#[$meta:meta])*
        $name:ident from $row:ident: $model:ty {
            $($(#[$field_meta:meta])* $field:ident: $type:ty $(= $value:expr)?,)+
        }
    ) => {
        #[derive(async_graphql::SimpleObject)]
        $(#[$meta])*
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl From<$model> for $name {
            fn from($row: $model) -> Self {
                Self { $($field: $crate::api::object!(@value $row $field $($value)?),)+ }
            }
        }
    };
    (@value $row:ident $field:ident) => { $row.$field };
    (@value $row:ident $field:ident $value:expr) => { $value };
}
pub use object;
