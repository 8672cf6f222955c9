//! Keeps this node's reservations alive, and counts as spent those that nobody will settle.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, sea_query::Expr};
use watchbill_base::{bulk, db::Lock, error::Result, feed::Actor};
use watchbill_entity::{
    AnyId,
    reservation::{Column, Entity},
};
use watchbill_pipeline::proxy::{RESERVATION_LEASE, Settlement};
use watchbill_policy::Event;

use super::Proxy;

pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
const SETTLED_AT_ONCE: u64 = 256;

/// The calls that are under way on this node.
#[derive(Default)]
pub(super) struct Reservations(Mutex<HashSet<AnyId>>);

/// Its reservation is renewed until this is dropped.
pub(super) struct Lease {
    pub id: AnyId,
    reservations: Arc<Reservations>,
}

impl Reservations {
    pub fn hold(self: &Arc<Self>, id: AnyId) -> Lease {
        self.0.lock().insert(id);
        Lease { id, reservations: self.clone() }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.reservations.0.lock().remove(&self.id);
    }
}

impl Proxy {
    pub(super) async fn renew_reservations(&self) -> Result<()> {
        let open = Vec::from_iter(self.reservations.0.lock().iter().copied());
        for ids in open.chunks(bulk::MAX_LIST) {
            let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
            let renew =
                Entity::update_many().col_expr(Column::ExpiresAt, Expr::value(tx.now + RESERVATION_LEASE));
            // Young ones are left alone, since they are the ones that a batch may be deleting.
            let is_due = Column::ExpiresAt.lt(tx.now + RESERVATION_LEASE - RENEWAL_INTERVAL);
            renew.filter(Column::Id.is_in(ids.iter().copied())).filter(is_due).exec(&tx).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// With `is_only_node`, those of other nodes are not waited for: they are this server's own, from before it started.
    pub async fn settle_abandoned(&self, is_only_node: bool) -> Result<()> {
        let is_abandoned = match is_only_node {
            true => Column::Node.ne(self.app.db.wakers.node),
            false => Column::ExpiresAt.lte(self.app.clock.now()),
        };
        loop {
            let mut rows =
                Entity::find().filter(is_abandoned.clone()).limit(SETTLED_AT_ONCE).all(&self.app.db).await?;
            rows.retain(|row| !self.reservations.0.lock().contains(&row.id));
            if rows.is_empty() {
                return Ok(());
            }
            let settle = async |row: watchbill_entity::reservation::Model| {
                let text = Some("The call was never settled, so its reservation stands as spent.".to_owned());
                let call = Event { ok: Some(false), text, ..row.event.0 };
                let provider =
                    call.model_request.as_ref().map(|asked| asked.provider.clone()).unwrap_or_default();
                let tokens = call.usage.as_ref().and_then(|usage| usage.tokens()).unwrap_or_default();
                let settlement = Settlement { id: row.id, call, message: None, is_turn: true, keys: None };
                let cost = self.pipeline.settle_model_call(&self.app, Actor::system(), settlement).await;
                cost.map(|cost| self.count_use(&provider, tokens, cost, false))
            };
            futures_util::future::try_join_all(rows.into_iter().map(settle)).await?;
        }
    }
}
