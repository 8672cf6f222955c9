//! The set of policies that evaluates a given kind of record for an agent, computed once per revision and cached.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use watchbill_entity::SupervisorId;
use watchbill_policy::{Digest, EvaluationPoint, PolicyIndex};

use super::Binding;

pub struct PolicySet {
    /// The policies' positions in the rule book, in the order they act. `guards` and `others` return positions in
    /// this list.
    pub members: Vec<usize>,
    pub guards: PolicyIndex,
    pub others: PolicyIndex,
    /// The positions in the rule book of the members that have a window or read `tool.repeats`.
    pub history_readers: Vec<usize>,
    pub reads_conversation: bool,
    pub reads_risk: bool,
    /// The `[policy id, version]` pairs as they are stored in a snapshot. `digest` is the digest of this list.
    pub list: Value,
    pub digest: String,
}

/// Everything that determines which policies are in a [`PolicySet`].
#[derive(PartialEq, Eq, Hash)]
pub(super) struct PolicySetKey {
    pub supervisor_id: SupervisorId,
    /// For each selector that applies under that supervisor, whether the agent matches it.
    pub selected: Vec<bool>,
    /// Only the policies assigned to this supervisor.
    pub only_at: Option<SupervisorId>,
    pub evaluation_point: EvaluationPoint,
}

#[derive(Default)]
pub(super) struct PolicySetCache(Mutex<CachedSets>);

#[derive(Default)]
struct CachedSets {
    by_key: HashMap<PolicySetKey, Arc<PolicySet>>,
    /// Lets keys that resolve to the same policies share one set, as for supervisors that only inherit theirs.
    by_members: HashMap<Vec<usize>, Arc<PolicySet>>,
}

impl PolicySetCache {
    pub fn get<'a>(&self, key: PolicySetKey, members: impl FnOnce() -> Vec<&'a Binding>) -> Arc<PolicySet> {
        let CachedSets { by_key, by_members } = &mut *self.0.lock();
        let build = || {
            let members = members();
            let positions = members.iter().map(|binding| binding.position).collect();
            by_members.entry(positions).or_insert_with(|| Arc::new(PolicySet::of(&members))).clone()
        };
        by_key.entry(key).or_insert_with(build).clone()
    }
}

impl PolicySet {
    fn of(members: &[&Binding]) -> Self {
        let index = |guards: bool| {
            let policies = members.iter().map(|binding| &*binding.policy).enumerate();
            PolicyIndex::new(policies.filter(|(_, policy)| policy.is_guard() == guards))
        };
        let list: Value = members.iter().map(|binding| json!([binding.policy_id, binding.version])).collect();
        Self {
            members: members.iter().map(|binding| binding.position).collect(),
            guards: index(true),
            others: index(false),
            history_readers: (members.iter().filter(|binding| binding.policy.reads_history()))
                .map(|binding| binding.position)
                .collect(),
            reads_conversation: members.iter().any(|binding| binding.policy.reads_conversation),
            reads_risk: members.iter().any(|binding| binding.policy.reads_risk),
            digest: Digest::of(&list).to_string(),
            list,
        }
    }
}
