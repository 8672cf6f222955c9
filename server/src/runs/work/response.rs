//! Gets a delegate's response to an order.

use futures_util::FutureExt;
use watchbill_entity::{
    run::{EndReason, Ending, RunStatus},
    run_step::StepStatus,
};
use watchbill_policy::json_in;

use super::{
    dialogue::Dialogue, dispatch::Order, prompts, quality::Grade, supervision::Supervision, team::Member,
};
use crate::{
    fleet::agents,
    hosted::{self, DelegateKind},
    runs::flow::{Flow, Place, Stop},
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

    /// An answer, unless it has the form of a refusal.
    pub fn of_text(text: &str) -> Self {
        let is_refusal = |json: &serde_json::Value| {
            json["status"].as_str().is_some_and(|status| status.eq_ignore_ascii_case("refused"))
        };
        let Some(refusal) = json_in(text).filter(is_refusal) else {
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
    /// In the iterative pattern, only one that has passed the quality gate succeeds.
    pub async fn obtain(&self, place: &Place, member: &Member, order: &Order) -> Flow<Response> {
        let mut hosted = match member.kind {
            DelegateKind::Hosted => Some(self.open_dialogue(place, member, order).await?),
            _ => None,
        };
        let (mut brief, mut has_failed_call) = (order.brief(), false);
        let mut retries = 0;
        loop {
            let place = place.at(format!("try{retries}"));
            let response = match (&mut hosted, member.kind) {
                (Some(dialogue), _) => respond(dialogue, &mut has_failed_call).await?,
                (None, DelegateKind::Supervisor) => {
                    let earlier = order.earlier.whole();
                    let task = if earlier.is_empty() {
                        brief.clone()
                    } else {
                        format!("{earlier}Your task:\n{brief}")
                    };
                    let requests = self.requests.iter().cloned().chain([task]).collect();
                    Response::of_text(
                        &self.work.supervise(place.clone(), member.supervisor_id, requests).await?.text,
                    )
                }
                (None, _) => {
                    self.work
                        .hand_out(&place, member, &brief, &self.work.background.clone().and(&order.earlier))
                        .await?
                }
            };
            if !self.team.is_iterative() || response.status != StepStatus::Succeeded {
                return Ok(response);
            }
            let text = response.text.clone().unwrap_or_default();
            let may_retry = retries < self.team.settings.quality.max_retries;
            let feedback = match self.grade(&place, member, order, response, may_retry).boxed().await? {
                Grade::Final(response) => return Ok(response),
                Grade::Retry(feedback) => format!(
                    "{feedback}\nWrite a better response. Do not repeat an action that has been done."
                ),
            };
            // A hosted agent goes on where it was, and so knows what its tools have done already.
            match &mut hosted {
                Some(dialogue) => dialogue.tell(feedback),
                None => brief = format!("{}\n\nYour last response: {text}\n\n{feedback}", order.brief()),
            }
            retries += 1;
        }
    }

    async fn open_dialogue(&self, place: &Place, member: &Member, order: &Order) -> Flow<Dialogue<'_>> {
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

/// A hosted agent's tool loop. An agent whose last calls did not all work has not succeeded, whatever it says.
async fn respond(dialogue: &mut Dialogue<'_>, has_failed_call: &mut bool) -> Flow<Response> {
    loop {
        let turn = dialogue.next().await?;
        if turn.targets.is_empty() {
            let response = Response::of_text(turn.reply.said());
            let is_hollow = *has_failed_call && response.status == StepStatus::Succeeded;
            return Ok(if is_hollow {
                Response::failed(response.text, "A tool call of the agent did not succeed.".to_owned())
            } else {
                response
            });
        }
        *has_failed_call =
            dialogue.use_tools(&turn).await?.iter().any(|step| step.status != StepStatus::Succeeded);
    }
}
