//! What every feature builds on: configuration, errors, the clock, the database, authorization, the feed and jobs.

pub mod api;
pub mod app;
pub mod auth;
pub mod backoff;
pub mod blocking;
pub mod bulk;
pub mod clock;
pub mod config;
pub mod db;
pub mod digest_key;
pub mod edits;
pub mod encoding;
pub mod encryption;
pub mod error;
pub mod feed;
pub mod jobs;
pub mod logging;
pub mod meters;
pub mod outbound;
pub mod paging;
pub mod rate;
mod responses;
pub mod secrets;
pub mod serve;
pub mod tool;
pub mod validate;
