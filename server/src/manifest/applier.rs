//! Goes through a manifest in the order that its references need, and gives each fault its place in the file.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem::take,
};

use serde_json::Value;
use watchbill_base::{
    auth::Caller,
    db::Tx,
    error::{Error, Result},
};
use watchbill_entity::{
    AnyId, Id, SupervisorId,
    assignment::{AssignmentMode, Selector},
    budget::BudgetTarget,
    tool::ToolSettings,
};
use watchbill_runs::{hosted, toolbox};
use watchbill_supervision::{
    budgets::{self, BudgetInput, prices},
    policies::{
        self,
        assignments::{self, AssignPolicyInput},
    },
};

use super::{
    Assignment, Budget, Manifest, Supervisor,
    read::{self, at, in_document},
};

/// The state of one pass over a manifest, which creates or updates each record that it names.
pub(super) struct Applier<'a> {
    pub caller: &'a Caller,
    pub tx: &'a Tx,
    /// The index of the YAML document at hand.
    document: usize,
    /// What the file has named so far, each with the index of its document.
    named: HashMap<String, usize>,
    /// The ids of the records that the file names.
    pub ids: HashSet<AnyId>,
    assignments: Vec<(usize, String, SupervisorId, Assignment)>,
    pub warnings: Vec<String>,
    /// The policies that the file assigns, and does not define.
    pub only_assigned: Vec<String>,
}

impl<'a> Applier<'a> {
    pub async fn run(caller: &'a Caller, tx: &'a Tx, mut manifests: Vec<Manifest>) -> Result<Self> {
        let mut applier = Applier {
            caller,
            tx,
            document: 0,
            named: HashMap::new(),
            ids: HashSet::new(),
            assignments: Vec::new(),
            warnings: Vec::new(),
            only_assigned: Vec::new(),
        };
        for (index, manifest) in manifests.iter_mut().enumerate() {
            applier.document = index;
            applier.server_wide(manifest).await.map_err(in_document(index))?;
        }
        for (index, manifest) in manifests.into_iter().enumerate() {
            applier.document = index;
            for root in manifest.supervisors {
                applier.tree(root).await.map_err(in_document(index))?;
            }
        }
        // Assignments come last, since one may name a policy or a team from anywhere in the file.
        for (index, place, supervisor_id, assignment) in take(&mut applier.assignments) {
            applier.document = index;
            applier
                .assignment(supervisor_id, assignment)
                .await
                .map_err(at(&place))
                .map_err(in_document(index))?;
        }
        Ok(applier)
    }

    async fn server_wide(&mut self, manifest: &mut Manifest) -> Result<()> {
        for price in take(&mut manifest.prices) {
            let place = self.register_name("", "price", &price.model)?;
            self.ids
                .insert(prices::set_in(self.caller, self.tx, price).await.map_err(at(&place))?.id.untyped());
        }
        self.tools(None, take(&mut manifest.tools)).await?;
        self.policies("", None, take(&mut manifest.policies)).await
    }

    /// Only a warning, since the model may be added after the file is applied.
    async fn warn_of_unknown_model(&mut self, place: &str, model: Option<&String>) -> Result<()> {
        if let Some(model) = model
            && !watchbill_llm::catalog::exists(self.tx, model).await?
        {
            self.warnings
                .push(format!("{place}: no model is named `{model}`, so its runs will fail until one is"));
        }
        Ok(())
    }

    /// Registers a name, and returns the item's location for error messages. A name given twice is refused as
    /// ambiguous.
    fn register_name(&mut self, within: &str, kind: &str, name: &str) -> Result<String> {
        let place = format!("{within}{}{kind} `{name}`", if within.is_empty() { "" } else { ", " });
        self.tx.config.limits.name("name", name.to_owned()).map_err(at(&place))?;
        match self.named.insert(place.clone(), self.document) {
            None => Ok(place),
            Some(first) => Err(in_document(first)(Error::invalid("name", "is given twice").at(&place))),
        }
    }

    /// Goes depth first, with a list in place of recursion, so that a deep tree cannot overflow the stack.
    async fn tree(&mut self, root: Supervisor) -> Result<()> {
        let mut to_enter = vec![(String::new(), None, root)];
        let mut run_settings = Vec::new();
        while let Some((within, parent_id, mut wanted)) = to_enter.pop() {
            let (children, runs) = (take(&mut wanted.supervisors), wanted.runs.take());
            let (id, place) = self.supervisor(&within, parent_id, wanted).await?;
            to_enter.extend(children.into_iter().rev().map(|child| (place.clone(), Some(id), child)));
            run_settings.push((id, place, runs));
        }
        // Run settings come last, since they name agents and child supervisors.
        for (id, place, runs) in run_settings.into_iter().rev() {
            self.warn_of_unknown_model(&place, runs.as_ref().and_then(|runs| runs.model.as_ref())).await?;
            hosted::setups::set_in(self.caller, self.tx, id, runs).await.map_err(at(&place))?;
        }
        Ok(())
    }

    /// Returns its id, and its place in the file.
    async fn supervisor(
        &mut self,
        within: &str,
        parent_id: Option<SupervisorId>,
        wanted: Supervisor,
    ) -> Result<(SupervisorId, String)> {
        let place = self.register_name(within, "supervisor", &wanted.name)?;
        let id = self.upsert_supervisor(parent_id, &wanted).await.map_err(at(&place))?;
        self.ids.insert(id.untyped());
        self.budgets(&place, BudgetTarget::Supervisor, id.untyped(), wanted.budgets).await?;
        self.tools(Some(id), wanted.tools).await?;
        watchbill_planning::cycle::schedule::set_in(self.caller, self.tx, id, wanted.cycle)
            .await
            .map_err(at(&place))?;
        for team in wanted.teams {
            let place = self.register_name(&place, "team", &team.name)?;
            let team_id = self.team(id, &team).await.map_err(at(&place))?;
            self.ids.insert(team_id.untyped());
            self.budgets(&place, BudgetTarget::Team, team_id.untyped(), team.budgets).await?;
        }
        for agent in wanted.agents {
            let place = self.register_name("", "agent", &agent.name)?;
            if watchbill_fleet::agents::named(self.tx, &agent.name)
                .await
                .is_ok_and(|known| known.retired_at.is_some())
            {
                self.warnings.push(format!(
                    "{place}: it is retired, and is left as it is; restore it, or take it out of the file"
                ));
                continue;
            }
            let agent_id = self.agent(id, &agent).await.map_err(at(&place))?;
            self.warn_of_unknown_model(&place, agent.hosted.as_ref().and_then(|it| it.model.as_ref()))
                .await?;
            hosted::host_in(self.caller, self.tx, agent_id, agent.hosted).await.map_err(at(&place))?;
            self.ids.insert(agent_id.untyped());
            self.budgets(&place, BudgetTarget::Agent, agent_id.untyped(), agent.budgets).await?;
        }
        self.policies(&place, Some(id), wanted.policies).await?;
        let index = self.document;
        let placed =
            |each: Assignment| (index, format!("{place}, assignment of `{}`", each.policy), id, each);
        self.assignments.extend(wanted.assignments.into_iter().map(placed));
        Ok((id, place))
    }

    async fn tools(
        &mut self,
        owner: Option<SupervisorId>,
        wanted: BTreeMap<String, ToolSettings>,
    ) -> Result<()> {
        for (name, settings) in wanted {
            let place = self.register_name("", "tool", &name)?;
            let tool = toolbox::catalog::save_in(self.caller, self.tx, name, owner, settings).await;
            self.ids.insert(tool.map_err(at(&place))?.id.untyped());
        }
        Ok(())
    }

    async fn budgets(
        &mut self,
        within: &str,
        target_type: BudgetTarget,
        target_id: AnyId,
        wanted: Vec<Budget>,
    ) -> Result<()> {
        for Budget { measure, period, limit, each, warn_at_percent } in wanted {
            let for_each = each.map(|each| format!(" for each {each}")).unwrap_or_default();
            let place = self.register_name(within, "budget", &format!("{measure} per {period}{for_each}"))?;
            let input = BudgetInput {
                target_type,
                target_id,
                measure,
                period,
                limit: limit.as_f64().unwrap_or_default(),
                each,
                warn_at_percent,
            };
            self.ids
                .insert(budgets::set_in(self.caller, self.tx, input).await.map_err(at(&place))?.id.untyped());
        }
        Ok(())
    }

    async fn policies(
        &mut self,
        within: &str,
        owner: Option<SupervisorId>,
        wanted: Vec<Value>,
    ) -> Result<()> {
        for (index, entry) in wanted.into_iter().enumerate() {
            let unnamed =
                format!("{within}{}policy {}", if within.is_empty() { "" } else { ", " }, index + 1);
            let wanted = read::policy(&self.tx.config.limits, entry).map_err(at(&unnamed))?;
            let place = self.register_name("", "policy", &wanted.draft.policy.name)?;
            self.warnings.extend(
                wanted.draft.policy.warnings().iter().map(|warning| format!("{place}: {}", warning.message)),
            );
            self.policy(owner, wanted).await.map_err(at(&place))?;
        }
        Ok(())
    }

    async fn policy(&mut self, owner: Option<SupervisorId>, wanted: read::WantedPolicy) -> Result<()> {
        let Self { caller, tx, .. } = *self;
        let active = wanted.active;
        let known = policies::named(tx, &wanted.draft.policy.name).await?;
        if let Some(known) = known.as_ref().filter(|known| active && !known.is_active) {
            self.warnings
                .push(format!("policy `{}`: it was retired, and this switches it on again", known.name));
        }
        let id = match known.filter(|known| {
            wanted.matches_stored(known) && owner.is_none_or(|_| known.supervisor_id == owner)
        }) {
            Some(known) => known.id,
            None => policies::save_in(caller, tx, wanted.draft, owner).await?.id,
        };
        self.ids.insert(id.untyped());
        policies::set_active_in(caller, tx, id, active).await.map(drop)
    }

    async fn assignment(&mut self, supervisor_id: SupervisorId, wanted: Assignment) -> Result<()> {
        let name = self.tx.config.limits.name("policy", wanted.policy)?;
        let missing = || Error::invalid("policy", "is neither in the file nor on the server");
        let policy_id = policies::named(self.tx, &name).await?.ok_or_else(missing)?.id;
        let mut home = supervisor_id;
        for name in &wanted.team_under {
            let missing =
                || Error::invalid("team_under", format!("names `{name}`, which is no supervisor there"));
            home = self.find_supervisor(Some(home), name).await?.ok_or_else(missing)?.id;
        }
        let selector =
            Selector { team_id: self.team_id(home, wanted.team.as_deref()).await?, labels: wanted.labels };
        if self.named.insert(format!("{supervisor_id} {policy_id} {selector:?}"), self.document).is_some() {
            return Err(Error::invalid("policy", "is assigned twice to the same agents"));
        }
        let mode = wanted.mode.unwrap_or(AssignmentMode::Enforce);
        let priority = wanted.priority;
        let known = assignments::find_same(self.tx, policy_id, supervisor_id, &selector).await?;
        // An assigned policy counts as named, so that it is not pruned when another file defines it.
        if self.ids.insert(policy_id.untyped()) {
            self.only_assigned.push(name);
        }
        self.ids.extend(
            selector
                .team_id
                .map(Id::untyped)
                .into_iter()
                .chain(known.as_ref().map(|known| known.id.untyped())),
        );
        if known.is_none_or(|known| (known.mode, known.priority) != (mode, priority)) {
            let Selector { team_id, labels } = selector;
            let input = AssignPolicyInput {
                policy_id,
                priority: Some(priority),
                mode: Some(mode),
                team_id,
                labels: Some(labels),
            };
            self.ids.insert(
                assignments::assign_in(self.caller, self.tx, supervisor_id, input).await?.id.untyped(),
            );
        }
        Ok(())
    }
}
