//! Sensors. Each gives candidates, and whatever it could not do is a fault that the digest shows.

mod checkout;
mod command;
mod evidence;
mod failures;
mod gaps;
mod harness;

use std::collections::{BTreeMap, HashMap};

pub use command::Locks;
pub use evidence::Evidence;
use serde::Serialize;
use watchbill_entity::{
    Id,
    planning::{Effort, Provenance},
    supervisor,
};
use watchbill_policy::clip;

use crate::{
    auth::Caller, config::Sensor, error::Result, fleet::supervisors, roadmaps::candidates::Candidate,
};

#[derive(Default)]
pub struct Report {
    pub name: String,
    pub candidates: Vec<Candidate>,
    pub faults: Vec<String>,
    pub from_last_report: bool,
}

impl Report {
    fn of(name: &str, candidates: Vec<Candidate>) -> Self {
        Self { name: name.to_owned(), candidates, ..Self::default() }
    }

    fn failed(name: &str, fault: String) -> Self {
        Self { faults: vec![fault], ..Self::of(name, Vec::new()) }
    }
}

/// What the sensors would read, in so far as that can be known without running them.
#[derive(Serialize)]
pub struct Inputs {
    #[serde(skip)]
    supervisor_id: Id,
    pub evidence: Evidence,
    commands: BTreeMap<String, Sensor>,
    /// By sensor: a digest of its checkout, or why there is none.
    checkouts: BTreeMap<String, Result<String, String>>,
    /// By sensor: the supervisor that it names and that does not exist.
    strays: BTreeMap<String, String>,
}

impl Inputs {
    pub async fn read(caller: &Caller, supervisor: &supervisor::Model) -> Result<Self> {
        let all = supervisors::existing().all(&caller.db).await?;
        let names: HashMap<Id, &str> = all.iter().map(|it| (it.id, &*it.name)).collect();
        let is_named = |it: &supervisor::Model, wanted: &str| {
            wanted == it.id.to_string()
                || wanted
                    == it.lineage().filter_map(|id| names.get(&id).copied()).collect::<Vec<_>>().join("/")
        };
        let (mut commands, mut checkouts, mut strays) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let is_root = supervisor.parent_id.is_none();
        for (name, sensor) in &caller.config.sensors {
            match &sensor.supervisor {
                Some(wanted) if is_root && !all.iter().any(|it| is_named(it, wanted)) => {
                    strays.insert(name.clone(), wanted.clone());
                }
                wanted if wanted.as_deref().map_or(is_root, |wanted| is_named(supervisor, wanted)) => {
                    if let Some(folder) = &sensor.checkout {
                        let neighbours =
                            caller.config.sensors.values().filter(|it| it.checkout == sensor.checkout);
                        let reports: Vec<_> = neighbours.flat_map(Sensor::may_write).collect();
                        checkouts.insert(name.clone(), checkout::content_digest(folder, &reports).await);
                    }
                    commands.insert(name.clone(), sensor.clone());
                }
                _ => {}
            }
        }
        let evidence = Evidence::read(&caller.db, supervisor.id).await?;
        Ok(Self { supervisor_id: supervisor.id, evidence, commands, checkouts, strays })
    }

    /// Whether a sensor reads something that the fingerprint cannot cover.
    pub fn has_unseen_input(&self) -> bool {
        self.commands.values().any(|sensor| sensor.always_run)
    }

    /// Fails only where a sensor has written what it may not. `culprit` is the one that did so last time.
    pub async fn sense(
        &self,
        caller: &Caller,
        locks: &Locks,
        dry_run: bool,
        culprit: Option<&str>,
    ) -> Result<Vec<Report>> {
        let mut reports = vec![
            Report::of(failures::NAME, failures::sense(&self.evidence)),
            match harness::sense(&caller.db, self.supervisor_id, &self.evidence).await {
                Ok(candidates) => Report::of(harness::NAME, candidates),
                Err(error) => Report::failed(harness::NAME, error.message),
            },
            Report::of(gaps::NAME, gaps::sense(&self.evidence)),
        ];
        for (name, sensor) in &self.commands {
            reports.push(match self.checkouts.get(name) {
                Some(Err(fault)) => Report::failed(
                    name,
                    format!("it did not run, since its checkout cannot be read: {fault}"),
                ),
                _ if dry_run && culprit == Some(name) => Report::failed(
                    name,
                    "a dry run does not start it, since it was caught writing".to_owned(),
                ),
                _ => {
                    let began_at = caller.clock.now();
                    let mut report = command::sense(&caller.config, locks, name, sensor, dry_run).await?;
                    let seen_at = (!report.from_last_report).then_some(began_at);
                    report.candidates.iter_mut().for_each(|candidate| candidate.seen_at = seen_at);
                    report
                }
            });
        }
        for (name, wanted) in &self.strays {
            reports.push(Report::failed(
                name,
                format!("it did not run, since no supervisor has the path or id `{wanted}`"),
            ));
        }
        Ok(reports)
    }
}

/// A built-in sensor's candidate. Its finding id names the cause and no instance of it, so its key stays the same.
struct Finding {
    id: String,
    title: String,
    description: String,
    rationale: String,
    effort: Effort,
    priority: i32,
}

impl Finding {
    fn by(self, sensor: &str, tags: &[&str]) -> Candidate {
        Candidate {
            title: clip(&self.title.replace(char::is_control, " "), 200).into_owned(),
            description: self.description,
            rationale: self.rationale,
            provenance: Provenance {
                source: sensor.to_owned(),
                finding_ids: vec![self.id],
                generator: "watchbill".to_owned(),
            },
            effort: self.effort,
            priority: self.priority,
            suggested_id: None,
            dependencies: Vec::new(),
            tags: tags.iter().map(|tag| (*tag).to_owned()).collect(),
            acceptance: Vec::new(),
            capability: None,
            seen_at: None,
        }
    }
}
