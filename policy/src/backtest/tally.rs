//! Adds up what a policy would have done.

use std::{cmp::Reverse, collections::HashMap};

use chrono::{DateTime, Utc};
use serde_json::json;

use super::{
    AgentMatches, CAVEAT, Differences, FieldUse, OutcomeTally, Report, Sample, histogram::Histogram,
};
use crate::{
    action::{Action, Effect},
    context::Surroundings,
    document::{Evaluation, Policy},
    eval_input::EvalInput,
    field::Field,
    guard::Objection,
    record::{CallPhase, Record},
    text::clip,
    truth::Truth,
};

const USUAL_SAMPLES: u64 = 10;
const UNKNOWN_SAMPLES: u64 = 3;
const AGENTS_LISTED: usize = 100;
/// Reports may be stored, so a sample's text, data and arguments are each cut to this length.
const MAX_SAMPLE_PART_CHARS: usize = 2_000;

pub(super) struct Tally {
    pub report: Report,
    /// How many matches to keep as samples, and how many differences.
    pub max_samples: u64,
    /// Each field that the draft reads, with the number of events that lacked it.
    fields: Vec<(Field, u64)>,
    matches_by_agent: HashMap<String, u64>,
    /// When each target was last acted on.
    cooldowns: HashMap<String, DateTime<Utc>>,
    histogram: Histogram,
    pub outcomes: Option<OutcomeTally>,
    /// Whether the records are now those of chat logs, which have no times.
    is_in_log: bool,
}

impl Tally {
    pub fn new(draft: &Policy, comparing: bool) -> Self {
        let differences = comparing.then(Differences::default);
        Self {
            report: Report { differences, note: CAVEAT.to_owned(), ..Report::default() },
            max_samples: USUAL_SAMPLES,
            fields: draft.fields().into_iter().map(|field| (field.clone(), 0)).collect(),
            matches_by_agent: HashMap::new(),
            cooldowns: HashMap::new(),
            histogram: Histogram::default(),
            outcomes: None,
            is_in_log: false,
        }
    }

    pub fn begin_log(&mut self) {
        self.is_in_log = true;
        self.cooldowns.clear();
    }

    pub fn note_event(&mut self, draft: &Policy, eval_input: EvalInput<'_>) {
        self.report.events += 1;
        for (field, absent) in &mut self.fields {
            let scope = draft.scope(eval_input);
            // These two take long to work out, and only few events need them.
            let is_costly = field.overlaps("conversation.calls") || field.overlaps("conversation.risk");
            let is_present = is_costly && scope.conversation(field).is_some();
            *absent += u64::from(!is_present && scope.has(field) == Some(false));
        }
    }

    /// Counts the result for one record. `draft` and `in_force` are each `None` if that version does not judge the
    /// record.
    pub fn note_judgement(
        &mut self,
        record: &Record,
        draft: Option<&Policy>,
        in_force: Option<&Policy>,
        eval_input: EvalInput<'_>,
    ) {
        let result = draft.map_or(Truth::False, |draft| draft.decide(eval_input));
        if let Some(draft) = draft {
            self.report.judged += 1;
            self.report.unchecked += u64::from(
                draft.judges_on(crate::EvaluationPoint::Check)
                    && draft.is_guard()
                    && record.facts.part != CallPhase::Check,
            );
            if !self.is_in_log {
                self.histogram.add(record.at(), result);
            }
            self.note_result(record, draft, result, eval_input);
        }
        let Some(differences) = &mut self.report.differences else { return };
        let before = in_force.map_or(Truth::False, |policy| policy.decide(eval_input));
        let effects_of =
            |policy: Option<&Policy>| policy.map(|policy| effects_of(policy, &policy.evaluate(eval_input)));
        let may_act =
            result == Truth::True || (result == Truth::Unknown && draft.is_some_and(Policy::is_guard));
        if result != before || (may_act && effects_of(draft) != effects_of(in_force)) {
            differences.total += 1;
            differences.newly_matched += u64::from(result == Truth::True && before != Truth::True);
            differences.no_longer_matched += u64::from(result != Truth::True && before == Truth::True);
            if let Some(policy) = draft.or(in_force).filter(|_| differences.total <= self.max_samples) {
                let shown = sample(record, policy.evaluate(eval_input), self.is_in_log);
                differences.samples.push(Sample { result, before: Some(before), ..shown });
            }
        }
    }

    fn note_result(&mut self, record: &Record, draft: &Policy, result: Truth, eval_input: EvalInput<'_>) {
        let report = &mut self.report;
        let sampled = match result {
            Truth::False => return,
            Truth::True => {
                report.matched += 1;
                *self.matches_by_agent.entry(record.event.agent.clone()).or_default() += 1;
                report.matched <= self.max_samples
            }
            Truth::Unknown => {
                report.unknown += 1;
                report.masked += u64::from(draft.reads_masked(record));
                report.unknown <= UNKNOWN_SAMPLES
            }
        };
        if !sampled && result == Truth::Unknown && !draft.is_guard() {
            return;
        }
        let evaluation = draft.evaluate(eval_input);
        if !draft.is_guard() {
            self.note_actions(record, draft, &evaluation.actions);
        } else if let Some(objection) = draft.objection(&evaluation) {
            let held = matches!(objection, Objection::Hold { .. });
            self.count(if held { "require_approval" } else { "deny" }, held);
            self.matches_by_agent.entry(record.event.agent.clone()).or_default();
        }
        if sampled {
            self.report.samples.push(sample(record, evaluation, self.is_in_log));
        }
    }

    fn note_actions(&mut self, record: &Record, draft: &Policy, actions: &[Action]) {
        let mut acted_on = Vec::new();
        for action in actions {
            let Surroundings { agent, team, .. } = &*record.surroundings;
            let own = team
                .as_ref()
                .filter(|_| action.concerns_team(draft.policy_type))
                .map_or(&agent.name, |team| &team.id);
            let target = action.target.as_ref().filter(|target| **target != agent.id).unwrap_or(own);
            let since = |last: &DateTime<Utc>| (record.received_at - *last).to_std().unwrap_or_default();
            let cooling = self.cooldowns.get(target).is_some_and(|last| since(last) < draft.cooldown);
            let too_late = matches!(action.effect, Effect::Intervene { .. }) && record.is_late();
            if cooling || too_late || action.unresolved {
                self.report.suppressed += 1;
                continue;
            }
            self.count(
                action.name(),
                matches!(action.effect, Effect::Intervene { approval_required: true, .. }),
            );
            acted_on.push((target.clone(), record.received_at));
        }
        self.cooldowns.extend(acted_on);
    }

    fn count(&mut self, action: &str, asks: bool) {
        *self.report.actions.entry(action.to_owned()).or_default() += 1;
        self.report.approvals += u64::from(asks);
    }

    pub fn report(&self) -> Report {
        let mut agents: Vec<_> = self.matches_by_agent.iter().collect();
        agents.sort_by_key(|(agent, matched)| (Reverse(**matched), *agent));
        let touched =
            |(agent, matched): (&String, &u64)| AgentMatches { agent: agent.clone(), matched: *matched };
        let never = self.fields.iter().filter(|(_, absent)| *absent == self.report.events && *absent > 0);
        let used = |(field, absent): &(Field, u64)| FieldUse { field: field.path.clone(), absent: *absent };
        Report {
            agents_touched: agents.len() as u64,
            agents: agents.into_iter().take(AGENTS_LISTED).map(touched).collect(),
            bucket_seconds: self.histogram.width.unsigned_abs(),
            histogram: self.histogram.buckets(),
            conversations: self.outcomes.as_ref().map(|outcomes| outcomes.counts.clone()),
            touched_conversations: self.outcomes.as_ref().map(|outcomes| outcomes.touched.clone()),
            fields: self.fields.iter().map(used).collect(),
            never_present: never.map(|(field, _)| field.path.clone()).collect(),
            ..self.report.clone()
        }
    }
}

/// The effects that a policy calls for and their targets. Reasons are left out, so that rewording one is not a
/// difference.
fn effects_of(policy: &Policy, evaluation: &Evaluation) -> Vec<(Effect, Option<String>)> {
    if !policy.is_guard() {
        return evaluation
            .actions
            .iter()
            .map(|action| (action.effect.clone(), action.target.clone()))
            .collect();
    }
    match policy.objection(evaluation) {
        None => Vec::new(),
        Some(Objection::Deny { .. }) => vec![(Effect::Deny, None)],
        Some(Objection::Hold { holds, .. }) => {
            holds.into_iter().map(|hold| (Effect::RequireApproval(hold), None)).collect()
        }
    }
}

fn sample(record: &Record, evaluation: Evaluation, in_chat_log: bool) -> Sample {
    let mut event = record.event.clone();
    event.text = event.text.map(|text| clip(&text, MAX_SAMPLE_PART_CHARS).into_owned());
    for part in event
        .data
        .iter_mut()
        .chain(&mut event.result)
        .chain(event.tool.iter_mut().flat_map(|tool| &mut tool.args))
    {
        if let std::borrow::Cow::Owned(short) = clip(&part.to_string(), MAX_SAMPLE_PART_CHARS) {
            *part = short.into();
        }
    }
    let Evaluation { result, actions, trace } = evaluation;
    let actions = actions.iter().map(|action| json!(action)).collect();
    Sample { number: record.number, event, result, actions, trace, before: None, in_chat_log }
}
