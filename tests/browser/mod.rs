//! The dashboard in real Chromium, against the real binary.

mod accessibility;
mod admin;
mod approvals;
mod connect;
mod conversations;
mod digest;
mod driver;
mod fleet;
mod gate;
mod inbox;
mod navigation;
mod pages;
mod runs;
mod safe_changes;
mod workbench;
