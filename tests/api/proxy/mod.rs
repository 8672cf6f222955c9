//! The model proxy on the wire. `tests/proxy_clients` has real clients before it.

mod admission;
mod budgets;
mod conversations;
mod relaying;
mod tool_calls;
