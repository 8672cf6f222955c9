//! The policies that judge one kind of record, worked out once for each revision.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use serde_json::{Value, json};
use watchbill_entity::Id;
use watchbill_policy::{Digest, Occasion, PolicyIndex};

use super::Binding;

pub struct Jury {
    /// Their places in the rule book, in the order they act. The indexes give places in this list.
    pub members: Vec<usize>,
    pub guards: PolicyIndex,
    pub others: PolicyIndex,
    /// Their ids and versions as they are stored, and the digest of that.
    pub list: Value,
    pub digest: String,
}

/// All that decides who is on a jury.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Summons {
    pub supervisor_id: Id,
    /// Which of the selectors over that supervisor the agent meets.
    pub selected: Vec<bool>,
    /// Only the policies assigned to this supervisor.
    pub only_at: Option<Id>,
    pub occasion: Occasion,
}

#[derive(Default)]
pub(super) struct Juries(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_summons: HashMap<Summons, Arc<Jury>>,
    /// Supervisors that only inherit their policies share one.
    by_members: HashMap<Vec<usize>, Arc<Jury>>,
}

impl Juries {
    pub fn get<'a>(&self, summons: Summons, members: impl FnOnce() -> Vec<&'a Binding>) -> Arc<Jury> {
        let Known { by_summons, by_members } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let summon = || {
            let members = members();
            let places = members.iter().map(|binding| binding.place).collect();
            by_members.entry(places).or_insert_with(|| Arc::new(Jury::of(&members))).clone()
        };
        by_summons.entry(summons).or_insert_with(summon).clone()
    }
}

impl Jury {
    fn of(members: &[&Binding]) -> Self {
        let index = |guards: bool| {
            let policies = members.iter().map(|binding| &*binding.policy).enumerate();
            PolicyIndex::new(policies.filter(|(_, policy)| policy.is_guard() == guards))
        };
        let list: Value = members.iter().map(|binding| json!([binding.policy_id, binding.version])).collect();
        Self {
            members: members.iter().map(|binding| binding.place).collect(),
            guards: index(true),
            others: index(false),
            digest: Digest::of(&list).to_string(),
            list,
        }
    }
}
