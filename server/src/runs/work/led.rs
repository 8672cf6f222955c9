//! The patterns in which the supervisor's model decides who works next.

use futures_util::FutureExt;
use serde_json::{Map, Value, json};
use watchbill_entity::{
    plan::Plan,
    run::EndReason,
    run_setup::RunPattern,
    run_step::{Model as Step, StepStatus},
};

use super::{
    Answered, Done,
    background::Background,
    dialogue::{Dialogue, Turn, told},
    dispatch::{Order, Standing},
    offer::Target,
    prompts,
    quality::Grade,
    supervision::Supervision,
};
use crate::runs::{
    flow::{Flow, Stop},
    journal::{decode, encode},
};

const USUAL_OUTPUT: &str = "A response that does the whole task.";

/// What the steps gave, each under its agent's name.
pub fn results_of<'s>(steps: impl IntoIterator<Item = &'s Step>) -> Background {
    steps.into_iter().fold(Background::default(), |so_far, step| {
        so_far.with(&format!("Result from {}", step.name), &told(step))
    })
}

impl Supervision<'_> {
    pub async fn carry_out(&self) -> Flow<Answered> {
        let settings = &self.team.settings;
        let plan = if settings.plan_approval || self.team.is_iterative() {
            Some(self.plan().boxed().await?)
        } else {
            None
        };
        match settings.pattern {
            RunPattern::Supervisor | RunPattern::Iterative => self.converse(plan.as_ref()).boxed().await,
            RunPattern::Sequential | RunPattern::Parallel => self.follow_list(plan).boxed().await,
        }
    }

    async fn converse(&self, plan: Option<&Plan>) -> Flow<Answered> {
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
        (dialogue.background, dialogue.team) = (self.work.background.clone(), Some(&self.team));
        let (mut results, mut turned_down, mut is_hollow) = (Vec::new(), 0, false);
        loop {
            let turn = dialogue.next().await?;
            if !turn.targets.is_empty() {
                let steps = self.make_calls(&dialogue, &turn, plan).await?;
                dialogue.answer(&turn, &steps)?;
                if steps.iter().any(|step| self.is_own(step) && step.check_id.is_none()) {
                    dialogue.correct(EndReason::PolicyViolations)?;
                }
                is_hollow = steps.iter().any(|step| step.status != StepStatus::Succeeded);
                results.extend(steps.into_iter().filter(|step| step.status == StepStatus::Succeeded));
                continue;
            }
            let work = self.work_done(plan, is_hollow);
            let text = match self.let_out(&turn.place.at("answer"), turn.reply.said()).await? {
                Ok(text) if self.team.is_iterative() => text,
                Ok(text) => return Ok(Answered { text, verdict: None, work }),
                Err(violation) => {
                    dialogue.correct(EndReason::PolicyViolations)?;
                    dialogue.tell(format!("That answer was not given to the user. {}", violation.reason));
                    continue;
                }
            };
            match self.review(&turn.place, turn.reply.said(), &results_of(&results)).boxed().await? {
                Grade::Final(verdict) => return Ok(Answered { text, verdict: Some(verdict), work }),
                Grade::Retry(feedback) => {
                    dialogue.tell(format!("{feedback}\nDelegate further, or write a better answer."))
                }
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

    fn work_done(&self, plan: Option<&Plan>, has_just_failed: bool) -> Done {
        let dispatches = self.work.journal.select(|step| self.is_own(step));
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
            (true, _) if !planned.is_empty() => Done::Nothing("It answered without carrying out its plan."),
            (false, true) => Done::Nothing("None of its dispatches succeeded."),
            _ if has_just_failed || is_left_undone => Done::Part,
            (true, _) => Done::NoneAsked,
            (false, false) => Done::All,
        }
    }

    /// Side by side, unless a plan or a policy makes one call depend on those before it.
    async fn make_calls(&self, dialogue: &Dialogue<'_>, turn: &Turn, plan: Option<&Plan>) -> Flow<Vec<Step>> {
        let call = |index: usize| match (
            turn.targets.get(index),
            turn.reply.calls.get(index).map(|call| &call.arguments),
        ) {
            (Some(Target::Delegate(name)), Some(Ok(args))) => {
                self.delegate(turn, index, name, args, plan).boxed()
            }
            _ => dialogue.call(turn, index).boxed(),
        };
        if !self.team.is_ordered && !self.team.settings.plan_approval {
            return self.work.side_by_side(&turn.place, turn.targets.len(), call).await;
        }
        let mut steps = Vec::new();
        for index in 0..turn.targets.len() {
            steps.push(call(index).await?);
        }
        Ok(steps)
    }

    async fn delegate(
        &self,
        turn: &Turn,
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
        let mut order = Order {
            agent: member.agent.clone(),
            args: args.into(),
            earlier: Background::default(),
            standing: Standing::NoPlan,
        };
        if let Some(plan) = plan.filter(|_| self.team.settings.plan_approval) {
            order = self.within_plan(plan, name, order);
        }
        if let Some(plan) = plan.filter(|_| self.team.is_iterative()) {
            self.complete(&mut order, plan);
        }
        let mut step = self.dispatch(&turn.place.at(index), member, order, true).await?;
        let task = decode::<Order>(step.input.as_ref())?.task();
        if step.status == StepStatus::Succeeded && given["task"] != task {
            step.output = encode(format!(
                "It was given the task that a person approved: {task}\nIts answer: {}",
                told(&step)
            ));
        }
        Ok(step)
    }

    /// Fills in what the iterative pattern gives every agent, where the model has not.
    fn complete(&self, order: &mut Order, plan: &Plan) {
        // The request could contradict what an approver wrote.
        let context = if matches!(order.standing, Standing::Planned(_)) { "" } else { self.request() };
        let usual = [
            ("context", context),
            ("expected_output", USUAL_OUTPUT),
            ("quality_criteria", &plan.success_criteria.join(" ")),
        ];
        for (key, text) in usual.into_iter().filter(|(_, text)| !text.is_empty()) {
            if order.args[key].as_str().is_none_or(|given| given.trim().is_empty()) {
                order.args[key] = json!(text);
            }
        }
    }

    /// An approval covers one exact thing, once. So a planned agent gets the approved input in place of
    /// the model's words, and the earlier results from the journal.
    fn within_plan(&self, plan: &Plan, name: &str, order: Order) -> Order {
        let begun = self.work.journal.select(|step| self.is_own(step) && step.check_id.is_some());
        let used: Vec<Standing> = begun
            .iter()
            .filter_map(|step| decode::<Order>(step.input.as_ref()).ok())
            .map(|each| each.standing)
            .collect();
        let mut unused = plan
            .agents
            .iter()
            .enumerate()
            .filter(|(place, each)| each.agent == name && !used.contains(&Standing::Planned(*place)));
        let Some((place, planned)) =
            unused.clone().find(|(_, each)| order.args["task"] == each.input).or_else(|| unused.next())
        else {
            return Order { standing: Standing::Unplanned, ..order };
        };
        let args = json!({"task": planned.input});
        let earlier = results_of(begun.iter().filter(|step| step.status == StepStatus::Succeeded));
        Order { args, earlier, standing: Standing::Planned(place), ..order }
    }
}
