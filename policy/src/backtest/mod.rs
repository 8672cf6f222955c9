//! Replays stored records through a policy, using the same steps as live traffic.

mod chat_logs;
mod histogram;
mod outcomes;
mod recorder;
mod report;
mod tally;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use outcomes::OutcomeTally;
pub use recorder::Recorder;
pub use report::{
    AgentMatches, Bucket, CAVEAT, ConversationCounts, Differences, FieldUse, Report, Sample,
    TouchedConversation,
};
use tally::Tally;

use crate::{
    conversation::{Conversation, RiskModel},
    document::{Evaluation, Policy},
    eval_input::EvalInput,
    history::{History, HistorySpec},
    record::{CallPhase, Record},
    vocabulary::EventKind,
};

/// A replay in progress. Feed it records in the order they were received. It keeps only counts, windows and a few
/// sample events.
pub struct Backtest {
    draft: Policy,
    in_force: Option<Policy>,
    history_spec: Arc<HistorySpec>,
    histories: HashMap<String, History>,
    /// By agent and name, if a policy reads them. One that is not here is taken to begin with its next record.
    pub conversations: HashMap<(String, String), Conversation>,
    /// For the records whose risk no policy read at the time.
    pub risk_model: Option<Arc<dyn RiskModel>>,
    tally: Tally,
}

impl Policy {
    /// Refuses run policies: they judge no events, so a backtest would show nothing.
    pub fn check_can_backtest(&self) -> Result<(), String> {
        match self.policy_type {
            kind if kind.is_run_policy() => {
                Err(format!("{kind} policies judge runs, not events; simulate it, or assign it in SHADOW"))
            }
            _ => Ok(()),
        }
    }

    /// Like [`Self::judges`], except that a guard also judges calls that were reported without being checked.
    pub(crate) fn judges_in_replay(&self, record: &Record) -> bool {
        // An admission is stored only where some policy judges it, so a call that was made is judged by its report.
        if self.judges_model_requests {
            return record.event.model_request.is_some()
                && record.happened()
                    != record.event.verdict.is_some_and(|verdict| verdict == crate::Verdict::Deny);
        }
        let reported_call =
            record.facts.part == CallPhase::Report && record.event.kind == EventKind::ToolCall;
        self.judges(record) || (self.is_guard() && reported_call)
    }

    /// Evaluates the policy on a record that its history and its conversation have been opened with.
    pub fn evaluate_record(
        &self,
        history: &History,
        conversation: Option<&Conversation>,
        record: &Record,
    ) -> Evaluation {
        let context = history.context(record);
        let eval_input = self.as_live(history.eval_input(record, &context));
        eval_input.in_conversation(conversation, None, None, |eval_input| self.evaluate(eval_input)).0
    }

    /// Leaves out what the policy could not have seen in live traffic.
    fn as_live<'a>(&self, eval_input: EvalInput<'a>) -> EvalInput<'a> {
        if self.is_guard() { eval_input.before_result() } else { eval_input }
    }
}

impl Backtest {
    pub fn new(draft: Policy, in_force: Option<Policy>) -> Self {
        Self {
            history_spec: Arc::new(HistorySpec::of([&draft].into_iter().chain(&in_force))),
            histories: HashMap::new(),
            conversations: HashMap::new(),
            risk_model: None,
            tally: Tally::new(&draft, in_force.is_some()),
            draft,
            in_force,
        }
    }

    /// Keeps this many matches as samples, and this many differences, in place of ten.
    pub fn keep_samples(&mut self, count: u64) {
        self.tally.max_samples = count;
    }

    /// How long before the first judged event the replay must begin, so that windows and repeat counts are complete.
    pub fn lookback(&self) -> Duration {
        self.history_spec.lookback()
    }

    pub fn reads_conversation(&self) -> bool {
        [&self.draft].into_iter().chain(&self.in_force).any(|policy| policy.reads_conversation)
    }

    pub fn reads_risk(&self) -> bool {
        [&self.draft].into_iter().chain(&self.in_force).any(|policy| policy.reads_risk)
    }

    /// Once this has been called, the report counts conversations by their outcomes.
    pub fn outcomes(&mut self) -> &mut OutcomeTally {
        self.tally.outcomes.get_or_insert_default()
    }

    /// Adds a record to the history without judging it, so that later windows and its conversation include it.
    pub fn warm_up(&mut self, record: &Record) {
        self.add_to_windows(record);
        if let Some(key) = self.conversation_key(record) {
            self.conversations.entry(key).or_default().add_event(record.into());
        }
    }

    pub fn judge(&mut self, record: &Record) {
        let Some(key) = self.conversation_key(record) else { return self.judge_in(record, None) };
        let mut conversation = self.conversations.remove(&key).unwrap_or_default();
        conversation.open(record.into());
        self.judge_in(record, Some(&conversation));
        conversation.close(record.into());
        self.conversations.insert(key, conversation);
    }

    /// The key of the record's conversation, if a policy reads that.
    pub fn conversation_key(&self, record: &Record) -> Option<(String, String)> {
        let name = record.event.conversation.as_ref().filter(|_| self.reads_conversation())?;
        Some((record.event.agent.clone(), name.clone()))
    }

    fn add_to_windows(&mut self, record: &Record) {
        history_of(&mut self.histories, &self.history_spec, record).add_record(record);
    }

    fn judge_in(&mut self, record: &Record, conversation: Option<&Conversation>) {
        if record.facts.part == CallPhase::Release {
            return self.add_to_windows(record);
        }
        let judges = |policy: &&Policy| policy.judges_in_replay(record);
        let draft = Some(&self.draft).filter(judges);
        let in_force = self.in_force.as_ref().filter(judges);
        let is_judged = draft.is_some() || in_force.is_some();
        if record.event.kind.is_internal() && !is_judged {
            return;
        }
        let history = history_of(&mut self.histories, &self.history_spec, record);
        history.open(record);
        let context = history.context(record);
        let matched_before = self.tally.report.matched;
        let eval_input = self.draft.as_live(history.eval_input(record, &context));
        eval_input.in_conversation(conversation, None, self.risk_model.as_deref(), |eval_input| {
            self.tally.note_event(&self.draft, eval_input);
            if is_judged {
                self.tally.note_judgement(record, draft, in_force, eval_input);
            }
        });
        if let Some((outcomes, id)) = self.tally.outcomes.as_mut().zip(record.event.conversation.as_ref()) {
            outcomes.add(&record.event.agent, id, self.tally.report.matched - matched_before);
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
    history_spec: &Arc<HistorySpec>,
    record: &Record,
) -> &'a mut History {
    histories.entry(record.event.agent.clone()).or_insert_with(|| History::new(history_spec.clone()))
}
