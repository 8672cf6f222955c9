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
pub mod conversation;
mod diagnostic;
mod digest;
mod document;
mod eval_input;
mod event;
mod field;
mod guard;
mod history;
mod index;
mod json_schema;
mod learning;
mod lenient_json;
mod mask;
mod pattern;
mod record;
mod record_context;
mod run;
mod source;
mod state;
mod template;
mod text;
mod truth;
pub mod vitals;
mod vocabulary;
mod warnings;
pub mod words;

pub use action::{Action, Effect, MAX_CAPACITY, MAX_PRIORITY, MAX_STAGGER_SECONDS};
pub use cases::Case;
pub use condition::{Connective, FieldValue, Trace};
pub use context::{AgentFacts, SupervisorFacts, Surroundings, TeamFacts};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use digest::{Digest, DigestKey};
pub use document::{Evaluation, Limits, Policy};
pub use eval_input::EvalInput;
pub use event::{Alert, Escalation, Event, InvalidEvent, ModelRequest, Tool, Usage};
pub use guard::{Demand, Hold, NextApprovers, Objection};
pub use history::{History, HistorySlice, HistorySpec};
pub use index::PolicyIndex;
pub use json_schema::JsonSchema;
pub use learning::{Learning, OUTCOMES_CONSIDERED, PastOutcome, TuningCandidate};
pub use lenient_json::{parse_lenient_json, replace_lone_surrogates};
pub use mask::{Mask, Masked, Masking, Originals};
pub use record::{AllowedCall, CallPhase, CostSource, EvaluationPoint, Facts, Record};
pub use record_context::RecordContext;
pub use run::{ModelQuestion, RunDecision, fold_for_matching, parse_json_reply};
pub use source::{read_value, read_values};
pub use state::{AgentState, Counters, MAX_METRICS};
pub use text::{check_name, clip, json_size};
pub use truth::Truth;
pub use vocabulary::{
    ApproverRole, EventKind, InterventionType, OnUnknown, PolicyType, RestartMode, Sensitive, Severity,
    TargetType, Verdict,
};

/// A JSON Schema of policy documents, for editors. [`Policy::parse`] checks more than the schema can express.
pub const JSON_SCHEMA: &str = include_str!("../policy.schema.json");
