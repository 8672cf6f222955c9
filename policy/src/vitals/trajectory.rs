//! Detects loops and lack of progress in an agent's recent tool calls, without using a model.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::is_older;
use crate::{
    digest::Digest,
    record::{CallPhase, Record},
    text::clip,
    vocabulary::EventKind,
};

const STEPS_KEPT: usize = 32;
const TOOL_CHARS: usize = 40;
/// An agent's recent calls are forgotten once it has made none for this long.
const IDLE_AFTER: Duration = Duration::from_secs(600);
/// Shorter streaks are ordinary work, and are reported as 0.
const MIN_STREAK: usize = 3;

/// Signs that an agent is stuck. Each count is the highest among its recent conversations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trajectory {
    /// How many times in a row the agent has made the same call.
    pub repeats: u32,
    /// How many rounds the agent has alternated between the same two calls.
    pub ping_pong: u32,
    /// How many calls in a row have failed or repeated one that already succeeded.
    pub calls_without_progress: u32,
    /// A model's rating of how well the agent's calls serve its task. Absent if unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alignment: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
}

/// An agent's latest calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RecentCalls {
    pub steps: Vec<Step>,
    pub last_at: Option<DateTime<Utc>>,
}

/// One call. It is stored with every batch of events, hence the short keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Step {
    #[serde(rename = "v")]
    conversation: u32,
    #[serde(rename = "c")]
    pub call: u32,
    /// The tool's name, set only for a call with arguments: identical calls without arguments are seldom duplicated
    /// work.
    #[serde(rename = "t", default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(rename = "f", default, skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
}

impl RecentCalls {
    pub fn observe(&mut self, record: &Record) {
        let event = &record.event;
        let conversation = || Digest::default().and(record.conversation()).short();
        if event.kind == EventKind::Task && event.ok == Some(true) {
            let finished = conversation();
            self.steps.retain(|step| step.conversation != finished);
        }
        let Some((call, tool)) = record.facts.call.zip(event.call()) else { return };
        let conversation = conversation();
        let call = call.short();
        let failed = event.ok == Some(false);
        if matches!(record.facts.part, CallPhase::Result(_)) {
            let same = |step: &&mut Step| (step.conversation, step.call) == (conversation, call);
            self.steps.iter_mut().rfind(same).into_iter().for_each(|step| step.failed = failed);
            return;
        }
        let has_arguments =
            tool.args.as_ref().is_some_and(|args| args.as_object().is_none_or(|args| !args.is_empty()));
        let tool = has_arguments.then(|| clip(&tool.name, TOOL_CHARS).into_owned());
        self.steps.push(Step { conversation, call, tool, failed });
        self.steps.drain(..self.steps.len().saturating_sub(STEPS_KEPT));
        self.last_at = Some(record.received_at);
    }

    pub fn sweep(&mut self, now: DateTime<Utc>) -> Trajectory {
        if self.last_at.is_some_and(|at| is_older(at, IDLE_AFTER, now)) {
            *self = Self::default();
        }
        let mut conversations: BTreeMap<u32, Vec<&Step>> = BTreeMap::new();
        self.steps.iter().for_each(|step| conversations.entry(step.conversation).or_default().push(step));
        let worst = |measure: fn(&[&Step]) -> usize| {
            let longest = conversations.values().map(|steps| measure(steps)).max();
            longest.filter(|run| *run >= MIN_STREAK).map_or(0, |run| run as u32)
        };
        Trajectory {
            repeats: worst(|steps| cycle_length(steps, 1)),
            ping_pong: worst(|steps| if cycle_length(steps, 1) > 1 { 0 } else { cycle_length(steps, 2) / 2 }),
            calls_without_progress: worst(calls_without_progress),
            ..Trajectory::default()
        }
    }
}

/// How many of the latest steps follow a repeating cycle of `period` calls.
fn cycle_length(steps: &[&Step], period: usize) -> usize {
    let echoes = steps.windows(period + 1).rev().take_while(|span| span[0].call == span[period].call);
    (echoes.count() + period).min(steps.len())
}

fn calls_without_progress(steps: &[&Step]) -> usize {
    let mut succeeded = HashSet::new();
    steps.iter().fold(0, |run, step| if !step.failed && succeeded.insert(step.call) { 0 } else { run + 1 })
}
