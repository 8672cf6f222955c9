//! Limits the total memory held by the bodies of requests in flight, overall and for each sender.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::http::{HeaderMap, header};
use parking_lot::{Mutex, MutexGuard};
use watchbill_base::{
    auth::Credential,
    config::Limits,
    error::{Error, Result},
};

/// Bodies up to this size are never counted or refused, so that checks and approvals still pass during a flood of
/// large requests.
pub(super) const UNMETERED_BYTES: usize = 16 * 1024;

/// Identifies a sender by the request's `Authorization` or `Cookie` header, whether or not it is valid.
type SenderKey = Option<Credential>;

/// Tracks the body bytes reserved by unanswered requests against `limits.bytes_in_flight`.
pub struct BodyBudget {
    total_limit: usize,
    per_sender_limit: usize,
    reserved: Mutex<ReservedBytes>,
}

#[derive(Default)]
struct ReservedBytes {
    bytes: usize,
    by_sender: HashMap<SenderKey, usize>,
}

/// One request's share of the [`BodyBudget`], released on drop once the request has been answered.
pub struct BodyReservation {
    body_budget: Arc<BodyBudget>,
    sender: SenderKey,
    bytes: Mutex<usize>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}

impl BodyBudget {
    pub fn new(limits: &Limits) -> Self {
        Self::of(limits.bytes_in_flight, limits.body_bytes)
    }

    /// The model proxy has a budget of its own, since it keeps a body until the provider has answered.
    pub fn for_proxy(limits: &Limits) -> Self {
        Self::of(
            limits.proxy_body_bytes.saturating_mul(4).max(limits.bytes_in_flight),
            limits.proxy_body_bytes,
        )
    }

    fn of(total: usize, largest_body: usize) -> Self {
        let per_sender_limit = (total / 2).max(largest_body);
        Self { total_limit: total.max(per_sender_limit), per_sender_limit, reserved: Mutex::default() }
    }

    pub fn new_reservation(self: &Arc<Self>, headers: &HeaderMap) -> Arc<BodyReservation> {
        let sent = headers.get(header::AUTHORIZATION).or(headers.get(header::COOKIE));
        self.reservation_for(sent.map(|sent| Credential::bearer(&String::from_utf8_lossy(sent.as_bytes()))))
    }

    pub fn reservation_for(self: &Arc<Self>, sender: SenderKey) -> Arc<BodyReservation> {
        Arc::new(BodyReservation { body_budget: self.clone(), sender, bytes: Mutex::new(0) })
    }
}

impl BodyReservation {
    /// Grows the reservation to cover JSON that will occupy `bytes` of memory once parsed.
    pub fn raise_to_parsed(&self, bytes: usize) -> Result<()> {
        self.raise_to(
            (bytes / watchbill_base::config::PARSED_PER_BYTE).min(self.body_budget.per_sender_limit),
        )
    }

    /// Grows the reservation to `bytes`. If that would exceed a limit, releases the whole reservation so that
    /// another request can finish.
    pub fn raise_to(&self, bytes: usize) -> Result<()> {
        let mut own = locked(&self.bytes);
        if bytes <= UNMETERED_BYTES.max(*own) {
            return Ok(());
        }
        let mut reserved = locked(&self.body_budget.reserved);
        let more = bytes - *own;
        let refusal = if reserved.by_sender.get(&self.sender).unwrap_or(&0) + more
            > self.body_budget.per_sender_limit
        {
            Error::rate_limited("bytes of this sender are in flight (limits.bytes_in_flight)", Duration::ZERO)
        } else if reserved.bytes + more > self.body_budget.total_limit {
            Error::unavailable("too many bytes are in flight (limits.bytes_in_flight); try again")
        } else {
            *reserved.by_sender.entry(self.sender.clone()).or_default() += more;
            reserved.bytes += more;
            *own = bytes;
            return Ok(());
        };
        reserved.release(&self.sender, std::mem::take(&mut *own));
        Err(refusal)
    }
}

impl ReservedBytes {
    fn release(&mut self, sender: &SenderKey, bytes: usize) {
        self.bytes -= bytes;
        let left = self.by_sender.remove(sender).unwrap_or(0) - bytes;
        self.by_sender.extend((left > 0).then(|| (sender.clone(), left)));
    }
}

impl Drop for BodyReservation {
    fn drop(&mut self) {
        let bytes = *locked(&self.bytes);
        if bytes > 0 {
            locked(&self.body_budget.reserved).release(&self.sender, bytes);
        }
    }
}
