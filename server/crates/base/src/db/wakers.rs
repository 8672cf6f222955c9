//! In-process wake-ups, which tell waiting tasks that a commit has left something for them to read.

use tokio::sync::{broadcast, watch};
use watchbill_entity::{AgentId, ApprovalId, Id, NodeId, RunId};

/// A hint, sent after a commit, that there is something new to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Wake {
    Feed,
    Jobs,
    /// A token or session has ended.
    Credentials,
    /// A gateway client has answered a question, or its answer has been replied to.
    Questions,
    /// This agent has commands.
    Commands(AgentId),
    /// This approval has been settled.
    Approval(ApprovalId),
    /// This run has been nudged or cancelled.
    Run(RunId),
}

/// The channels that deliver wake-ups. A wake-up carries no data, so the receiver reads the database, and also polls
/// it because another node's wake-up can be lost. Subscribe before reading, or a change between the two is missed
/// until the next poll.
pub struct Wakers {
    /// Identifies this node in the wake-ups that it sends and in the work that it claims.
    pub node: NodeId,
    pub feed: watch::Sender<()>,
    pub jobs: watch::Sender<()>,
    pub credentials: watch::Sender<()>,
    pub questions: watch::Sender<()>,
    pub commands: broadcast::Sender<AgentId>,
    pub approvals: broadcast::Sender<ApprovalId>,
    pub runs: broadcast::Sender<RunId>,
}

impl Default for Wakers {
    fn default() -> Self {
        Self {
            node: Id::generate(),
            feed: Default::default(),
            jobs: Default::default(),
            credentials: Default::default(),
            questions: Default::default(),
            commands: broadcast::Sender::new(1024),
            approvals: broadcast::Sender::new(1024),
            runs: broadcast::Sender::new(1024),
        }
    }
}

impl Wakers {
    pub(super) fn send(&self, wake: Wake) {
        match wake {
            Wake::Feed => self.feed.send_replace(()),
            Wake::Jobs => self.jobs.send_replace(()),
            Wake::Credentials => self.credentials.send_replace(()),
            Wake::Questions => self.questions.send_replace(()),
            // This fails only when nobody is waiting.
            Wake::Commands(agent) => drop(self.commands.send(agent)),
            Wake::Approval(id) => drop(self.approvals.send(id)),
            Wake::Run(id) => drop(self.runs.send(id)),
        }
    }
}

/// Waits for a wake-up about `id`.
pub async fn wait_for_wake<Kind>(hints: &mut broadcast::Receiver<Id<Kind>>, id: Id<Kind>) {
    // A receiver that has lagged may have missed the wake-up for `id`, so an error also ends the wait.
    while hints.recv().await.is_ok_and(|about| about != id) {}
}
