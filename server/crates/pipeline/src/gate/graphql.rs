//! GraphQL types and mutations for checks.

use async_graphql::{Context, Enum, InputObject, Object, Result};
use serde_json::{Value, json};
use watchbill_base::api::{caller, object};
use watchbill_entity::{
    ApprovalId, SupervisorId,
    agent::AgentStatus,
    event::{DenialCause, Gate},
    supervisor::Capture,
};
use watchbill_macros::boxed_resolvers;

use super::{Answer, Check, ModelAnswer, ModelCheck, held};
use crate::Pipeline;

/// The answer to a check.
#[derive(Clone, Copy, PartialEq, Eq, Enum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase", from = "watchbill_policy::Verdict")]
#[graphql(remote = "watchbill_policy::Verdict")]
pub enum Verdict {
    /// Make the call, once, with `args`.
    Allow,
    /// Do not. This is final.
    Deny,
    /// A person has been asked. Ask again with the same id and arguments.
    Pending,
}

/// A call that an agent is about to make.
#[derive(InputObject)]
pub struct CheckInput {
    /// The agent's name.
    agent: String,
    /// The call.
    tool: ToolInput,
    /// The agent's own id for this call. One is made if it is left out.
    id: Option<String>,
    /// The job that the call belongs to.
    conversation: Option<String>,
    /// Labels to give that conversation.
    labels: Option<std::collections::BTreeMap<String, String>>,
    /// Where to register the agent, if this is the first sight of it.
    supervisor: Option<SupervisorId>,
    /// How many seconds to wait for a person, up to 300.
    wait: Option<f64>,
}

/// A tool and its arguments.
#[derive(InputObject)]
pub struct ToolInput {
    /// The tool's name.
    name: String,
    /// Any JSON value.
    args: Option<Value>,
}

object! {
    /// What the gate says about a call.
    CheckAnswer from answer: Answer {
        /// The check's id.
        id: String,
        /// Whether to go ahead.
        verdict: Verdict = answer.verdict.into(),
        /// Why, in words for the agent.
        reason: String,
        /// For a deny, what kind it is.
        cause: Option<DenialCause>,
        /// The names of the policies that denied or held it.
        policies: Vec<String>,
        /// The approval, if it was held.
        approval_id: Option<ApprovalId>,
        /// Whether an approver changed the arguments.
        edited: bool,
        /// Whether messages and results are kept, and so worth sending.
        capture: Capture,
        /// For an allow, the arguments to use.
        args: Option<Value>,
    }
}

object! {
    /// Where a stored check stands now.
    CheckState from gate: Gate {
        /// The latest answer that its agent was given, or is due.
        verdict: Verdict = gate.verdict.into(),
        /// Why it was denied or held, or who approved it.
        reason: Option<String>,
        /// For a deny, what kind it is.
        cause: Option<DenialCause>,
        /// The approval, if it was held.
        approval_id: Option<ApprovalId>,
        /// The approval whose allowance let it through.
        allowance_id: Option<ApprovalId>,
        /// The names of the policies that denied or held it.
        policies: Vec<String>,
        /// Whether the call worked, once its result has come.
        ok: Option<bool> = gate.result.as_ref().and_then(|result| result.ok),
        /// How long it took, once its result has come.
        duration_ms: Option<f64> = gate.result.and_then(|result| result.duration_ms?.as_f64()),
    }
}

object! {
    /// What the gate says about a model call.
    ModelCheckAnswer from answer: ModelAnswer {
        /// ALLOW or DENY. After a deny, the agent should end its run.
        verdict: Verdict = answer.verdict.into(),
        /// For a deny: AGENT_STATUS, HALTED or BUDGET.
        cause: Option<DenialCause>,
        /// Why, in words for the agent.
        reason: String,
        /// The agent's status.
        status: AgentStatus,
        /// Whether messages and results are kept, and so worth sending.
        capture: Capture,
    }
}

#[derive(Default)]
pub struct GateMutation;

#[boxed_resolvers]
#[Object]
impl GateMutation {
    /// Asks whether an agent may make a call. The same id with other arguments is a CONFLICT.
    async fn check(&self, ctx: &Context<'_>, input: CheckInput) -> Result<CheckAnswer> {
        let CheckInput { agent, tool, id, conversation, labels, supervisor, wait } = input;
        let labels = labels.map(|labels| json!(labels));
        let tool = json!({"name": tool.name, "args": tool.args});
        let supervisor = supervisor.map(|id| id.to_string());
        let check = Check { agent, tool, id, conversation, labels, supervisor, wait, ..Check::default() };
        Ok(ctx.data::<Pipeline>()?.check(caller(ctx), check).await?.into())
    }

    /// Asks whether an agent may call a model. Report the call afterwards, or no budget counts it.
    async fn check_model_call(&self, ctx: &Context<'_>, input: ModelCheck) -> Result<ModelCheckAnswer> {
        Ok(ctx.data::<Pipeline>()?.check_model_call(caller(ctx), input).await?.into())
    }

    /// Takes back a held call, and with it the question in the inbox.
    async fn withdraw_check(&self, ctx: &Context<'_>, agent: String, id: String) -> Result<CheckAnswer> {
        Ok(held::withdraw(caller(ctx), &agent, &id).await?.into())
    }
}
