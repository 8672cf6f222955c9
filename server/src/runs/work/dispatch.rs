//! Gives a delegate work: past the run's policies, a person if need be, and the gate.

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
use watchbill_policy::{Demand, Ruling};

use super::{
    ask,
    background::Background,
    response::Response,
    rules::{Moment, Said},
    supervision::Supervision,
    team::Member,
};
use crate::{
    fleet::agents,
    runs::{
        flow::{Flow, Place, Stop, contained, ending, is_under},
        journal::{decode, encode},
        lifecycle,
        masking::Masker,
    },
    toolbox::DELEGATE_PREFIX,
};

/// The input of a dispatch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    /// The agent that its events belong to.
    pub agent: String,
    /// What the gate is shown: `task`, and in the iterative pattern what goes with it.
    pub args: Value,
    /// The results that Watchbill itself passes on.
    pub earlier: Background,
    pub standing: Standing,
}

/// How a dispatch stands to a plan that a person has approved.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    NoPlan,
    /// With its place in the plan.
    Planned(usize),
    Unplanned,
}

impl Order {
    pub fn task(&self) -> String {
        self.args["task"].as_str().map_or_else(|| self.args.to_string(), str::to_owned)
    }

    /// All that was asked for, as the delegate reads it.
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
    (step.status, step.error, step.ending) = (StepStatus::Blocked, Some(told), Some(JsonText(ending)));
}

impl Supervision<'_> {
    pub fn member(&self, name: &str) -> Flow<&Member> {
        self.team.members.iter().find(|member| member.name == name).ok_or(Stop::Abandoned)
    }

    /// `order` counts only the first time. `is_models` says whether a model chose it, and could repeat itself.
    pub async fn dispatch(
        &self,
        place: &Place,
        member: &Member,
        order: Order,
        is_models: bool,
    ) -> Flow<Step> {
        let journal = self.work.journal;
        let mut step = match journal.get(place) {
            Some(step) => step,
            None => self.decide(place, member, order, is_models).await?,
        };
        if step.status.is_open() && step.check_id.is_none() {
            self.clear(place, member, &mut step).await?;
        }
        if !step.status.is_open() {
            return Ok(step);
        }

        let order: Order = decode(step.input.as_ref())?;
        let inside = place.inside(&step, &member.agent);
        let response = match contained(self.obtain(&inside, member, &order).boxed().await)? {
            Ok(response) => response,
            Err(ending) => Response::of_ending(ending),
        };
        let Response { status, text, error, score, ending } = response;
        (step.status, step.error, step.score, step.ending) = (status, error, score, ending.map(JsonText));
        step.output = text.and_then(encode);
        let made: BTreeSet<String> = self.calls_under(&step.key).into_iter().map(|call| call.name).collect();
        if let Some(error) = step.error.as_mut().filter(|_| !made.is_empty()) {
            // First, since a long error is cut.
            *error = format!(
                "It had already called {}; do not have that done twice. {error}",
                Vec::from_iter(made).join(", ")
            );
        }
        journal.write(&mut step).await?;
        self.work.report(std::slice::from_ref(&step)).await?;
        self.close_under(&step).await.map(|()| step)
    }

    /// Has the run's policies judge a new dispatch. It is written only if it is refused or must wait.
    async fn decide(&self, place: &Place, member: &Member, order: Order, is_models: bool) -> Flow<Step> {
        let (journal, name) = (self.work.journal, &member.name);
        let max_iterations = self.team.settings.quality.max_iterations;
        if self.team.is_iterative()
            && journal.select(|step| self.is_own(step) && step.check_id.is_some()).len()
                >= max_iterations as usize
        {
            return Err(Stop::ended(
                EndReason::IterationLimit,
                format!("It reached its limit of {max_iterations} dispatches (max_iterations)."),
            ));
        }
        let mut step = journal.draft(place, StepKind::Dispatch, name);
        step.digest = is_models.then(|| {
            self.work.app.digest_key.digest(&json!([DELEGATE_PREFIX, name, order.args])).to_string()
        });
        step.input = encode(&order);
        journal.admit(place, &step)?;

        let refusal = if self.team.eligible.contains(name) {
            let said =
                self.consult(Moment::Dispatch { agent: name, task: &order.brief() }, None, false).await?;
            let refusal = refusal(&said);
            let is_moot = |each: &&Said| refusal.is_some() && !matches!(each.ruling, Ruling::Refuse { .. });
            step.enactments
                .extend(said.iter().filter(|each| !is_moot(each)).map(|each| each.enactment.clone()));
            if refusal.is_none() {
                self.seek_approval(place, &mut step, &order, &said).await?;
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
            journal.write(&mut step).await?;
        }
        Ok(step)
    }

    /// Asks one question for all who want it asked, if any do.
    async fn seek_approval(&self, place: &Place, step: &mut Step, order: &Order, said: &[Said]) -> Flow<()> {
        let origin = self.work.origin(place);
        let (mut reasons, mut demands, mut deadlines, mut policies) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        if order.standing == Standing::Unplanned {
            reasons.push("It is not in the approved plan.".to_owned());
            demands.push(Demand::default());
            deadlines.push(origin.deadline);
        }
        for each in said.iter().filter(|each| each.is_enforced()) {
            let Ruling::RequireApproval { hold, reason } = &each.ruling else { continue };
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
        let (app, rules) = (self.work.app, self.work.rules().await?);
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
        });
        self.work.put_to_person(place, step, question).await
    }

    /// Takes a dispatch past its approval and the gate, and writes it as begun or as blocked.
    async fn clear(&self, place: &Place, member: &Member, step: &mut Step) -> Flow<()> {
        if step.approval_id.is_some() {
            let approval = self.work.decision(step.approval_id).await?;
            if approval.kind == ApprovalKind::Dispatch && approval.status != ApprovalStatus::Approved {
                let reason = if approval.expired { EndReason::ApprovalExpired } else { EndReason::Denied };
                let ending = ending(reason, format!("The dispatch of {} was not approved.", member.name));
                block(step, format!("Not dispatched. {}", ask::in_words(&approval)), ending);
                return self.work.journal.write(step).await;
            }
        }
        let order: Order = decode(step.input.as_ref())?;
        let limit = self.work.app.config.limits.name_chars;
        let call = json!({"name": watchbill_policy::clip(&format!("{DELEGATE_PREFIX}{}", member.name), limit), "args": order.args});
        let Some(args) = self.work.pass_gate(place, step, &member.agent, call).await? else { return Ok(()) };
        step.input = encode(Order { args, ..order });
        self.work.journal.write(step).await
    }

    /// Ends what a delegate left open, as when one of its parallel branches failed.
    async fn close_under(&self, dispatch: &Step) -> Flow<()> {
        let mut open =
            self.work.journal.select(|step| step.status.is_open() && is_under(&step.key, &dispatch.key));
        let (approvals, tasks) = (
            open.iter().filter_map(|step| step.approval_id).collect(),
            open.iter().filter_map(|step| step.task_id).collect(),
        );
        lifecycle::void(self.work.app, approvals, tasks, "Its run went on without it.").await?;
        for step in &mut open {
            lifecycle::give_up(step);
            self.work.journal.write(step).await?;
        }
        Ok(())
    }
}

/// Why the enforced policies refuse a dispatch, if any does.
pub fn refusal(said: &[Said]) -> Option<String> {
    let reasons = said.iter().filter(|each| each.is_enforced()).filter_map(|each| match &each.ruling {
        Ruling::Refuse { reason } => Some(reason.as_str()),
        _ => None,
    });
    Some(reasons.collect::<Vec<_>>().join(" ")).filter(|reasons| !reasons.is_empty())
}
