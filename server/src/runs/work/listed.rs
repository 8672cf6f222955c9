//! The patterns that work through a list: the eligible delegates, or the approved plan.

use futures_util::FutureExt;
use serde_json::json;
use watchbill_entity::{
    plan::{Plan, PlannedAgent},
    run::EndReason,
    run_setup::{OnFailure, RunPattern},
    run_step::{Model as Step, StepStatus},
};
use watchbill_policy::Ruling;

use super::{
    Answered, Done,
    dialogue::{Dialogue, told},
    dispatch::{Order, Standing, refusal},
    led::results_of,
    prompts,
    rules::Moment,
    supervision::Supervision,
};
use crate::{
    models,
    runs::flow::{Flow, Place, Stop, contained, ending},
};

/// With its place in the list.
type Item = (usize, PlannedAgent);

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

    fn place_of(&self, (index, _): &Item) -> Place {
        self.place.at(format!("agent{index}"))
    }

    pub async fn follow_list(&self, plan: Option<Plan>) -> Flow<Answered> {
        let for_each = || {
            self.team
                .eligible
                .iter()
                .map(|agent| PlannedAgent { agent: agent.clone(), input: self.request().to_owned() })
                .collect()
        };
        let mut left: Vec<Item> =
            plan.map_or_else(for_each, |plan| plan.agents).into_iter().enumerate().collect();
        let collects = self.is_parallel() && self.team.settings.on_failure == OnFailure::Collect;
        let stops_all =
            |step: &Step| !collects && !step.status.is_open() && step.status != StepStatus::Succeeded;
        // On resuming, a failure that is known already must stop the others before they go on.
        if let Some(failed) = self.work.journal.select(|step| self.is_own(step) && stops_all(step)).first() {
            return Err(failure(failed));
        }

        let mut steps: Vec<Step> = Vec::new();
        while !left.is_empty() {
            let done: Vec<&Step> = steps.iter().filter(|step| step.status == StepStatus::Succeeded).collect();
            let wave = self.next_wave(&mut left, &done).await?;
            let branch = |index: usize| {
                let (wave, done) = (&wave, &done);
                async move {
                    let step = self.dispatch_item(wave.get(index).ok_or(Stop::Abandoned)?, done).await?;
                    if stops_all(&step) { Err(failure(&step)) } else { Ok(step) }
                }
                .boxed()
            };
            let finished = self.work.side_by_side(&self.place, wave.len(), branch).await?;
            steps.extend(finished);
        }
        match steps.iter().rfind(|step| step.status == StepStatus::Succeeded) {
            Some(last) => self.write_answer(&steps, last).await,
            None => Err(steps
                .first()
                .map_or_else(|| Stop::ended(EndReason::AgentFailed, "Its plan names no agent."), failure)),
        }
    }

    /// Takes out those that policies let start once `done` have succeeded. If they let none, it is
    /// the first, to be refused on the record.
    async fn next_wave(&self, left: &mut Vec<Item>, done: &[&Step]) -> Flow<Vec<Item>> {
        // On resuming, policies and what has succeeded elsewhere may no longer give the order that was taken.
        let position = |(at, item)| Some((self.work.journal.get(&self.place_of(item))?.position, at));
        if let Some((_, begun)) =
            left.iter().enumerate().filter_map(position).min().filter(|_| !self.is_parallel())
        {
            return Ok(vec![left.remove(begun)]);
        }
        let done: Vec<String> = done.iter().map(|step| step.name.clone()).collect();
        let mut ready = Vec::new();
        for (index, PlannedAgent { agent, input }) in left.iter() {
            let said = self.consult(Moment::Dispatch { agent, task: input }, Some(&done), false).await?;
            if refusal(&said).is_some() {
                continue;
            }
            ready.push(*index);
            // Once a playbook's step is taken, other agents are allowed.
            if !self.is_parallel()
                || said.iter().any(|each| each.is_enforced() && matches!(each.ruling, Ruling::Step { .. }))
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

    async fn dispatch_item(&self, item: &Item, done: &[&Step]) -> Flow<Step> {
        let (index, PlannedAgent { agent, input }) = item;
        let member = self.member(agent)?;
        let standing =
            if self.team.settings.plan_approval { Standing::Planned(*index) } else { Standing::NoPlan };
        let order = Order {
            agent: member.agent.clone(),
            args: json!({"task": input}),
            earlier: results_of(done.iter().copied()),
            standing,
        };
        self.dispatch(&self.place_of(item), member, order, false).await
    }

    /// The last agent's answer, or in the parallel pattern all of them as one.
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
        let has_model = contained(
            models::catalog::find(self.work.app, self.team.settings.model.as_deref())
                .await
                .map_err(Stop::from),
        )?
        .is_ok();
        let mut unwritten = match (self.is_parallel() && steps.len() > 1, has_model) {
            (true, true) => None,
            (true, false) => Some(results.whole().trim_end().to_owned()),
            (false, _) => Some(told(last)),
        };
        loop {
            let (place, draft, is_writers) = match unwritten.take() {
                Some(draft) => (self.place.clone(), draft, false),
                None => {
                    writer.next_text().await.map(|turn| (turn.place, turn.reply.said().to_owned(), true))?
                }
            };
            let violation = match self.let_out(&place.at("answer"), &draft).await? {
                Ok(text) => {
                    let is_whole = steps.iter().all(|step| step.status == StepStatus::Succeeded);
                    let work = if is_whole { Done::All } else { Done::Part };
                    return Ok(Answered { text, verdict: None, work });
                }
                Err(violation) => violation,
            };
            if !violation.is_of_form || !has_model {
                let fault = if violation.is_of_form {
                    "Its answer has the wrong form, and it has no model to rewrite it."
                } else {
                    &violation.reason
                };
                return Err(Stop::ended(EndReason::PolicyViolations, fault));
            }
            writer.correct(EndReason::PolicyViolations)?;
            if is_writers {
                writer.tell(format!("That answer was not given to the user. {}", violation.reason));
            } else {
                writer.background = writer.background.with("The form of the answer", &violation.reason);
            }
        }
    }
}
