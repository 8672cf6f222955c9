//! What a supervisor means to do in a run. It is stored in the run's journal, and in its approval.

use async_graphql::SimpleObject;

use crate::prelude::*;

const MAX_AGENTS: usize = 50;

/// What a supervisor means to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SimpleObject)]
pub struct Plan {
    /// What kind of request it takes this for.
    #[serde(default)]
    pub request_type: String,
    /// How hard it takes it to be.
    #[serde(default)]
    pub complexity: String,
    /// What is to be achieved.
    #[serde(default)]
    pub objectives: Vec<String>,
    /// How to tell that it has been.
    #[serde(default)]
    pub success_criteria: Vec<String>,
    /// How it will go about it.
    #[serde(default)]
    pub approach: String,
    /// The dispatches. Once approved, each may be made once, with exactly this input.
    pub agents: Vec<PlannedAgent>,
    /// The score that it aims for.
    pub quality_target: Option<f64>,
    /// How many dispatches it expects.
    pub expected_iterations: Option<u32>,
}

/// One dispatch of a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SimpleObject)]
pub struct PlannedAgent {
    /// The delegate's name.
    pub agent: String,
    /// Its task.
    pub input: String,
}

impl Plan {
    /// The error completes "the plan …".
    pub fn check(&self, eligible: &[String]) -> Result<(), String> {
        if self.agents.len() > MAX_AGENTS {
            Err(format!("may hold at most {MAX_AGENTS} dispatches"))
        } else if self.agents.iter().any(|each| !eligible.contains(&each.agent)) {
            Err(format!("may name only these agents: {}", eligible.join(", ")))
        } else if self.agents.iter().any(|each| each.input.trim().is_empty()) {
            Err("must give each agent an input".to_owned())
        } else {
            Ok(())
        }
    }
}

/// A plan that waits, or waited, for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SimpleObject)]
pub struct PlanReview {
    /// The plan as the model made it, masked.
    pub proposed: Plan,
    /// What its approver changed it to.
    pub edited: Option<Plan>,
    /// The agents that an edit may name.
    pub eligible: Vec<String>,
}
