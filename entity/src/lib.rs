//! Watchbill's tables, one file each, and the column types they share.

pub mod agent;
pub mod alert;
pub mod alert_group;
pub mod approval;
pub mod assignment;
pub mod budget;
pub mod channel;
pub mod chat_log;
pub mod command;
pub mod conversation;
pub mod conversation_part;
pub mod cooldown;
pub mod cost;
pub mod cycle;
pub mod delivery;
pub mod dependency;
pub mod digest_key;
pub mod estimate;
pub mod event;
pub mod event_tail;
pub mod feed_entry;
pub mod feed_head;
pub mod firing;
pub mod former_agent_name;
pub mod gateway_call;
pub mod gateway_question;
pub mod halt;
pub mod heartbeat_hour;
pub mod hosting;
pub mod idempotency_key;
pub mod instance;
pub mod intervention;
pub mod job;
pub mod language_model;
pub mod membership;
pub mod model_usage;
pub mod note;
pub mod notice;
pub mod older_secret;
pub mod plan;
pub mod planning;
pub mod policy;
pub mod policy_version;
pub mod price;
pub mod proposal;
pub mod provider_hour;
pub mod proxied_call;
pub mod proxied_conversation;
pub mod rejected_input;
pub mod reporting_token;
pub mod reservation;
pub mod retention;
pub mod revision;
pub mod risk_model;
pub mod roadmap;
pub mod run;
pub mod run_setup;
pub mod run_step;
pub mod session;
pub mod sign_in_link;
pub mod silence;
pub mod snapshot;
pub mod span;
pub mod supervisor;
pub mod task;
pub mod team;
pub mod token;
pub mod tool;
mod types;
pub mod user;
pub mod window_slice;

pub use types::{Escalation, JsonText, Timestamp, id::*};

/// What an entity file needs.
mod prelude {
    pub use sea_orm::entity::prelude::*;
    pub use serde::{Deserialize, Serialize};

    pub(crate) use crate::types::{JsonText, Timestamp, id::*, settings, stored_enum};
}
