//! The supervisor and iterative patterns, in which the supervisor's model decides who works next.

use futures_util::FutureExt;
use serde_json::{Map, Value, json};
use watchbill_entity::{
    plan::Plan,
    run::EndReason,
    run_setup::RunPattern,
    run_step::{Model as Step, StepStatus},
};

use super::{
    Answered, Completeness,
    background::Background,
    dialogue::{Dialogue, ModelTurn, outcome_text},
    dispatch::{PlanMembership, WorkOrder},
    offer::CallTarget,
    prompts,
    quality::Grade,
    supervision::Supervision,
};
use crate::{
    flow::{Flow, Stop},
    journal::{decode, encode},
};

const DEFAULT_EXPECTED_OUTPUT: &str = "A response that does the whole task.";

/// Collects the steps' outcomes as background for a model, each titled with its agent's name.
pub fn results_of<'s>(steps: impl IntoIterator<Item = &'s Step>) -> Background {
    steps.into_iter().fold(Background::default(), |so_far, step| {
        so_far.with(&format!("Result from {}", step.name), &outcome_text(step))
    })
}

impl Supervision<'_> {
    pub async fn run_pattern(&self) -> Flow<Answered> {
        let settings = &self.team.settings;
        let plan = if settings.plan_approval || self.team.is_iterative() {
            Some(self.plan().boxed().await?)
        } else {
            None
        };
        match settings.pattern {
            RunPattern::Supervisor | RunPattern::Iterative => self.run_model_led(plan.as_ref()).boxed().await,
            RunPattern::Sequential | RunPattern::Parallel => self.run_fixed_list(plan).boxed().await,
        }
    }

    async fn run_model_led(&self, plan: Option<&Plan>) -> Flow<Answered> {
        let approved = plan.filter(|_| self.team.settings.plan_approval);
        let task = match (plan, approved) {
            (_, Some(plan)) => format!(
                "{}\n\nA person has approved this plan. Each agent gets the input that it names: {}",
                self.request(),
                json!(plan)
            ),
            (Some(plan), None) => format!("{}\n\nYour plan: {}", self.request(), json!(plan)),
            (None, None) => self.request().to_owned(),
        };
        let mut dialogue =
            Dialogue::new(self.work, self.place.clone(), "turn", prompts::supervisor(&self.team), task);
        dialogue.background = self.work.background.clone();
        dialogue.team = Some(&self.team);
        let mut results = Vec::new();
        let mut turned_down = 0;
        let mut has_failures = false;
        loop {
            let turn = dialogue.next().await?;
            if !turn.targets.is_empty() {
                let steps = self.make_calls(&dialogue, &turn, plan).await?;
                dialogue.answer(&turn, &steps)?;
                if steps.iter().any(|step| self.is_own_dispatch(step) && step.check_id.is_none()) {
                    dialogue.use_correction(EndReason::PolicyViolations)?;
                }
                has_failures = steps.iter().any(|step| step.status != StepStatus::Succeeded);
                results.extend(steps.into_iter().filter(|step| step.status == StepStatus::Succeeded));
                continue;
            }
            let work = self.completeness(plan, has_failures);
            let text = match self.release_answer(&turn.place.at("answer"), turn.reply.said()).await? {
                Ok(text) if self.team.is_iterative() => text,
                Ok(text) => return Ok(Answered { text, verdict: None, work }),
                Err(violation) => {
                    dialogue.use_correction(EndReason::PolicyViolations)?;
                    dialogue.push_user_message(format!(
                        "That answer was not given to the user. {}",
                        violation.reason
                    ));
                    continue;
                }
            };
            match self.review(&turn.place, turn.reply.said(), &results_of(&results)).boxed().await? {
                Grade::Final(verdict) => return Ok(Answered { text, verdict: Some(verdict), work }),
                Grade::Retry(feedback) => dialogue
                    .push_user_message(format!("{feedback}\nDelegate further, or write a better answer.")),
            }
            turned_down += 1;
            if turned_down >= self.team.settings.quality.max_iterations {
                let message = format!(
                    "It reached its limit of {turned_down} answers that scored too low (max_iterations)."
                );
                return Err(Stop::ended(EndReason::IterationLimit, message));
            }
        }
    }

    fn completeness(&self, plan: Option<&Plan>, has_just_failed: bool) -> Completeness {
        let dispatches = self.work.journal.select(|step| self.is_own_dispatch(step));
        let succeeded: Vec<&Step> =
            dispatches.iter().filter(|step| step.status == StepStatus::Succeeded).collect();
        let planned = plan.map(|plan| &*plan.agents).unwrap_or_default();
        let was_done = |agent: &String| {
            succeeded.iter().filter(|step| step.name == *agent).count()
                >= planned.iter().filter(|each| each.agent == *agent).count()
        };
        let is_left_undone =
            self.team.settings.plan_approval && !planned.iter().all(|each| was_done(&each.agent));
        match (dispatches.is_empty(), succeeded.is_empty()) {
            (true, _) if !planned.is_empty() => {
                Completeness::Nothing("It answered without carrying out its plan.")
            }
            (false, true) => Completeness::Nothing("None of its dispatches succeeded."),
            _ if has_just_failed || is_left_undone => Completeness::Partial,
            _ => Completeness::All,
        }
    }

    /// Makes a turn's calls concurrently, or in order if an approved plan or a policy makes a call depend on earlier
    /// ones.
    async fn make_calls(
        &self,
        dialogue: &Dialogue<'_>,
        turn: &ModelTurn,
        plan: Option<&Plan>,
    ) -> Flow<Vec<Step>> {
        let call = |index: usize| match (
            turn.targets.get(index),
            turn.reply.calls.get(index).map(|call| &call.arguments),
        ) {
            (Some(CallTarget::Delegate(name)), Some(Ok(args))) => {
                self.delegate(turn, index, name, args, plan).boxed()
            }
            _ => dialogue.call(turn, index).boxed(),
        };
        if !self.team.is_ordered && !self.team.settings.plan_approval {
            return self.work.run_concurrently(&turn.place, turn.targets.len(), call).await;
        }
        let mut steps = Vec::new();
        for index in 0..turn.targets.len() {
            steps.push(call(index).await?);
        }
        Ok(steps)
    }

    async fn delegate(
        &self,
        turn: &ModelTurn,
        index: usize,
        name: &str,
        given: &Value,
        plan: Option<&Plan>,
    ) -> Flow<Step> {
        let member = self.member(name)?;
        let keys: &[&str] = if self.team.is_iterative() {
            &["task", "context", "expected_output", "quality_criteria"]
        } else {
            &["task"]
        };
        let args: Map<_, _> =
            keys.iter().filter_map(|key| Some(((*key).to_owned(), given.get(key)?.clone()))).collect();
        let mut order = WorkOrder {
            agent: member.agent.clone(),
            args: args.into(),
            earlier: Background::default(),
            standing: PlanMembership::NoPlan,
        };
        if let Some(plan) = plan.filter(|_| self.team.settings.plan_approval) {
            order = self.match_to_plan(plan, name, order);
        }
        if let Some(plan) = plan.filter(|_| self.team.is_iterative()) {
            self.fill_defaults(&mut order, plan);
        }
        let mut step = self.dispatch(&turn.place.at(index), member, order, true).await?;
        let task = decode::<WorkOrder>(step.input.as_ref())?.task();
        if step.status == StepStatus::Succeeded && given["task"] != task {
            step.output = encode(format!(
                "It was given the task that a person approved: {task}\nIts answer: {}",
                outcome_text(&step)
            ));
        }
        Ok(step)
    }

    /// Fills in the context, expected output and quality criteria of an iterative dispatch, where the model left
    /// them out.
    fn fill_defaults(&self, order: &mut WorkOrder, plan: &Plan) {
        // A planned dispatch does not get the request as context, since it could contradict what an approver wrote.
        let context = if matches!(order.standing, PlanMembership::Planned(_)) { "" } else { self.request() };
        let usual = [
            ("context", context),
            ("expected_output", DEFAULT_EXPECTED_OUTPUT),
            ("quality_criteria", &plan.success_criteria.join(" ")),
        ];
        for (key, text) in usual.into_iter().filter(|(_, text)| !text.is_empty()) {
            if order.args[key].as_str().is_none_or(|given| given.trim().is_empty()) {
                order.args[key] = json!(text);
            }
        }
    }

    /// Matches a dispatch to an unused entry of the approved plan, or marks it as unplanned. An approval covers one
    /// exact thing, once, so a planned agent gets the approved input instead of the model's wording, and earlier
    /// results from the journal.
    fn match_to_plan(&self, plan: &Plan, name: &str, order: WorkOrder) -> WorkOrder {
        let begun = self.work.journal.select(|step| self.is_own_dispatch(step) && step.check_id.is_some());
        let used: Vec<PlanMembership> = begun
            .iter()
            .filter_map(|step| decode::<WorkOrder>(step.input.as_ref()).ok())
            .map(|each| each.standing)
            .collect();
        let mut unused =
            plan.agents.iter().enumerate().filter(|(place, each)| {
                each.agent == name && !used.contains(&PlanMembership::Planned(*place))
            });
        let Some((place, planned)) =
            unused.clone().find(|(_, each)| order.args["task"] == each.input).or_else(|| unused.next())
        else {
            return WorkOrder { standing: PlanMembership::Unplanned, ..order };
        };
        let args = json!({"task": planned.input});
        let earlier = results_of(begun.iter().filter(|step| step.status == StepStatus::Succeeded));
        WorkOrder { args, earlier, standing: PlanMembership::Planned(place), ..order }
    }
}
