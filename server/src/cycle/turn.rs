//! One cycle at a time for each supervisor, across nodes. A turn is a lease, renewed while its process lives.

use std::{convert::Infallible, time::Duration};

use watchbill_entity::{Id, cycle, supervisor};

use super::publish;
use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    fleet::supervisors,
    validate,
};

const LEASE: Duration = Duration::from_secs(30);

pub struct Turn {
    supervisor_id: Id,
    id: Id,
}

/// The supervisor's row, which may not be stored yet, under its lock.
pub async fn lock(tx: &Tx, supervisor_id: Id) -> Result<cycle::Model> {
    tx.lock_name(&format!("cycle:{supervisor_id}")).await?;
    super::row(tx, supervisor_id).await
}

pub fn is_taken(error: &Error) -> bool {
    error.details.contains_key("running")
}

impl Turn {
    pub async fn take(caller: &Caller, supervisor_id: Id) -> Result<Self> {
        let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
        supervisors::open_for_additions(caller, &tx, supervisor_id).await?;
        let mut row = lock(&tx, supervisor_id).await?;
        if row.running_until.is_some_and(|until| until > tx.now) {
            return Err(
                Error::conflict("a cycle of this supervisor is running already").with("running", true)
            );
        }
        let turn = Self { supervisor_id, id: Id::generate() };
        (row.turn, row.running_until) = (Some(turn.id), Some(tx.now + LEASE));
        db::put(&tx, &row).await?;
        tx.commit().await.map(|()| turn)
    }

    async fn hold(&self, caller: &Caller) -> Result<(Tx, cycle::Model)> {
        let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
        let row = lock(&tx, self.supervisor_id).await?;
        if row.turn != Some(self.id) {
            return Err(Error::conflict("another cycle has taken this one's place").with("running", true));
        }
        Ok((tx, row))
    }

    pub async fn keep(&self, caller: &Caller) -> Infallible {
        loop {
            caller.clock.sleep_until(caller.clock.now() + LEASE / 3).await;
            let renew = async {
                let (tx, row) = self.hold(caller).await?;
                db::update(&tx, &cycle::Model { running_until: Some(tx.now + LEASE), ..row }).await?;
                tx.commit().await
            };
            if let Err(error) = renew.await {
                tracing::warn!(supervisor = %self.supervisor_id, %error, "a cycle's turn could not be renewed");
            }
        }
    }

    /// The transaction that ends the cycle, and the row as it is to be stored.
    pub async fn finish(&self, caller: &Caller) -> Result<(Tx, cycle::Model)> {
        let (tx, row) = self.hold(caller).await?;
        Ok((tx, cycle::Model { turn: None, running_until: None, ..row }))
    }

    pub async fn fail(&self, caller: &Caller, supervisor: &supervisor::Model, error: &Error) -> Result<()> {
        let (tx, mut row) = self.finish(caller).await?;
        // One that the server could not carry out says nothing about the sensors.
        if error.is_refusal() {
            row.failure = Some(validate::remark(&error.message));
            row.culprit = error.details.get("sensor").and_then(|name| name.as_str()).map(str::to_owned);
            tx.record("failed", &row);
            publish::tell_failure(&tx, supervisor, &error.message).await?;
        }
        db::update(&tx, &row).await?;
        tx.commit().await
    }
}
