//! The sequential and parallel patterns, which work through a fixed list: the eligible delegates, or the approved
//! plan.

use futures_util::FutureExt;
use serde_json::json;
use watchbill_entity::{
    plan::{Plan, PlannedAgent},
    run::EndReason,
    run_setup::{OnFailure, RunPattern},
    run_step::{Model as Step, StepStatus},
};
use watchbill_policy::RunDecision;

use super::{
    Answered, Completeness,
    dialogue::{Dialogue, outcome_text},
    dispatch::{PlanMembership, WorkOrder, refusal},
    model_led::results_of,
    prompts,
    rules::PolicyStage,
    supervision::Supervision,
};
use crate::flow::{Flow, StepLocation, Stop, catch_non_fatal, ending};

/// A planned agent with its index in the list.
type ListItem = (usize, PlannedAgent);

fn failure(step: &Step) -> Stop {
    let own = || {
        ending(EndReason::AgentFailed, format!("{} did not succeed: it ended as {}.", step.name, step.status))
    };
    Stop::Ended(step.ending.clone().map_or_else(own, |ending| ending.0))
}

impl Supervision<'_> {
    fn is_parallel(&self) -> bool {
        self.team.settings.pattern == RunPattern::Parallel
    }

    fn place_of(&self, (index, _): &ListItem) -> StepLocation {
        self.place.at(format!("agent{index}"))
    }

    pub async fn run_fixed_list(&self, plan: Option<Plan>) -> Flow<Answered> {
        let for_each = || {
            self.team
                .eligible
                .iter()
                .map(|agent| PlannedAgent { agent: agent.clone(), input: self.request().to_owned() })
                .collect()
        };
        let mut left: Vec<ListItem> =
            plan.map_or_else(for_each, |plan| plan.agents).into_iter().enumerate().collect();
        let collects = self.is_parallel() && self.team.settings.on_failure == OnFailure::Collect;
        let stops_all =
            |step: &Step| !collects && !step.status.is_open() && step.status != StepStatus::Succeeded;
        // On resuming, a failure already in the journal must stop the other branches before they continue.
        if let Some(failed) =
            self.work.journal.select(|step| self.is_own_dispatch(step) && stops_all(step)).first()
        {
            return Err(failure(failed));
        }

        let mut steps: Vec<Step> = Vec::new();
        while !left.is_empty() {
            let done: Vec<&Step> = steps.iter().filter(|step| step.status == StepStatus::Succeeded).collect();
            let wave = self.next_wave(&mut left, &done).await?;
            let branch = |index: usize| {
                let wave = &wave;
                let done = &done;
                async move {
                    let step = self.dispatch_item(wave.get(index).ok_or(Stop::Abandoned)?, done).await?;
                    if stops_all(&step) { Err(failure(&step)) } else { Ok(step) }
                }
                .boxed()
            };
            let finished = self.work.run_concurrently(&self.place, wave.len(), branch).await?;
            steps.extend(finished);
        }
        match steps.iter().rfind(|step| step.status == StepStatus::Succeeded) {
            Some(last) => self.write_answer(&steps, last).await,
            None => Err(steps
                .first()
                .map_or_else(|| Stop::ended(EndReason::AgentFailed, "Its plan names no agent."), failure)),
        }
    }

    /// Removes from `left` and returns the items that policies allow to start once `done` have succeeded. If they
    /// allow none, returns the first item, so that its refusal is recorded.
    async fn next_wave(&self, left: &mut Vec<ListItem>, done: &[&Step]) -> Flow<Vec<ListItem>> {
        // On resuming a sequential run, follow the journal's order: the policies, or what has succeeded elsewhere,
        // may have changed since.
        let position = |(at, item)| Some((self.work.journal.get(&self.place_of(item))?.position, at));
        if let Some((_, begun)) =
            left.iter().enumerate().filter_map(position).min().filter(|_| !self.is_parallel())
        {
            return Ok(vec![left.remove(begun)]);
        }
        let done: Vec<String> = done.iter().map(|step| step.name.clone()).collect();
        let mut ready = Vec::new();
        for (index, PlannedAgent { agent, input }) in left.iter() {
            let said = self
                .evaluate_policies(PolicyStage::Dispatch { agent, task: input }, Some(&done), false)
                .await?;
            if refusal(&said).is_some() {
                continue;
            }
            ready.push(*index);
            // A playbook step runs in a wave with no later item, because taking it changes which agents are allowed
            // next.
            if !self.is_parallel()
                || said
                    .iter()
                    .any(|each| each.is_enforced() && matches!(each.run_decision, RunDecision::Step { .. }))
            {
                break;
            }
        }
        Ok(if ready.is_empty() {
            vec![left.remove(0)]
        } else {
            left.extract_if(.., |(index, _)| ready.contains(index)).collect()
        })
    }

    async fn dispatch_item(&self, item: &ListItem, done: &[&Step]) -> Flow<Step> {
        let (index, PlannedAgent { agent, input }) = item;
        let member = self.member(agent)?;
        let standing = if self.team.settings.plan_approval {
            PlanMembership::Planned(*index)
        } else {
            PlanMembership::NoPlan
        };
        let order = WorkOrder {
            agent: member.agent.clone(),
            args: json!({"task": input}),
            earlier: results_of(done.iter().copied()),
            standing,
        };
        self.dispatch(&self.place_of(item), member, order, false).await
    }

    /// Builds the answer from the last agent's result, or in the parallel pattern by merging all of the results.
    async fn write_answer(&self, steps: &[Step], last: &Step) -> Flow<Answered> {
        let results = results_of(steps);
        let mut writer = Dialogue::new(
            self.work,
            self.place.clone(),
            "turn",
            prompts::writer(&self.team),
            self.request().to_owned(),
        );
        writer.background = self.work.background.clone().and(&results);
        let has_model = catch_non_fatal(
            watchbill_llm::catalog::find(self.work.app, self.team.settings.model.as_deref())
                .await
                .map_err(Stop::from),
        )?
        .is_ok();
        let mut unwritten = match (self.is_parallel() && steps.len() > 1, has_model) {
            (true, true) => None,
            (true, false) => Some(results.render().trim_end().to_owned()),
            (false, _) => Some(outcome_text(last)),
        };
        loop {
            let (place, draft, is_writers) = match unwritten.take() {
                Some(draft) => (self.place.clone(), draft, false),
                None => {
                    writer.next_text().await.map(|turn| (turn.place, turn.reply.said().to_owned(), true))?
                }
            };
            let violation = match self.release_answer(&place.at("answer"), &draft).await? {
                Ok(text) => {
                    let is_whole = steps.iter().all(|step| step.status == StepStatus::Succeeded);
                    let work = if is_whole { Completeness::All } else { Completeness::Partial };
                    return Ok(Answered { text, verdict: None, work });
                }
                Err(violation) => violation,
            };
            if !violation.is_format_only || !has_model {
                let fault = if violation.is_format_only {
                    "Its answer has the wrong form, and it has no model to rewrite it."
                } else {
                    &violation.reason
                };
                return Err(Stop::ended(EndReason::PolicyViolations, fault));
            }
            writer.use_correction(EndReason::PolicyViolations)?;
            if is_writers {
                writer.push_user_message(format!(
                    "That answer was not given to the user. {}",
                    violation.reason
                ));
            } else {
                writer.background = writer.background.with("The form of the answer", &violation.reason);
            }
        }
    }
}
