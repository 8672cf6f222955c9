//! Asks the policies over runs. They are always those in force now, and what they say is journalled.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use watchbill_entity::{
    Id,
    run::{EndReason, Ending},
    run_step::{Enactment, RunPhase},
};
use watchbill_policy::{Policy, PolicyType, Question, Ruling, Truth, json_in};

use super::{dialogue::Dialogue, prompts, supervision::Supervision};
use crate::{
    policies::Binding,
    runs::flow::{Flow, contained},
};

/// What one policy says.
pub struct Said {
    pub policy_id: Id,
    pub policy: Arc<Policy>,
    /// Where it is assigned.
    pub supervisor_id: Id,
    pub ruling: Ruling,
    /// Whether its triggers could be decided.
    pub is_certain: bool,
    pub enactment: Enactment,
}

impl Said {
    pub fn is_enforced(&self) -> bool {
        !self.enactment.shadow
    }

    /// The end that it puts to the work, with its set reply.
    pub fn ending(&self, reason: EndReason, reply: &str) -> Ending {
        let message = format!("The policy {}: {}", self.policy.name, self.enactment.detail);
        Ending { reason, message, reply: Some(reply.to_owned()) }
    }
}

/// The moment at which policies are asked.
pub enum Moment<'a> {
    /// With the delegates that can be routed to.
    Request(Vec<&'a str>),
    Dispatch {
        agent: &'a str,
        task: &'a str,
    },
    Answer(&'a str),
    /// What goes out beside the answer. It is blocked and redacted, but takes no form.
    Remarks(&'a str),
}

#[derive(Deserialize)]
struct Judgement {
    matches: bool,
}

/// These bind every dispatch of the run's tree. The others are about one request and its answer.
fn binds_every_depth(kind: PolicyType) -> bool {
    matches!(kind, PolicyType::Sequencing | PolicyType::AgentApproval)
}

impl Moment<'_> {
    fn phase(&self) -> RunPhase {
        match self {
            Self::Request(_) => RunPhase::Request,
            Self::Dispatch { .. } => RunPhase::Dispatch,
            Self::Answer(_) | Self::Remarks(_) => RunPhase::Answer,
        }
    }

    fn concerns(&self, kind: PolicyType) -> bool {
        match self {
            Self::Request(_) => true,
            Self::Dispatch { .. } => binds_every_depth(kind) || kind == PolicyType::Playbook,
            Self::Answer(_) => matches!(kind, PolicyType::Playbook | PolicyType::OutputFormatter),
            Self::Remarks(_) => kind == PolicyType::OutputFormatter,
        }
    }
}

impl Supervision<'_> {
    /// The policies that this supervisor must apply, in the order they act.
    pub(super) fn bindings<'r>(&self, rules: &'r crate::policies::RuleBook) -> Vec<&'r Binding> {
        let Some(home) = rules.find(self.team.id) else { return Vec::new() };
        let above = home.parent_id.filter(|_| self.requests.len() > 1).and_then(|id| rules.find(id));
        let above = above.map(|parent| rules.over_runs(parent)).unwrap_or_default();
        let is_applied = |own: &Binding| {
            above.iter().any(|outer| (outer.policy_id, outer.restraint) == (own.policy_id, own.restraint))
        };
        let mut bindings = rules.over_runs(home);
        bindings.retain(|own| binds_every_depth(own.policy.policy_type) || !is_applied(own));
        bindings
    }

    /// `done` stands in for the dispatches that have succeeded here. A model is asked what it has not
    /// judged yet only if `may_ask`; until it has, that is unknown.
    pub(super) async fn consult(
        &self,
        moment: Moment<'_>,
        done: Option<&[String]>,
        may_ask: bool,
    ) -> Flow<Vec<Said>> {
        let rules = self.work.rules().await?;
        let mut bindings = self.bindings(&rules);
        bindings.retain(|binding| moment.concerns(binding.policy.policy_type));
        if bindings.is_empty() {
            return Ok(Vec::new());
        }
        let mut context = self.context(&moment, done);
        if let Some(home) = rules.find(self.team.id) {
            context["supervisor"] = json!({"id": home.id, "name": home.name, "status": home.status, "hierarchy_level": home.hierarchy_level});
        }
        let (draft, mut answer, mut said) =
            (context["answer"].clone(), context["answer"].clone(), Vec::new());
        for binding in bindings {
            let (policy, kind) = (&binding.policy, binding.policy.policy_type);
            // Or a supervisor's model could reword a request past the triggers that bind its child.
            let texts = if binds_every_depth(kind) {
                &self.requests[..]
            } else {
                &self.requests[self.requests.len() - 1..]
            };
            (context["request"]["text"], context["answer"], context["judgements"]) =
                (json!(texts.join("\n\n")), draft.clone(), json!({}));
            for question in policy.questions(&context) {
                let is_due =
                    may_ask && (kind != PolicyType::OutputFormatter || moment.phase() == RunPhase::Answer);
                let judgement = self.judge(&question, is_due).await?;
                let earlier = context["judgements"]
                    .get(&question.description)
                    .is_some_and(|earlier| *earlier != json!(judgement));
                context["judgements"][&question.description] = json!(judgement.filter(|_| !earlier));
            }
            let applies = policy.decide(&context);
            context["answer"] = answer.clone();
            let is_wanted =
                |ruling: &Ruling| !matches!((&moment, ruling), (Moment::Remarks(_), Ruling::Format { .. }));
            let Some(ruling) = policy.ruling(applies, &context).filter(is_wanted) else { continue };
            let enactment = enactment(binding, moment.phase(), applies, &ruling);
            if let (Ruling::Format { text } | Ruling::Redact { text }, false) = (&ruling, enactment.shadow) {
                answer = answer_of(text);
            }
            said.push(Said {
                policy_id: binding.policy_id,
                policy: policy.clone(),
                supervisor_id: binding.supervisor_id,
                ruling,
                is_certain: applies != Truth::Unknown,
                enactment,
            });
        }
        Ok(said)
    }

    fn context(&self, moment: &Moment<'_>, done: Option<&[String]>) -> Value {
        let run = &self.work.journal.run;
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            self.succeeded_anywhere().into_iter().partition(|step| self.is_own(step));
        let here: Vec<&String> =
            done.map_or_else(|| here.iter().map(|step| &step.name).collect(), |done| done.iter().collect());
        let succeeded: Vec<&String> =
            elsewhere.iter().map(|step| &step.name).chain(here.iter().copied()).collect();
        let mut context = json!({
            "request": {"context": self.work.background.whole(), "started_by": run.started_by, "data": run.request.data},
            "run": {"delegates": self.team.eligible, "succeeded": succeeded, "succeeded_here": here, "depth": self.place.depth()},
        });
        if let Some(user) = &run.request.user {
            context["request"]["user"] = json!(user);
        }
        match moment {
            Moment::Request(available) => context["run"]["delegates"] = json!(available),
            Moment::Dispatch { agent, task } => context["dispatch"] = json!({"agent": agent, "task": task}),
            Moment::Answer(text) | Moment::Remarks(text) => context["answer"] = answer_of(text),
        }
        context
    }

    /// `None` where the model has not said, or could not.
    async fn judge(&self, Question { description, text }: &Question, may_ask: bool) -> Flow<Option<bool>> {
        let question = json!({"description": description, "text": text});
        let place = self.place.at(self.work.app.digest_key.digest(&question));
        if !may_ask && self.work.journal.get(&place.at("judge1")).is_none_or(|step| step.status.is_open()) {
            return Ok(None);
        }
        let persona = prompts::as_supervisor(&self.team, [prompts::JUDGE]);
        let mut dialogue = Dialogue::new(self.work, place, "judge", persona, question.to_string());
        dialogue.corrections_left = 0;
        let turn = contained(dialogue.next().await)?.ok();
        Ok(turn.and_then(|turn| turn.reply.json::<Judgement>()).map(|judgement| judgement.matches))
    }
}

fn answer_of(text: &str) -> Value {
    json_in(text).map_or_else(|| json!({"text": text}), |json| json!({"text": text, "json": json}))
}

/// Viewers and subscribers see these, so they quote no request, task or answer.
fn enactment(binding: &Binding, phase: RunPhase, applies: Truth, ruling: &Ruling) -> Enactment {
    let kind = binding.policy.policy_type;
    let what = match ruling {
        Ruling::Allow | Ruling::Instruct { .. } => "It had no objection.".to_owned(),
        Ruling::Block { .. } if phase == RunPhase::Answer => "It withheld the answer.".to_owned(),
        Ruling::Block { .. } => "It turned the request away.".to_owned(),
        Ruling::Route { agents } => format!("It routed the request to {}.", agents.join(", ")),
        Ruling::Fallback { agents } => {
            format!("No route led to an agent, so it fell back on {}.", agents.join(", "))
        }
        Ruling::Stop { .. } => "No route led to an agent.".to_owned(),
        Ruling::Step { step } => format!("It let the step \"{step}\" be taken."),
        Ruling::Refuse { .. } if kind == PolicyType::OutputFormatter => {
            "It sent back an answer that had the wrong form.".to_owned()
        }
        Ruling::Refuse { reason } => reason.clone(),
        Ruling::Approve => "Its rule approved the dispatch.".to_owned(),
        Ruling::RequireApproval { .. } => "It asked for a person's approval.".to_owned(),
        Ruling::Format { .. } => "It formatted the answer.".to_owned(),
        Ruling::Redact { .. } => "It redacted parts of the answer.".to_owned(),
    };
    let doubt = if applies == Truth::Unknown { " Its triggers could not be decided." } else { "" };
    Enactment {
        policy: binding.policy.name.clone(),
        policy_type: kind.into(),
        version: Some(binding.version),
        phase,
        action: ruling.name().to_owned(),
        detail: format!("{what}{doubt}"),
        shadow: binding.restraint.is_some(),
    }
}
