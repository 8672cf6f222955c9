//! The server's only source of time.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use tokio::sync::watch;
use watchbill_entity::Timestamp;

#[derive(Clone, Debug)]
pub enum Clock {
    System,
    /// A clock for tests, which moves only when told to.
    Manual(Arc<ManualClock>),
}

#[derive(Debug)]
pub struct ManualClock {
    now: watch::Sender<Timestamp>,
    advanced_micros: AtomicU64,
}

impl Clock {
    pub fn manual(start: Timestamp) -> Self {
        Self::Manual(Arc::new(ManualClock { now: watch::Sender::new(start), advanced_micros: 0.into() }))
    }

    /// The date and time. It steps backward when the machine's clock is set back.
    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::from_micros(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Self::Manual(clock) => *clock.now.borrow(),
        }
    }

    /// The time since a fixed moment. It never goes backward, and means nothing to another process.
    pub fn monotonic(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        match self {
            Self::System => START.elapsed(),
            Self::Manual(clock) => Duration::from_micros(clock.advanced_micros.load(Ordering::Relaxed)),
        }
    }

    /// Moves a manual clock on, waking whatever sleeps on it. The system clock cannot be moved.
    pub fn advance(&self, by: Duration) {
        if let Self::Manual(clock) = self {
            clock.advanced_micros.fetch_add(by.as_micros().try_into().unwrap_or_default(), Ordering::Relaxed);
            clock.now.send_modify(|now| *now = *now + by);
        }
    }

    /// Sets a manual clock back, as an operator or a time service may do to a machine's.
    pub fn set_back(&self, by: Duration) {
        if let Self::Manual(clock) = self {
            clock.now.send_modify(|now| *now = *now - by);
        }
    }

    pub async fn sleep_until(&self, deadline: Timestamp) {
        match self {
            Self::System => tokio::time::sleep(deadline.since(self.now())).await,
            // `self` holds the sender, so the wait cannot fail.
            Self::Manual(clock) => drop(clock.now.subscribe().wait_for(|now| *now >= deadline).await),
        }
    }
}

impl governor::clock::Clock for Clock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.monotonic()
    }
}
