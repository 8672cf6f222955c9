//! Counts a monitor's repeats in memory during a storm, and stores them once a second.
//!
//! A repeat of a stored alert changes only counts and the time at which the alert ends. The monitor sends it again
//! within a minute, so nothing but those counts is lost if the server is killed.

use std::{
    collections::HashMap,
    convert::Infallible,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::RwLock;
use watchbill_base::{
    app::App,
    auth::{Caller, Credential},
};

use crate::{ExternalAlert, Pipeline, Receipt};

const INTERVAL: Duration = Duration::from_secs(1);
/// Up to this many alerts in one interval, each is on disk before its request is answered.
const STORM_ALERTS: usize = 1_000;
const MAX_KNOWN: usize = 100_000;
/// What is known is forgotten once there has been no storm for this long.
const CALM_AFTER: Duration = Duration::from_secs(600);

/// An alert, with how many identical ones it stands for.
pub(crate) type Counted = (ExternalAlert, i64);

#[derive(Default)]
pub(crate) struct AlertRepeats {
    state: Mutex<State>,
    hasher: RandomState,
    /// Held while repeats are stored, and shared by requests that end alerts. Otherwise a repeat could be stored after
    /// its alert's end, and open it again.
    pub storing: RwLock<()>,
}

#[derive(Default)]
struct State {
    in_interval: usize,
    calm_for: Duration,
    /// The alerts that have been stored, by key, each with the repeats that have not.
    known: HashMap<u64, Option<Counted>>,
    /// The keys that have repeats, by sender.
    senders: HashMap<Credential, (Caller, Vec<u64>)>,
}

/// A request's alerts, without the repeats that have been counted.
#[derive(Default)]
pub(crate) struct Sifted {
    pub counted: Receipt,
    /// Each has its place in the request.
    pub to_store: Vec<(usize, Result<Counted, String>)>,
    /// The keys to remember once those are stored.
    pub firing: Vec<u64>,
}

impl AlertRepeats {
    pub fn sift(&self, caller: &Caller, alerts: Vec<Result<ExternalAlert, String>>) -> Sifted {
        let key = |it: &ExternalAlert| {
            let starts_at = it.starts_at.map(|at| at.as_micros());
            self.hasher.hash_one((
                &caller.credential,
                &it.alert.name,
                &it.alert.labels,
                starts_at,
                &it.group_key,
            ))
        };
        let keyed = Vec::from_iter(alerts.into_iter().map(|alert| alert.map(|alert| (key(&alert), alert))));
        let mut sifted = Sifted::default();
        let mut replaced = Vec::new();
        let State { in_interval, known, senders, .. } = &mut *self.state.lock();
        let is_storm = *in_interval >= STORM_ALERTS;
        *in_interval += keyed.len();
        for (place, alert) in keyed.into_iter().enumerate() {
            let (key, alert) = match alert {
                Ok(keyed) => keyed,
                Err(fault) => {
                    sifted.to_store.push((place, Err(fault)));
                    continue;
                }
            };
            // One with no start is a new event each time, and one with no end would stay open if it came too late.
            let may_repeat = !alert.alert.resolved && alert.starts_at.is_some() && alert.ends_at.is_some();
            match known.get_mut(&key).filter(|_| is_storm && may_repeat) {
                Some(repeats) => {
                    let receipt = &mut sifted.counted;
                    *if alert.agent.is_some() { &mut receipt.duplicates } else { &mut receipt.accepted } += 1;
                    let earlier = repeats.take();
                    if earlier.is_none() {
                        senders
                            .entry(caller.credential.clone())
                            .or_insert_with(|| (caller.clone(), Vec::new()))
                            .1
                            .push(key);
                    }
                    *repeats = Some((alert, earlier.as_ref().map_or(1, |(_, times)| times + 1)));
                    replaced.extend(earlier);
                }
                None => {
                    let earlier = if may_repeat {
                        known.get_mut(&key).and_then(Option::take)
                    } else {
                        known.remove(&key).flatten()
                    };
                    sifted.firing.retain(|firing| may_repeat || *firing != key);
                    sifted.firing.extend((may_repeat && *in_interval >= STORM_ALERTS).then_some(key));
                    sifted
                        .to_store
                        .extend(earlier.into_iter().chain([(alert, 1)]).map(|counted| (place, Ok(counted))));
                }
            }
        }
        sifted
    }

    pub fn remember(&self, keys: Vec<u64>) {
        let known = &mut self.state.lock().known;
        for key in keys.into_iter().take(MAX_KNOWN.saturating_sub(known.len())) {
            known.entry(key).or_default();
        }
    }

    /// Ends an interval, and takes each sender's repeats.
    fn take(&self) -> Vec<(Caller, Vec<Counted>)> {
        let State { in_interval, calm_for, known, senders } = &mut *self.state.lock();
        let take_own = |(caller, keys): (Caller, Vec<u64>)| {
            (caller, keys.iter().filter_map(|key| known.get_mut(key)?.take()).collect())
        };
        let repeats = std::mem::take(senders).into_values().map(take_own).collect();
        *calm_for =
            if std::mem::take(in_interval) >= STORM_ALERTS { Duration::ZERO } else { *calm_for + INTERVAL };
        if *calm_for >= CALM_AFTER || known.len() >= MAX_KNOWN {
            *known = HashMap::new();
        }
        repeats
    }
}

impl Pipeline {
    pub(crate) async fn keep_storing_repeats(&self, app: &App) -> Infallible {
        let mut stored_at = app.clock.now();
        loop {
            app.clock.sleep_until(stored_at.min(app.clock.now()) + INTERVAL).await;
            stored_at = app.clock.now();
            // In a task of its own, so that the server's stopping cannot drop repeats that have been taken.
            let pipeline = self.clone();
            drop(tokio::spawn(async move { pipeline.store_repeats().await }).await);
        }
    }

    /// Stores the repeats that have been counted in memory.
    pub async fn store_repeats(&self) {
        let _storing = self.alert_repeats.storing.write().await;
        for (caller, repeats) in self.alert_repeats.take() {
            if let Err(error) =
                self.store_alerts(&caller, repeats.into_iter().map(Ok).enumerate().collect()).await
            {
                tracing::warn!(%error, "repeated alerts could not be counted");
            }
        }
    }
}
