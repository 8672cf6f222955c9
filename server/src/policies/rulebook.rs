use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, sea_query::ExprTrait};
use tokio::sync::Mutex;
use watchbill_entity::{
    Id, agent,
    assignment::{self, AssignmentMode, Selector},
    event::ActionOutcome,
    halt, policy,
    supervisor::{self, SupervisorStatus},
    token,
    user::{self, Role},
};
use watchbill_policy::{Mask, Occasion, Policy, Tracking};

use super::{
    Jury, assignments, compile_stored,
    jury::{Juries, Summons},
};
use crate::{
    api::grouped,
    app::App,
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    fleet::supervisors::{self, DEFAULT_ROOT, Settings},
    halts,
};

/// The latest [`RuleBook`], shared by all who judge.
#[derive(Clone, Default)]
pub struct RuleCache(Arc<Mutex<Arc<RuleBook>>>);

impl RuleCache {
    /// The rules that hold for `tx`, which must be a shared one: an exclusive one may yet roll back.
    pub async fn current(&self, tx: &Tx) -> Result<Arc<RuleBook>> {
        let revision = tx.revision().await?;
        let mut cached = self.0.lock().await;
        if cached.revision != Some(revision) {
            *cached = Arc::new(cached.next(tx, revision).await?);
        }
        Ok(cached.clone())
    }

    /// The rules as they are now, for one who holds no transaction.
    pub async fn latest(&self, app: &App) -> Result<Arc<RuleBook>> {
        let revision = db::revision(&app.db).await?;
        let cached = self.0.lock().await.clone();
        if cached.revision == Some(revision) {
            return Ok(cached);
        }
        self.current(&app.begin(Actor::system(), Lock::Shared).await?).await
    }
}

/// The tree with its compiled policies, masks, halts and revoked tokens, at one revision.
#[derive(Default)]
pub struct RuleBook {
    pub revision: Option<i64>,
    supervisors: HashMap<Id, Node>,
    bindings: Vec<Binding>,
    /// Places in `bindings`, by the supervisor that they are assigned to.
    assigned: HashMap<Id, Vec<usize>>,
    juries: Juries,
    halts: Vec<halt::Model>,
    revoked_tokens: HashSet<Id>,
}

struct Node {
    supervisor: supervisor::Model,
    own_mask: Mask,
    inherited: OnceLock<Inherited>,
}

/// What holds for all the agents of one supervisor.
pub struct Inherited {
    pub settings: Settings,
    pub mask: Mask,
    pub tracking: Arc<Tracking>,
    /// Those that leave any agent out, each once.
    selectors: Vec<Selector>,
}

/// An assigned policy.
pub struct Binding {
    /// Its place in its rule book.
    pub(super) place: usize,
    pub policy_id: Id,
    pub version: i32,
    pub policy: Arc<Policy>,
    /// Where it is assigned. It may act only inside this subtree.
    pub supervisor_id: Id,
    /// The subtree of whoever assigned it, in whose name it imposes and lifts quarantines.
    pub authority: Option<Id>,
    priority: i32,
    selector: Selector,
    /// Why it may not act, if it may not.
    pub restraint: Option<ActionOutcome>,
}

impl RuleBook {
    /// The book of a later revision. Only what has changed is compiled.
    async fn next(&self, tx: &Tx, revision: i64) -> Result<Self> {
        let mut supervisors = HashMap::new();
        for supervisor in supervisors::existing().all(tx).await? {
            let own_mask = match self.supervisors.get(&supervisor.id) {
                Some(known) if known.supervisor.masking == supervisor.masking => known.own_mask.clone(),
                _ => Mask::compile(&supervisor.masking).map_err(Error::internal)?,
            };
            supervisors.insert(supervisor.id, Node { supervisor, own_mask, inherited: OnceLock::new() });
        }

        let compiled = self.compile_assigned(tx).await?;
        let bind = |assignment: assignment::Model| {
            let (version, policy) = compiled.get(&assignment.policy_id)?.clone();
            // A stall is no reason to stop acting on the events that still come.
            let status = supervisors.get(&assignment.supervisor_id)?.supervisor.status;
            let active = matches!(status, SupervisorStatus::Active | SupervisorStatus::Failed);
            let restraint = match assignment.mode {
                AssignmentMode::Shadow => Some(ActionOutcome::Shadow),
                AssignmentMode::Enforce
                    if active || policy.is_guard() || policy.policy_type.is_over_runs() =>
                {
                    None
                }
                AssignmentMode::Enforce => Some(ActionOutcome::SupervisorInactive),
            };
            let assignment::Model { policy_id, supervisor_id, priority, authority, selector, .. } =
                assignment;
            let selector = selector.0;
            Some(Binding {
                place: 0,
                policy_id,
                version,
                policy,
                supervisor_id,
                authority,
                priority,
                selector,
                restraint,
            })
        };
        let bindings = assignments::in_force().all(tx).await?.into_iter().filter_map(bind);
        let bindings: Vec<_> =
            bindings.enumerate().map(|(place, binding)| Binding { place, ..binding }).collect();
        // Of the roles that may send events, only AGENT does not depend on the token's owner.
        let former_admins = user::Entity::find()
            .select_only()
            .column(user::Column::Id)
            .filter(user::Column::Disabled.eq(true).or(user::Column::Role.ne(Role::Admin)));
        let is_orphaned = token::Column::Role
            .eq(Role::Admin)
            .and(token::Column::OwnerId.in_subquery(former_admins.into_query()));
        let revoked = token::Entity::find().filter(token::Column::RevokedAt.is_not_null().or(is_orphaned));
        let revoked: Vec<Id> = revoked.select_only().column(token::Column::Id).into_tuple().all(tx).await?;
        Ok(Self {
            revision: Some(revision),
            supervisors,
            assigned: grouped((0..bindings.len()).collect(), |place| bindings[*place].supervisor_id),
            bindings,
            juries: Juries::default(),
            revoked_tokens: revoked.into_iter().collect(),
            halts: halts::standing().all(tx).await?,
        })
    }

    async fn compile_assigned(&self, tx: &Tx) -> Result<HashMap<Id, (i32, Arc<Policy>)>> {
        let known: HashMap<_, _> =
            self.bindings.iter().map(|each| ((each.policy_id, each.version), &each.policy)).collect();
        let assigned =
            assignments::in_force().select_only().column(assignment::Column::PolicyId).into_query();
        let active = policy::Entity::find().filter(policy::Column::IsActive.eq(true));
        let mut compiled = HashMap::new();
        for stored in active.filter(policy::Column::Id.in_subquery(assigned)).all(tx).await? {
            let policy = match known.get(&(stored.id, stored.version)) {
                Some(policy) => Arc::clone(policy),
                None => Arc::new(compile_stored(&stored.source)?),
            };
            compiled.insert(stored.id, (stored.version, policy));
        }
        Ok(compiled)
    }

    pub fn find(&self, id: Id) -> Option<&supervisor::Model> {
        self.supervisors.get(&id).map(|node| &node.supervisor)
    }

    /// A supervisor that has agents, and so cannot have been deleted.
    pub fn supervisor(&self, id: Id) -> Result<&supervisor::Model> {
        self.node(id).map(|node| &node.supervisor)
    }

    fn node(&self, id: Id) -> Result<&Node> {
        let lost = || Error::internal(format!("the supervisor {id} has agents but is not in the tree"));
        self.supervisors.get(&id).ok_or_else(lost)
    }

    pub fn default_root(&self) -> Option<&supervisor::Model> {
        let mut all = self.supervisors.values().map(|node| &node.supervisor);
        all.find(|each| each.parent_id.is_none() && each.name == DEFAULT_ROOT)
    }

    pub fn inherited(&self, supervisor_id: Id) -> Result<&Inherited> {
        let Node { supervisor, inherited, .. } = self.node(supervisor_id)?;
        Ok(inherited.get_or_init(|| {
            let lineage: Vec<_> = supervisor.lineage().filter_map(|id| self.supervisors.get(&id)).collect();
            let mask = Mask::combine(lineage.iter().map(|node| (&*node.supervisor.masking, &node.own_mask)));
            let tracking = Tracking::of(self.assigned_over(supervisor).map(|binding| &*binding.policy));
            let mut selectors = Vec::new();
            for Binding { selector, .. } in self.assigned_over(supervisor) {
                if *selector != Selector::default() && !selectors.contains(selector) {
                    selectors.push(selector.clone());
                }
            }
            Inherited {
                selectors,
                settings: Settings::inherit(supervisor, |id| self.find(id)),
                mask,
                tracking: Arc::new(tracking),
            }
        }))
    }

    fn assigned_over(&self, supervisor: &supervisor::Model) -> impl Iterator<Item = &Binding> {
        supervisor
            .lineage()
            .filter_map(|id| self.assigned.get(&id))
            .flatten()
            .map(|place| &self.bindings[*place])
    }

    /// The policies that bind an agent, each once, in the order they act.
    pub fn binding(&self, agent: &agent::Model) -> Result<Vec<&Binding>> {
        Ok(Self::selecting(self.assigned_over(self.supervisor(agent.supervisor_id)?), agent))
    }

    /// Those of them that judge on this occasion. With `only_at`, those assigned to that supervisor.
    pub fn jury(&self, agent: &agent::Model, occasion: Occasion, only_at: Option<Id>) -> Result<Arc<Jury>> {
        let (supervisor_id, supervisor) = (agent.supervisor_id, self.supervisor(agent.supervisor_id)?);
        let selectors = self.inherited(supervisor_id)?.selectors.iter();
        let selected = selectors.map(|selector| selector.selects(agent.team_id, &agent.labels)).collect();
        Ok(self.juries.get(Summons { supervisor_id, selected, only_at, occasion }, || {
            let is_there = |binding: &&Binding| only_at.is_none_or(|id| binding.supervisor_id == id);
            let mut members = Self::selecting(self.assigned_over(supervisor).filter(is_there), agent);
            members.retain(|binding| binding.policy.judges_on(occasion));
            members
        }))
    }

    /// The binding at a place that one of this book's juries names.
    pub fn at(&self, place: usize) -> &Binding {
        &self.bindings[place]
    }

    /// How far back any assigned policy's windows look.
    pub fn longest_window(&self) -> Duration {
        Tracking::of(self.bindings.iter().map(|binding| &*binding.policy)).longest_window()
    }

    pub fn is_revoked(&self, token_id: Id) -> bool {
        self.revoked_tokens.contains(&token_id)
    }

    /// The policies over a supervisor's runs, each once, in the order they act.
    pub fn over_runs(&self, supervisor: &supervisor::Model) -> Vec<&Binding> {
        let mut bindings = Self::in_order(
            self.assigned_over(supervisor).filter(|each| each.policy.policy_type.is_over_runs()),
        );
        bindings.sort_by_key(|binding| binding.policy.turn());
        bindings
    }

    fn selecting<'a>(assigned: impl Iterator<Item = &'a Binding>, agent: &agent::Model) -> Vec<&'a Binding> {
        Self::in_order(assigned.filter(|each| each.selector.selects(agent.team_id, &agent.labels)))
    }

    fn in_order<'a>(assigned: impl Iterator<Item = &'a Binding>) -> Vec<&'a Binding> {
        let mut bindings: Vec<_> = assigned.collect();
        // Of a policy's several assignments the outermost that may act counts, so that a child
        // cannot loosen its parent's rule by shadowing it.
        bindings.sort_by_key(|binding| binding.restraint.is_some());
        let mut seen = HashSet::new();
        bindings.retain(|binding| seen.insert(binding.policy_id));
        bindings.sort_by_key(|binding| (Reverse(binding.priority), &binding.policy.name));
        bindings
    }

    /// A halt that covers calls of `tool` under `supervisor`.
    pub fn halt(&self, supervisor: &supervisor::Model, tool: &str) -> Option<&halt::Model> {
        let covers = |halt: &&halt::Model| halt.tool.as_ref().is_none_or(|halted| halted == tool);
        self.halts.iter().filter(covers).find(|halt| supervisor.is_within(halt.supervisor_id))
    }
}
