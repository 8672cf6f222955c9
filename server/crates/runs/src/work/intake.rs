//! Evaluates policies against a request, and determines which delegates are eligible for it.

use watchbill_entity::{
    JsonText, SupervisorId,
    run::{EndReason, Ending},
    run_setup::RunPattern,
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_policy::{PolicyType, RunDecision};

use super::{
    rules::{PolicyOutput, PolicyStage},
    supervision::Supervision,
};
use crate::{
    flow::{Flow, ending},
    hosted::{Delegate, DelegateKind},
    journal::encode,
};

impl Supervision<'_> {
    pub async fn run_intake(&mut self, delegates: &[Delegate], faults: Vec<String>) -> Flow<Step> {
        let available =
            || delegates.iter().filter(|each| !each.agent.is_held()).map(|each| &*each.name).collect();
        // Evaluate without a model first, so that a request that is certain to be blocked costs nothing and is never
        // read by a model.
        let mut policy_output =
            self.evaluate_policies(PolicyStage::Request(available()), None, false).await?;
        let is_sure = |policy_output: &PolicyOutput| {
            policy_output.is_enforced()
                && !policy_output.policy.is_allow_list()
                && policy_output.is_certain
                && matches!(policy_output.run_decision, RunDecision::Block { .. })
        };
        if policy_output.iter().any(is_sure) {
            policy_output.retain(is_sure);
        } else {
            policy_output = self.evaluate_policies(PolicyStage::Request(available()), None, true).await?;
        }
        // A request must match one allow-list of each supervisor that has any: lists of one supervisor are ORed, and
        // supervisors are ANDed.
        let allowing: Vec<SupervisorId> = policy_output
            .iter()
            .filter(|each| {
                each.is_enforced() && each.policy.is_allow_list() && each.run_decision == RunDecision::Allow
            })
            .map(|each| each.supervisor_id)
            .collect();
        policy_output.retain(|each| {
            !(each.policy.is_allow_list()
                && each.run_decision != RunDecision::Allow
                && allowing.contains(&each.supervisor_id))
        });

        let mut step = self.work.journal.draft(&self.place.at("intake"), StepKind::Intake, &self.team.name);
        let end = self.apply_rulings(&policy_output);
        step.enactments.extend(
            policy_output
                .into_iter()
                .filter(|each| !matches!(each.run_decision, RunDecision::Instruct { .. }))
                .map(|each| each.enactment),
        );
        step.warnings.extend(faults.into_iter().chain(self.unknown_agent_warnings().await?));
        step.status = if end.is_some() { StepStatus::Blocked } else { StepStatus::Succeeded };
        step.output = encode(&self.team);
        step.ending = end.map(JsonText);
        self.stage_and_update_seal(&mut step).await.map(|()| step)
    }

    /// Narrows the team as the enforced policies require. Returns an ending if they block the request or leave
    /// nobody to work on it.
    fn apply_rulings(&mut self, policy_output: &[PolicyOutput]) -> Option<Ending> {
        let team = &mut self.team;
        let mut blocked = None;
        let mut unrouted = None;
        for each in policy_output.iter().filter(|each| each.is_enforced()) {
            team.is_ordered |=
                matches!(each.policy.policy_type, PolicyType::Sequencing | PolicyType::Playbook);
            match &each.run_decision {
                RunDecision::Block { reply } => {
                    blocked = blocked.or(Some(each.ending(EndReason::IntentBlocked, reply)));
                }
                RunDecision::Stop { reply } => {
                    unrouted = unrouted.or(Some(each.ending(EndReason::NoRoute, reply)));
                }
                RunDecision::Route { agents } | RunDecision::Fallback { agents } => {
                    team.eligible.retain(|name| agents.contains(name));
                    team.routed_by.push(each.enactment.clone());
                }
                RunDecision::Instruct { text } => team.instructions.push(text.clone()),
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

    /// Warns of agent names in policies that match no delegate. A misspelt name would otherwise silently leave an
    /// agent ungoverned.
    async fn unknown_agent_warnings(&self) -> Flow<Vec<String>> {
        let rules = self.work.rules().await?;
        let members = &self.team.members;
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
