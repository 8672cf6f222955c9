//! Changes the fleet to match a manifest, in one transaction. Whatever the file omits is kept, unless `prune` is
//! set.

use std::collections::{BTreeMap, HashSet};

use async_graphql::{MaybeUndefined, SimpleObject};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Serialize;
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{Lock, Tx},
    error::{Error, Kind, Result},
};
use watchbill_entity::{
    AgentId, AnyId, Id, SupervisorId, TeamId, agent,
    assignment::{AssignmentMode, Selector},
    budget::BudgetTarget,
    supervisor,
    team::{self, TeamRole},
    tool::ToolSettings,
};
use watchbill_fleet::{
    agents::{self, RegisterAgentInput, UpdateAgentInput},
    coverage::{Affected, Coverage},
    supervisors::{self, NewSupervisor, SupervisorChanges, masking},
    teams::{self, CreateTeamInput, UpdateTeamInput},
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
    Agent, Assignment, Budget, Supervisor, Team,
    export::FleetSnapshot,
    extras,
    merge::ManifestMerger,
    read::{self, at},
};

/// What applying a file did, or would do.
#[derive(Serialize, SimpleObject)]
#[graphql(name = "AppliedFleet")]
pub struct Applied {
    /// Whether the fleet differed from the file.
    changed: bool,
    /// The export before and after, as a unified diff.
    diff: String,
    /// What its policies allow but is seldom meant.
    warnings: Vec<String>,
    /// What the server has beyond the file, which `prune` removes.
    extras: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub dry_run: bool,
    pub prune: bool,
}

pub async fn apply(caller: &Caller, source: &str, Options { dry_run, prune }: Options) -> Result<Applied> {
    caller.require(Permission::Administer)?;
    let as_written = read::manifest(source, None)?;
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let fleet = FleetSnapshot::read(&tx).await?;
    let before = fleet.to_yaml(caller.scope)?;
    let export = serde_json::json!(fleet.manifest(caller.scope));
    let mut merge = ManifestMerger::with(&export);
    let merged = read::manifest(source, Some(&mut merge))?;
    let manifest = if prune { as_written } else { merged };
    // Only a scoped caller's changes are checked for lost coverage. An admin of the whole server may lift any
    // restriction.
    let coverage = match caller.scope {
        Some(scope) => Some(Coverage::of(&tx, Affected::Subtree(scope)).await?),
        None => None,
    };

    let mut applier = Applier {
        caller,
        tx: &tx,
        named: HashSet::new(),
        ids: HashSet::new(),
        assignments: Vec::new(),
        warnings: Vec::new(),
    };
    for price in manifest.prices {
        let place = applier.register_name("", "price", &price.model)?;
        applier.ids.insert(prices::set_in(caller, &tx, price).await.map_err(at(&place))?.id.untyped());
    }
    applier.tools(None, manifest.tools).await?;
    applier.policies("", None, manifest.policies).await?;
    for root in manifest.supervisors {
        applier.tree(root).await?;
    }
    // Assignments come last, since one may name a policy or a team from anywhere in the file.
    for (place, supervisor_id, assignment) in std::mem::take(&mut applier.assignments) {
        applier.assignment(supervisor_id, assignment).await.map_err(at(&place))?;
    }

    let extras = extras::find(&FleetSnapshot::read(&tx).await?, &applier.ids, caller.scope);
    for extra in extras.iter().filter(|_| prune) {
        extra.remove(caller, &tx).await?;
    }
    if let Some(coverage) = coverage {
        coverage.check_lifted_rules(caller, &tx).await?;
    }
    let extras = extras.into_iter().map(|extra| extra.description).chain(merge.filled).collect();
    let warnings = applier.warnings;
    let after = FleetSnapshot::read(&tx).await?.to_yaml(caller.scope)?;
    let changed = before != after;
    if changed && !dry_run {
        tx.commit().await?;
    } else {
        drop(tx);
    }
    let diff =
        similar::TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&before, &after);
    let diff = diff.unified_diff().header("fleet", "file").to_string();
    Ok(Applied { changed, diff, warnings, extras })
}

/// The state of one pass over a manifest, which creates or updates each record that it names.
struct Applier<'a> {
    caller: &'a Caller,
    tx: &'a Tx,
    named: HashSet<String>,
    /// The ids of the records that the file names.
    ids: HashSet<AnyId>,
    assignments: Vec<(String, SupervisorId, Assignment)>,
    warnings: Vec<String>,
}

fn value_or_null<T>(value: Option<T>) -> MaybeUndefined<T> {
    value.map_or(MaybeUndefined::Null, MaybeUndefined::Value)
}

impl Applier<'_> {
    /// Registers a name, and returns the item's location for error messages. A name given twice is refused as
    /// ambiguous.
    fn register_name(&mut self, within: &str, kind: &str, name: &str) -> Result<String> {
        let place = format!("{within}{}{kind} `{name}`", if within.is_empty() { "" } else { ", " });
        self.tx.config.limits.name("name", name.to_owned()).map_err(at(&place))?;
        if self.named.insert(place.clone()) {
            Ok(place)
        } else {
            Err(at(&place)(Error::invalid("name", "is given twice")))
        }
    }

    /// Goes depth first, with a list in place of recursion, so that a deep tree cannot overflow the stack.
    async fn tree(&mut self, root: Supervisor) -> Result<()> {
        let mut to_enter = vec![(String::new(), None, root)];
        let mut run_settings = Vec::new();
        while let Some((within, parent_id, mut wanted)) = to_enter.pop() {
            let (children, runs) = (std::mem::take(&mut wanted.supervisors), wanted.runs.take());
            let (id, place) = self.supervisor(&within, parent_id, wanted).await?;
            to_enter.extend(children.into_iter().rev().map(|child| (place.clone(), Some(id), child)));
            run_settings.push((id, place, runs));
        }
        // Run settings come last, since they name agents and child supervisors.
        for (id, place, runs) in run_settings.into_iter().rev() {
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
            let agent_id = self.agent(id, &agent).await.map_err(at(&place))?;
            hosted::host_in(self.caller, self.tx, agent_id, agent.hosted).await.map_err(at(&place))?;
            self.ids.insert(agent_id.untyped());
            self.budgets(&place, BudgetTarget::Agent, agent_id.untyped(), agent.budgets).await?;
        }
        self.policies(&place, Some(id), wanted.policies).await?;
        let placed = |each: Assignment| (format!("{place}, assignment of `{}`", each.policy), id, each);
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

    async fn find_supervisor(
        &self,
        parent_id: Option<SupervisorId>,
        name: &str,
    ) -> Result<Option<supervisor::Model>> {
        let name = self.tx.config.limits.name("name", name.to_owned())?;
        let place = match (parent_id, self.caller.scope) {
            (Some(parent_id), _) => supervisor::Column::ParentId.eq(parent_id),
            // A scoped caller's file starts at the supervisor that is the root of their scope.
            (None, Some(scope)) => supervisor::Column::Id.eq(scope),
            (None, None) => supervisor::Column::ParentId.is_null(),
        };
        Ok(supervisors::existing()
            .filter(place)
            .filter(supervisor::Column::Name.eq(name))
            .one(self.tx)
            .await?)
    }

    async fn upsert_supervisor(
        &self,
        parent_id: Option<SupervisorId>,
        wanted: &Supervisor,
    ) -> Result<SupervisorId> {
        let Self { caller, tx, .. } = *self;
        let description = wanted.description.clone();
        let config = Value::Object(wanted.config.clone());
        let supervisor = match self.find_supervisor(parent_id, &wanted.name).await? {
            None => {
                let new = NewSupervisor { name: wanted.name.clone(), description, config, parent_id };
                supervisors::create_in(caller, tx, new).await?
            }
            Some(known)
                if known.description == description
                    && *known.config == supervisors::check_config(config.clone())? =>
            {
                known
            }
            Some(known) => {
                let changes = SupervisorChanges {
                    description: value_or_null(description),
                    config: Some(config),
                    ..Default::default()
                };
                supervisors::update_in(caller, tx, known.id, changes).await?
            }
        };
        if *supervisor.masking != wanted.masking {
            masking::set_in(caller, tx, supervisor.id, wanted.masking.clone()).await?;
        }
        Ok(supervisor.id)
    }

    async fn find_team(&self, supervisor_id: SupervisorId, name: &str) -> Result<Option<team::Model>> {
        let name = self.tx.config.limits.name("team", name.to_owned())?;
        let teams = team::Entity::find().filter(team::Column::SupervisorId.eq(supervisor_id));
        Ok(teams.filter(team::Column::Name.eq(name)).one(self.tx).await?)
    }

    async fn team_id(&self, supervisor_id: SupervisorId, name: Option<&str>) -> Result<Option<TeamId>> {
        let Some(name) = name else { return Ok(None) };
        let missing = || Error::invalid("team", format!("`{name}` is not a team of that supervisor"));
        Ok(Some(self.find_team(supervisor_id, name).await?.ok_or_else(missing)?.id))
    }

    async fn team(&self, supervisor_id: SupervisorId, wanted: &Team) -> Result<TeamId> {
        let Team { name, description, objective, config, .. } = wanted.clone();
        let config = Value::Object(config);
        let team = match self.find_team(supervisor_id, &name).await? {
            None => {
                let new =
                    CreateTeamInput { name, description, objective, config: Some(config), agent_ids: None };
                teams::create_in(self.caller, self.tx, supervisor_id, new).await?
            }
            Some(known)
                if (&known.description, &known.objective, &*known.config)
                    == (&description, &objective, &config) =>
            {
                known
            }
            Some(known) => {
                let description = value_or_null(description);
                let objective = value_or_null(objective);
                teams::update_in(
                    self.tx,
                    known,
                    UpdateTeamInput { name: None, description, objective, config: Some(config) },
                )
                .await?
            }
        };
        Ok(team.id)
    }

    async fn agent(&self, supervisor_id: SupervisorId, wanted: &Agent) -> Result<AgentId> {
        let Self { caller, tx, .. } = *self;
        let Agent { name, description, team, role, labels, capabilities, capacity, cost_tier, .. } =
            wanted.clone();
        if role.is_some() && team.is_none() {
            return Err(Error::invalid("role", "needs a `team`"));
        }
        let membership = self
            .team_id(supervisor_id, team.as_deref())
            .await?
            .map(|id| (id, role.unwrap_or(TeamRole::Member)));
        let known = match agents::named(tx, &name).await {
            Ok(known) => caller.fetch::<agent::Model>(tx, known.id).await?,
            Err(error) if error.kind == Kind::NotFound => {
                let labels = Some(labels.clone());
                let capabilities = Some(capabilities.clone());
                let description = description.clone();
                let supervisor_id = Some(supervisor_id);
                agents::register_in(
                    caller,
                    tx,
                    RegisterAgentInput {
                        name,
                        description,
                        supervisor_id,
                        labels,
                        capabilities,
                        capacity,
                        cost_tier: Some(cost_tier),
                    },
                )
                .await?
            }
            Err(error) => return Err(error),
        };
        let capacity = capacity.unwrap_or(agents::DEFAULT_CAPACITY);
        let is_same = (
            known.supervisor_id,
            &known.description,
            &*known.labels,
            &*known.capabilities,
            known.capacity,
            known.cost_tier,
        ) == (supervisor_id, &description, &labels, &capabilities, capacity, cost_tier);
        let id = known.id;
        if known.team_id.zip(known.team_role) != membership {
            teams::set_membership(caller, tx, known, membership).await?;
        }
        if !is_same {
            let description = value_or_null(description);
            let supervisor_id = Some(supervisor_id);
            let changes = UpdateAgentInput {
                description,
                supervisor_id,
                labels: Some(labels),
                capabilities: Some(capabilities),
                capacity: Some(capacity),
                cost_tier: Some(cost_tier),
            };
            agents::update_in(caller, tx, id, changes).await?;
        }
        Ok(id)
    }

    async fn budgets(
        &mut self,
        within: &str,
        target_type: BudgetTarget,
        target_id: AnyId,
        wanted: Vec<Budget>,
    ) -> Result<()> {
        for Budget { measure, period, limit } in wanted {
            let place = self.register_name(within, "budget", &format!("{measure} per {period}"))?;
            let input = BudgetInput {
                target_type,
                target_id,
                measure,
                period,
                limit: limit.as_f64().unwrap_or_default(),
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
        if !self.named.insert(format!("{supervisor_id} {policy_id} {selector:?}")) {
            return Err(Error::invalid("policy", "is assigned twice to the same agents"));
        }
        let mode = wanted.mode.unwrap_or(AssignmentMode::Enforce);
        let priority = wanted.priority;
        let known = assignments::find_same(self.tx, policy_id, supervisor_id, &selector).await?;
        // An assigned policy counts as named, so that it is not pruned when another file defines it.
        self.ids.insert(policy_id.untyped());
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
