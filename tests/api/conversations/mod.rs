//! Conversations: what is kept of them, what policies read of them, and their outcomes.

mod capture;
mod importing;
mod keeping;
mod outcomes;
mod risk;
mod rules;
