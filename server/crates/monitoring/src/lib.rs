//! What watches and looks back over agents: the evaluation loop, backtests, learning, conversations, retention and
//! traces.

pub mod conversations;
pub mod learning;
pub mod monitor;
pub mod otlp;
pub mod replay;
pub mod retention;
pub mod traces;
