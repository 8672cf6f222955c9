//! The dashboard in real Chromium, against the real binary.

mod accessibility;
mod admin;
mod allowances;
mod approvals;
mod connect;
mod conversations;
mod digest;
mod driver;
mod fleet;
mod forms;
mod gate;
mod inbox;
mod lifecycle;
mod live;
mod navigation;
mod pages;
mod reports;
mod runs;
mod safe_changes;
mod workbench;
