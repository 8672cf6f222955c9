//! Lets transactions that wait for SQLite's one writer share a sync to disk.
//!
//! The first begins a real transaction. When it is done, it lets those that are waiting by then
//! work in that one too, each behind a savepoint, and then commits for all.

use std::sync::Arc;

use sea_orm::{ConnectionTrait, DatabaseConnection, DatabaseTransaction};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};

use super::{
    Lock, Wakers,
    connect::ACQUIRE_TIMEOUT,
    tx::{self, Pending},
};
use crate::error::{Error, Result};

/// The group that may be joined, if there is one. The lock queues fairly.
pub(super) type Line = Arc<Mutex<Option<Group>>>;
type Place = OwnedMutexGuard<Option<Group>>;

pub(super) struct Group {
    transaction: Arc<DatabaseTransaction>,
    pending: Pending,
    joined: Vec<oneshot::Sender<Result<()>>>,
    has_savepoint: bool,
}

/// One transaction's hold on the writer. Dropping it undoes that transaction's work alone.
pub(super) struct Turn(Option<(Place, Group)>);

impl Turn {
    pub async fn take(line: Line, writer: DatabaseConnection) -> Result<(Self, Arc<DatabaseTransaction>)> {
        let place = tokio::time::timeout(ACQUIRE_TIMEOUT, line.lock_owned()).await;
        let mut place = place.map_err(|_| Error::database_away())?;
        let group = match place.take() {
            Some(group) => {
                let sql = if group.has_savepoint { "RELEASE turn; SAVEPOINT turn" } else { "SAVEPOINT turn" };
                group.transaction.execute_unprepared(sql).await?;
                Group { has_savepoint: true, ..group }
            }
            None => Group {
                transaction: Arc::new(tx::start(writer, Lock::Shared).await?),
                pending: Pending::default(),
                joined: Vec::new(),
                has_savepoint: false,
            },
        };
        let transaction = group.transaction.clone();
        Ok((Self(Some((place, group))), transaction))
    }

    /// Ends once the group is on disk. It must not be cancelled.
    pub async fn commit(mut self, pending: Pending, wakers: &Wakers) -> Result<()> {
        let (mut place, mut group) = self.0.take().ok_or_else(Error::database_away)?;
        let (line, is_first) = (OwnedMutexGuard::mutex(&place).clone(), !group.has_savepoint);
        let (tell, told) = oneshot::channel();
        group.pending.extend(pending);
        group.joined.push(tell);
        let ours = Arc::downgrade(&group.transaction);
        *place = Some(group);
        drop(place);
        if is_first {
            let mut place = line.lock().await;
            if let Some(group) = place.take_if(|group| Arc::as_ptr(&group.transaction) == ours.as_ptr()) {
                let outcome = group.pending.commit(group.transaction, wakers).await;
                group.joined.into_iter().for_each(|member| drop(member.send(outcome.clone())));
            }
        }
        // A group that is dropped has been rolled back.
        told.await.map_err(|_| Error::database_away())?
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let joined = self.0.take().filter(|(_, group)| group.has_savepoint);
        if let Some(((mut place, group), runtime)) = joined.zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move {
                // It fails where SQLite has rolled everything back, as on a full disk.
                if group.transaction.execute_unprepared("ROLLBACK TO turn").await.is_ok() {
                    *place = Some(group);
                }
            });
        }
    }
}
