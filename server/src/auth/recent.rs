//! Spares the busiest routes a query for each request.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::watch;

use super::{Caller, Credential, authenticate};
use crate::{app::App, error::Result};

const KEPT_FOR: Duration = Duration::from_secs(10);

/// The callers behind tokens that were good a moment ago. They are fit only for handing work to
/// the pipeline, which finds out in its transaction whether a token has been revoked since.
pub struct RecentTokens(Mutex<Recent>);

struct Recent {
    callers: HashMap<Credential, Caller>,
    since: Duration,
    endings: watch::Receiver<()>,
}

impl RecentTokens {
    pub fn new(app: &App) -> Self {
        let endings = app.db.wakers.credentials.subscribe();
        Self(Mutex::new(Recent { callers: HashMap::new(), since: app.clock.monotonic(), endings }))
    }

    pub async fn authenticate(&self, app: &App, credential: Credential) -> Result<Caller> {
        let now = app.clock.now();
        let known = self.at(app.clock.monotonic()).callers.get(&credential).cloned();
        if let Some(caller) = known.filter(|caller| caller.expires_at.is_none_or(|end| now < end)) {
            return Ok(caller);
        }
        let caller = authenticate(app, &credential).await?;
        if !caller.is_user() {
            self.at(app.clock.monotonic()).callers.insert(credential, caller.clone());
        }
        Ok(caller)
    }

    fn at(&self, now: Duration) -> MutexGuard<'_, Recent> {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if now.saturating_sub(recent.since) >= KEPT_FOR || recent.endings.has_changed().unwrap_or(true) {
            recent.endings.mark_unchanged();
            (recent.callers, recent.since) = (HashMap::new(), now);
        }
        recent
    }
}
