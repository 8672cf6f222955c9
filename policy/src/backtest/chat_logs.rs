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
        let mut oks = (0..).map(|call| ok_by_call.get(&call).copied());
        for step in &log.steps {
            let judged = match step {
                Step::Message { text, .. } => {
                    Some(Event { text: Some(text.clone()), ..event(EventKind::Message) })
                }
                Step::Call { name, args } => Some(Event {
                    tool: Some(Tool { name: name.clone(), args: Some(args.clone()) }),
                    ok: oks.next().flatten(),
                    ..event(EventKind::ToolCall)
                }),
                Step::Result { .. } => None,
            };
            if let Some(record) = judged.and_then(|event| recorder.record(event)) {
                self.judge_in(&record, Some(&conversation));
            }
            conversation.add(step);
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
        if matched > 0 && report.touched_conversations.len() < CONVERSATIONS_LISTED {
            let (id, agent) = (log.id.clone(), log.agent.clone());
            report.touched_conversations.push(TouchedConversation {
                id,
                agent,
                outcome: log.outcome,
                matched,
            });
        }
    }
}
