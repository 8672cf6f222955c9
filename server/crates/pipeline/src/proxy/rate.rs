//! An agent's limits on requests and tokens a minute. What it has used drains away evenly over a minute. That is kept
//! in the agent's row, so every node sees the same.

use std::time::Duration;

use watchbill_base::error::{Error, Result};
use watchbill_entity::{Timestamp, agent::ProxyUse};
use watchbill_fleet::supervisors::Settings;

use crate::batch::Batch;

fn limits(settings: &Settings) -> [Option<f64>; 2] {
    [settings.model_requests_per_minute, settings.model_tokens_per_minute].map(|limit| limit.map(f64::from))
}

/// The requests and the tokens that still count.
fn used(proxy_use: &ProxyUse, settings: &Settings, now: Timestamp) -> [f64; 2] {
    let (at, requests, tokens) = proxy_use.recent.unwrap_or((now, 0.0, 0.0));
    let minutes = now.since(at).as_secs_f64() / 60.0;
    let left = |used: f64, limit: Option<f64>| limit.map_or(0.0, |limit| (used - limit * minutes).max(0.0));
    [left(requests, limits(settings)[0]), left(tokens, limits(settings)[1])]
}

/// A request that is larger than the limit itself passes once nothing else counts.
pub(super) fn require_room(
    proxy_use: &ProxyUse,
    settings: &Settings,
    tokens: u64,
    now: Timestamp,
) -> Result<()> {
    let wanted =
        [("requests (model_requests_per_minute)", 1.0), ("tokens (model_tokens_per_minute)", tokens as f64)];
    for (((what, wanted), used), limit) in
        wanted.into_iter().zip(used(proxy_use, settings, now)).zip(limits(settings))
    {
        let Some(limit) = limit else { continue };
        let excess = used + wanted.min(limit) - limit;
        if excess > 1e-6 {
            let wait = Duration::try_from_secs_f64(excess / limit * 60.0).unwrap_or_default();
            return Err(Error::rate_limited(what, wait));
        }
    }
    Ok(())
}

impl Batch<'_> {
    /// `tokens` is negative where a call has used fewer than was estimated.
    pub(super) fn count_towards_rate(&mut self, agent: &str, requests: f64, tokens: f64) -> Result<()> {
        let (settings, now) = (&self.placement(agent)?.inherited.settings, self.tx.now);
        if limits(settings) != [None; 2] {
            let agent = self.agent_mut(agent)?;
            let (id, proxy_use) = (agent.id, agent.watch.proxy.get_or_insert_default());
            let used = used(proxy_use, settings, now);
            proxy_use.recent = Some((now, used[0] + requests, (used[1] + tokens).max(0.0)));
            self.changed.insert(id);
        }
        Ok(())
    }
}
