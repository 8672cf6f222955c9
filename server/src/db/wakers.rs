use tokio::sync::{broadcast, watch};
use watchbill_entity::Id;

/// A hint, sent after a commit, that there is something new to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Wake {
    Feed,
    Jobs,
    /// A token or session has ended.
    Credentials,
    /// This agent has commands.
    Commands(Id),
    /// This approval has been settled.
    Approval(Id),
    /// This run has been nudged or cancelled.
    Run(Id),
}

/// Hints carry no data. Whoever waits on one reads the database, and also polls it, since another
/// node's hint can be lost. Listen before reading, or a change between the two is missed until the poll.
pub struct Wakers {
    /// Tells this node from the others, in its hints and in what it claims.
    pub node: Id,
    pub feed: watch::Sender<()>,
    pub jobs: watch::Sender<()>,
    pub credentials: watch::Sender<()>,
    pub commands: broadcast::Sender<Id>,
    pub approvals: broadcast::Sender<Id>,
    pub runs: broadcast::Sender<Id>,
}

impl Default for Wakers {
    fn default() -> Self {
        Self {
            node: Id::generate(),
            feed: Default::default(),
            jobs: Default::default(),
            credentials: Default::default(),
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
            // This fails only when nobody is waiting.
            Wake::Commands(agent) => drop(self.commands.send(agent)),
            Wake::Approval(id) => drop(self.approvals.send(id)),
            Wake::Run(id) => drop(self.runs.send(id)),
        }
    }
}

/// Ends at a hint about `id`.
pub async fn woken(hints: &mut broadcast::Receiver<Id>, id: Id) {
    // Having lagged, it may have missed its own hint, so an error counts as one.
    while hints.recv().await.is_ok_and(|about| about != id) {}
}
