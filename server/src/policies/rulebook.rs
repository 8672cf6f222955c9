use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use watchbill_entity::{
    Id,
    assignment::{self, AssignmentMode},
    event::ActionOutcome,
    policy,
    supervisor::{self, SupervisorStatus},
};
use watchbill_policy::Policy;

use super::{assignments, compile_stored};
use crate::{
    api::grouped,
    db::Tx,
    error::{Error, Result},
    fleet::supervisors::{self, DEFAULT_ROOT, Settings},
};

/// The tree and its compiled policies at one revision. A transaction that reads the same revision
/// knows that this is current.
#[derive(Default)]
pub struct RuleBook {
    pub revision: Option<i64>,
    supervisors: HashMap<Id, supervisor::Model>,
    /// By the supervisor that they are assigned to.
    bindings: HashMap<Id, Vec<Binding>>,
}

/// An assigned policy.
pub struct Binding {
    pub policy_id: Id,
    pub version: i32,
    pub policy: Arc<Policy>,
    /// Where it is assigned. It may act only inside this subtree.
    pub supervisor_id: Id,
    /// The subtree of whoever assigned it, in whose name it imposes and lifts quarantines.
    pub authority: Option<Id>,
    priority: i32,
    /// Why it may not act, if it may not.
    pub restraint: Option<ActionOutcome>,
}

impl RuleBook {
    /// Reloads if the revision has moved. Only new policy versions are compiled.
    pub async fn catch_up(&mut self, tx: &Tx) -> Result<()> {
        let revision = Some(tx.revision().await?);
        if revision == self.revision {
            return Ok(());
        }
        let supervisors: HashMap<Id, _> =
            supervisors::existing().all(tx).await?.into_iter().map(|each| (each.id, each)).collect();
        let known: HashMap<_, _> = self
            .bindings
            .values()
            .flatten()
            .map(|each| ((each.policy_id, each.version), &each.policy))
            .collect();

        let assigned =
            assignments::in_force().select_only().column(assignment::Column::PolicyId).into_query();
        let active = policy::Entity::find().filter(policy::Column::IsActive.eq(true));
        let mut compiled = HashMap::new();
        for stored in active.filter(policy::Column::Id.in_subquery(assigned)).all(tx).await? {
            let policy = match known.get(&(stored.id, stored.version)) {
                Some(policy) => Arc::clone(policy),
                None => Arc::new(compile_stored(&stored)?),
            };
            compiled.insert(stored.id, (stored.version, policy));
        }

        let bind = |assignment: assignment::Model| {
            let (version, policy) = compiled.get(&assignment.policy_id)?.clone();
            let restraint = match (assignment.mode, supervisors.get(&assignment.supervisor_id)?.status) {
                (AssignmentMode::Shadow, _) => Some(ActionOutcome::Shadow),
                (AssignmentMode::Enforce, SupervisorStatus::Active) => None,
                (AssignmentMode::Enforce, _) => Some(ActionOutcome::SupervisorInactive),
            };
            let assignment::Model { policy_id, supervisor_id, priority, authority, .. } = assignment;
            Some(Binding { policy_id, version, policy, supervisor_id, authority, priority, restraint })
        };
        let bindings = assignments::in_force().all(tx).await?.into_iter().filter_map(bind).collect();
        *self = Self { revision, supervisors, bindings: grouped(bindings, |binding| binding.supervisor_id) };
        Ok(())
    }

    pub fn find(&self, id: Id) -> Option<&supervisor::Model> {
        self.supervisors.get(&id)
    }

    /// A supervisor that has agents, and so cannot have been deleted.
    pub fn supervisor(&self, id: Id) -> Result<&supervisor::Model> {
        self.find(id)
            .ok_or_else(|| Error::internal(format!("the supervisor {id} has agents but is not in the tree")))
    }

    pub fn default_root(&self) -> Option<&supervisor::Model> {
        self.supervisors.values().find(|each| each.parent_id.is_none() && each.name == DEFAULT_ROOT)
    }

    pub fn settings(&self, supervisor: &supervisor::Model) -> Settings {
        Settings::inherit(supervisor, |id| self.find(id))
    }

    /// The policies that bind a supervisor's agents, each once, in the order they act.
    pub fn binding(&self, supervisor: &supervisor::Model) -> Vec<&Binding> {
        let mut bindings: Vec<&Binding> =
            supervisor.lineage().filter_map(|id| self.bindings.get(&id)).flatten().collect();
        // Of a policy's several assignments the outermost that may act counts, so that a child
        // cannot loosen its parent's rule by shadowing it.
        bindings.sort_by_key(|binding| binding.restraint.is_some());
        let mut seen = HashSet::new();
        bindings.retain(|binding| seen.insert(binding.policy_id));
        bindings.sort_by_key(|binding| (Reverse(binding.priority), &binding.policy.name));
        bindings
    }
}
