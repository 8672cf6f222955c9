//! One supervisor's part in a run, from taking the request in to letting the answer out.

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id, JsonText,
    run::{EndReason, Ending},
    run_setup::{RunPattern, RunSettings},
    run_step::{Enactment, Model as Step, StepKind, StepStatus},
    supervisor::{self, SupervisorStatus},
};
use watchbill_policy::{PolicyType, Ruling};

use super::{
    Answered, Work,
    rules::{Moment, Said},
};
use crate::{
    db,
    hosted::{self, Delegate, DelegateKind, setups},
    runs::{
        flow::{Flow, Place, Stop, ending, is_under},
        journal::{decode, encode},
    },
};

/// A supervisor and its delegates, as they were when it took the request in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Team {
    pub id: Id,
    pub name: String,
    pub description: Option<String>,
    /// The agent that stands for it.
    pub agent: String,
    pub settings: RunSettings,
    pub members: Vec<Member>,
    pub eligible: Vec<String>,
    /// The policies that narrowed that, as they would refuse any other agent.
    pub routed_by: Vec<Enactment>,
    /// What policies want its model to know.
    pub instructions: Vec<String>,
    /// Whether a policy cares in which order agents work.
    pub is_ordered: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub kind: DelegateKind,
    description: Option<String>,
    capabilities: Vec<String>,
    /// The agent that its events belong to, and that one's supervisor.
    pub agent: String,
    pub supervisor_id: Id,
}

impl Team {
    pub fn is_iterative(&self) -> bool {
        self.settings.pattern == RunPattern::Iterative
    }
}

impl Member {
    fn of(Delegate { name, kind, description, agent }: &Delegate) -> Self {
        let (name, description, capabilities) =
            (name.clone(), description.clone(), agent.capabilities.0.clone());
        Self {
            name,
            kind: *kind,
            description,
            capabilities,
            agent: agent.name.clone(),
            supervisor_id: agent.supervisor_id,
        }
    }

    pub fn in_words(&self) -> String {
        let description = self.description.clone().unwrap_or_else(|| format!("The agent {}.", self.name));
        match self.capabilities.as_slice() {
            [] => description,
            all => format!("{description} Capabilities: {}.", all.join(", ")),
        }
    }
}

pub struct Supervision<'a> {
    pub work: &'a Work<'a>,
    pub place: Place,
    pub team: Team,
    /// The run's request, then each task handed down from it. The last is this supervisor's.
    pub requests: Vec<String>,
}

/// Why an answer is sent back.
pub struct Violation {
    pub reason: String,
    /// Whether writing it anew could be enough.
    pub is_of_form: bool,
}

impl Work<'_> {
    pub(super) fn supervise(
        &self,
        place: Place,
        id: Id,
        requests: Vec<String>,
    ) -> BoxFuture<'_, Flow<Answered>> {
        async move {
            let intake = self.journal.get(&place.at("intake"));
            let (team, delegates, faults) = match &intake {
                Some(step) => (decode(step.output.as_ref())?, Vec::new(), Vec::new()),
                None => self.gather(id, requests.len() == 1).await?,
            };
            let mut place = Place { agent: team.agent.clone(), supervisor_id: Some(id), ..place };
            place.agent_path.extend(place.agent_path.is_empty().then(|| team.name.clone()));
            let mut supervision = Supervision { work: self, place, team, requests };
            let intake = match intake {
                Some(step) => step,
                None => supervision.take_in(&delegates, faults).await?,
            };
            intake.ending.map_or(Ok(()), |ending| Err(Stop::Ended(ending.0)))?;
            supervision.carry_out().await
        }
        .boxed()
    }

    async fn gather(&self, id: Id, is_top: bool) -> Flow<(Team, Vec<Delegate>, Vec<String>)> {
        let home: supervisor::Model = db::get(&self.app.db, id).await?;
        let not_set_up = || Stop::ended(EndReason::NotSetUp, format!("{} has no run settings.", home.name));
        let setup = setups::of(&self.app.db, id).await?.ok_or_else(not_set_up)?;
        if !is_top && matches!(home.status, SupervisorStatus::Paused | SupervisorStatus::Terminated) {
            return Err(Stop::ended(EndReason::Denied, format!("{} is {}.", home.name, home.status)));
        }
        let settings = if is_top { self.journal.run.settings.0.clone() } else { setup.settings.0 };
        let (delegates, faults) = hosted::delegates(&self.app.db, &home, &settings).await?;
        let team = Team {
            id,
            agent: db::get::<watchbill_entity::agent::Model>(&self.app.db, setup.agent_id).await?.name,
            name: home.name,
            description: home.description,
            settings,
            members: delegates.iter().map(Member::of).collect(),
            eligible: delegates.iter().map(|delegate| delegate.name.clone()).collect(),
            routed_by: Vec::new(),
            instructions: Vec::new(),
            is_ordered: false,
        };
        Ok((
            team,
            delegates,
            faults.iter().map(|fault| format!("A delegate is left out: {fault}.")).collect(),
        ))
    }
}

fn set_reply(reason: EndReason, said: &Said, reply: &str) -> Ending {
    let message = format!("The policy {}: {}", said.policy.name, said.enactment.detail);
    Ending { reason, message, reply: Some(reply.to_owned()) }
}

impl Supervision<'_> {
    pub fn request(&self) -> &str {
        self.requests.last().map_or("", String::as_str)
    }

    /// Whether it is a dispatch of this supervision, and not of one above or below it.
    pub fn is_own(&self, step: &Step) -> bool {
        step.kind == StepKind::Dispatch
            && step.supervisor_id == self.team.id
            && is_under(&step.key, &self.place.key)
    }

    pub fn succeeded_anywhere(&self) -> Vec<Step> {
        self.work
            .journal
            .select(|step| (step.kind, step.status) == (StepKind::Dispatch, StepStatus::Succeeded))
    }

    async fn take_in(&mut self, delegates: &[Delegate], faults: Vec<String>) -> Flow<Step> {
        let available =
            || delegates.iter().filter(|each| !each.agent.is_held()).map(|each| &*each.name).collect();
        // What can be turned away with no model is, at no cost, and with no model having read it.
        let mut said = self.consult(Moment::Request(available()), None, false).await?;
        let is_sure = |said: &Said| {
            said.is_enforced()
                && !said.policy.is_allow_list()
                && said.is_certain
                && matches!(said.ruling, Ruling::Block { .. })
        };
        if said.iter().any(is_sure) {
            said.retain(is_sure);
        } else {
            said = self.consult(Moment::Request(available()), None, true).await?;
        }
        // The allow-lists of one supervisor add up. Those of several must each be met.
        let allowing: Vec<Id> = said
            .iter()
            .filter(|each| each.is_enforced() && each.policy.is_allow_list() && each.ruling == Ruling::Allow)
            .map(|each| each.supervisor_id)
            .collect();
        said.retain(|each| {
            !(each.policy.is_allow_list()
                && each.ruling != Ruling::Allow
                && allowing.contains(&each.supervisor_id))
        });

        let mut step = self.work.journal.draft(&self.place.at("intake"), StepKind::Intake, &self.team.name);
        let end = self.obey(&said);
        step.enactments.extend(
            said.into_iter()
                .filter(|each| !matches!(each.ruling, Ruling::Instruct { .. }))
                .map(|each| each.enactment),
        );
        step.warnings.extend(faults.into_iter().chain(self.strangers().await?));
        step.status = if end.is_some() { StepStatus::Blocked } else { StepStatus::Succeeded };
        (step.output, step.ending) = (encode(&self.team), end.map(JsonText));
        self.write_sealing(&mut step).await.map(|()| step)
    }

    /// Narrows the team as the policies say, and gives the ending if they leave it no work.
    fn obey(&mut self, said: &[Said]) -> Option<Ending> {
        let (team, mut blocked, mut unrouted) = (&mut self.team, None, None);
        for each in said.iter().filter(|each| each.is_enforced()) {
            team.is_ordered |=
                matches!(each.policy.policy_type, PolicyType::Sequencing | PolicyType::Playbook);
            match &each.ruling {
                Ruling::Block { reply } => {
                    blocked = blocked.or(Some(set_reply(EndReason::IntentBlocked, each, reply)));
                }
                Ruling::Stop { reply } => {
                    unrouted = unrouted.or(Some(set_reply(EndReason::NoRoute, each, reply)));
                }
                Ruling::Route { agents } | Ruling::Fallback { agents } => {
                    team.eligible.retain(|name| agents.contains(name));
                    team.routed_by.push(each.enactment.clone());
                }
                Ruling::Instruct { text } => team.instructions.push(text.clone()),
                _ => {}
            }
        }
        let has_own_tools = !team.settings.tools.is_empty()
            && matches!(team.settings.pattern, RunPattern::Supervisor | RunPattern::Iterative);
        blocked.or(unrouted).or_else(|| match (team.eligible.is_empty(), team.routed_by.is_empty()) {
            (true, false) => {
                Some(ending(EndReason::NoRoute, "Its routing policies have no agent in common."))
            }
            (true, true) if !has_own_tools => Some(ending(
                EndReason::NotSetUp,
                format!("{} has no delegate. Give it a hosted agent.", team.name),
            )),
            _ => None,
        })
    }

    /// A misspelt name would otherwise leave an agent ungoverned in silence.
    async fn strangers(&self) -> Flow<Vec<String>> {
        let (rules, members) = (self.work.rules().await?, &self.team.members);
        let has_children = members.iter().any(|member| member.kind == DelegateKind::Supervisor);
        let mut warnings = Vec::new();
        for binding in self
            .bindings(&rules)
            .into_iter()
            .filter(|each| each.supervisor_id == self.team.id && !has_children)
        {
            let unknown = binding
                .policy
                .agents_named()
                .into_iter()
                .filter(|name| members.iter().all(|member| member.name != **name));
            warnings.extend(unknown.map(|name| {
                format!(
                    "The policy {} names {name}, which is no delegate of {}.",
                    binding.policy.name, self.team.name
                )
            }));
        }
        Ok(warnings)
    }

    async fn write_sealing(&self, step: &mut Step) -> Flow<()> {
        let rules = self.work.rules().await?;
        let is_formatter = |each: &&crate::policies::Binding| {
            each.restraint.is_none() && each.policy.policy_type == PolicyType::OutputFormatter
        };
        let mut entry = self.work.journal.open().await?;
        entry.run.sealed |= self.bindings(&rules).iter().any(is_formatter);
        self.work.journal.write_in(entry, step).await
    }

    /// The answer as it may be given, or why it may not yet.
    pub async fn let_out(&self, place: &Place, draft: &str) -> Flow<Result<String, Violation>> {
        let step = match self.work.journal.get(place) {
            Some(step) => step,
            None => self.judge_answer(place, draft).await?,
        };
        let is_playbook = |each: &Enactment| {
            !each.shadow && each.action == "refuse" && each.policy_type == PolicyType::Playbook.into()
        };
        match (step.ending, step.error) {
            (Some(ending), _) => Err(Stop::Ended(ending.0)),
            (None, Some(reason)) => {
                Ok(Err(Violation { reason, is_of_form: !step.enactments.iter().any(is_playbook) }))
            }
            (None, None) => Ok(Ok(decode(step.output.as_ref())?)),
        }
    }

    async fn judge_answer(&self, place: &Place, draft: &str) -> Flow<Step> {
        let said = self.consult(Moment::Answer(draft), None, true).await?;
        let mut step = self.work.journal.draft(place, StepKind::Answer, &self.team.name);
        (step.status, step.output) = (StepStatus::Succeeded, encode(draft));
        for each in said {
            match &each.ruling {
                _ if !each.is_enforced() => {}
                Ruling::Format { text } | Ruling::Redact { text } => step.output = encode(text),
                Ruling::Refuse { reason } => step.error = Some(reason.clone()),
                Ruling::Block { reply } => {
                    step.ending = Some(JsonText(set_reply(EndReason::OutputBlocked, &each, reply)))
                }
                _ => {}
            }
            step.enactments.push(each.enactment);
            if step.error.is_some() || step.ending.is_some() {
                (step.status, step.output) = (StepStatus::Blocked, None);
                break;
            }
        }
        self.write_sealing(&mut step).await.map(|()| step)
    }
}
