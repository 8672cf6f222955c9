//! Checks that an agent makes before calling a model. The agent's status, halts and budgets decide the answer, and
//! the check is not stored.

use async_graphql::InputObject;
use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_base::{
    auth::Caller,
    db,
    error::{Error, Result},
};
use watchbill_entity::{SupervisorId, agent::AgentStatus, event::DenialCause, supervisor::Capture};
use watchbill_policy::{Event, Verdict};

use super::read_event;
use crate::{
    Pipeline,
    batch::Batch,
    submission::{Outcome, Work},
};

/// A model call that an agent is about to make.
#[derive(Default, Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
#[graphql(name = "ModelCheckInput")]
pub struct ModelCheck {
    /// The agent's name.
    pub agent: String,
    /// The model's name.
    pub model: Option<String>,
    /// The job that the call belongs to.
    pub conversation: Option<String>,
    /// The process that asks.
    pub instance: Option<String>,
    /// Where to register the agent, if this is the first sight of it.
    pub supervisor: Option<SupervisorId>,
}

#[derive(Debug, Serialize)]
pub struct ModelAnswer {
    pub verdict: Verdict,
    pub cause: Option<DenialCause>,
    pub reason: String,
    pub status: AgentStatus,
    pub capture: Capture,
}

impl Pipeline {
    /// Decides whether an agent may call a model. The check goes through the event queue, so the costs of all events
    /// acknowledged before it are counted.
    pub async fn check_model_call(&self, caller: &Caller, check: ModelCheck) -> Result<ModelAnswer> {
        caller.require_agent_name(&check.agent)?;
        let ModelCheck { agent, model, conversation, instance, supervisor } = check;
        let call = json!({
            "kind": "model_call", "agent": agent, "usage": {"model": model},
            "conversation": conversation, "instance": instance, "supervisor": supervisor,
        });
        self.admit_rate(caller, 1)?;
        let judged = self.submit(caller, Work::ModelCheck(Box::new(read_event(&caller.app, call)?)));
        match db::with_deadline(db::RESPONSE_DEADLINE, judged).await?.1 {
            Outcome::ModelChecked(answer) => Ok(answer),
            _ => Err(Error::internal("a model check was answered as something else")),
        }
    }
}

impl Batch<'_> {
    pub(crate) fn check_model_call(&self, call: &Event) -> Result<ModelAnswer> {
        let status = self.agent(&call.agent)?.status;
        let capture = self.placement(&call.agent)?.inherited.settings.capture;
        Ok(match self.status_or_halt_denial(call)?.or(self.budget_denial(call)?) {
            Some(denial) => ModelAnswer {
                verdict: Verdict::Deny,
                cause: Some(denial.cause),
                reason: denial.reason,
                status,
                capture,
            },
            None => ModelAnswer {
                verdict: Verdict::Allow,
                cause: None,
                reason: "Nothing stops it.".to_owned(),
                status,
                capture,
            },
        })
    }
}
