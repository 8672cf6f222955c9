//! Gets the response to a work order from a hosted agent, a child supervisor or an external agent.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use watchbill_entity::{
    run::{EndReason, Ending, RunStatus},
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_fleet::agents;
use watchbill_policy::parse_json_reply;

use super::{
    dialogue::Dialogue,
    dispatch::{PlanMembership, WorkOrder},
    prompts,
    quality::Grade,
    supervision::Supervision,
    team::Member,
};
use crate::{
    flow::{Flow, StepLocation, Stop, is_under},
    hosted::{self, DelegateKind},
};

pub struct Response {
    pub status: StepStatus,
    pub text: Option<String>,
    pub error: Option<String>,
    pub score: Option<f64>,
    pub ending: Option<Ending>,
}

impl Response {
    pub fn failed(text: Option<String>, error: String) -> Self {
        Self { status: StepStatus::Failed, text, error: Some(error), score: None, ending: None }
    }

    /// A successful response, unless `text` is the JSON with which an agent refuses a task.
    pub fn of_text(text: &str) -> Self {
        let is_refusal = |json: &serde_json::Value| {
            json["status"].as_str().is_some_and(|status| status.eq_ignore_ascii_case("refused"))
        };
        let Some(refusal) = parse_json_reply(text).filter(is_refusal) else {
            return Self {
                status: StepStatus::Succeeded,
                text: Some(text.to_owned()),
                error: None,
                score: None,
                ending: None,
            };
        };
        let said = serde_json::json!({
            "status": "refused", "reason": refusal["reason"], "description": refusal["description"], "suggested_agent": refusal["suggested_agent"],
        });
        let error = "The agent refused the task. Give it to another that is eligible.".to_owned();
        Self { status: StepStatus::Refused, ..Self::failed(Some(said.to_string()), error) }
    }

    fn of_answer(text: &str, has_failures: bool) -> Self {
        match Self::of_text(text) {
            response if has_failures && response.status == StepStatus::Succeeded => {
                Self::failed(response.text, "A tool call of the agent did not succeed.".to_owned())
            }
            response => response,
        }
    }

    pub fn of_ending(ending: Ending) -> Self {
        let status = if ending.reason.status() == RunStatus::Blocked {
            StepStatus::Blocked
        } else {
            StepStatus::Failed
        };
        Self { status, ending: Some(ending.clone()), ..Self::failed(ending.reply, ending.message) }
    }
}

impl Supervision<'_> {
    /// Has the delegate carry out `order`. In the iterative pattern, a response succeeds only if it passes the
    /// quality gate, and may be retried.
    pub async fn get_response(
        &self,
        place: &StepLocation,
        member: &Member,
        order: &WorkOrder,
    ) -> Flow<Response> {
        let mut hosted = match member.kind {
            DelegateKind::Hosted => Some(self.open_dialogue(place, member, order).await?),
            _ => None,
        };
        let mut brief = order.brief();
        let mut failures = ToolFailures::default();
        let was_approved = matches!(order.standing, PlanMembership::Planned(_))
            || self.work.journal.get(place).is_some_and(|dispatch| dispatch.approval_id.is_some());
        let mut retries = 0;
        loop {
            let place = place.at(format!("try{retries}"));
            let response = match (&mut hosted, member.kind) {
                (Some(dialogue), _) => respond(dialogue, &mut failures).await?,
                (None, DelegateKind::Supervisor) => {
                    let earlier = order.earlier.render();
                    let task = if earlier.is_empty() {
                        brief.clone()
                    } else {
                        format!("{earlier}Your task:\n{brief}")
                    };
                    let requests = self.requests.iter().cloned().chain([task]).collect();
                    let answered = self.work.supervise(place.clone(), member.supervisor_id, requests).await?;
                    Response::of_answer(
                        &answered.text,
                        matches!(
                            answered.work,
                            super::Completeness::Partial | super::Completeness::Nothing(_)
                        ),
                    )
                }
                (None, _) => {
                    self.work
                        .delegate_to_external(
                            &place,
                            member,
                            &brief,
                            &self.work.background.clone().and(&order.earlier),
                        )
                        .await?
                }
            };
            if !self.team.is_iterative() || response.status != StepStatus::Succeeded {
                return Ok(response);
            }
            let text = response.text.clone().unwrap_or_default();
            // Only a hosted agent remembers its earlier try. Any other delegate starts afresh, so a retry could
            // repeat tool calls or reuse an approval.
            let is_repeatable =
                hosted.is_some() || (!was_approved && self.calls_under(&place.key).is_empty());
            let may_retry = is_repeatable && retries < self.team.settings.quality.max_retries;
            let feedback = match self.grade(&place, member, order, response, may_retry).boxed().await? {
                Grade::Final(response) => return Ok(response),
                Grade::Retry(feedback) => format!(
                    "{feedback}\nWrite a better response. Do not repeat an action that has been done."
                ),
            };
            // A hosted agent continues its dialogue, so it knows what its tools have already done.
            match &mut hosted {
                Some(dialogue) => dialogue.push_user_message(feedback),
                None => brief = format!("{}\n\nYour last response: {text}\n\n{feedback}", order.brief()),
            }
            retries += 1;
        }
    }

    /// The tool calls at any depth under `key` that had their effect, or may have.
    pub fn calls_under(&self, key: &str) -> Vec<Step> {
        let was_made = |step: &Step| matches!(step.status, StepStatus::Succeeded | StepStatus::Unknown);
        self.work
            .journal
            .select(|step| step.kind == StepKind::Tool && was_made(step) && is_under(&step.key, key))
    }

    async fn open_dialogue(
        &self,
        place: &StepLocation,
        member: &Member,
        order: &WorkOrder,
    ) -> Flow<Dialogue<'_>> {
        let db = &self.work.app.db;
        let agent = agents::named(db, &member.agent).await?;
        let hosting = hosted::hosting(db, agent.id).await?.filter(|_| agent.supervisor_id == self.team.id);
        let gone = || {
            Stop::ended(
                EndReason::NotSetUp,
                format!("{} is no longer a hosted agent of {}.", member.name, self.team.name),
            )
        };
        let persona = prompts::worker(&self.team, &agent, hosting.ok_or_else(gone)?);
        let mut dialogue = Dialogue::new(self.work, place.clone(), "turn", persona, order.brief());
        dialogue.background = self.work.background.clone().and(&order.earlier);
        Ok(dialogue)
    }
}

/// Tool failures that make a hosted agent's response count as failed, whatever the agent claims.
#[derive(Default)]
struct ToolFailures {
    in_last_round: bool,
    /// Tools that were denied or gave no result, and have not succeeded since.
    unresolved: BTreeSet<String>,
}

/// Runs a hosted agent's tool loop until it replies without a call.
async fn respond(dialogue: &mut Dialogue<'_>, failures: &mut ToolFailures) -> Flow<Response> {
    loop {
        let turn = dialogue.next().await?;
        if turn.targets.is_empty() {
            let has_failures =
                failures.in_last_round || !failures.unresolved.is_empty() || turn.reply.is_call_as_text();
            return Ok(Response::of_answer(turn.reply.said(), has_failures));
        }
        let steps = dialogue.use_tools(&turn).await?;
        failures.in_last_round = steps.iter().any(|step| step.status != StepStatus::Succeeded);
        let names = |statuses: &'static [StepStatus]| {
            steps.iter().filter(move |step| statuses.contains(&step.status)).map(|step| step.name.clone())
        };
        names(&[StepStatus::Succeeded]).for_each(|name| _ = failures.unresolved.remove(&name));
        failures.unresolved.extend(names(&[StepStatus::Blocked, StepStatus::Unknown]));
    }
}
