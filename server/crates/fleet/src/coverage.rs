//! Works out which rules bind which agents. A fleet change that frees an agent from a policy, budget, halt or mask
//! lifts that rule for the agent, and so needs the same authority as removing the rule.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use serde_json::{Value, json};
use watchbill_base::{
    api::grouped,
    auth::{Caller, Permission, Subtree},
    config::Config,
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    AgentId, AnyId, BudgetId, HaltId, Id, PolicyId, SupervisorId, TeamId, agent,
    assignment::{self, AssignmentMode},
    budget, halt, policy,
    supervisor::{self, SupervisorStatus},
    team,
};
use watchbill_policy::{Masking, Policy, PolicyType};

use super::supervisors;

const MAX_RULES_LISTED: usize = 10;

/// The part of the fleet that a change may move or relabel.
#[derive(Clone)]
pub enum Affected {
    Agents(Vec<AgentId>),
    Team(TeamId),
    Subtree(SupervisorId),
}

/// A snapshot of the rules that bind the affected agents, taken before a change for comparison after it.
#[derive(Clone)]
pub struct Coverage {
    affected: Affected,
    agents: Vec<agent::Model>,
    supervisors: HashMap<SupervisorId, supervisor::Model>,
    teams: HashMap<TeamId, team::Model>,
    /// The enforced assignments, by supervisor id.
    assignments: HashMap<SupervisorId, Vec<assignment::Model>>,
    policies: HashMap<PolicyId, policy::Model>,
    /// The budgets, by target id.
    budgets: HashMap<AnyId, Vec<budget::Model>>,
    halts: Vec<halt::Model>,
    currency: String,
}

/// Something that rules bind: an agent, or a supervisor, which stands for its runs and its future agents.
#[derive(Clone, Copy)]
struct Subject<'a> {
    supervisor: &'a supervisor::Model,
    agent: Option<&'a agent::Model>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule<'a> {
    /// Identified by the policy rather than the assignment, since any assignment of the same policy keeps the rule
    /// in force.
    Policy(PolicyId),
    /// A guard that still binds, but whose condition reads something that has changed.
    Condition(PolicyId),
    Budget(AnyId, BudgetId),
    Halt(HaltId),
    Mask(&'a str),
}

/// The scope of whoever set a rule; `None` is the whole server.
type Authority = Option<SupervisorId>;

impl Coverage {
    pub async fn of(tx: &Tx, affected: Affected) -> Result<Self> {
        Self::read(tx, &tx.config, affected).await
    }

    async fn read(db: &impl ConnectionTrait, config: &Config, affected: Affected) -> Result<Self> {
        use agent::Column::{SupervisorId, TeamId};
        let all = agent::Entity::find();
        let agents = match &affected {
            Affected::Agents(ids) => db::find_in(db, all, agent::Column::Id, ids).await?,
            Affected::Team(id) => all.filter(TeamId.eq(*id)).all(db).await?,
            Affected::Subtree(id) => all.filter(Subtree(Some(*id)).holds(SupervisorId)).all(db).await?,
        };
        let enforced = assignment::Entity::find()
            .filter(assignment::Column::UntilRevision.is_null())
            .filter(assignment::Column::Mode.eq(AssignmentMode::Enforce));
        let active = policy::Entity::find().filter(policy::Column::IsActive.eq(true));
        Ok(Self {
            affected,
            agents,
            currency: config.prices.currency.clone(),
            supervisors: supervisors::existing().all(db).await?.into_iter().map(|it| (it.id, it)).collect(),
            teams: team::Entity::find().all(db).await?.into_iter().map(|it| (it.id, it)).collect(),
            assignments: grouped(enforced.all(db).await?, |it| it.supervisor_id),
            policies: active.all(db).await?.into_iter().map(|it| (it.id, it)).collect(),
            budgets: grouped(budget::Entity::find_set().all(db).await?, |it| it.target_id),
            halts: halt::Entity::find().filter(halt::Column::LiftedAt.is_null()).all(db).await?,
        })
    }

    /// Compares this snapshot with the state in `tx`, and refuses if the change lifts a rule that the caller may not
    /// lift. If the caller set `asks_before_lifting`, any lifted rule is a conflict.
    pub async fn check_lifted_rules(self, caller: &Caller, tx: &Tx) -> Result<()> {
        let same_agents = Affected::Agents(self.agents.iter().map(|agent| agent.id).collect());
        let after = Self::of(tx, same_agents).await?;
        let lifted = self.lifted_in(&after, &caller.app.config);
        for (rule, authority) in &lifted {
            let permission =
                if matches!(rule, Rule::Halt(_)) { Permission::Operate } else { Permission::Administer };
            let who = match caller.require(permission) {
                Err(_) => "an admin",
                Ok(()) if !Subtree(caller.scope).covers(tx, *authority).await? => {
                    "someone with a wider scope"
                }
                Ok(()) => continue,
            };
            let rule = self.describe(*rule);
            return Err(Error::forbidden(format!("this would lift {rule}, which only {who} may do"))
                .with("lifts", [rule]));
        }
        let rules = self.describe_all(&lifted);
        if rules.is_empty() || !caller.preconditions.asks_before_lifting {
            return Ok(());
        }
        let more = if rules.len() > MAX_RULES_LISTED {
            format!(", and {} more", rules.len() - MAX_RULES_LISTED)
        } else {
            String::new()
        };
        let named = rules[..rules.len().min(MAX_RULES_LISTED)].join(", ");
        Err(Error::conflict(format!("this lifts {named}{more}")).with("lifts", rules))
    }

    /// Describes the rules that would stop binding a subtree if it were moved under `parent_id`.
    pub async fn lifted_by_move(
        caller: &Caller,
        id: SupervisorId,
        parent_id: Option<SupervisorId>,
    ) -> Result<Vec<String>> {
        caller.require(Permission::Operate)?;
        let top = caller.supervisor(&caller.app.db, id).await?;
        caller.require_scope(&caller.app.db, top.parent_id).await?;
        let path = match parent_id {
            Some(parent_id) => format!("{}/{id}", caller.supervisor(&caller.app.db, parent_id).await?.path),
            None => id.to_string(),
        };
        let before = Self::read(&caller.app.db, &caller.app.config, Affected::Subtree(id)).await?;
        let mut after = before.clone();
        after.supervisors.values_mut().for_each(|each| each.path = each.path.replacen(&top.path, &path, 1));
        Ok(before.describe_all(&before.lifted_in(&after, &caller.app.config)))
    }

    fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        let agents = self.agents.iter().filter_map(|agent| {
            Some(Subject { supervisor: self.supervisors.get(&agent.supervisor_id)?, agent: Some(agent) })
        });
        let is_affected = |each: &&supervisor::Model| matches!(self.affected, Affected::Subtree(id) if each.is_within(Some(id)));
        agents.chain(
            self.supervisors
                .values()
                .filter(is_affected)
                .map(|supervisor| Subject { supervisor, agent: None }),
        )
    }

    fn lifted_in(&self, after: &Self, config: &Config) -> BTreeSet<(Rule<'_>, Authority)> {
        let agents_after: HashMap<AgentId, &agent::Model> =
            after.agents.iter().map(|agent| (agent.id, agent)).collect();
        let mut lifted = BTreeSet::new();
        let mut guards = HashMap::new();
        for subject in self.subjects() {
            let agent = subject.agent.and_then(|agent| agents_after.get(&agent.id).copied());
            let home = agent.map_or(subject.supervisor.id, |agent| agent.supervisor_id);
            let Some(supervisor) = after.supervisors.get(&home) else { continue };
            let moved = Subject { supervisor, agent };
            let kept: BTreeSet<Rule<'_>> =
                after.rules_over(moved).into_iter().map(|(rule, _)| rule).collect();
            let old = self.condition_fields(subject);
            let new = after.condition_fields(moved);
            let changed: Vec<&String> =
                old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect();
            for (rule, authority) in self.rules_over(subject) {
                if !kept.contains(&rule) {
                    lifted.insert((rule, authority));
                } else if let (Rule::Policy(id), false) = (rule, changed.is_empty()) {
                    let guard = guards.entry(id).or_insert_with(|| self.guard(id, config));
                    if guard.as_ref().is_some_and(|guard| changed.iter().any(|path| guard.reads_field(path)))
                    {
                        lifted.insert((Rule::Condition(id), authority));
                    }
                }
            }
        }
        lifted
    }

    fn guard(&self, id: PolicyId, config: &Config) -> Option<Policy> {
        let stored =
            self.policies.get(&id).filter(|policy| policy.policy_type == policy::PolicyType::Guard)?;
        Policy::parse(&stored.source, config.limits.for_policies()).ok()
    }

    /// The fields that a condition can read about an agent's team, supervisor, labels and capabilities, by path.
    fn condition_fields(&self, Subject { supervisor, agent }: Subject<'_>) -> BTreeMap<String, Value> {
        let Some(agent) = agent else { return BTreeMap::new() };
        let team = agent.team_id.and_then(|id| self.teams.get(&id));
        let fixed = [
            ("agent.name", json!(agent.name)),
            ("agent.capabilities", json!(agent.capabilities)),
            ("team.id", json!(agent.team_id)),
            ("team.name", json!(team.map(|team| &team.name))),
            ("supervisor.id", json!(supervisor.id)),
            ("supervisor.name", json!(supervisor.name)),
        ];
        let labels = agent.labels.iter().map(|(key, value)| (format!("agent.labels.{key}"), json!(value)));
        fixed.into_iter().map(|(path, value)| (path.to_owned(), value)).chain(labels).collect()
    }

    fn rules_over(&self, Subject { supervisor, agent }: Subject<'_>) -> Vec<(Rule<'_>, Authority)> {
        let lineage: Vec<&supervisor::Model> =
            supervisor.lineage().filter_map(|id| self.supervisors.get(&id)).collect();
        let team_id = agent.and_then(|agent| agent.team_id);
        let no_labels = BTreeMap::new();
        let mut rules = Vec::new();
        for above in &lineage {
            for assignment in self.assignments.get(&above.id).into_iter().flatten() {
                let Some(policy) = self.policies.get(&assignment.policy_id) else { continue };
                let kind = PolicyType::from(policy.policy_type);
                let acts = above.status != SupervisorStatus::Terminated
                    || kind == PolicyType::Guard
                    || kind.is_run_policy();
                if acts
                    && assignment.selector.selects(team_id, agent.map_or(&no_labels, |agent| &agent.labels))
                {
                    rules.push((Rule::Policy(policy.id), assignment.authority));
                }
            }
            let Masking { paths, patterns, regexes, .. } = &*above.masking;
            let masks = paths
                .iter()
                .chain(regexes)
                .map(String::as_str)
                .chain(patterns.iter().map(|pattern| -> &str { pattern.into() }));
            rules.extend(masks.map(|mask| (Rule::Mask(mask), Some(above.id))));
        }
        if Masking::hides_secrets(lineage.iter().map(|above| &*above.masking)) {
            rules.push((Rule::Mask("secret"), Some(supervisor.id)));
        }
        let targets = lineage
            .iter()
            .map(|above| above.id.untyped())
            .chain(team_id.map(Id::untyped))
            .chain(agent.map(|agent| agent.id.untyped()));
        let budgets = targets.filter_map(|id| self.budgets.get(&id)).flatten();
        rules.extend(budgets.map(|budget| (Rule::Budget(budget.target_id, budget.id), budget.authority)));
        let halts = self.halts.iter().filter(|halt| supervisor.is_within(halt.supervisor_id));
        rules.extend(halts.map(|halt| (Rule::Halt(halt.id), halt.authority)));
        rules
    }

    fn describe_all(&self, lifted: &BTreeSet<(Rule<'_>, Authority)>) -> Vec<String> {
        let mut rules: Vec<String> = lifted.iter().map(|(rule, _)| self.describe(*rule)).collect();
        rules.dedup();
        rules
    }

    fn describe(&self, rule: Rule<'_>) -> String {
        let policy = |id| self.policies.get(&id).map_or("", |policy| &policy.name);
        let described = match rule {
            Rule::Policy(id) => Some(format!("the policy `{}`", policy(id))),
            Rule::Condition(id) => {
                Some(format!("the policy `{}` in so far as it reads what changes", policy(id)))
            }
            Rule::Mask(mask) => Some(format!("the masking of `{mask}`")),
            Rule::Halt(id) => self.halts.iter().find(|halt| halt.id == id).map(|halt| {
                format!("the halt of {} by {}", halt.tool.as_deref().unwrap_or("all tools"), halt.created_by)
            }),
            Rule::Budget(target, id) => {
                let owner = self
                    .supervisors
                    .get(&target.typed())
                    .map(|it| &it.name)
                    .or(self.teams.get(&target.typed()).map(|it| &it.name));
                let budget = self.budgets.get(&target).into_iter().flatten().find(|budget| budget.id == id);
                budget.map(|budget| {
                    format!(
                        "the budget of {} on `{}`",
                        budget.terms(&self.currency),
                        owner.map_or("", String::as_str)
                    )
                })
            }
        };
        described.unwrap_or_default()
    }
}
