//! Scores how well a team works together: its alignment, load balance and duplicated work.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::Vitals;

const DUPLICATES_NAMED: usize = 5;
const AGENTS_NAMED: usize = 10;

/// A team member that is currently working.
pub struct Member<'a> {
    pub name: &'a str,
    pub vitals: &'a Vitals,
    /// The titles of the member's tasks, each with a key that is equal for tasks that are the same work.
    pub tasks: Vec<(u32, &'a str)>,
}

/// Each figure is from 0 to 1, in steps of 0.05, so that not every call changes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coherence {
    /// The product of alignment (where it is known), balance, and the share of work not duplicated.
    pub coherence: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alignment: Option<f64>,
    pub load_balance: f64,
    pub duplicated_work: f64,
    pub duplicates: Vec<Duplicate>,
}

/// Work that several members have done.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Duplicate {
    /// The tool's name, or the task's title.
    pub work: String,
    pub agents: Vec<String>,
}

impl fmt::Display for Duplicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} by {}", self.work, self.agents.join(", "))
    }
}

impl Default for Coherence {
    fn default() -> Self {
        Self::of(&[])
    }
}

impl Coherence {
    pub fn of(members: &[Member<'_>]) -> Self {
        let mut doers: BTreeMap<(u32, &str), BTreeSet<&str>> = BTreeMap::new();
        for member in members {
            let calls =
                member.vitals.trail.steps.iter().filter_map(|step| Some((step.call, step.tool.as_deref()?)));
            for work in calls.chain(member.tasks.iter().copied()) {
                doers.entry(work).or_default().insert(member.name);
            }
        }
        let done: usize = doers.values().map(BTreeSet::len).sum();
        let duplicated = (done - doers.len()) as f64 / done.max(1) as f64;

        let known: Vec<f64> =
            members.iter().filter_map(|member| member.vitals.findings.trajectory.alignment).collect();
        let alignment = (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64);
        let balance = balance(members);
        Self {
            coherence: round_to_step(alignment.unwrap_or(1.0) * balance * (1.0 - duplicated)),
            alignment: alignment.map(round_to_step),
            load_balance: round_to_step(balance),
            duplicated_work: round_to_step(duplicated),
            duplicates: name_duplicates(doers),
        }
    }
}

/// Jain's fairness index of recent calls and held tasks, relative to the best that is possible with that amount of
/// work.
fn balance(members: &[Member<'_>]) -> f64 {
    let loads = members.iter().map(|member| (member.vitals.trail.steps.len() + member.tasks.len()) as f64);
    let (total, squares) =
        loads.fold((0.0, 0.0), |(total, squares), load| (total + load, squares + load * load));
    if total == 0.0 { 1.0 } else { total * total / squares / total.min(members.len() as f64) }
}

fn name_duplicates(doers: BTreeMap<(u32, &str), BTreeSet<&str>>) -> Vec<Duplicate> {
    let shared =
        doers.into_iter().filter(|(_, agents)| agents.len() > 1).map(|((_, work), agents)| Duplicate {
            work: work.to_owned(),
            agents: agents.into_iter().take(AGENTS_NAMED).map(str::to_owned).collect(),
        });
    let mut distinct: Vec<_> = shared.collect::<BTreeSet<_>>().into_iter().collect();
    distinct.sort_by_key(|duplicate| Reverse(duplicate.agents.len()));
    distinct.truncate(DUPLICATES_NAMED);
    distinct
}

fn round_to_step(value: f64) -> f64 {
    (value * 20.0).round() / 20.0
}
