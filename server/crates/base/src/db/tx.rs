//! Write transactions, with the feed entries and wake-ups that commit with them.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::{Mutex, MutexGuard};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, EntityTrait,
    SqliteTransactionMode, Statement, TransactionOptions, TransactionTrait,
    sea_query::{Expr, ExprTrait},
};
use watchbill_entity::{Timestamp, revision};

use super::{Db, Wake, Wakers, group_commit::GroupMember, pg_notify, uncancellable::uncancellable};
use crate::{
    clock::Clock,
    config::Config,
    error::{Error, Result},
    feed::{self, Actor, Audited, Change},
};

/// How a transaction locks the supervisor tree and its policies. This is the first lock taken; docs/architecture.md
/// lists the rest in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// The tree and its policies cannot change until the transaction ends.
    Shared,
    /// As `Shared`, but on SQLite the transaction shares a commit with other `Grouped` ones. It can then read writes
    /// that are not on disk yet, so nothing that it reads may be revealed unless it commits.
    Grouped,
    /// The transaction may change the tree or its policies, so it runs alone and starts a new revision.
    Exclusive,
}

/// A write transaction. Dropping it rolls it back. No I/O but its own queries may happen inside it.
pub struct Tx {
    transaction: Arc<DatabaseTransaction>,
    group_member: Option<GroupMember>,
    wakers: Arc<Wakers>,
    pending: Mutex<PendingEffects>,
    statements: AtomicUsize,
    pub config: Arc<Config>,
    pub actor: Actor,
    /// The timestamp for everything that the transaction writes.
    pub now: Timestamp,
}

/// The feed entries to append when a transaction commits, and the wake-ups to send afterwards.
#[derive(Default)]
pub(super) struct PendingEffects {
    changes: Vec<Change>,
    wakes: HashSet<Wake>,
}

impl PendingEffects {
    pub fn extend(&mut self, later: Self) {
        self.changes.extend(later.changes);
        self.wakes.extend(later.wakes);
    }

    pub async fn commit(self, transaction: Arc<DatabaseTransaction>, wakers: &Wakers) -> Result<()> {
        let transaction =
            Arc::into_inner(transaction).ok_or_else(|| Error::internal("a transaction is still in use"))?;
        pg_notify::send(&transaction, wakers, &self.wakes).await?;
        feed::append(&transaction, &self.changes).await?;
        transaction.commit().await?;
        self.changes.iter().for_each(Change::log);
        self.wakes.into_iter().for_each(|wake| wakers.send(wake));
        Ok(())
    }
}

super::queries_run_on!(Tx, transaction, count_statement);

impl Tx {
    pub async fn begin(
        db: &Db,
        clock: &Clock,
        config: Arc<Config>,
        actor: Actor,
        lock: Lock,
    ) -> Result<Self> {
        // A request cancelled halfway through BEGIN would return a connection to the pool while it is still in a
        // transaction. Running BEGIN to its end always yields a value that rolls back when dropped.
        let commit_queue = db.commit_queue.clone().filter(|_| lock == Lock::Grouped);
        let writer = db.writer.clone();
        let begin = async move {
            match commit_queue {
                Some(commit_queue) => GroupMember::take(commit_queue, writer)
                    .await
                    .map(|(group_member, transaction)| (transaction, Some(group_member))),
                None => Ok::<_, Error>((Arc::new(start(writer, lock).await?), None)),
            }
        };
        let (transaction, group_member) = uncancellable(Box::pin(begin)).await?;
        if lock == Lock::Exclusive {
            let number = revision::Column::Number;
            revision::Entity::update_many()
                .col_expr(number, Expr::col(number).add(1))
                .exec(&*transaction)
                .await?;
        }
        Ok(Self {
            transaction,
            group_member,
            wakers: db.wakers.clone(),
            pending: Mutex::default(),
            statements: AtomicUsize::new(0),
            config,
            actor,
            now: clock.now(),
        })
    }

    fn count_statement(&self) {
        self.statements.fetch_add(1, Ordering::Relaxed);
    }

    /// How many statements it has run. Work that can be done in slices ends its slice by this.
    pub fn statements(&self) -> usize {
        self.statements.load(Ordering::Relaxed)
    }

    pub fn is_sqlite(&self) -> bool {
        self.get_database_backend() == DbBackend::Sqlite
    }

    /// The revision of the tree and its policies, which holds until the transaction ends.
    pub async fn revision(&self) -> Result<i64> {
        revision(self).await
    }

    /// Takes an advisory lock on `name` until the transaction ends, for something that has no row to lock. SQLite's
    /// single writer needs none.
    pub async fn lock_name(&self, name: &str) -> Result<()> {
        if self.get_database_backend() == DbBackend::Postgres {
            let sql = "SELECT pg_advisory_xact_lock(7420, hashtext($1))";
            self.execute_raw(Statement::from_sql_and_values(DbBackend::Postgres, sql, [name.into()])).await?;
        }
        Ok(())
    }

    /// Adds a change to the feed, to commit with the transaction.
    pub fn record(&self, action: &'static str, record: &impl Audited) {
        self.record_as(&self.actor, action, record);
    }

    pub fn record_as(&self, actor: &Actor, action: &'static str, record: &impl Audited) {
        self.pending().changes.push(Change::new(self.now, actor.clone(), action, record));
        self.wake(Wake::Feed);
    }

    /// Sends `wake` once the transaction has committed.
    pub fn wake(&self, wake: Wake) {
        self.pending().wakes.insert(wake);
    }

    pub async fn commit(self) -> Result<()> {
        let pending = std::mem::take(&mut *self.pending());
        let Self { transaction, group_member, wakers, .. } = self;
        // A commit that has succeeded must send its wake-ups, even if the caller is cancelled.
        let commit = async move {
            match group_member {
                Some(group_member) => {
                    drop(transaction);
                    group_member.commit(pending, &wakers).await
                }
                None => pending.commit(transaction, &wakers).await,
            }
        };
        uncancellable(Box::pin(commit)).await
    }

    fn pending(&self) -> MutexGuard<'_, PendingEffects> {
        self.pending.lock()
    }
}

pub async fn revision(db: &impl ConnectionTrait) -> Result<i64> {
    let row = revision::Entity::find().one(db).await?;
    Ok(row.ok_or_else(|| Error::internal("the revision row is missing"))?.number)
}

pub(super) async fn start(writer: DatabaseConnection, lock: Lock) -> Result<DatabaseTransaction, DbErr> {
    // SQLite's single write lock stands in for every other lock, provided that it is taken before any read.
    let options = TransactionOptions {
        sqlite_transaction_mode: Some(SqliteTransactionMode::Immediate),
        ..Default::default()
    };
    let transaction = writer.begin_with_options(options).await?;
    if transaction.get_database_backend() == DbBackend::Postgres {
        // An advisory lock, because it queues fairly: a steady stream of events cannot starve an edit.
        let sql = match lock {
            Lock::Shared | Lock::Grouped => "SELECT pg_advisory_xact_lock_shared(7420)",
            Lock::Exclusive => "SELECT pg_advisory_xact_lock(7420)",
        };
        transaction.execute_unprepared(sql).await?;
    }
    Ok(transaction)
}
