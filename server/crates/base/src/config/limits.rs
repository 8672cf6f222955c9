//! The `[limits]` of the config file.

use std::{num::NonZeroU32, time::Duration};

use serde::{Deserialize, Deserializer};

const MIB: usize = 1 << 20;
/// This many bytes of parsed JSON count as one byte sent.
pub const PARSED_PER_BYTE: usize = 4;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub body_bytes: usize,
    pub proxy_body_bytes: usize,
    pub event_bytes: usize,
    pub events_per_request: usize,
    pub policy_bytes: usize,
    pub condition_depth: usize,
    pub name_chars: usize,
    pub text_chars: usize,
    pub graphql_depth: usize,
    pub graphql_complexity: usize,
    pub page_size: usize,
    pub held_calls_per_agent: usize,
    pub run_context_bytes: usize,
    pub backtests_per_second: NonZeroU32,
    pub events_per_second: NonZeroU32,
    pub bytes_in_flight: usize,
    pub waiting_requests: usize,
    pub open_alerts_per_agent: usize,
    pub window_bytes: usize,
    #[serde(deserialize_with = "up_to_a_day")]
    pub header_timeout: Duration,
    #[serde(deserialize_with = "up_to_a_day")]
    pub read_timeout: Duration,
}

fn up_to_a_day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    super::duration_up_to(1, deserializer)
}

impl Default for Limits {
    fn default() -> Self {
        let policy = watchbill_policy::Limits::default();
        Self {
            body_bytes: 16 * MIB,
            // Anthropic takes 32 MB, and OpenAI 50.
            proxy_body_bytes: 64 * MIB,
            event_bytes: MIB,
            events_per_request: 10_000,
            policy_bytes: policy.document_bytes,
            condition_depth: policy.condition_depth,
            name_chars: policy.name_chars,
            text_chars: 10_000,
            graphql_depth: 20,
            graphql_complexity: 50_000,
            page_size: 500,
            held_calls_per_agent: 100,
            run_context_bytes: MIB,
            backtests_per_second: NonZeroU32::MIN.saturating_add(9),
            events_per_second: NonZeroU32::MIN.saturating_add(49_999),
            bytes_in_flight: 32 * MIB,
            waiting_requests: 8_192,
            open_alerts_per_agent: 100,
            window_bytes: 1024 * MIB,
            header_timeout: Duration::from_secs(30),
            read_timeout: Duration::from_secs(20),
        }
    }
}

impl Limits {
    /// The most memory that one event or check may take once it is parsed.
    pub fn parsed_event_bytes(&self) -> usize {
        self.event_bytes.max(MIB / 16).saturating_mul(16)
    }

    /// The most memory that all of a request's parsed JSON may take at one time.
    pub fn parsed_body_bytes(&self) -> usize {
        self.body_bytes.max(MIB).saturating_mul(PARSED_PER_BYTE)
    }

    pub fn for_policies(&self) -> watchbill_policy::Limits {
        watchbill_policy::Limits {
            document_bytes: self.policy_bytes,
            condition_depth: self.condition_depth,
            name_chars: self.name_chars,
        }
    }
}
