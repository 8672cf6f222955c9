//! Watchbill's pure core: policy documents, their evaluator, and agent state.
//!
//! Nothing here does I/O or reads a clock, so the server and the command line get the same
//! answer from the same input.

mod action;
mod condition;
mod context;
mod diagnostic;
mod document;
mod event;
mod field;
mod source;
mod state;
mod template;
mod text;
mod truth;
mod vocabulary;

pub use action::{Action, Effect};
pub use condition::{Connective, Trace};
pub use context::{AgentFacts, SupervisorFacts, Surroundings, TeamFacts};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use document::{Evaluation, Limits, Policy};
pub use event::{Alert, Event, InvalidEvent, Tool, Usage};
pub use source::read_value;
pub use state::AgentState;
pub use text::{check_name, clip};
pub use truth::Truth;
pub use vocabulary::{EventKind, InterventionType, PolicyType, Severity};
