//! Replays records through a policy, by the steps that live traffic takes.

mod histogram;
mod recorder;
mod report;
mod tally;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use recorder::Recorder;
pub use report::{Bucket, CAVEAT, Differences, FieldUse, Report, Sample, Touched};
use tally::Tally;

use crate::{
    document::{Evaluation, Policy},
    history::{History, Tracking},
    record::{Part, Record, as_checked},
    vocabulary::EventKind,
};

/// Give it records in the order they were received. It keeps counts and windows, and no events
/// but a few samples.
pub struct Backtest {
    draft: Policy,
    in_force: Option<Policy>,
    tracking: Arc<Tracking>,
    histories: HashMap<String, History>,
    tally: Tally,
}

impl Policy {
    /// Refuses a policy that a backtest would show nothing about.
    pub fn check_judges_events(&self) -> Result<(), String> {
        match self.policy_type {
            kind if kind.is_over_runs() => {
                Err(format!("{kind} policies judge runs, not events; simulate it, or assign it in SHADOW"))
            }
            _ => Ok(()),
        }
    }

    /// As [`Self::judges`], but a guard also judges calls that were only reported.
    pub(crate) fn judges_in_replay(&self, record: &Record) -> bool {
        let reported_call = record.facts.part == Part::Report && record.event.kind == EventKind::ToolCall;
        self.judges(record) || (self.is_guard() && reported_call)
    }

    /// What the policy makes of a record that `history` has opened.
    pub fn evaluate_record(&self, history: &History, record: &Record) -> Evaluation {
        let mut context = record.context(history.repeats(record));
        if self.is_guard() {
            as_checked(&mut context);
        }
        self.evaluate(history.situation(record, &context))
    }
}

impl Backtest {
    pub fn new(draft: Policy, in_force: Option<Policy>) -> Self {
        Self {
            tracking: Arc::new(Tracking::of([&draft].into_iter().chain(&in_force))),
            histories: HashMap::new(),
            tally: Tally::new(&draft, in_force.is_some()),
            draft,
            in_force,
        }
    }

    /// How long before the first event that is judged the replay must begin.
    pub fn reach(&self) -> Duration {
        self.tracking.reach()
    }

    /// Takes in a record that is not judged, but that later windows may hold.
    pub fn remember(&mut self, record: &Record) {
        history_of(&mut self.histories, &self.tracking, record).absorb(record);
    }

    pub fn judge(&mut self, record: &Record) {
        if record.facts.part == Part::Release {
            return self.remember(record);
        }
        let judges = |policy: &&Policy| policy.judges_in_replay(record);
        let (draft, in_force) = (Some(&self.draft).filter(judges), self.in_force.as_ref().filter(judges));
        let is_judged = draft.is_some() || in_force.is_some();
        if record.event.kind.is_internal() && !is_judged {
            return;
        }
        let history = history_of(&mut self.histories, &self.tracking, record);
        history.open(record);
        let mut context = record.context(history.repeats(record));
        let withheld = if self.draft.is_guard() { as_checked(&mut context) } else { Vec::new() };
        self.tally.note_event(&self.draft, history.situation(record, &context));
        if is_judged {
            self.tally.note_judgement(record, draft, in_force, history.situation(record, &context));
        }
        for (key, value) in withheld {
            context["event"][key] = value;
        }
        history.close(record, &context);
    }

    /// The findings so far.
    pub fn report(&self) -> Report {
        self.tally.report()
    }
}

fn history_of<'a>(
    histories: &'a mut HashMap<String, History>,
    tracking: &Arc<Tracking>,
    record: &Record,
) -> &'a mut History {
    histories.entry(record.event.agent.clone()).or_insert_with(|| History::new(tracking.clone()))
}
