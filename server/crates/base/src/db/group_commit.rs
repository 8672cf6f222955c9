//! Group commit: transactions that wait for SQLite's single writer share one sync to disk.
//!
//! The first member begins a real transaction. When its work is done, the members already waiting each work in that
//! transaction behind a savepoint, and the first then commits for all of them.

use std::sync::Arc;

use sea_orm::{ConnectionTrait, DatabaseConnection, DatabaseTransaction};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};

use super::{
    Lock, Wakers,
    connect::ACQUIRE_TIMEOUT,
    tx::{self, PendingEffects},
};
use crate::error::{Error, Result};

/// Holds the open group, if there is one. The mutex is fair, so members work in the order of their arrival.
pub(super) type CommitQueue = Arc<Mutex<Option<Group>>>;
type QueueGuard = OwnedMutexGuard<Option<Group>>;

pub(super) struct Group {
    transaction: Arc<DatabaseTransaction>,
    pending: PendingEffects,
    joined: Vec<oneshot::Sender<Result<()>>>,
    has_savepoint: bool,
}

/// One member's exclusive use of the group's transaction. Dropping it rolls back only that member's work.
pub(super) struct GroupMember(Option<(QueueGuard, Group)>);

impl GroupMember {
    /// Waits for the writer, then joins the open group or begins a new one.
    pub async fn take(
        commit_queue: CommitQueue,
        writer: DatabaseConnection,
    ) -> Result<(Self, Arc<DatabaseTransaction>)> {
        let guard = tokio::time::timeout(ACQUIRE_TIMEOUT, commit_queue.lock_owned()).await;
        let mut guard = guard.map_err(|_| Error::database_unavailable())?;
        let group = match guard.take() {
            Some(group) => {
                let sql = if group.has_savepoint { "RELEASE turn; SAVEPOINT turn" } else { "SAVEPOINT turn" };
                group.transaction.execute_unprepared(sql).await?;
                Group { has_savepoint: true, ..group }
            }
            None => Group {
                transaction: Arc::new(tx::start(writer, Lock::Shared).await?),
                pending: PendingEffects::default(),
                joined: Vec::new(),
                has_savepoint: false,
            },
        };
        let transaction = group.transaction.clone();
        Ok((Self(Some((guard, group))), transaction))
    }

    /// Returns once the whole group is on disk. This future must not be cancelled, because the first member commits
    /// for all.
    pub async fn commit(mut self, pending: PendingEffects, wakers: &Wakers) -> Result<()> {
        let (mut guard, mut group) = self.0.take().ok_or_else(Error::database_unavailable)?;
        let commit_queue = OwnedMutexGuard::mutex(&guard).clone();
        let is_first = !group.has_savepoint;
        let (tell, told) = oneshot::channel();
        group.pending.extend(pending);
        group.joined.push(tell);
        let ours = Arc::downgrade(&group.transaction);
        *guard = Some(group);
        drop(guard);
        if is_first {
            let mut guard = commit_queue.lock().await;
            if let Some(group) = guard.take_if(|group| Arc::as_ptr(&group.transaction) == ours.as_ptr()) {
                let outcome = group.pending.commit(group.transaction, wakers).await;
                group.joined.into_iter().for_each(|member| drop(member.send(outcome.clone())));
            }
        }
        // The sender is dropped without a result only when the group was dropped, and so rolled back.
        told.await.map_err(|_| Error::database_unavailable())?
    }
}

impl Drop for GroupMember {
    fn drop(&mut self) {
        let joined = self.0.take().filter(|(_, group)| group.has_savepoint);
        if let Some(((mut guard, group), runtime)) = joined.zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move {
                // This fails if SQLite has already rolled back the whole transaction, as on a full disk. The group
                // is then dropped.
                if group.transaction.execute_unprepared("ROLLBACK TO turn").await.is_ok() {
                    *guard = Some(group);
                }
            });
        }
    }
}
