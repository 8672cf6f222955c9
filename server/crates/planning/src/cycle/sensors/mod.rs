//! Sensors, which propose work as candidates. Whatever a sensor fails to do is reported as a fault, which the digest
//! shows.

mod checkout;
mod command;
mod evidence;
mod failures;
mod gaps;
mod harness;

use std::collections::{BTreeMap, HashMap};

pub use command::CheckoutLocks;
pub use evidence::Evidence;
use serde::Serialize;
use watchbill_base::{auth::Caller, config::Sensor, error::Result};
use watchbill_entity::{
    SupervisorId,
    planning::{Effort, Provenance},
    supervisor,
};
use watchbill_fleet::supervisors;
use watchbill_policy::clip;

use crate::roadmaps::candidates::Candidate;

#[derive(Default)]
pub struct SensorReport {
    pub name: String,
    pub candidates: Vec<Candidate>,
    pub faults: Vec<String>,
    pub from_last_report: bool,
}

impl SensorReport {
    fn of(name: &str, candidates: Vec<Candidate>) -> Self {
        Self { name: name.to_owned(), candidates, ..Self::default() }
    }

    fn failed(name: &str, fault: String) -> Self {
        Self { faults: vec![fault], ..Self::of(name, Vec::new()) }
    }
}

/// Everything that the sensors would read, as far as that is known without running them. It is serialized into the
/// cycle's fingerprint.
#[derive(Serialize)]
pub struct SensorInputs {
    #[serde(skip)]
    supervisor_id: SupervisorId,
    pub evidence: Evidence,
    commands: BTreeMap<String, Sensor>,
    /// By sensor name: a digest of the sensor's checkout, or the reason that the checkout could not be read.
    checkouts: BTreeMap<String, Result<String, String>>,
    /// The sensors configured for a supervisor that does not exist, each with the path or id that it gives.
    strays: BTreeMap<String, String>,
}

impl SensorInputs {
    pub async fn read(caller: &Caller, supervisor: &supervisor::Model) -> Result<Self> {
        let all = supervisors::existing().all(&caller.app.db).await?;
        let names: HashMap<SupervisorId, &str> = all.iter().map(|it| (it.id, &*it.name)).collect();
        let is_named = |it: &supervisor::Model, wanted: &str| {
            wanted == it.id.to_string()
                || wanted
                    == it.lineage().filter_map(|id| names.get(&id).copied()).collect::<Vec<_>>().join("/")
        };
        let mut commands = BTreeMap::new();
        let mut checkouts = BTreeMap::new();
        let mut strays = BTreeMap::new();
        let is_root = supervisor.parent_id.is_none();
        for (name, sensor) in &caller.app.config.sensors {
            match &sensor.supervisor {
                Some(wanted) if is_root && !all.iter().any(|it| is_named(it, wanted)) => {
                    strays.insert(name.clone(), wanted.clone());
                }
                wanted if wanted.as_deref().map_or(is_root, |wanted| is_named(supervisor, wanted)) => {
                    if let Some(folder) = &sensor.checkout {
                        let neighbours =
                            caller.app.config.sensors.values().filter(|it| it.checkout == sensor.checkout);
                        let reports: Vec<_> = neighbours.flat_map(Sensor::writable_paths).collect();
                        checkouts.insert(name.clone(), checkout::content_digest(folder, &reports).await);
                    }
                    commands.insert(name.clone(), sensor.clone());
                }
                _ => {}
            }
        }
        let evidence = Evidence::read(&caller.app.db, supervisor.id).await?;
        Ok(Self { supervisor_id: supervisor.id, evidence, commands, checkouts, strays })
    }

    /// Whether any sensor is marked `always_run`, because it reads something that the fingerprint cannot cover.
    pub fn has_always_run_sensor(&self) -> bool {
        self.commands.values().any(|sensor| sensor.always_run)
    }

    /// Runs all sensors. Fails only if one writes where it may not; any other failure becomes a fault in its report.
    /// `culprit` is the sensor that was caught writing last time, which a dry run skips.
    pub async fn sense(
        &self,
        caller: &Caller,
        locks: &CheckoutLocks,
        dry_run: bool,
        culprit: Option<&str>,
    ) -> Result<Vec<SensorReport>> {
        let mut reports = vec![
            SensorReport::of(failures::NAME, failures::sense(&self.evidence)),
            match harness::sense(&caller.app.db, self.supervisor_id, &self.evidence).await {
                Ok(candidates) => SensorReport::of(harness::NAME, candidates),
                Err(error) => SensorReport::failed(harness::NAME, error.message),
            },
            SensorReport::of(gaps::NAME, gaps::sense(&self.evidence)),
        ];
        for (name, sensor) in &self.commands {
            reports.push(match self.checkouts.get(name) {
                Some(Err(fault)) => SensorReport::failed(
                    name,
                    format!("it did not run, since its checkout cannot be read: {fault}"),
                ),
                _ if dry_run && culprit == Some(name) => SensorReport::failed(
                    name,
                    "a dry run does not start it, since it was caught writing".to_owned(),
                ),
                _ => {
                    let began_at = caller.app.clock.now();
                    let mut report = command::sense(&caller.app.config, locks, name, sensor, dry_run).await?;
                    let seen_at = (!report.from_last_report).then_some(began_at);
                    report.candidates.iter_mut().for_each(|candidate| candidate.seen_at = seen_at);
                    report
                }
            });
        }
        for (name, wanted) in &self.strays {
            reports.push(SensorReport::failed(
                name,
                format!("it did not run, since no supervisor has the path or id `{wanted}`"),
            ));
        }
        Ok(reports)
    }
}

/// What a built-in sensor found. `id` names the cause rather than one occurrence, so that the candidate's key is the
/// same in every cycle.
struct Finding {
    id: String,
    title: String,
    description: String,
    rationale: String,
    effort: Effort,
    priority: i32,
}

impl Finding {
    fn into_candidate(self, sensor: &str, tags: &[&str]) -> Candidate {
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
