//! Decides which of a batch's requests are done now. The rest wait for a later batch, or for their agents' windows.

use watchbill_base::{auth::Credential, db::Tx, error::Result};
use watchbill_entity::AgentId;
use watchbill_policy::{CallPhase, Event, Truth};

use crate::{batch::Batch, judge::Evaluator, submission::Work};

/// Most events need no statement of their own. One that opens an alert or an approval needs about ten.
const STATEMENTS_PER_BATCH: usize = 120;

/// Bounds a batch's time. Once that is used up, only senders that have had nothing done get one item more.
pub(crate) struct Turns {
    last_statement: usize,
    served: Vec<Credential>,
}

impl Turns {
    pub fn new(tx: &Tx) -> Self {
        Self { last_statement: tx.statements() + STATEMENTS_PER_BATCH, served: Vec::new() }
    }

    pub fn has_time(&self, tx: &Tx) -> bool {
        tx.statements() < self.last_statement
    }

    /// Whether a request of this sender may begin. It may then do its first item, whatever the time.
    pub fn take(&mut self, tx: &Tx, sender: &Credential) -> bool {
        let is_first = !self.served.contains(sender);
        self.served.extend(is_first.then(|| sender.clone()));
        is_first || self.has_time(tx)
    }
}

impl Batch<'_> {
    /// The agent whose windows this work must wait for: an enforced policy cannot be decided without them.
    pub(crate) fn lacks_windows(&mut self, work: &Work) -> Result<Option<AgentId>> {
        let part = match work {
            Work::Check(..) => CallPhase::Check,
            Work::Admit(_) => CallPhase::Admission,
            Work::Report(..) | Work::AlertBatch(_) | Work::Settle(_) => CallPhase::Report,
            Work::ModelCheck(_) | Work::Sweep(..) | Work::Flush(_) | Work::Save(_) => return Ok(None),
        };
        for event in work.events() {
            if self.needs_windows(event, part)? {
                return Ok(Some(self.agent(&event.agent)?.id));
            }
        }
        Ok(None)
    }

    fn needs_windows(&mut self, event: &Event, part: CallPhase) -> Result<bool> {
        let enforced = &self.placement(&event.agent)?.inherited.enforced_history_spec;
        if enforced.lookback().is_zero() {
            return Ok(false);
        }
        let at = crate::windows::time_of(event, self.agent(&event.agent)?, self.tx.now);
        if self.history(&event.agent)?.serves(enforced, at.into())
            || (part == CallPhase::Check && self.is_stopped(event)?)
        {
            return Ok(false);
        }
        let mut entry = self.build_entry(event.clone(), part)?;
        let history = self.history(&event.agent)?;
        entry.prepare(history.repeats_if_made(&entry.raw));
        let evaluator =
            Evaluator::new(self.rules, self.agent(&event.agent)?, entry.raw.evaluation_point(), None)?;
        let mut readers = evaluator.policy_set.history_readers.iter().map(|place| self.rules.at(*place));
        Ok(readers.any(|binding| {
            binding.suppression.is_none()
                && binding.policy.decide(entry.eval_input(history)) == Truth::Unknown
        }))
    }
}
