//! An in-memory snapshot of everything that evaluating an event needs, rebuilt when the revision number changes.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, sea_query::ExprTrait};
use tokio::sync::Mutex;
use watchbill_base::{
    api::grouped,
    app::App,
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    PolicyId, SupervisorId, TokenId, agent,
    assignment::{self, AssignmentMode, Selector},
    event::ActionOutcome,
    halt, policy,
    supervisor::{self, Capture, SupervisorStatus},
    token,
    user::{self, Role},
};
use watchbill_fleet::supervisors::{self, DEFAULT_ROOT, Settings};
use watchbill_policy::{EvaluationPoint, HistorySpec, Mask, Policy};

use super::{
    PolicySet, assignments, compile_stored,
    policy_set::{PolicySetCache, PolicySetKey},
};
use crate::halts;

/// Caches the latest [`RuleBook`] for everything that evaluates policies.
#[derive(Clone, Default)]
pub struct RuleCache(Arc<Mutex<Arc<RuleBook>>>);

impl RuleCache {
    /// The rule book at the revision that `tx` sees. `tx` must hold the shared lock: an exclusive transaction may
    /// have changes that would be cached and then rolled back.
    pub async fn current(&self, tx: &Tx) -> Result<Arc<RuleBook>> {
        self.at_revision(tx, tx.revision().await?).await
    }

    /// As [`Self::current`], for a caller that has read the revision in `tx`.
    pub async fn at_revision(&self, tx: &Tx, revision: i64) -> Result<Arc<RuleBook>> {
        let mut cached = self.0.lock().await;
        if cached.revision != Some(revision) {
            *cached = Arc::new(cached.rebuild(tx, revision).await?);
        }
        Ok(cached.clone())
    }

    /// The current rule book, for a caller with no open transaction.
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
    supervisors: HashMap<SupervisorId, SupervisorNode>,
    bindings: Vec<Binding>,
    /// Positions in `bindings`, keyed by the supervisor that each is assigned to.
    assigned: HashMap<SupervisorId, Vec<usize>>,
    policy_sets: PolicySetCache,
    halts: Vec<halt::Model>,
    revoked_tokens: HashSet<TokenId>,
}

struct SupervisorNode {
    supervisor: supervisor::Model,
    own_mask: Mask,
    inherited: OnceLock<InheritedConfig>,
}

/// The settings, mask and tracked state that apply to all of one supervisor's agents, combined from the supervisor
/// and its ancestors.
pub struct InheritedConfig {
    pub settings: Settings,
    pub mask: Mask,
    pub history_spec: Arc<HistorySpec>,
    /// The part of that which the policies that may act need.
    pub enforced_history_spec: Arc<HistorySpec>,
    /// The distinct non-empty selectors among the assignments that apply to this supervisor.
    selectors: Vec<Selector>,
}

impl InheritedConfig {
    pub fn captures_content(&self) -> bool {
        self.settings.capture == Capture::Content
    }
}

/// An assigned policy.
pub struct Binding {
    /// This binding's index in `RuleBook::bindings`.
    pub(super) position: usize,
    pub policy_id: PolicyId,
    pub version: i32,
    pub policy: Arc<Policy>,
    /// The supervisor that the policy is assigned to. The policy may act only inside that subtree.
    pub supervisor_id: SupervisorId,
    /// The scope of whoever assigned the policy. The policy imposes and lifts quarantines with that authority.
    pub authority: Option<SupervisorId>,
    priority: i32,
    selector: Selector,
    /// Set if the policy may not act, to the outcome recorded for its actions instead: shadow mode or an inactive
    /// supervisor.
    pub suppression: Option<ActionOutcome>,
}

impl RuleBook {
    /// Builds the rule book for a later revision, reusing the compiled policies and masks that have not changed.
    async fn rebuild(&self, tx: &Tx, revision: i64) -> Result<Self> {
        let mut supervisors = HashMap::new();
        for supervisor in supervisors::existing().all(tx).await? {
            let own_mask = match self.supervisors.get(&supervisor.id) {
                Some(known) if known.supervisor.masking == supervisor.masking => known.own_mask.clone(),
                _ => Mask::compile(&supervisor.masking).map_err(Error::internal)?,
            };
            supervisors
                .insert(supervisor.id, SupervisorNode { supervisor, own_mask, inherited: OnceLock::new() });
        }

        let compiled = self.compile_assigned(tx).await?;
        let bind = |assignment: assignment::Model| {
            let (version, policy) = compiled.get(&assignment.policy_id)?.clone();
            // A FAILED supervisor has only stalled, so its policies keep acting on the events that still arrive.
            let status = supervisors.get(&assignment.supervisor_id)?.supervisor.status;
            let active = matches!(status, SupervisorStatus::Active | SupervisorStatus::Failed);
            let suppression = match assignment.mode {
                AssignmentMode::Shadow => Some(ActionOutcome::Shadow),
                AssignmentMode::Enforce
                    if active || policy.is_guard() || policy.policy_type.is_run_policy() =>
                {
                    None
                }
                AssignmentMode::Enforce => Some(ActionOutcome::SupervisorInactive),
            };
            let assignment::Model { policy_id, supervisor_id, priority, authority, selector, .. } =
                assignment;
            let selector = selector.0;
            Some(Binding {
                position: 0,
                policy_id,
                version,
                policy,
                supervisor_id,
                authority,
                priority,
                selector,
                suppression,
            })
        };
        let bindings = assignments::in_force().all(tx).await?.into_iter().filter_map(bind);
        let bindings: Vec<_> =
            bindings.enumerate().map(|(position, binding)| Binding { position, ..binding }).collect();
        // Only ADMIN and AGENT tokens may send events. An ADMIN token also counts as revoked once its owner is
        // disabled or no longer an admin; an AGENT token does not depend on its owner.
        let former_admins = user::Entity::find()
            .select_only()
            .column(user::Column::Id)
            .filter(user::Column::Disabled.eq(true).or(user::Column::Role.ne(Role::Admin)));
        let is_orphaned = token::Column::Role
            .eq(Role::Admin)
            .and(token::Column::OwnerId.in_subquery(former_admins.into_query()));
        let revoked = token::Entity::find().filter(token::Column::RevokedAt.is_not_null().or(is_orphaned));
        let revoked: Vec<TokenId> =
            revoked.select_only().column(token::Column::Id).into_tuple().all(tx).await?;
        Ok(Self {
            revision: Some(revision),
            supervisors,
            assigned: grouped((0..bindings.len()).collect(), |position| bindings[*position].supervisor_id),
            bindings,
            policy_sets: PolicySetCache::default(),
            revoked_tokens: revoked.into_iter().collect(),
            halts: halts::in_force().all(tx).await?,
        })
    }

    async fn compile_assigned(&self, tx: &Tx) -> Result<HashMap<PolicyId, (i32, Arc<Policy>)>> {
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

    pub fn find(&self, id: SupervisorId) -> Option<&supervisor::Model> {
        self.supervisors.get(&id).map(|node| &node.supervisor)
    }

    /// Looks up an agent's supervisor. A supervisor with agents cannot be deleted, so a missing one is an internal
    /// error.
    pub fn supervisor(&self, id: SupervisorId) -> Result<&supervisor::Model> {
        self.node(id).map(|node| &node.supervisor)
    }

    fn node(&self, id: SupervisorId) -> Result<&SupervisorNode> {
        let lost = || Error::internal(format!("the supervisor {id} has agents but is not in the tree"));
        self.supervisors.get(&id).ok_or_else(lost)
    }

    pub fn default_root(&self) -> Option<&supervisor::Model> {
        let mut all = self.supervisors.values().map(|node| &node.supervisor);
        all.find(|each| each.parent_id.is_none() && each.name == DEFAULT_ROOT)
    }

    pub fn inherited(&self, supervisor_id: SupervisorId) -> Result<&InheritedConfig> {
        let SupervisorNode { supervisor, inherited, .. } = self.node(supervisor_id)?;
        Ok(inherited.get_or_init(|| {
            let lineage: Vec<_> = supervisor.lineage().filter_map(|id| self.supervisors.get(&id)).collect();
            let mask = Mask::combine(lineage.iter().map(|node| (&*node.supervisor.masking, &node.own_mask)));
            let history_spec =
                HistorySpec::of(self.bindings_in_lineage(supervisor).map(|binding| &*binding.policy));
            let enforced =
                self.bindings_in_lineage(supervisor).filter(|binding| binding.suppression.is_none());
            let mut selectors = Vec::new();
            for Binding { selector, .. } in self.bindings_in_lineage(supervisor) {
                if *selector != Selector::default() && !selectors.contains(selector) {
                    selectors.push(selector.clone());
                }
            }
            InheritedConfig {
                selectors,
                settings: Settings::inherit(supervisor, |id| self.find(id)),
                mask,
                history_spec: Arc::new(history_spec),
                enforced_history_spec: Arc::new(HistorySpec::of(enforced.map(|binding| &*binding.policy))),
            }
        }))
    }

    fn bindings_in_lineage(&self, supervisor: &supervisor::Model) -> impl Iterator<Item = &Binding> {
        supervisor
            .lineage()
            .filter_map(|id| self.assigned.get(&id))
            .flatten()
            .map(|position| &self.bindings[*position])
    }

    /// The policies that bind an agent, each once, in the order they act.
    pub fn binding(&self, agent: &agent::Model) -> Result<Vec<&Binding>> {
        Ok(Self::select_for_agent(self.bindings_in_lineage(self.supervisor(agent.supervisor_id)?), agent))
    }

    /// The policies that bind an agent and are evaluated on this occasion. With `only_at`, only those assigned to
    /// that supervisor.
    pub fn policy_set(
        &self,
        agent: &agent::Model,
        evaluation_point: EvaluationPoint,
        only_at: Option<SupervisorId>,
    ) -> Result<Arc<PolicySet>> {
        let supervisor_id = agent.supervisor_id;
        let supervisor = self.supervisor(agent.supervisor_id)?;
        let selectors = self.inherited(supervisor_id)?.selectors.iter();
        let selected = selectors.map(|selector| selector.selects(agent.team_id, &agent.labels)).collect();
        Ok(self.policy_sets.get(PolicySetKey { supervisor_id, selected, only_at, evaluation_point }, || {
            let is_there = |binding: &&Binding| only_at.is_none_or(|id| binding.supervisor_id == id);
            let mut members =
                Self::select_for_agent(self.bindings_in_lineage(supervisor).filter(is_there), agent);
            members.retain(|binding| binding.policy.judges_on(evaluation_point));
            members
        }))
    }

    /// The binding at a position taken from a [`PolicySet`] of this same rule book.
    pub fn at(&self, position: usize) -> &Binding {
        &self.bindings[position]
    }

    /// How far back any assigned policy's windows look.
    pub fn longest_window(&self) -> Duration {
        HistorySpec::of(self.bindings.iter().map(|binding| &*binding.policy)).longest_window()
    }

    /// Whether any supervisor in the subtree keeps messages and results. `None` is the whole server.
    pub fn captures_within(&self, root: Option<SupervisorId>) -> bool {
        let inherits =
            root.and_then(|id| self.inherited(id).ok()).is_some_and(InheritedConfig::captures_content);
        let mut supervisors = self.supervisors.values().map(|node| &node.supervisor);
        inherits || supervisors.any(|each| each.capture == Some(Capture::Content) && each.is_within(root))
    }

    pub fn is_revoked(&self, token_id: TokenId) -> bool {
        self.revoked_tokens.contains(&token_id)
    }

    /// The policies that apply to a supervisor's runs, each once, in the order they act.
    pub fn over_runs(&self, supervisor: &supervisor::Model) -> Vec<&Binding> {
        let mut bindings = Self::dedup_and_sort(
            self.bindings_in_lineage(supervisor).filter(|each| each.policy.policy_type.is_run_policy()),
        );
        bindings.sort_by_key(|binding| binding.policy.evaluation_order());
        bindings
    }

    fn select_for_agent<'a>(
        assigned: impl Iterator<Item = &'a Binding>,
        agent: &agent::Model,
    ) -> Vec<&'a Binding> {
        Self::dedup_and_sort(assigned.filter(|each| each.selector.selects(agent.team_id, &agent.labels)))
    }

    fn dedup_and_sort<'a>(assigned: impl Iterator<Item = &'a Binding>) -> Vec<&'a Binding> {
        let mut bindings: Vec<_> = assigned.collect();
        // If a policy is assigned several times, keep the outermost assignment that may act, so that a child cannot
        // loosen its parent's rule by assigning it in shadow mode.
        bindings.sort_by_key(|binding| binding.suppression.is_some());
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
