//! Bounds the memory that requests' bodies take together.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::http::{HeaderMap, header};

use crate::{
    auth::Credential,
    config::Limits,
    error::{Error, Result},
};

/// A body this small is never refused, so that checks and approvals pass while others flood.
pub(super) const FREE_BYTES: usize = 16 * 1024;

/// Whatever a request came with, good or not.
type Sender = Option<Credential>;

/// The bytes of the requests that have not been answered.
pub struct Bodies {
    in_all: usize,
    per_sender: usize,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    bytes: usize,
    by_sender: HashMap<Sender, usize>,
}

/// One request's share, which lasts until it has been answered.
pub struct Charge {
    bodies: Arc<Bodies>,
    sender: Sender,
    bytes: Mutex<usize>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Bodies {
    pub fn new(limits: &Limits) -> Self {
        let per_sender = (limits.bytes_in_flight / 2).max(limits.body_bytes);
        Self { in_all: limits.bytes_in_flight.max(per_sender), per_sender, held: Mutex::default() }
    }

    pub fn open(self: &Arc<Self>, headers: &HeaderMap) -> Arc<Charge> {
        let sent = headers.get(header::AUTHORIZATION).or(headers.get(header::COOKIE));
        let sender = sent.map(|sent| Credential::bearer(&String::from_utf8_lossy(sent.as_bytes())));
        Arc::new(Charge { bodies: self.clone(), sender, bytes: Mutex::new(0) })
    }
}

impl Charge {
    /// Raises the share for JSON that will take `bytes` once it is parsed.
    pub fn raise_to_parsed(&self, bytes: usize) -> Result<()> {
        self.raise_to((bytes / crate::config::PARSED_PER_BYTE).min(self.bodies.per_sender))
    }

    /// Raises the share to `bytes`. A refusal gives it all back, so that another request can finish.
    pub fn raise_to(&self, bytes: usize) -> Result<()> {
        let mut own = locked(&self.bytes);
        if bytes <= FREE_BYTES.max(*own) {
            return Ok(());
        }
        let (mut held, more) = (locked(&self.bodies.held), bytes - *own);
        let refusal = if held.by_sender.get(&self.sender).unwrap_or(&0) + more > self.bodies.per_sender {
            Error::rate_limited("bytes of this sender are in flight (limits.bytes_in_flight)", Duration::ZERO)
        } else if held.bytes + more > self.bodies.in_all {
            Error::unavailable("too many bytes are in flight (limits.bytes_in_flight); try again")
        } else {
            *held.by_sender.entry(self.sender.clone()).or_default() += more;
            (held.bytes, *own) = (held.bytes + more, bytes);
            return Ok(());
        };
        held.release(&self.sender, std::mem::take(&mut *own));
        Err(refusal)
    }
}

impl Held {
    fn release(&mut self, sender: &Sender, bytes: usize) {
        self.bytes -= bytes;
        let left = self.by_sender.remove(sender).unwrap_or(0) - bytes;
        self.by_sender.extend((left > 0).then(|| (sender.clone(), left)));
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let bytes = *locked(&self.bytes);
        if bytes > 0 {
            locked(&self.bodies.held).release(&self.sender, bytes);
        }
    }
}
