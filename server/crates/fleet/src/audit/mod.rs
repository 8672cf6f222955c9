//! Reading the feed: as the audit log, and as the stream behind every subscription.

mod action;
mod follow;
pub mod graphql;
mod restored;

pub use follow::{FeedFilter, follow, maintain_tail};
pub use restored::record_if_restored;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait, sea_query::Condition};
use watchbill_base::{
    auth::{Caller, Permission},
    db,
    error::Result,
    feed,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AnyId, SupervisorId, Timestamp,
    feed_entry::{self, Column, Topic},
};

/// Which entries of the audit log to list.
#[derive(Default, Clone, serde::Deserialize, async_graphql::InputObject)]
pub struct AuditFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only those about this kind of record.
    pub topic: Option<Topic>,
    /// Only those about this record.
    pub subject_id: Option<AnyId>,
    /// Only those whose actor, action or payload holds this text. The case of ASCII letters is ignored.
    pub search: Option<String>,
    /// Only those from this time on.
    pub from: Option<Timestamp>,
    /// Only those before this time.
    pub to: Option<Timestamp>,
    /// Leaves out the repeats of alerts.
    pub without_repeats: Option<bool>,
    /// Leaves out the calls that were denied or held.
    pub without_calls: Option<bool>,
    /// Turns the order round.
    pub oldest_first: Option<bool>,
}

pub async fn log(caller: &Caller, filter: AuditFilter, page: PageRequest) -> Result<Page<feed_entry::Model>> {
    let subtree = caller.subtree(Permission::Audit, filter.supervisor_id).await?;
    if filter.from.zip(filter.to).is_some_and(|(from, to)| from > to) {
        return Err(watchbill_base::error::Error::invalid("from", "must be before `to`"));
    }
    let entries = feed_entry::Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .apply_if(filter.topic, |query, topic| query.filter(Column::Topic.eq(topic)))
        .apply_if(filter.subject_id, |query, subject| query.filter(Column::SubjectId.eq(subject)))
        .apply_if(filter.without_repeats.filter(|wanted| *wanted), |query, _| {
            query.filter(Column::Action.ne("repeated"))
        })
        .apply_if(filter.without_calls.filter(|wanted| *wanted), |query, _| {
            query.filter(Column::Topic.ne(Topic::Call))
        })
        .filter(db::in_time_range(Column::At, filter.from, filter.to))
        .apply_if(caller.app.config.limits.optional_text("search", filter.search)?, |query, text| {
            let tests = [Column::Actor, Column::Action, Column::Payload]
                .map(|column| db::contains_text(column, &text));
            query.filter(tests.into_iter().fold(Condition::any(), Condition::add))
        });
    page.fetch(&caller.app, entries, Column::Seq, Order::by_age(filter.oldest_first), |entry| entry.seq).await
}

pub async fn cursor(caller: &Caller) -> Result<String> {
    caller.require(Permission::Read)?;
    Ok(feed::head(&caller.app.db).await?.to_string())
}
