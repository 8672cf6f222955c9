//! Reading the feed: as the audit log, and as the stream behind every subscription.

pub mod graphql;

use std::time::Duration;

use futures_util::Stream;
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, sea_query::Condition,
};
use watchbill_entity::{
    Id,
    feed_entry::{self, Column, Topic},
    user::Role,
};

use crate::{
    auth::{Caller, Permission},
    error::{Error, Result},
    feed,
    paging::{Order, Page, PageRequest},
};

const ENTRIES_PER_READ: u64 = 200;
/// Catches what other nodes commit, which wakes nobody here.
const POLL: Duration = Duration::from_secs(2);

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

/// Every entry after the cursor `after` (or from now on) that meets `wanted`, in commit order.
///
/// Entries are read only as fast as the stream is, so a slow subscriber holds no queue and misses nothing.
pub async fn follow(
    caller: &Caller,
    under: Option<Id>,
    after: Option<String>,
    wanted: Condition,
) -> Result<impl Stream<Item = Result<feed_entry::Model>> + use<>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let accounts = (caller.role != Role::Admin).then(|| Column::Topic.is_not_in([Topic::User, Topic::Token]));
    let visible = wanted.add(subtree.holds(Column::SupervisorId)).add_option(accounts);
    let mut cursor = start(after, feed::head(&caller.db).await?)?;
    let app = caller.app.clone();
    Ok(async_stream::try_stream! {
        let mut wakes = app.db.wakers.feed.subscribe();
        loop {
            let next_poll = app.clock.now() + POLL;
            let head = feed::head(&app.db).await?;
            while cursor < head {
                let unread = feed_entry::Entity::find().filter(Column::Seq.between(cursor + 1, head)).filter(visible.clone());
                let entries = unread.order_by_asc(Column::Seq).limit(ENTRIES_PER_READ).all(&app.db).await?;
                cursor = entries.get(ENTRIES_PER_READ as usize - 1).map_or(head, |last| last.seq);
                for entry in entries {
                    yield entry;
                }
            }
            tokio::select! {
                _ = wakes.changed() => {}
                () = app.clock.sleep_until(next_poll) => {}
            }
        }
    })
}

fn start(after: Option<String>, head: i64) -> Result<i64> {
    let Some(after) = after else { return Ok(head) };
    match after.parse::<i64>() {
        Ok(cursor) if (0..=head).contains(&cursor) => Ok(cursor),
        // As after a restore from backup: carrying on from here would skip changes in silence.
        Ok(cursor) if cursor > head => Err(Error::conflict(
            "this cursor is not in the feed; fetch again, and subscribe from a new cursor",
        )
        .with("refetch", true)),
        _ => Err(Error::invalid("after", "must be a cursor from `feedCursor` or from a subscription")),
    }
}
