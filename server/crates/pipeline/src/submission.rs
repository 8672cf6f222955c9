//! Requests for the batcher, and its answers.

use std::sync::Arc;

use tokio::sync::oneshot;
use watchbill_base::{auth::Caller, error::Result};
use watchbill_entity::AgentId;
use watchbill_policy::Event;

use crate::{Receipt, Uptime, alertmanager::AlertBatch, gate, proxy, span_dedup::Shortlist};

/// One request, or a part of a large one.
pub(crate) struct Submission {
    pub caller: Caller,
    pub work: Work,
}

pub(crate) enum Work {
    Report(Vec<Event>, Option<Arc<Shortlist>>),
    /// Alerts that an external monitor, such as Prometheus, reports as firing or resolved.
    AlertBatch(AlertBatch),
    /// A `tool_call` with an id. From the model proxy, it comes with the provider's id for the call.
    Check(Box<Event>, Option<String>),
    Admit(Box<proxy::Admission>),
    Settle(Box<proxy::Settlement>),
    /// A `model_call` that has not been made yet. It is not stored.
    ModelCheck(Box<Event>),
    /// A `tick` for each agent, stored only if the agent's state, findings or matching policies call for it.
    Sweep(Vec<Event>, Uptime),
    /// Writes some of the agents that have events in the log's tail up to this `seq`.
    Flush(i64),
    /// Writes those of these agents that have events in the log's tail.
    Save(Vec<AgentId>),
}

pub(crate) enum Outcome {
    /// With how many of the items were done. The batch had no time for the rest.
    Reported(Receipt, usize),
    /// With the revision that it was judged at.
    Checked(gate::Answer, i64),
    ModelChecked(gate::ModelAnswer),
    Admitted(proxy::Admitted),
    /// With what the call cost.
    Settled(f64),
    /// With the `seq` to flush up to next, unless it is all done.
    Flushed(Option<i64>),
    /// Nothing was done, since the batch had no time left.
    Postponed,
    /// Nothing was done, since a policy needs windows of this agent that are being built.
    NeedsWindows(AgentId),
}

/// It hands the submission back, to be tried again or to be freed off the batcher's thread.
pub(crate) type Reply = oneshot::Sender<(Submission, Result<Outcome>)>;

impl Submission {
    pub fn all_events(submissions: &[Self]) -> impl Iterator<Item = &Event> {
        submissions.iter().flat_map(|submission| submission.work.events())
    }
}

impl Work {
    pub fn events(&self) -> &[Event] {
        match self {
            Self::Report(events, _) | Self::Sweep(events, _) => events,
            Self::AlertBatch(alerts) => &alerts.events,
            Self::Check(call, _) | Self::ModelCheck(call) => std::slice::from_ref(call),
            Self::Admit(admission) => std::slice::from_ref(&admission.request),
            Self::Settle(settlement) => std::slice::from_ref(&settlement.call),
            Self::Flush(_) | Self::Save(_) => &[],
        }
    }

    /// How many items it has.
    pub fn size(&self) -> usize {
        match self {
            Self::AlertBatch(alerts) => alerts.size(),
            _ => self.events().len(),
        }
    }

    /// Removes and returns the items from `place` on, if there are any.
    pub fn split_off(&mut self, place: usize) -> Option<Self> {
        match self {
            _ if self.size() <= place => None,
            Self::Report(events, shortlist) => Some(Self::Report(events.split_off(place), shortlist.clone())),
            Self::Sweep(ticks, uptime) => Some(Self::Sweep(ticks.split_off(place), *uptime)),
            Self::AlertBatch(alerts) => Some(Self::AlertBatch(alerts.split_off(place))),
            _ => None,
        }
    }
}
