//! Replays recorded conversations, and counts those that a policy touches by their outcome.

use std::collections::HashMap;

use super::{Backtest, Recorder, TouchedConversation};
use crate::{
    conversation::{ChatLog, Conversation, Outcome, Step},
    event::{Event, Tool},
    vocabulary::EventKind,
};

const CONVERSATIONS_LISTED: usize = 100;

impl Backtest {
    /// Judges each message and call of the log. A log has no times, so its windows and cooldowns are its own.
    pub fn judge_log(&mut self, log: &ChatLog) {
        self.histories.clear();
        self.tally.forget_cooldowns();
        let matched_before = self.tally.report.matched;
        let ok_by_call = HashMap::<usize, bool>::from_iter(log.steps.iter().filter_map(|step| match step {
            Step::Result { call, ok, .. } => Some((*call, *ok)),
            _ => None,
        }));
        let event =
            |kind| Event { conversation: Some(log.id.clone()), ..Event::new(log.agent.clone(), kind) };
        let (mut recorder, mut conversation) = (Recorder::default(), Conversation::new(&log.labels));
        let mut calls: Vec<Event> = Vec::new();
        for step in &log.steps {
            let is_said = matches!(step, Step::Message { .. });
            if is_said {
                conversation.add(step);
            }
            let judged = match step {
                Step::Message { text, .. } => {
                    Some(Event { text: Some(text.clone()), ..event(EventKind::Message) })
                }
                Step::Call { name, args } => {
                    let id = Some(format!("call-{}", calls.len() + 1));
                    let tool = Some(Tool { name: name.clone(), args: Some(args.clone()) });
                    // A guard comes before the call, so its windows learn how that went only from the result.
                    let ok = ok_by_call.get(&calls.len()).copied().filter(|_| !self.draft.is_guard());
                    calls.push(Event { id, tool, ok, ..event(EventKind::ToolCall) });
                    calls.last().cloned()
                }
                Step::Result { call, ok, .. } => {
                    let call = calls.get(*call).filter(|_| self.draft.is_guard());
                    let result =
                        call.map(|call| Event { check: call.id.clone(), ok: Some(*ok), ..call.clone() });
                    result
                        .and_then(|result| recorder.record(result))
                        .iter()
                        .for_each(|record| self.warm_up(record));
                    None
                }
            };
            if let Some(record) = judged.and_then(|event| recorder.record(event)) {
                self.judge_in(&record, Some(&conversation));
            }
            if !is_said {
                conversation.add(step);
            }
        }
        self.count_outcome(log, self.tally.report.matched - matched_before);
    }

    fn count_outcome(&mut self, log: &ChatLog, matched: u64) {
        let report = &mut self.tally.report;
        let counts = report.conversations.get_or_insert_default();
        if let Some(outcome) = log.outcome {
            let (all, touched) = match outcome {
                Outcome::Failed => (&mut counts.failed, &mut counts.failed_matched),
                Outcome::Succeeded => (&mut counts.succeeded, &mut counts.succeeded_matched),
            };
            *all += 1;
            *touched += u64::from(matched > 0);
        }
        let touched = report.touched_conversations.get_or_insert_default();
        if matched > 0 && touched.len() < CONVERSATIONS_LISTED {
            let (id, agent) = (log.id.clone(), log.agent.clone());
            touched.push(TouchedConversation { id, agent, outcome: log.outcome, matched });
        }
    }
}
