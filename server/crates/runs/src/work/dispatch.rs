//! Dispatches work to a delegate, after the run's policies, any required approval, and the gate have allowed it.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_entity::{
    JsonText,
    approval::{ApprovalKind, ApprovalStatus, HeldCall, Holder},
    run::{EndReason, Ending},
    run_step::{Enactment, Model as Step, RunPhase, StepKind, StepStatus},
};
use watchbill_fleet::agents;
use watchbill_policy::{Demand, RunDecision};

use super::{
    ask,
    background::Background,
    response::Response,
    rules::{PolicyOutput, PolicyStage},
    supervision::Supervision,
    team::Member,
};
use crate::{
    flow::{Flow, StepLocation, Stop, catch_non_fatal, ending, is_under},
    journal::{decode, encode},
    lifecycle,
    masking::Masker,
    toolbox::DELEGATE_PREFIX,
};

/// The input of a dispatch.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkOrder {
    /// The agent that the dispatch's events are attributed to.
    pub agent: String,
    /// The arguments that the gate checks: `task`, and in the iterative pattern its context, expected output and
    /// quality criteria.
    pub args: Value,
    /// Earlier agents' results, which Watchbill passes on itself rather than through a model.
    pub earlier: Background,
    pub standing: PlanMembership,
}

/// Whether a dispatch is part of a plan that a person has approved.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanMembership {
    NoPlan,
    /// Carries the dispatch's index in the plan.
    Planned(usize),
    Unplanned,
}

impl WorkOrder {
    pub fn task(&self) -> String {
        self.args["task"].as_str().map_or_else(|| self.args.to_string(), str::to_owned)
    }

    /// The task with its context, expected output and quality criteria, as one text for the delegate.
    pub fn brief(&self) -> String {
        let parts = [
            ("context", "Context"),
            ("expected_output", "Expected output"),
            ("quality_criteria", "Quality criteria"),
        ];
        let part = |(key, title): (&str, &str)| {
            Some(format!("\n\n{title}: {}", self.args[key].as_str().filter(|text| !text.is_empty())?))
        };
        self.task() + &parts.into_iter().filter_map(part).collect::<String>()
    }
}

fn block(step: &mut Step, told: String, ending: Ending) {
    step.status = StepStatus::Blocked;
    step.error = Some(told);
    step.ending = Some(JsonText(ending));
}

impl Supervision<'_> {
    pub fn member(&self, name: &str) -> Flow<&Member> {
        self.team.members.iter().find(|member| member.name == name).ok_or(Stop::Abandoned)
    }

    /// Starts or resumes a dispatch. `order` is ignored on resuming, in favour of the journal's copy. A dispatch
    /// that a model chose counts toward `max_repeats`.
    pub async fn dispatch(
        &self,
        place: &StepLocation,
        member: &Member,
        order: WorkOrder,
        is_chosen_by_model: bool,
    ) -> Flow<Step> {
        let journal = self.work.journal;
        let mut step = match journal.get(place) {
            Some(step) => step,
            None => self.evaluate_dispatch(place, member, order, is_chosen_by_model).await?,
        };
        if step.status.is_open() && step.check_id.is_none() {
            self.authorize(place, member, &mut step).await?;
        }
        if !step.status.is_open() {
            return Ok(step);
        }

        let order: WorkOrder = decode(step.input.as_ref())?;
        let inside = place.inside(&step, &member.agent);
        let response = match catch_non_fatal(self.get_response(&inside, member, &order).boxed().await)? {
            Ok(response) => response,
            Err(ending) => Response::of_ending(ending),
        };
        let Response { status, text, error, score, ending } = response;
        step.status = status;
        step.error = error;
        step.score = score;
        step.ending = ending.map(JsonText);
        step.output = text.and_then(encode);
        let made: BTreeSet<String> = self.calls_under(&step.key).into_iter().map(|call| call.name).collect();
        if let Some(error) = step.error.as_mut().filter(|_| !made.is_empty()) {
            // The warning goes first, since a long error is truncated.
            *error = format!(
                "It had already called {}; do not have that done twice. {error}",
                Vec::from_iter(made).join(", ")
            );
        }
        journal.stage(&mut step);
        journal.report_later([step.clone()]);
        self.close_open_descendants(&step).await.map(|()| step)
    }

    /// Evaluates the run's policies against a new dispatch. The step is stored only if it is refused or must wait
    /// for approval.
    async fn evaluate_dispatch(
        &self,
        place: &StepLocation,
        member: &Member,
        order: WorkOrder,
        is_chosen_by_model: bool,
    ) -> Flow<Step> {
        let journal = self.work.journal;
        let name = &member.name;
        let max_iterations = self.team.settings.quality.max_iterations;
        if self.team.is_iterative()
            && journal.select(|step| self.is_own_dispatch(step) && step.check_id.is_some()).len()
                >= max_iterations as usize
        {
            return Err(Stop::ended(
                EndReason::IterationLimit,
                format!("It reached its limit of {max_iterations} dispatches (max_iterations)."),
            ));
        }
        let mut step = journal.draft(place, StepKind::Dispatch, name);
        step.digest = is_chosen_by_model.then(|| {
            self.work.app.digest_key.digest(&json!([DELEGATE_PREFIX, name, order.args])).to_string()
        });
        step.input = encode(&order);
        journal.admit(place, &step)?;

        let refusal = if self.team.eligible.contains(name) {
            let policy_output = self
                .evaluate_policies(PolicyStage::Dispatch { agent: name, task: &order.brief() }, None, false)
                .await?;
            let refusal = refusal(&policy_output);
            let is_moot = |each: &&PolicyOutput| {
                refusal.is_some() && !matches!(each.run_decision, RunDecision::Refuse { .. })
            };
            step.enactments.extend(
                policy_output.iter().filter(|each| !is_moot(each)).map(|each| each.enactment.clone()),
            );
            if refusal.is_none() {
                self.request_approval_if_needed(place, &mut step, &order, &policy_output).await?;
            }
            refusal
        } else {
            let reason = format!(
                "{name} is not eligible for this request. These are: {}.",
                self.team.eligible.join(", ")
            );
            let refuse = |route: &Enactment| Enactment {
                phase: RunPhase::Dispatch,
                action: "refuse".to_owned(),
                detail: reason.clone(),
                ..route.clone()
            };
            step.enactments.extend(self.team.routed_by.iter().map(refuse));
            Some(reason)
        };
        if let Some(reason) = refusal {
            block(
                &mut step,
                format!("Not dispatched. {reason}"),
                ending(EndReason::PolicyViolations, reason),
            );
            journal.stage(&mut step);
        }
        Ok(step)
    }

    /// Requests one approval that covers every reason for needing one: an unplanned dispatch, and each policy that
    /// requires it. Does nothing if there is no such reason.
    async fn request_approval_if_needed(
        &self,
        place: &StepLocation,
        step: &mut Step,
        order: &WorkOrder,
        policy_output: &[PolicyOutput],
    ) -> Flow<()> {
        let origin = self.work.origin(place);
        let mut reasons = Vec::new();
        let mut demands = Vec::new();
        let mut deadlines = Vec::new();
        let mut policies = Vec::new();
        if order.standing == PlanMembership::Unplanned {
            reasons.push("It is not in the approved plan.".to_owned());
            demands.push(Demand::default());
            deadlines.push(origin.deadline);
        }
        for each in policy_output.iter().filter(|each| each.is_enforced()) {
            let RunDecision::RequireApproval { hold, reason } = &each.run_decision else { continue };
            policies.push(Holder {
                id: each.policy_id,
                name: each.policy.name.clone(),
                undecided: !each.is_certain,
            });
            reasons.push(reason.clone());
            deadlines.push(hold.deadline.unwrap_or(origin.deadline));
            demands.extend((!demands.contains(&hold.demand)).then(|| hold.demand.clone()));
        }
        if reasons.is_empty() {
            return Ok(());
        }
        let app = self.work.app;
        let rules = self.work.rules().await?;
        let summary = format!("Let {} dispatch {}", self.team.name, step.name);
        let mut question = self.work.question(place, ApprovalKind::Dispatch, summary, &reasons.join("\n"));
        question.agent_id = Some(agents::named(&app.db, &order.agent).await?.id);
        question.deadline = deadlines.into_iter().min();
        question.held_call = Some(HeldCall {
            check_id: step.id.to_string(),
            event_number: 0,
            conversation: Some(self.work.journal.run.conversation_id.to_string()),
            tool: format!("{DELEGATE_PREFIX}{}", step.name),
            args: Some(Masker::new(&rules, &app.digest_key, self.team.id).arguments(order.args.clone())),
            edited_args: None,
            edited_by: None,
            policies,
            requesters: origin.requesters,
            demands,
            votes: Vec::new(),
            ending: None,
            waited_seconds: None,
            allowance: None,
        });
        self.work.request_approval(place, step, question).await
    }

    /// Checks a dispatch's approval and then the gate, and stores the step as running or blocked.
    async fn authorize(&self, place: &StepLocation, member: &Member, step: &mut Step) -> Flow<()> {
        if step.approval_id.is_some() {
            let approval = self.work.decided_approval(step.approval_id).await?;
            if approval.kind == ApprovalKind::Dispatch && approval.status != ApprovalStatus::Approved {
                let reason = if approval.expired { EndReason::ApprovalExpired } else { EndReason::Denied };
                let ending = ending(reason, format!("The dispatch of {} was not approved.", member.name));
                block(step, format!("Not dispatched. {}", ask::describe_decision(&approval)), ending);
                self.work.journal.stage(step);
                return Ok(());
            }
        }
        let order: WorkOrder = decode(step.input.as_ref())?;
        let limit = self.work.app.config.limits.name_chars;
        let call = json!({"name": watchbill_policy::clip(&format!("{DELEGATE_PREFIX}{}", member.name), limit), "args": order.args});
        let Some(args) = self.work.pass_gate(place, step, &member.agent, call).await? else { return Ok(()) };
        step.input = encode(WorkOrder { args, ..order });
        self.work.journal.stage(step);
        Ok(())
    }

    /// Closes the steps, approvals and tasks that a delegate left open, as when one of its parallel branches failed.
    async fn close_open_descendants(&self, dispatch: &Step) -> Flow<()> {
        let mut open =
            self.work.journal.select(|step| step.status.is_open() && is_under(&step.key, &dispatch.key));
        let approvals = open.iter().filter_map(|step| step.approval_id).collect();
        let tasks = open.iter().filter_map(|step| step.task_id).collect();
        lifecycle::cancel_approvals_and_tasks(self.work.app, approvals, tasks, "Its run went on without it.")
            .await?;
        for step in &mut open {
            lifecycle::abandon_step(step);
            self.work.journal.stage(step);
        }
        Ok(())
    }
}

/// Why the enforced policies refuse a dispatch, if any does.
pub fn refusal(policy_output: &[PolicyOutput]) -> Option<String> {
    let reasons =
        policy_output.iter().filter(|each| each.is_enforced()).filter_map(|each| match &each.run_decision {
            RunDecision::Refuse { reason } => Some(reason.as_str()),
            _ => None,
        });
    Some(reasons.collect::<Vec<_>>().join(" ")).filter(|reasons| !reasons.is_empty())
}
