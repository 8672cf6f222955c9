//! The built-in sensor for capability gaps: tasks and requests that no agent can serve.

use watchbill_entity::{planning::Effort, run::EndReason};

use super::{Evidence, Finding};
use crate::{cycle::render::count, roadmaps::candidates::Candidate};

pub const NAME: &str = "gaps";

pub fn sense(evidence: &Evidence) -> Vec<Candidate> {
    let tasks = evidence.unserved_tasks.iter().map(|unserved| {
        let home = evidence.name_of(unserved.supervisor_id);
        let wanted = unserved.what.as_ref().map_or("that can take its tasks".to_owned(), |it| format!("with the capability {it}"));
        Finding {
            id: format!("capability:{}:{}", unserved.supervisor_id, unserved.what.as_deref().unwrap_or_default()),
            title: format!("Give {home} an agent {wanted}"),
            description: format!("Tasks wait under the supervisor {home}, which has no agent {wanted}. Add one, or change the tasks."),
            rationale: format!("{} cannot be done without one.", count(unserved.times, "task")),
            effort: Effort::M,
            priority: 70,
        }
    });
    let refusals = evidence.ended_runs.iter().filter(|it| it.what == EndReason::NoRoute).map(|refused| {
        let home = evidence.name_of(refused.supervisor_id);
        Finding {
            id: format!("no-route:{}", refused.supervisor_id),
            title: format!("Serve the requests that {home} has no agent for"),
            description: format!("Runs of the supervisor {home} ended with NO_ROUTE. Read their requests, then add an agent or widen a ROUTING policy."),
            rationale: format!("It has turned away {}.", count(refused.times, "request")),
            effort: Effort::L,
            priority: 55,
        }
    });
    tasks.chain(refusals).map(|finding| finding.into_candidate(NAME, &["capability-gap"])).collect()
}
