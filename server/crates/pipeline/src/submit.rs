//! Hands work to the batcher, a large request in parts, so that others get their turns in between.

use std::{collections::BTreeSet, time::Duration};

use tokio::sync::oneshot;
use watchbill_base::{
    app::App,
    auth::{Caller, Credential},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::AgentId;
use watchbill_fleet::agents;

use crate::{
    Pipeline, Receipt, queue,
    submission::{Outcome, Submission, Work},
};

const PART_ITEMS: usize = 128;
/// How long a request waits for its agent's windows before it is told to come back.
const WINDOW_PATIENCE: Duration = Duration::from_secs(10);

impl Pipeline {
    pub(crate) fn admit_rate(&self, caller: &Caller, items: usize) -> Result<()> {
        match caller.credential {
            Credential::Internal => Ok(()),
            _ => self.rate.admit_many(&caller.credential, items),
        }
    }

    /// Returns once every item is stored. An error after some have been says how many, as `stored`.
    pub(crate) async fn submit_all(&self, caller: &Caller, mut work: Work) -> Result<Receipt> {
        if work.size() > PART_ITEMS {
            // Checked ahead, so that a request that names a forbidden agent is refused whole.
            let names = BTreeSet::from_iter(work.events().iter().map(|event| event.agent.as_str()));
            agents::require_may_act_for(caller, &caller.app.db, &Vec::from_iter(names)).await?;
        }
        let starts = (PART_ITEMS..work.size()).step_by(PART_ITEMS).rev();
        let mut parts = Vec::from_iter(starts.filter_map(|start| work.split_off(start)));
        parts.push(work);

        let (mut total, mut stored) = (Receipt::default(), 0);
        while let Some(part) = parts.pop() {
            let with_stored = |error: Error| if stored > 0 { error.with("stored", stored) } else { error };
            let (mut part, outcome) = self.submit(caller, part).await.map_err(with_stored)?;
            let Outcome::Reported(receipt, done) = outcome else {
                return Err(Error::internal("events were answered as a check"));
            };
            caller.app.meters.count_events("accepted", receipt.accepted.into());
            caller.app.meters.count_events("duplicate", receipt.duplicates.into());
            total.add_counts(&receipt);
            stored += done;
            parts.extend(part.split_off(done));
        }
        Ok(total)
    }

    /// Submits `work` until the batcher has done some of it.
    pub(crate) async fn submit(&self, caller: &Caller, work: Work) -> Result<(Work, Outcome)> {
        let mut submission = Submission { caller: caller.clone(), work };
        let mut give_up_at = None;
        loop {
            let (reply, answer) = oneshot::channel();
            self.queue.push(submission, reply)?;
            let outcome;
            (submission, outcome) = answer.await.map_err(|_| queue::stopping())?;
            match outcome? {
                Outcome::Postponed => {}
                Outcome::NeedsWindows(agent_id) => {
                    let deadline = *give_up_at.get_or_insert(caller.app.clock.now() + WINDOW_PATIENCE);
                    self.window_builds.wait_for(&caller.app, agent_id, deadline).await?;
                }
                outcome => return Ok((submission.work, outcome)),
            }
        }
    }

    /// Brings these agents' rows up to date with their latest calls.
    pub async fn save_agents(&self, app: &App, agents: &[AgentId]) -> Result<()> {
        let caller = Caller::internal(app, Actor::system(), None);
        for some in agents.chunks(PART_ITEMS) {
            self.submit(&caller, Work::Save(some.to_vec())).await?;
        }
        Ok(())
    }

    /// Writes the keys of every event stored so far, and brings their agents' rows up to date.
    pub async fn flush(&self, app: &App) -> Result<()> {
        let caller = Caller::internal(app, Actor::system(), None);
        let mut through = i64::MAX;
        while let (_, Outcome::Flushed(Some(next))) = self.submit(&caller, Work::Flush(through)).await? {
            through = next;
        }
        Ok(())
    }
}
