//! Evaluates the policies that govern runs. The policies currently in force are always used, and their rulings are
//! journalled.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use watchbill_entity::{
    PolicyId, SupervisorId,
    run::{EndReason, Ending},
    run_step::{Enactment, RunPhase},
};
use watchbill_policy::{ModelQuestion, Policy, PolicyType, RunDecision, Truth, parse_json_reply};
use watchbill_supervision::policies::Binding;

use super::{dialogue::Dialogue, prompts, supervision::Supervision};
use crate::flow::{Flow, catch_non_fatal};

/// One policy's ruling, with the details needed to enforce and record it.
pub struct PolicyOutput {
    pub policy_id: PolicyId,
    pub policy: Arc<Policy>,
    /// The supervisor that the policy is assigned to.
    pub supervisor_id: SupervisorId,
    pub run_decision: RunDecision,
    /// False if the policy's triggers evaluated to unknown.
    pub is_certain: bool,
    pub enactment: Enactment,
}

impl PolicyOutput {
    pub fn is_enforced(&self) -> bool {
        !self.enactment.shadow
    }

    /// The ending that this policy gives the work, with the policy's fixed reply as the answer.
    pub fn ending(&self, reason: EndReason, reply: &str) -> Ending {
        let message = format!("The policy {}: {}", self.policy.name, self.enactment.detail);
        Ending { reason, message, reply: Some(reply.to_owned()) }
    }
}

/// The point in a run at which policies are evaluated.
pub enum PolicyStage<'a> {
    /// Carries the delegates that are available for routing.
    Request(Vec<&'a str>),
    Dispatch {
        agent: &'a str,
        task: &'a str,
    },
    Answer(&'a str),
    /// Text that is returned alongside the answer. Policies may block or redact it, but do not format it.
    Remarks(&'a str),
}

#[derive(Deserialize)]
struct Judgement {
    matches: bool,
}

/// Whether a policy type applies to dispatches at every depth of a run. The other types apply to one request and its
/// answer.
fn binds_every_depth(kind: PolicyType) -> bool {
    matches!(kind, PolicyType::Sequencing | PolicyType::AgentApproval)
}

impl PolicyStage<'_> {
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
    /// The policies that this supervisor must apply, in evaluation order. Those that the delegating parent already
    /// applies are left out, unless they apply at every depth.
    pub(super) fn bindings<'r>(
        &self,
        rules: &'r watchbill_supervision::policies::RuleBook,
    ) -> Vec<&'r Binding> {
        let Some(home) = rules.find(self.team.id) else { return Vec::new() };
        let above = home.parent_id.filter(|_| self.requests.len() > 1).and_then(|id| rules.find(id));
        let above = above.map(|parent| rules.over_runs(parent)).unwrap_or_default();
        let is_applied = |own: &Binding| {
            above.iter().any(|outer| (outer.policy_id, outer.suppression) == (own.policy_id, own.suppression))
        };
        let mut bindings = rules.over_runs(home);
        bindings.retain(|own| binds_every_depth(own.policy.policy_type) || !is_applied(own));
        bindings
    }

    /// Evaluates the policies for `stage`. `done`, if given, replaces the list of this supervisor's successful
    /// dispatches. A condition that needs a model's judgement is unknown unless the journal has that judgement or
    /// `may_ask` allows a call.
    pub(super) async fn evaluate_policies(
        &self,
        stage: PolicyStage<'_>,
        done: Option<&[String]>,
        may_ask: bool,
    ) -> Flow<Vec<PolicyOutput>> {
        let rules = self.work.rules().await?;
        let mut bindings = self.bindings(&rules);
        bindings.retain(|binding| stage.concerns(binding.policy.policy_type));
        if bindings.is_empty() {
            return Ok(Vec::new());
        }
        let mut context = self.context(&stage, done);
        if let Some(home) = rules.find(self.team.id) {
            context["supervisor"] = json!({"id": home.id, "name": home.name, "status": home.status, "hierarchy_level": home.hierarchy_level});
        }
        let draft = context["answer"].clone();
        let mut answer = context["answer"].clone();
        let mut policy_output = Vec::new();
        for binding in bindings {
            let policy = &binding.policy;
            let kind = binding.policy.policy_type;
            // Policies that apply at every depth see every enclosing request, or a supervisor's model could reword a
            // request to evade the triggers that bind its child.
            let texts = if binds_every_depth(kind) {
                &self.requests[..]
            } else {
                &self.requests[self.requests.len() - 1..]
            };
            context["request"]["text"] = json!(texts.join("\n\n"));
            context["answer"] = draft.clone();
            context["judgements"] = json!({});
            for question in policy.questions(&context) {
                let is_due =
                    may_ask && (kind != PolicyType::OutputFormatter || stage.phase() == RunPhase::Answer);
                let judgement = self.judge(&question, is_due).await?;
                let earlier = context["judgements"]
                    .get(&question.description)
                    .is_some_and(|earlier| *earlier != json!(judgement));
                context["judgements"][&question.description] = json!(judgement.filter(|_| !earlier));
            }
            let applies = policy.decide(&context);
            context["answer"] = answer.clone();
            let is_wanted = |run_decision: &RunDecision| {
                !matches!((&stage, run_decision), (PolicyStage::Remarks(_), RunDecision::Format { .. }))
            };
            let Some(run_decision) = policy.run_decision(applies, &context).filter(is_wanted) else {
                continue;
            };
            let enactment = enactment(binding, stage.phase(), applies, &run_decision);
            if let (RunDecision::Format { text } | RunDecision::Redact { text }, false) =
                (&run_decision, enactment.shadow)
            {
                answer = answer_of(text);
            }
            policy_output.push(PolicyOutput {
                policy_id: binding.policy_id,
                policy: policy.clone(),
                supervisor_id: binding.supervisor_id,
                run_decision,
                is_certain: applies != Truth::Unknown,
                enactment,
            });
        }
        Ok(policy_output)
    }

    fn context(&self, stage: &PolicyStage<'_>, done: Option<&[String]>) -> Value {
        let run = &self.work.journal.run;
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            self.all_succeeded_dispatches().into_iter().partition(|step| self.is_own_dispatch(step));
        let here: Vec<&String> =
            done.map_or_else(|| here.iter().map(|step| &step.name).collect(), |done| done.iter().collect());
        let succeeded: Vec<&String> =
            elsewhere.iter().map(|step| &step.name).chain(here.iter().copied()).collect();
        let mut context = json!({
            "request": {"context": self.work.background.render(), "started_by": run.started_by, "data": run.request.data},
            "run": {"delegates": self.team.eligible, "succeeded": succeeded, "succeeded_here": here, "depth": self.place.depth()},
        });
        if let Some(user) = &run.request.user {
            context["request"]["user"] = json!(user);
        }
        match stage {
            PolicyStage::Request(available) => context["run"]["delegates"] = json!(available),
            PolicyStage::Dispatch { agent, task } => {
                context["dispatch"] = json!({"agent": agent, "task": task})
            }
            PolicyStage::Answer(text) | PolicyStage::Remarks(text) => context["answer"] = answer_of(text),
        }
        context
    }

    /// Asks the model whether a text fits a description. Returns `None` if it has not been asked or gave no usable
    /// answer.
    async fn judge(
        &self,
        ModelQuestion { description, text }: &ModelQuestion,
        may_ask: bool,
    ) -> Flow<Option<bool>> {
        let question = json!({"description": description, "text": text});
        let place = self.place.at(self.work.app.digest_key.digest(&question));
        if !may_ask && self.work.journal.get(&place.at("judge1")).is_none_or(|step| step.status.is_open()) {
            return Ok(None);
        }
        let persona = prompts::as_supervisor(&self.team, [prompts::JUDGE]);
        let mut dialogue = Dialogue::new(self.work, place, "judge", persona, question.to_string());
        dialogue.corrections_left = 0;
        let turn = catch_non_fatal(dialogue.next().await)?.ok();
        Ok(turn.and_then(|turn| turn.reply.json::<Judgement>()).map(|judgement| judgement.matches))
    }
}

fn answer_of(text: &str) -> Value {
    parse_json_reply(text).map_or_else(|| json!({"text": text}), |json| json!({"text": text, "json": json}))
}

/// Builds the record of what a policy did. Viewers and subscribers see it, so it quotes no request, task or answer.
fn enactment(binding: &Binding, phase: RunPhase, applies: Truth, run_decision: &RunDecision) -> Enactment {
    let kind = binding.policy.policy_type;
    let what = match run_decision {
        RunDecision::Allow | RunDecision::Instruct { .. } => "It had no objection.".to_owned(),
        RunDecision::Block { .. } if phase == RunPhase::Answer => "It withheld the answer.".to_owned(),
        RunDecision::Block { .. } => "It turned the request away.".to_owned(),
        RunDecision::Route { agents } => format!("It routed the request to {}.", agents.join(", ")),
        RunDecision::Fallback { agents } => {
            format!("No route led to an agent, so it fell back on {}.", agents.join(", "))
        }
        RunDecision::Stop { .. } => "No route led to an agent.".to_owned(),
        RunDecision::Step { step } => format!("It let the step \"{step}\" be taken."),
        RunDecision::Refuse { .. } if kind == PolicyType::OutputFormatter => {
            "It sent back an answer that had the wrong form.".to_owned()
        }
        RunDecision::Refuse { reason } => reason.clone(),
        RunDecision::Approve => "Its rule approved the dispatch.".to_owned(),
        RunDecision::RequireApproval { .. } => "It asked for a person's approval.".to_owned(),
        RunDecision::Format { .. } => "It formatted the answer.".to_owned(),
        RunDecision::Redact { .. } => "It redacted parts of the answer.".to_owned(),
    };
    let doubt = if applies == Truth::Unknown { " Its triggers could not be decided." } else { "" };
    Enactment {
        policy: binding.policy.name.clone(),
        policy_type: kind.into(),
        version: Some(binding.version),
        phase,
        action: run_decision.name().to_owned(),
        detail: format!("{what}{doubt}"),
        shadow: binding.suppression.is_some(),
    }
}
