use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, EntityTrait,
    SqliteTransactionMode, Statement, TransactionOptions, TransactionTrait,
    sea_query::{Expr, ExprTrait},
};
use watchbill_entity::{Timestamp, revision};

use super::{Db, Wake, Wakers, group::Turn, hints, unbroken::unbroken};
use crate::{
    clock::Clock,
    config::Config,
    error::{Error, Result},
    feed::{self, Actor, Audited, Change},
};

/// How a transaction holds the tree and its policies. This is the first lock taken; docs/architecture.md has the rest in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// They stand still until it ends.
    Shared,
    /// As `Shared`, and on SQLite it shares a commit with others of its kind. It then reads what is
    /// not on disk yet, so it must tell nobody of anything unless it commits.
    Grouped,
    /// It changes them, so it runs alone and starts a new revision.
    Exclusive,
}

/// A write transaction. Dropping it rolls it back. No I/O but its own queries may happen inside it.
pub struct Tx {
    transaction: Arc<DatabaseTransaction>,
    turn: Option<Turn>,
    wakers: Arc<Wakers>,
    pending: Mutex<Pending>,
    pub config: Arc<Config>,
    pub actor: Actor,
    /// One moment for everything the transaction writes.
    pub now: Timestamp,
}

#[derive(Default)]
pub(super) struct Pending {
    changes: Vec<Change>,
    wakes: HashSet<Wake>,
}

impl Pending {
    pub fn extend(&mut self, later: Self) {
        self.changes.extend(later.changes);
        self.wakes.extend(later.wakes);
    }

    pub async fn commit(self, transaction: Arc<DatabaseTransaction>, wakers: &Wakers) -> Result<()> {
        let transaction =
            Arc::into_inner(transaction).ok_or_else(|| Error::internal("a transaction is still in use"))?;
        hints::send(&transaction, wakers, &self.wakes).await?;
        feed::append(&transaction, &self.changes).await?;
        transaction.commit().await?;
        self.changes.iter().for_each(Change::log);
        self.wakes.into_iter().for_each(|wake| wakers.send(wake));
        Ok(())
    }
}

super::queries_run_on!(Tx, transaction);

impl Tx {
    pub async fn begin(
        db: &Db,
        clock: &Clock,
        config: Arc<Config>,
        actor: Actor,
        lock: Lock,
    ) -> Result<Self> {
        // A request cancelled halfway through BEGIN would hand the pool a connection that is still
        // in a transaction. Unbroken, BEGIN always ends in a value that rolls back.
        let (line, writer) = (db.line.clone().filter(|_| lock == Lock::Grouped), db.writer.clone());
        let begin = async move {
            match line {
                Some(line) => {
                    Turn::take(line, writer).await.map(|(turn, transaction)| (transaction, Some(turn)))
                }
                None => Ok::<_, Error>((Arc::new(start(writer, lock).await?), None)),
            }
        };
        let (transaction, turn) = unbroken(Box::pin(begin)).await?;
        if lock == Lock::Exclusive {
            let number = revision::Column::Number;
            revision::Entity::update_many()
                .col_expr(number, Expr::col(number).add(1))
                .exec(&*transaction)
                .await?;
        }
        Ok(Self {
            transaction,
            turn,
            wakers: db.wakers.clone(),
            pending: Mutex::default(),
            config,
            actor,
            now: clock.now(),
        })
    }

    /// The revision of the tree and its policies, which holds until the transaction ends.
    pub async fn revision(&self) -> Result<i64> {
        revision(self).await
    }

    /// Locks something that has no row, until the transaction ends.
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

    /// Wakes those who wait, once the transaction has committed.
    pub fn wake(&self, wake: Wake) {
        self.pending().wakes.insert(wake);
    }

    pub async fn commit(self) -> Result<()> {
        let pending = std::mem::take(&mut *self.pending());
        let Self { transaction, turn, wakers, .. } = self;
        // A commit that has landed must send its wake-ups.
        let commit = async move {
            match turn {
                Some(turn) => {
                    drop(transaction);
                    turn.commit(pending, &wakers).await
                }
                None => pending.commit(transaction, &wakers).await,
            }
        };
        unbroken(Box::pin(commit)).await
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn revision(db: &impl ConnectionTrait) -> Result<i64> {
    let row = revision::Entity::find().one(db).await?;
    Ok(row.ok_or_else(|| Error::internal("the revision row is missing"))?.number)
}

pub(super) async fn start(writer: DatabaseConnection, lock: Lock) -> Result<DatabaseTransaction, DbErr> {
    // SQLite's one write lock serves for every lock, provided that it is taken before reading.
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
