//! Calls as an auditor sees them: searched across the fleet, and in the audit log where they were denied or held.

pub mod graphql;

use std::sync::Arc;

use async_graphql::{InputObject, SimpleObject};
use sea_orm::{EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    api::Long,
    auth::{Caller, Permission},
    db::Tx,
    error::{Error, Result},
    feed::Audited,
    paging::{Order, Page, PageRequest, Total},
};
use watchbill_entity::{
    AgentId, AnyId, ApprovalId, SupervisorId, Timestamp, agent,
    event::{DenialCause, Gate},
    feed_entry::Topic,
};
use watchbill_fleet::agents;
use watchbill_policy::Event;
use watchbill_supervision::policies;

pub use self::graphql::Call;
use crate::{
    event_store::{CallPosition, CallSearch},
    gate::graphql::Verdict,
};

/// Which calls to list.
#[derive(Clone, Default, Deserialize, InputObject)]
pub struct CallFilter {
    /// Only those of the agents that are now in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only those of the agent with this id, name or former name.
    pub agent: Option<String>,
    /// Only those of the tool with this name.
    pub tool: Option<String>,
    /// Only those in the conversation with this name.
    pub conversation: Option<String>,
    /// Only those that stand so now. A held call that was rejected is DENY, and one that was made is ALLOW.
    pub verdict: Option<Verdict>,
    /// Only those that waited for a person, or only those that did not.
    pub held: Option<bool>,
    /// Only those that the policy with this id, name or former name matched, or stopped for being undecided.
    pub policy: Option<String>,
    /// Only those received from this time on.
    pub from: Option<Timestamp>,
    /// Only those received before this time.
    pub to: Option<Timestamp>,
    /// Turns the order round.
    pub oldest_first: Option<bool>,
}

/// Lists checks, refused model calls, and calls that were only reported, newest first. An export, which `is_patient`,
/// may search for longer than `limits.read_timeout`.
pub async fn list(
    caller: &Caller,
    filter: CallFilter,
    page: PageRequest,
    is_patient: bool,
) -> Result<Page<Call>> {
    let (app, limits) = (&caller.app, &caller.app.config.limits);
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let members = agent::Entity::find()
        .select_only()
        .column(agent::Column::Id)
        .filter(subtree.holds(agent::Column::SupervisorId));
    let mut search = CallSearch {
        among: subtree.0.map(|_| members.into_query()),
        agent_ids: Vec::new(),
        tool: limits.optional_text("tool", filter.tool)?,
        conversation: limits.optional_text("conversation", filter.conversation)?,
        verdict: filter.verdict.map(Into::into),
        held: filter.held,
        policy_ids: Vec::new(),
        from: filter.from,
        to: filter.to,
    };
    if search.from.zip(search.to).is_some_and(|(from, to)| from >= to) {
        return Err(Error::invalid("from", "must be before `to`"));
    }
    if let Some(agent) = limits.optional_text("agent", filter.agent)? {
        search.agent_ids = agents::names::known_as(caller, &agent).await?;
    }
    if let Some(policy) = limits.optional_text("policy", filter.policy)? {
        search.policy_ids = policies::lifecycle::known_as(caller, &policy).await?;
    }

    let size = page.size(limits.page_size)?;
    let deadline = app.clock.monotonic() + limits.read_timeout;
    let after = page.after_key::<CallPosition>()?;
    let found = search
        .find(app, Order::by_age(filter.oldest_first), after, size + 1, (!is_patient).then_some(deadline))
        .await?;
    let counted = Arc::new((app.clone(), search));
    let total = Total::counted_by(move || {
        let counted = counted.clone();
        Box::pin(async move {
            let (app, search) = &*counted;
            search.count(app, app.clock.monotonic() + app.config.limits.read_timeout).await
        })
    });
    Ok(page.page_of(found, size, total, |call| (call.seq, call.number)).map(|call| caller.view(call).into()))
}

/// What the audit log says of a call. It holds no content, so an erasure need not touch it.
#[derive(Serialize, Deserialize, SimpleObject)]
pub struct CallDecision {
    /// The agent that asked.
    agent_id: AgentId,
    /// Its name at the time.
    agent_name: String,
    #[graphql(skip)]
    supervisor_id: SupervisorId,
    /// The check's place among that agent's events.
    number: Long,
    /// Null for a model call.
    tool: Option<String>,
    /// The job that it belongs to.
    conversation: Option<String>,
    /// Where it stood after this decision.
    verdict: Verdict,
    /// For a deny, what kind it is.
    cause: Option<DenialCause>,
    /// The names of the policies that denied or held it.
    policies: Vec<String>,
    /// The approval that it waited for, or whose allowance let it through.
    approval_id: Option<ApprovalId>,
}

impl Audited for CallDecision {
    const TOPIC: Topic = Topic::Call;

    fn subject(&self) -> AnyId {
        self.agent_id.untyped()
    }

    fn owner(&self) -> Option<SupervisorId> {
        Some(self.supervisor_id)
    }
}

/// Whether a check's first decision goes to the feed. A call that no guard would stop is too common to keep there.
pub(crate) fn is_audited(gate: &Gate) -> bool {
    gate.verdict != watchbill_policy::Verdict::Allow || gate.allowance_id.is_some()
}

/// Adds a decision to the feed: a denial, a hold, or the letting through of a call that a guard would hold.
pub(crate) fn record(tx: &Tx, agent: &agent::Model, number: i64, call: &Event, gate: &Gate) {
    let decision = CallDecision {
        agent_id: agent.id,
        agent_name: agent.name.clone(),
        supervisor_id: agent.supervisor_id,
        number: number.into(),
        tool: call.tool.as_ref().map(|tool| tool.name.clone()),
        conversation: call.conversation.clone(),
        verdict: gate.verdict.into(),
        cause: gate.cause,
        policies: gate.policies.clone(),
        approval_id: gate.approval_id.or(gate.allowance_id),
    };
    let action = match decision.verdict {
        Verdict::Allow => "allowed",
        Verdict::Deny => "denied",
        Verdict::Pending => "held",
    };
    tx.record(action, &decision);
}
