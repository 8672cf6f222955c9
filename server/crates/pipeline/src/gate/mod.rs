//! The gate: an agent asks before it acts, and is told allow, deny or pending.
//!
//! `new_check` answers a check the first time, and `repeated_check` when it is asked again. `results` links a call
//! to its outcome, `held` edits, refuses or withdraws a waiting call, and `model` checks model calls.

mod denials;
pub(crate) mod earlier_check;
pub mod graphql;
pub mod held;
mod held_records;
mod model;
mod model_guards;
mod new_check;
mod repeated_check;
mod results;
mod shape;
mod waiting;

use std::{borrow::Cow, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{
    app::App,
    auth::{Caller, Permission},
    db,
    encoding::json_size,
    error::{Error, Kind, Result},
};
use watchbill_entity::{
    AnyId, ApprovalId, SupervisorId,
    event::{DenialCause, Gate},
    supervisor::Capture,
};
use watchbill_policy::{Event, InvalidEvent, Verdict};

pub(crate) use self::waiting::WaitingChecks;
pub use self::{
    earlier_check::find_hook_check,
    held_records::HeldRecords,
    model::{ModelAnswer, ModelCheck},
};
use crate::{
    Pipeline,
    batch::Batch,
    intake,
    submission::{Outcome, Work},
};

pub const MAX_WAIT: Duration = Duration::from_secs(300);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub agent: String,
    pub tool: Value,
    pub id: Option<String>,
    pub conversation: Option<String>,
    pub labels: Option<Value>,
    pub supervisor: Option<String>,
    pub wait: Option<f64>,
    /// The id of a check that has allowed this very call under another name for its tool. Only the server sets it.
    #[serde(skip)]
    pub earlier: Option<String>,
    /// The provider's id for the call, if the model proxy asks.
    #[serde(skip)]
    pub provider_id: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    pub id: String,
    pub verdict: Verdict,
    pub reason: String,
    pub cause: Option<DenialCause>,
    pub policies: Vec<String>,
    pub approval_id: Option<ApprovalId>,
    /// Whether an approver changed the arguments.
    pub edited: bool,
    /// Whether messages and results are kept, and so worth sending.
    pub capture: Capture,
    /// The arguments to use if the call is allowed. Skipped here, because each API serializes them in its own way.
    #[serde(skip)]
    pub args: Option<Value>,
}

impl Answer {
    /// `args` are included only if the verdict is allow.
    fn new(id: &str, gate: Gate, args: Option<Value>) -> Self {
        let Gate { verdict, cause, reason, policies, approval_id, edit, .. } = gate;
        let args = (verdict == Verdict::Allow).then(|| args.unwrap_or_else(|| json!({})));
        let reason = reason.unwrap_or_else(|| "No policy objects.".to_owned());
        Self {
            id: id.to_owned(),
            verdict,
            reason,
            cause,
            policies,
            approval_id,
            edited: edit.is_some(),
            capture: Capture::default(),
            args,
        }
    }
}

/// Why a call may not go ahead.
struct Denial {
    cause: DenialCause,
    reason: String,
    policies: Vec<String>,
}

impl Denial {
    fn new(cause: DenialCause, reason: String) -> Self {
        Self { cause, reason, policies: Vec::new() }
    }

    fn apply_to(self, gate: Gate) -> Gate {
        let policies = if self.policies.is_empty() { gate.policies } else { self.policies };
        Gate { verdict: Verdict::Deny, cause: Some(self.cause), reason: Some(self.reason), policies, ..gate }
    }
}

impl Pipeline {
    /// Judges a call. If the call is held, waits up to `wait` seconds for a decision.
    pub async fn check(&self, caller: &Caller, check: Check) -> Result<Answer> {
        let asked_at = caller.app.clock.now();
        let answer = self.judge_and_wait(caller, check).await?;
        let took = answer.approval_id.is_none().then(|| caller.app.clock.now().since(asked_at));
        caller.app.meters.count_check(answer.verdict, took);
        Ok(answer)
    }

    async fn judge_and_wait(&self, caller: &Caller, check: Check) -> Result<Answer> {
        caller.require(Permission::ActAsAgent)?;
        let Check { agent, tool, id, conversation, labels, supervisor, wait, earlier, provider_id } = check;
        let wait = watchbill_base::validate::wait(wait.unwrap_or_default())?;
        // Silently ignoring a supervisor's name would register the agent under the default root, bypassing the
        // guards meant for it.
        if supervisor.as_ref().is_some_and(|id| id.parse::<SupervisorId>().is_err()) {
            return Err(Error::invalid("supervisor", "must be a supervisor's id"));
        }
        let as_sent = tool.get("args").filter(|args| !args.is_null()).cloned();
        let id = id.unwrap_or_else(|| AnyId::generate().to_string());
        let parts =
            [("kind", "tool_call".into()), ("agent", agent.into()), ("tool", tool), ("id", id.into())];
        let optional = [("conversation", conversation), ("supervisor", supervisor)];
        let optional = optional.into_iter().filter_map(|(key, text)| Some((key, text?.into())));
        let call = read_call(
            &caller.app,
            parts.into_iter().chain(optional).chain(labels.map(|labels| ("labels", labels))).collect(),
        )?;
        let call = Event { check: earlier, ..call };
        caller.require_agent_name(&call.agent)?;

        let deadline = caller.app.clock.now() + wait.min(MAX_WAIT);
        self.admit_rate(caller, 1)?;
        let mut hints = caller.app.db.wakers.approvals.subscribe();
        let mut caller = Cow::Borrowed(caller);
        let mut work = Work::Check(Box::new(call), provider_id);
        loop {
            let outcome;
            (work, outcome) = db::with_deadline(db::RESPONSE_DEADLINE, self.submit(&caller, work)).await?;
            let Outcome::Checked(answer, revision) = outcome else {
                return Err(Error::internal("a check was answered as events"));
            };
            let Some(approval_id) = answer.approval_id.filter(|_| answer.verdict == Verdict::Pending) else {
                // The judged arguments have been sanitised, so unless they were edited, return them exactly as the
                // agent sent them.
                let is_own = answer.args.is_some() && !answer.edited;
                return Ok(Answer { args: as_sent.filter(|_| is_own).or(answer.args), ..answer });
            };
            // Boxed, so that the many checks that are not held need no memory for it.
            let change =
                self.held_calls.wait_for_change(&caller.app, (approval_id, revision), deadline, &mut hints);
            if !Box::pin(change).await? {
                return Ok(answer);
            }
            caller = Cow::Owned(Box::pin(caller.refresh()).await?);
        }
    }
}

fn read_call(app: &App, call: Value) -> Result<Event> {
    let call = read_event(app, call)?;
    if call.tool.is_some() { Ok(call) } else { Err(Error::invalid("tool", "is required")) }
}

fn read_event(app: &App, call: Value) -> Result<Event> {
    let limits = &app.config.limits;
    if json_size(&call) > limits.event_bytes {
        return Err(Error::too_large("the check's size", "event_bytes", limits.event_bytes));
    }
    intake::check_content(call, limits, app.clock.now()).map_err(|fault| {
        let (field, constraint) = match &fault {
            InvalidEvent::Field { field, constraint } => (field.as_str(), constraint),
            InvalidEvent::Whole(cause) => ("tool", cause),
        };
        Error::new(Kind::Invalid, fault.to_string()).with("field", field).with("constraint", constraint)
    })
}

impl Batch<'_> {
    /// Answers a new or repeated check. The inner error refuses only this check; the outer one fails the batch.
    pub(super) async fn check(
        &mut self,
        caller: &Caller,
        call: &Event,
        is_proxied: bool,
    ) -> Result<Result<Answer>> {
        let (Some(id), Some(tool)) = (&call.id, &call.tool) else {
            return Err(Error::internal("a check has no id or no tool"));
        };
        let Some((row, gate)) = self.rows.check(self.agent(&call.agent)?.id, id) else {
            let gate = match self.take_proxied_check(call, is_proxied)? {
                Some(earlier) => Box::pin(self.check_after_proxy(caller, call, earlier)).await?,
                None => self.check_new(caller, call.clone()).await?,
            };
            return Ok(Ok(Answer::new(id, gate, tool.args.clone())));
        };
        if row.facts.call != Some(self.key.call(tool)) {
            return Ok(Err(Error::conflict(format!(
                "the check `{id}` was made with another tool or other arguments"
            ))));
        }
        // Rebuild the call as it was first asked, but with the raw arguments from this request, since the stored
        // ones are masked.
        let call = Event { tool: Some(tool.clone()), verdict: None, at: None, ..row.body.0.clone() };
        self.check_repeated(caller, id, call, gate.clone()).await.map(Ok)
    }
}
