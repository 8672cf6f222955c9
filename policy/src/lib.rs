//! Watchbill's pure core: policy documents, their evaluator, and agent state.
//!
//! Nothing here does I/O or reads a clock, so the server and the command line get the same
//! answer from the same input.

mod action;
pub mod backtest;
mod cases;
mod condition;
pub mod content;
mod context;
mod diagnostic;
mod digest;
mod document;
mod event;
mod field;
mod guard;
mod history;
mod index;
mod json_schema;
mod learning;
mod mask;
mod pattern;
mod record;
mod run;
mod situation;
mod source;
mod state;
mod template;
mod text;
mod truth;
pub mod vitals;
mod vocabulary;
mod warnings;

pub use action::{Action, Effect, MAX_CAPACITY, MAX_PRIORITY, MAX_STAGGER_SECONDS};
pub use cases::Case;
pub use condition::{Connective, Seen, Trace};
pub use context::{AgentFacts, SupervisorFacts, Surroundings, TeamFacts};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use digest::{Digest, DigestKey};
pub use document::{Evaluation, Limits, Policy};
pub use event::{Alert, Escalation, Event, InvalidEvent, Tool, Usage};
pub use guard::{Demand, Hold, Objection};
pub use history::{History, Tracking};
pub use index::PolicyIndex;
pub use json_schema::JsonSchema;
pub use learning::{Candidate, Learning, Lesson, OUTCOMES_CONSIDERED};
pub use mask::{Mask, Masked, Masking, Originals};
pub use record::{AllowedCall, CostSource, Facts, Occasion, Part, Record};
pub use run::{Question, Ruling, fold, json_in};
pub use situation::Situation;
pub use source::{read_value, read_values};
pub use state::{AgentState, Counters, MAX_METRICS};
pub use text::{check_name, clip};
pub use truth::Truth;
pub use vocabulary::{
    ApproverRole, EventKind, InterventionType, OnUnknown, PolicyType, RestartMode, Sensitive, Severity,
    TargetType, Verdict,
};

/// A JSON Schema of policy documents, for editors. [`Policy::parse`] checks more than it can.
pub const JSON_SCHEMA: &str = include_str!("../policy.schema.json");
