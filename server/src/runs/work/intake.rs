//! Has policies judge a request, and settles which delegates are eligible for it.

use watchbill_entity::{
    Id, JsonText,
    run::{EndReason, Ending},
    run_setup::RunPattern,
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_policy::{PolicyType, Ruling};

use super::{
    rules::{Moment, Said},
    supervision::Supervision,
};
use crate::{
    hosted::{Delegate, DelegateKind},
    runs::{
        flow::{Flow, ending},
        journal::encode,
    },
};

impl Supervision<'_> {
    pub async fn take_in(&mut self, delegates: &[Delegate], faults: Vec<String>) -> Flow<Step> {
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
                    blocked = blocked.or(Some(each.ending(EndReason::IntentBlocked, reply)));
                }
                Ruling::Stop { reply } => {
                    unrouted = unrouted.or(Some(each.ending(EndReason::NoRoute, reply)));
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
}
