//! The server's only source of time.

use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use watchbill_entity::Timestamp;

#[derive(Clone, Debug)]
pub enum Clock {
    System,
    /// Stands still until it is advanced.
    Manual(watch::Sender<Timestamp>),
}

impl Clock {
    pub fn manual(start: Timestamp) -> Self {
        Self::Manual(watch::Sender::new(start))
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::from_micros(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Self::Manual(now) => *now.borrow(),
        }
    }

    /// Moves a manual clock on, waking whatever sleeps on it. The system clock cannot be moved.
    pub fn advance(&self, by: Duration) {
        if let Self::Manual(now) = self {
            now.send_modify(|now| *now = *now + by);
        }
    }

    pub async fn sleep_until(&self, deadline: Timestamp) {
        match self {
            Self::System => tokio::time::sleep(deadline.since(self.now())).await,
            // `self` holds the sender, so the wait cannot fail.
            Self::Manual(now) => drop(now.subscribe().wait_for(|now| *now >= deadline).await),
        }
    }
}

impl governor::clock::Clock for Clock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        Self::now(self).since(Timestamp::from_micros(0))
    }
}
