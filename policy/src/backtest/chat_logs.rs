//! Replays recorded conversations.

use std::collections::HashMap;

use super::{Backtest, Recorder};
use crate::{
    conversation::{ChatLog, Conversation, Step, unreadable_paths},
    event::{Event, Tool},
    record::Record,
    vocabulary::EventKind,
};

impl Backtest {
    /// Judges each message and call of the log. A log has no times, so its windows and cooldowns are its own. No
    /// event may be judged after it.
    pub fn judge_log(&mut self, log: &ChatLog) {
        self.histories.clear();
        self.tally.begin_log();
        let outcomes = self.outcomes();
        log.outcome.iter().for_each(|outcome| outcomes.set_outcome(&log.agent, &log.id, *outcome));
        outcomes.add(&log.agent, &log.id, 0);
        let mut events = LogEvents::new(log, self.draft.is_guard());
        let mut conversation = Conversation::of_log(&log.labels);
        for step in &log.steps {
            let is_call = matches!(step, Step::Call { .. });
            if !is_call {
                conversation.add_step(step.clone());
            }
            match (events.record(step), step) {
                (Some(record), Step::Result { .. }) => self.add_to_windows(&record),
                (Some(record), _) => self.judge_in(&record, Some(&conversation)),
                (None, _) => {}
            }
            if is_call {
                conversation.add_step(step.clone());
            }
        }
    }
}

/// Makes the events that an agent would have sent for a log's steps.
struct LogEvents<'a> {
    log: &'a ChatLog,
    /// A guard comes before a call, so its windows learn how that went only from the result.
    is_for_guard: bool,
    results: HashMap<usize, &'a Step>,
    calls: Vec<Event>,
    recorder: Recorder,
}

impl<'a> LogEvents<'a> {
    fn new(log: &'a ChatLog, is_for_guard: bool) -> Self {
        let results = log.steps.iter().filter_map(|step| match step {
            Step::Result { call, .. } if !is_for_guard => Some((*call, step)),
            _ => None,
        });
        Self {
            log,
            is_for_guard,
            results: results.collect(),
            calls: Vec::new(),
            recorder: Recorder::default(),
        }
    }

    fn record(&mut self, step: &Step) -> Option<Record> {
        let blank = |kind| Event {
            conversation: Some(self.log.id.clone()),
            ..Event::new(self.log.agent.clone(), kind)
        };
        let event = match step {
            Step::Message { role, text } => {
                Event { role: Some(*role), text: Some(text.clone()), ..blank(EventKind::Message) }
            }
            Step::Call { name, args } => {
                let mut call = blank(EventKind::ToolCall);
                call.id = Some(format!("call-{}", self.calls.len() + 1));
                call.tool = Some(Tool { name: name.clone(), args: Some(args.clone()) });
                if let Some(Step::Result { ok, value, .. }) = self.results.get(&self.calls.len()) {
                    (call.ok, call.result) = (*ok, Some(value.clone()));
                }
                self.calls.push(call.clone());
                call
            }
            Step::Result { call, ok, value } => {
                let call = self.calls.get(*call).filter(|_| self.is_for_guard)?;
                Event { check: call.id.clone(), ok: *ok, result: Some(value.clone()), ..call.clone() }
            }
        };
        let text = event.text.as_deref().map(Into::into);
        let args = event.tool.as_ref().and_then(|tool| tool.args.as_ref());
        let parts =
            [("event.text", text.as_ref()), ("tool.args", args), ("event.result", event.result.as_ref())];
        let masked = parts
            .into_iter()
            .filter_map(|(path, value)| Some(unreadable_paths(path, value?)))
            .flatten()
            .collect();
        let mut record = self.recorder.record(event)?;
        record.facts.masked = masked;
        Some(record)
    }
}
