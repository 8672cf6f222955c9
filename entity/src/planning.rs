//! What a task has if it comes from a roadmap or a sensor, and the approval of a set of those.

use async_graphql::{InputObject, SimpleObject};
use schemars::JsonSchema;

use crate::prelude::*;

stored_enum! {
    /// How much work a task is.
    #[derive(Default, JsonSchema)]
    Effort { Xs, S, #[default] M, L, Xl }
}

stored_enum! {
    /// How an approved task reaches an agent.
    #[derive(Default, JsonSchema)]
    #[graphql(name = "TaskDelivery")]
    Delivery {
        /// Whichever way leads to the cheapest capable agent.
        #[default]
        Auto,
        /// An external agent claims it.
        Claim,
        /// A supervised run gives it to a hosted agent.
        Run,
    }
}

/// Where a candidate came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SimpleObject, InputObject)]
#[serde(deny_unknown_fields)]
#[graphql(input_name = "ProvenanceInput")]
pub struct Provenance {
    /// What was examined.
    #[schemars(length(min = 1))]
    pub source: String,
    /// The source's own ids for what was found.
    #[schemars(length(min = 1, max = 100))]
    pub finding_ids: Vec<String>,
    /// The program or assistant that found it.
    #[schemars(length(min = 1))]
    pub generator: String,
}

stored_enum! {
    /// What a person can say about a planned task, besides approving it.
    Ruling {
        /// Not before a date.
        Defer,
        /// Never. Its key stays, so that it is not proposed again.
        Reject,
        /// Takes back a deferral or a rejection, or plans an ended task again.
        Reopen,
        /// Closes the review of a task that has ended.
        Accept,
    }
}

/// A person's latest word on a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SimpleObject)]
pub struct Standing {
    /// What they said.
    pub ruling: Ruling,
    /// For a deferral, its date.
    pub until: Option<Timestamp>,
    /// Why.
    pub reason: Option<String>,
    /// Who they are.
    pub by: String,
    /// When they said it.
    pub at: Timestamp,
}

/// Somebody's judgment of what a task is worth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SimpleObject)]
#[graphql(name = "TaskScore")]
pub struct Score {
    /// From 0 to 100.
    pub value: i32,
    /// Why.
    pub reason: String,
    /// Who gave it.
    pub by: String,
}

/// The part of a task that roadmaps and cycles use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, SimpleObject)]
#[serde(default)]
pub struct Planning {
    /// How much work it is.
    pub effort: Effort,
    /// What must be true once it is done.
    pub acceptance: Vec<String>,
    /// One that is the name of an open alert raises its rank.
    pub tags: Vec<String>,
    /// How it reaches an agent.
    pub delivery: Delivery,
    /// Why it is worth doing.
    pub rationale: Option<String>,
    /// Where it came from.
    pub provenance: Option<Provenance>,
    /// Whether a cycle's own sensor found it.
    pub sensed: bool,
    /// When a digest last had it as new.
    pub surfaced_at: Option<Timestamp>,
    /// The supervisors whose digests have had it as new.
    #[graphql(skip)]
    pub surfaced_to: Vec<SupervisorId>,
    /// It counts towards its value, beside its priority.
    pub score: Option<Score>,
    /// A person's latest word on it.
    pub standing: Option<Standing>,
    /// The first cycle from this time on brings it back.
    pub deferred_until: Option<Timestamp>,
    /// Who approved it.
    pub approved_by: Option<String>,
    /// When they did.
    pub approved_at: Option<Timestamp>,
}

/// A task as it was when it was put up for approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposed {
    pub id: TaskId,
    /// A digest of all that its agent would be told.
    pub revision: String,
}

/// The ranked set that an approval covers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkReview {
    pub proposed: Vec<Proposed>,
    /// What approving it queued.
    pub queued: Vec<TaskId>,
}
