//! The stream behind every subscription.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::Stream;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, sea_query::Condition};
use tokio_util::task::AbortOnDropHandle;
use watchbill_base::{
    app::App,
    auth::{Caller, Permission, Subtree},
    db,
    error::{Error, Result},
    feed::{self, Tail, TailEntry},
};
use watchbill_entity::{
    AnyId, SupervisorId,
    feed_entry::{self, Column, Topic},
    supervisor,
};

const ENTRIES_PER_READ: u64 = 200;
/// How often to read the feed without a wake-up, in case one from another node was lost.
const POLL: Duration = Duration::from_secs(2);
const ACCOUNT_TOPICS: [Topic; 2] = [Topic::User, Topic::Token];

/// Which entries a subscriber wants.
#[derive(Clone, Copy, Default)]
pub struct FeedFilter {
    pub topic: Option<Topic>,
    pub subject_id: Option<AnyId>,
}

impl From<Topic> for FeedFilter {
    fn from(topic: Topic) -> Self {
        Self { topic: Some(topic), subject_id: None }
    }
}

/// Selects a subscriber's entries, both as a SQL condition and as a test on the in-memory tail. The two must agree.
struct EntryMatcher {
    wanted: FeedFilter,
    subtree: Subtree,
    sees_accounts: bool,
    /// The supervisors above the subtree, whose halts bind it too.
    above: Vec<SupervisorId>,
}

impl EntryMatcher {
    fn condition(&self) -> Condition {
        let is_above = Condition::any()
            .add(Column::SupervisorId.is_null())
            .add(Column::SupervisorId.is_in(self.above.clone()));
        let is_halt_above = Condition::all().add(Column::Topic.eq(Topic::Halt)).add(is_above);
        let is_near = self
            .subtree
            .0
            .map(|_| Condition::any().add(self.subtree.holds(Column::SupervisorId)).add(is_halt_above));
        (Condition::all().add_option(is_near))
            .add_option(self.wanted.topic.map(|topic| Column::Topic.eq(topic)))
            .add_option(self.wanted.subject_id.map(|id| Column::SubjectId.eq(id)))
            .add_option((!self.sees_accounts).then(|| Column::Topic.is_not_in(ACCOUNT_TOPICS)))
    }

    fn matches(&self, TailEntry { entry, lineage }: &TailEntry) -> bool {
        let is_halt_above =
            entry.topic == Topic::Halt && entry.supervisor_id.is_none_or(|id| self.above.contains(&id));
        (is_halt_above || self.subtree.0.is_none_or(|root| lineage.contains(&root)))
            && self.wanted.topic.is_none_or(|topic| topic == entry.topic)
            && self.wanted.subject_id.is_none_or(|id| id == entry.subject_id)
            && (self.sees_accounts || !ACCOUNT_TOPICS.contains(&entry.topic))
    }
}

/// Streams the wanted entries after the cursor `after` (or from now on), in commit order.
///
/// A subscriber that falls behind the tail reads the database at its own pace, so it needs no queue and misses
/// nothing.
pub async fn follow(
    caller: &Caller,
    under: Option<SupervisorId>,
    after: Option<String>,
    wanted: FeedFilter,
) -> Result<impl Stream<Item = Result<Arc<TailEntry>>> + use<>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let above = match subtree.0 {
        Some(root) => db::get::<supervisor::Model>(&caller.app.db, root).await?.lineage().collect(),
        None => Vec::new(),
    };
    let matcher =
        EntryMatcher { wanted, subtree, sees_accounts: caller.require(Permission::Audit).is_ok(), above };
    let mut cursor = start_cursor(&caller.app, after).await?;
    let app = caller.app.clone();
    Ok(async_stream::try_stream! {
        let mut tail = app.tail.subscribe();
        loop {
            let head = feed::head(&app.db).await?;
            while cursor < head {
                // In a task of its own, so that a client that stops reading cannot suspend it with a turn held.
                let reading = tokio::spawn(read_page(app.clone(), matcher.condition(), cursor, head));
                let entries;
                (entries, cursor) = AbortOnDropHandle::new(reading).await.map_err(Error::internal)??;
                for entry in entries {
                    yield Arc::new(TailEntry { entry, lineage: Vec::new() });
                }
            }
            loop {
                app.fanout.wait(&tail).await;
                let Some(unread) = take(&tail.borrow_and_update(), &matcher, &mut cursor) else { break };
                for tail_entry in unread {
                    yield tail_entry;
                }
            }
        }
    })
}

fn take(tail: &Tail, matcher: &EntryMatcher, cursor: &mut i64) -> Option<Vec<Arc<TailEntry>>> {
    let unread = tail.after(*cursor)?.filter(|tail_entry| matcher.matches(tail_entry)).cloned().collect();
    *cursor = tail.head?.max(*cursor);
    Some(unread)
}

/// The next entries after `cursor`, and the cursor that they reach.
async fn read_page(
    app: App,
    wanted: Condition,
    cursor: i64,
    head: i64,
) -> Result<(Vec<feed_entry::Model>, i64)> {
    // Subscribers reconnect in crowds, which must not take every connection.
    let _turn = app.db.scan_turn().await?;
    let unread = feed_entry::Entity::find().filter(Column::Seq.between(cursor + 1, head)).filter(wanted);
    let entries = unread.order_by_asc(Column::Seq).limit(ENTRIES_PER_READ).all(&app.db).await?;
    // Check this after the read, because pruning may have removed entries during it.
    if cursor < feed::bounds(&app.db).await?.pruned_seq {
        return Err(not_in_feed());
    }
    let reached = entries.get(ENTRIES_PER_READ as usize - 1).map_or(head, |last| last.seq);
    Ok((entries, reached))
}

async fn start_cursor(app: &App, after: Option<String>) -> Result<i64> {
    let bounds = feed::bounds(&app.db).await?;
    let Some(after) = after else { return Ok(bounds.seq) };
    let cursor = after.parse::<i64>().ok().filter(|cursor| *cursor >= 0);
    let cursor = cursor.ok_or_else(|| {
        Error::invalid("after", "must be a cursor from `feedCursor` or from a subscription")
    })?;
    // After a restore from backup, resuming from a cursor of the lost history would silently skip changes.
    let is_known =
        cursor <= bounds.pruned_seq || feed_entry::Entity::find_by_id(cursor).one(&app.db).await?.is_some();
    if is_known { Ok(cursor) } else { Err(not_in_feed()) }
}

fn not_in_feed() -> Error {
    Error::conflict("this cursor is not in the feed; fetch again, and subscribe from a new cursor")
        .with("refetch", true)
}

/// Keeps the tail current while anyone subscribes.
pub async fn maintain_tail(app: App) -> Infallible {
    tokio::select! {
        never = read_tail(&app) => never,
        never = app.fanout.run(&app.tail) => never,
    }
}

async fn read_tail(app: &App) -> Infallible {
    let mut wakes = app.db.wakers.feed.subscribe();
    loop {
        let next_poll = app.clock.now() + POLL;
        if app.tail.is_closed() {
            app.tail.send_if_modified(|tail| std::mem::take(tail).head.is_some());
        } else if extend_tail(app).await.is_ok_and(|is_behind| is_behind) {
            // A failure is logged where it arises, and the poll tries again.
            continue;
        }
        tokio::select! {
            _ = wakes.changed() => {}
            () = app.clock.sleep_until(next_poll) => {}
        }
    }
}

/// Reads new entries into the tail, and returns whether there may be more.
async fn extend_tail(app: &App) -> Result<bool> {
    let head = app.tail.borrow().head;
    let Some(head) = head else {
        app.tail.send_replace(Tail::from_cursor(feed::head(&app.db).await?));
        app.fanout.notify_subscribers();
        return Ok(false);
    };
    let unread = feed_entry::Entity::find().filter(Column::Seq.gt(head)).order_by_asc(Column::Seq);
    let entries = unread.limit(ENTRIES_PER_READ).all(&app.db).await?;
    let Some(first) = entries.first().map(|entry| entry.seq) else { return Ok(false) };
    let is_full = entries.len() as u64 == ENTRIES_PER_READ;
    let ids: Vec<SupervisorId> = entries.iter().filter_map(|entry| entry.supervisor_id).collect();
    let supervisors = db::find_in(&app.db, supervisor::Entity::find(), supervisor::Column::Id, &ids).await?;
    app.tail.send_modify(|tail| {
        if first != head + 1 {
            *tail = Tail::from_cursor(first - 1);
        }
        for entry in entries {
            let supervisor = supervisors.iter().find(|supervisor| Some(supervisor.id) == entry.supervisor_id);
            tail.push(TailEntry {
                lineage: supervisor.into_iter().flat_map(supervisor::Model::lineage).collect(),
                entry,
            });
        }
    });
    app.fanout.notify_subscribers();
    Ok(is_full)
}
