//! The lease that allows one cycle at a time for each supervisor, across all nodes. It is renewed while the cycle
//! runs, and expires if the process dies.

use std::{convert::Infallible, time::Duration};

use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    validate,
};
use watchbill_entity::{CycleId, Id, SupervisorId, cycle, supervisor};
use watchbill_fleet::supervisors;

use super::publish;

const LEASE_DURATION: Duration = Duration::from_secs(30);

/// The right to run one supervisor's cycle. Its `id` is stored in the row's `turn` column, and only the lease with
/// that id may store an outcome.
pub struct CycleLease {
    supervisor_id: SupervisorId,
    id: CycleId,
}

/// Takes the supervisor's cycle lock and loads its cycle row, which may not be stored yet.
pub async fn lock(tx: &Tx, supervisor_id: SupervisorId) -> Result<cycle::Model> {
    tx.lock_name(&format!("cycle:{supervisor_id}")).await?;
    super::row(tx, supervisor_id).await
}

/// Whether the error says that another cycle holds the lease.
pub fn is_already_running(error: &Error) -> bool {
    error.details.contains_key("running")
}

impl CycleLease {
    pub async fn acquire(caller: &Caller, supervisor_id: SupervisorId) -> Result<Self> {
        let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
        supervisors::open_for_additions(caller, &tx, supervisor_id).await?;
        let mut row = lock(&tx, supervisor_id).await?;
        if row.running_until.is_some_and(|until| until > tx.now) {
            return Err(
                Error::conflict("a cycle of this supervisor is running already").with("running", true)
            );
        }
        let turn = Self { supervisor_id, id: Id::generate() };
        row.turn = Some(turn.id);
        row.running_until = Some(tx.now + LEASE_DURATION);
        db::put(&tx, &row).await?;
        tx.commit().await.map(|()| turn)
    }

    /// Begins a transaction and locks the cycle row. Fails if another cycle has taken over the lease.
    async fn lock_if_held(&self, caller: &Caller) -> Result<(Tx, cycle::Model)> {
        let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
        let row = lock(&tx, self.supervisor_id).await?;
        if row.turn != Some(self.id) {
            return Err(Error::conflict("another cycle has taken this one's place").with("running", true));
        }
        Ok((tx, row))
    }

    pub async fn keep_renewing(&self, caller: &Caller) -> Infallible {
        loop {
            caller.app.clock.sleep_until(caller.app.clock.now() + LEASE_DURATION / 3).await;
            let renew = async {
                let (tx, row) = self.lock_if_held(caller).await?;
                db::update(&tx, &cycle::Model { running_until: Some(tx.now + LEASE_DURATION), ..row })
                    .await?;
                tx.commit().await
            };
            if let Err(error) = renew.await {
                tracing::warn!(supervisor = %self.supervisor_id, %error, "a cycle's turn could not be renewed");
            }
        }
    }

    /// Begins the transaction that ends the cycle. Returns the row with the lease cleared, for the caller to store.
    pub async fn begin_release(&self, caller: &Caller) -> Result<(Tx, cycle::Model)> {
        let (tx, row) = self.lock_if_held(caller).await?;
        Ok((tx, cycle::Model { turn: None, running_until: None, ..row }))
    }

    pub async fn release_after_failure(
        &self,
        caller: &Caller,
        supervisor: &supervisor::Model,
        error: &Error,
    ) -> Result<()> {
        let (tx, mut row) = self.begin_release(caller).await?;
        // Only a refusal is recorded as a failed cycle. A server error says nothing about the sensors.
        if error.is_refusal() {
            row.failure = Some(validate::storable_text(&error.message));
            row.culprit = error.details.get("sensor").and_then(|name| name.as_str()).map(str::to_owned);
            tx.record("failed", &row);
            publish::notify_failure(&tx, supervisor, &error.message).await?;
        }
        db::update(&tx, &row).await?;
        tx.commit().await
    }
}
