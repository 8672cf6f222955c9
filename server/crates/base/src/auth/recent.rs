//! Caches authenticated tokens, which saves the busiest routes a query per request.

use std::{collections::HashMap, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::{Caller, Credential, authenticate};
use crate::{app::App, error::Result};

const CACHE_TTL: Duration = Duration::from_secs(10);

/// The callers of tokens that were valid a moment ago. Use them only to submit work to the pipeline, which checks in
/// its transaction whether a token has been revoked since.
pub struct RecentTokens(Mutex<TokenCache>);

struct TokenCache {
    callers: HashMap<Credential, Caller>,
    since: Duration,
    revocations: watch::Receiver<()>,
}

impl RecentTokens {
    pub fn new(app: &App) -> Self {
        let revocations = app.db.wakers.credentials.subscribe();
        Self(Mutex::new(TokenCache { callers: HashMap::new(), since: app.clock.monotonic(), revocations }))
    }

    pub async fn authenticate(&self, app: &App, credential: Credential) -> Result<Caller> {
        let now = app.clock.now();
        let known = self.lock_fresh(app.clock.monotonic()).callers.get(&credential).cloned();
        if let Some(caller) = known.filter(|caller| caller.expires_at.is_none_or(|end| now < end)) {
            return Ok(caller);
        }
        let caller = authenticate(app, &credential).await?;
        if !caller.is_user() {
            self.lock_fresh(app.clock.monotonic()).callers.insert(credential, caller.clone());
        }
        Ok(caller)
    }

    /// Locks the cache, first clearing it if it has expired or any token or session has ended.
    fn lock_fresh(&self, now: Duration) -> MutexGuard<'_, TokenCache> {
        let mut recent = self.0.lock();
        if now.saturating_sub(recent.since) >= CACHE_TTL || recent.revocations.has_changed().unwrap_or(true) {
            recent.revocations.mark_unchanged();
            recent.callers = HashMap::new();
            recent.since = now;
        }
        recent
    }
}
