//! The built-in sensor for bugs: alerts and failures that keep recurring.

use watchbill_entity::{planning::Effort, run::EndReason};
use watchbill_policy::{Digest, clip};

use super::{Evidence, Finding, evidence::PERSISTENT_ALERT_COUNT};
use crate::roadmaps::candidates::Candidate;

pub const NAME: &str = "failures";
const MIN_RECURRENCES: usize = 3;
/// Alerts with this name are skipped, since failed tasks are grouped by their error instead.
const TASK_FAILED: &str = "task_failed";

pub fn sense(evidence: &Evidence) -> Vec<Candidate> {
    let recurring = evidence
        .alerts
        .iter()
        .filter(|it| it.name != TASK_FAILED && (it.groups >= MIN_RECURRENCES || it.is_persistent));
    let alerts = recurring.map(|alerts| {
        let name = &alerts.name;
        let home = evidence.name_of(alerts.supervisor_id);
        let finding = Finding {
            id: format!("alert:{}:{name}", alerts.supervisor_id),
            title: format!("Find out why {name} keeps being raised in {home}"),
            description: format!(
                "The alert {name} recurs under the supervisor {home}. Its latest group says: {}",
                alerts.latest
            ),
            rationale: match alerts.groups {
                groups if groups >= MIN_RECURRENCES => format!("It has opened {groups} alert groups."),
                _ => format!("One group has had {PERSISTENT_ALERT_COUNT} alerts or more."),
            },
            effort: Effort::M,
            priority: 40 + 15 * alerts.severity as i32,
        };
        Candidate { seen_at: Some(alerts.last_at), ..finding.into_candidate(NAME, &["bug", name]) }
    });

    let tasks = evidence.failed_tasks.iter().filter(|it| it.times >= MIN_RECURRENCES).map(|failed| {
        let home = evidence.name_of(failed.supervisor_id);
        let finding = Finding {
            id: format!("task-error:{}:{}", failed.supervisor_id, Digest::of(&failed.what.clone().into())),
            title: format!("Fix what fails tasks in {home}: {}", clip(&failed.what, 80)),
            description: format!(
                "Tasks under the supervisor {home} keep failing with this error: {}",
                failed.what
            ),
            rationale: format!("{} tasks have failed this way.", failed.times),
            effort: Effort::M,
            priority: 65,
        };
        (finding, failed.last_at)
    });
    let runs = evidence
        .ended_runs
        .iter()
        .filter(|it| it.times >= MIN_RECURRENCES && it.what != EndReason::NoRoute)
        .map(|failed| {
            let reason = failed.what;
            let home = evidence.name_of(failed.supervisor_id);
            let finding = Finding {
                id: format!("run-ending:{}:{reason}", failed.supervisor_id),
                title: format!("Find out why runs of {home} end with {reason}"),
                description: format!("Runs of the supervisor {home} keep failing with the reason {reason}."),
                rationale: format!("{} runs have ended this way.", failed.times),
                effort: Effort::M,
                priority: 65,
            };
            (finding, failed.last_at)
        });
    let interventions = evidence.failed_interventions.iter().filter(|it| it.times >= MIN_RECURRENCES).map(|failed| {
        let (kind, target) = &failed.what;
        let finding = Finding {
            id: format!("intervention:{}:{kind}:{target}", failed.supervisor_id),
            title: format!("Find out why {kind} keeps failing on {target}"),
            description: format!("Interventions of the type {kind} on {target} keep failing. Its executor may be missing or broken."),
            rationale: format!("{} of them have failed.", failed.times),
            effort: Effort::S,
            priority: 70,
        };
        (finding, failed.last_at)
    });
    let candidate =
        |(finding, seen_at): (Finding, _)| Candidate { seen_at, ..finding.into_candidate(NAME, &["bug"]) };
    alerts.chain(tasks.chain(runs).chain(interventions).map(candidate)).collect()
}
