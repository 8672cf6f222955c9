//! Reading the feed: as the audit log, and as the stream behind every subscription.

mod follow;
pub mod graphql;

pub use follow::{Wanted, follow, keep_tail};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
use watchbill_entity::{
    Id,
    feed_entry::{self, Column, Topic},
};

use crate::{
    auth::{Caller, Permission},
    error::Result,
    feed,
    paging::{Order, Page, PageRequest},
};

/// Which entries of the audit log to list.
#[derive(Default, async_graphql::InputObject)]
pub struct AuditFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<Id>,
    /// Only those about this kind of record.
    pub topic: Option<Topic>,
    /// Only those about this record.
    pub subject_id: Option<Id>,
}

pub async fn log(caller: &Caller, filter: AuditFilter, page: PageRequest) -> Result<Page<feed_entry::Model>> {
    let subtree = caller.subtree(Permission::Administer, filter.supervisor_id).await?;
    let entries = feed_entry::Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .apply_if(filter.topic, |query, topic| query.filter(Column::Topic.eq(topic)))
        .apply_if(filter.subject_id, |query, subject| query.filter(Column::SubjectId.eq(subject)));
    page.fetch(caller, entries, Column::Seq, Order::Descending, |entry| entry.seq).await
}

pub async fn cursor(caller: &Caller) -> Result<String> {
    caller.require(Permission::Read)?;
    Ok(feed::head(&caller.db).await?.to_string())
}
