//! Gets a delegate's response to an order.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use watchbill_entity::{
    run::{EndReason, Ending, RunStatus},
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_policy::json_in;

use super::{
    dialogue::Dialogue,
    dispatch::{Order, Standing},
    prompts,
    quality::Grade,
    supervision::Supervision,
    team::Member,
};
use crate::{
    fleet::agents,
    hosted::{self, DelegateKind},
    runs::flow::{Flow, Place, Stop, is_under},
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

    fn of_answer(text: &str, is_hollow: bool) -> Self {
        match Self::of_text(text) {
            response if is_hollow && response.status == StepStatus::Succeeded => {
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
    /// In the iterative pattern, only one that has passed the quality gate succeeds.
    pub async fn obtain(&self, place: &Place, member: &Member, order: &Order) -> Flow<Response> {
        let mut hosted = match member.kind {
            DelegateKind::Hosted => Some(self.open_dialogue(place, member, order).await?),
            _ => None,
        };
        let (mut brief, mut setbacks) = (order.brief(), Setbacks::default());
        let was_approved = matches!(order.standing, Standing::Planned(_))
            || self.work.journal.get(place).is_some_and(|dispatch| dispatch.approval_id.is_some());
        let mut retries = 0;
        loop {
            let place = place.at(format!("try{retries}"));
            let response = match (&mut hosted, member.kind) {
                (Some(dialogue), _) => respond(dialogue, &mut setbacks).await?,
                (None, DelegateKind::Supervisor) => {
                    let earlier = order.earlier.whole();
                    let task = if earlier.is_empty() {
                        brief.clone()
                    } else {
                        format!("{earlier}Your task:\n{brief}")
                    };
                    let requests = self.requests.iter().cloned().chain([task]).collect();
                    let answered = self.work.supervise(place.clone(), member.supervisor_id, requests).await?;
                    Response::of_answer(
                        &answered.text,
                        matches!(answered.work, super::Done::Part | super::Done::Nothing(_)),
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
            // Any other delegate starts afresh, and would do again what was done, or approved only once.
            let is_repeatable =
                hosted.is_some() || (!was_approved && self.calls_under(&place.key).is_empty());
            let may_retry = is_repeatable && retries < self.team.settings.quality.max_retries;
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

    /// The tool calls at any depth under a key that had their effect, or may have.
    pub fn calls_under(&self, key: &str) -> Vec<Step> {
        let was_made = |step: &Step| matches!(step.status, StepStatus::Succeeded | StepStatus::Unknown);
        self.work
            .journal
            .select(|step| step.kind == StepKind::Tool && was_made(step) && is_under(&step.key, key))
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

/// What stands between a hosted agent and success, whatever it says.
#[derive(Default)]
struct Setbacks {
    in_last_round: bool,
    /// Tools that were denied or gave no result, and have not worked since.
    undone: BTreeSet<String>,
}

/// A hosted agent's tool loop.
async fn respond(dialogue: &mut Dialogue<'_>, setbacks: &mut Setbacks) -> Flow<Response> {
    loop {
        let turn = dialogue.next().await?;
        if turn.targets.is_empty() {
            let is_hollow =
                setbacks.in_last_round || !setbacks.undone.is_empty() || turn.reply.is_call_as_text();
            return Ok(Response::of_answer(turn.reply.said(), is_hollow));
        }
        let steps = dialogue.use_tools(&turn).await?;
        setbacks.in_last_round = steps.iter().any(|step| step.status != StepStatus::Succeeded);
        let names = |statuses: &'static [StepStatus]| {
            steps.iter().filter(move |step| statuses.contains(&step.status)).map(|step| step.name.clone())
        };
        names(&[StepStatus::Succeeded]).for_each(|name| _ = setbacks.undone.remove(&name));
        setbacks.undone.extend(names(&[StepStatus::Blocked, StepStatus::Unknown]));
    }
}
