//! The state that the whole server shares.

use std::{ops::Deref, sync::Arc};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use watchbill_policy::DigestKey;

use crate::{
    clock::Clock,
    config::Config,
    db::{Db, Lock, Tx},
    error::Result,
    feed::{Actor, Fanout, Tail},
    meters::Meters,
    outbound::Outbound,
};

/// What every operation needs. Cheap to clone.
#[derive(Clone)]
pub struct App(pub Arc<AppState>);

impl Deref for App {
    type Target = AppState;

    fn deref(&self) -> &AppState {
        &self.0
    }
}

pub struct AppState {
    pub db: Db,
    pub clock: Clock,
    pub config: Arc<Config>,
    /// Makes the digests of calls and of masked values.
    pub digest_key: Arc<DigestKey>,
    pub tail: watch::Sender<Tail>,
    pub fanout: Fanout,
    pub outbound: Outbound,
    pub meters: Arc<Meters>,
    pub token_uses: crate::auth::TokenUses,
    /// Cancelled when the server starts to stop. Every long wait must end when it is.
    pub stopping: CancellationToken,
}

impl App {
    pub async fn begin(&self, actor: Actor, lock: Lock) -> Result<Tx> {
        Tx::begin(&self.db, &self.clock, self.config.clone(), actor, lock).await
    }
}
