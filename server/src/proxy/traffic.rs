//! Each provider's traffic, errors, latency and spend. They are counted in memory and stored every few seconds, so a
//! crash loses the last of them. Budgets do not rest on these.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use sea_orm::IntoActiveModel;
use watchbill_base::{bulk, db::Lock, error::Result, feed::Actor};
use watchbill_entity::provider_hour::Model;

use super::Proxy;

const HOUR_MICROS: i64 = 3_600_000_000;

#[derive(Default)]
pub(super) struct Traffic(Mutex<BTreeMap<(i64, String), Model>>);

impl Proxy {
    fn count(&self, provider: &str, add: impl FnOnce(&mut Model)) {
        let hour = self.app.clock.now().as_micros() / HOUR_MICROS * HOUR_MICROS;
        let empty = || Model {
            hour,
            provider: provider.to_owned(),
            requests: 0,
            errors: 0,
            refused: 0,
            wait_micros: 0,
            tokens: 0,
            cost: 0.0,
        };
        add(self.traffic.0.lock().entry((hour, provider.to_owned())).or_insert_with(empty));
    }

    pub(super) fn count_request(&self, provider: &str, waited: Duration, is_error: bool) {
        self.count(provider, |row| {
            row.requests += 1;
            row.errors += i64::from(is_error);
            row.wait_micros += waited.as_micros() as i64;
        });
    }

    pub(super) fn count_refusal(&self, provider: &str) {
        self.count(provider, |row| row.refused += 1);
    }

    /// `has_broken` is for a reply that began well, and so has not been counted as an error yet.
    pub(super) fn count_use(&self, provider: &str, tokens: u64, cost: f64, has_broken: bool) {
        self.count(provider, |row| {
            row.errors += i64::from(has_broken);
            row.tokens += i64::from(u32::try_from(tokens).unwrap_or(u32::MAX));
            row.cost += cost;
        });
    }

    pub async fn store_traffic(&self) -> Result<()> {
        let rows = std::mem::take(&mut *self.traffic.0.lock());
        if rows.is_empty() {
            return Ok(());
        }
        let sums = ["requests", "errors", "refused", "wait_micros", "tokens", "cost"];
        let sums = sums.map(|column| format!("{column} = provider_hours.{column} + excluded.{column}"));
        let add = format!("ON CONFLICT (hour, provider) DO UPDATE SET {}", sums.join(", "));
        let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
        bulk::insert_all_with(
            &tx,
            rows.into_values().map(IntoActiveModel::into_active_model).collect(),
            &add,
        )
        .await?;
        tx.commit().await
    }
}
