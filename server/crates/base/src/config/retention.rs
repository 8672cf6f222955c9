//! The `[retention]` of the config file.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{HOUR, duration_up_to};
use crate::error::Result;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "up_to_a_century")]
    pub events: Duration,
    /// How long to keep heartbeats that matched no policy and have no text, usage, tool or alert. They are then
    /// rolled up by the hour.
    #[serde(deserialize_with = "up_to_a_century")]
    pub heartbeats: Duration,
    /// How long to keep alert groups, tasks, deliveries and the like after they have ended.
    #[serde(deserialize_with = "up_to_a_century")]
    pub ended: Duration,
    /// How long to keep calls that were denied or held, if that is longer than `events`.
    #[serde(deserialize_with = "up_to_a_century")]
    pub calls: Duration,
    /// How long to keep each day's costs, if that is longer than `events`.
    #[serde(deserialize_with = "up_to_a_century")]
    pub spending: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        let day = HOUR * 24;
        Self { events: day * 30, heartbeats: day, ended: day * 90, calls: day * 400, spending: day * 1_100 }
    }
}

fn up_to_a_century<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration_up_to(36_500, deserializer)
}
