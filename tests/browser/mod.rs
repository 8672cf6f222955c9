//! The dashboard in real Chromium, against the real binary.

mod approvals;
mod connect;
mod digest;
mod driver;
mod fleet;
mod gate;
mod pages;
mod runs;
mod workbench;
