//! The built-in sensor for the supervision setup itself: policies that are ineffective, never match, or are always
//! approved.

use sea_orm::{ConnectionTrait, QueryFilter, QuerySelect, QueryTrait};
use watchbill_base::{auth::Subtree, error::Result};
use watchbill_entity::{SupervisorId, agent, planning::Effort};
use watchbill_pipeline::event_store::{self, Events};
use watchbill_policy::Truth;

use super::{
    Evidence, Finding,
    evidence::{PolicyStats, TRAFFIC_STEP},
};
use crate::roadmaps::candidates::Candidate;

pub const NAME: &str = "harness";
const INEFFECTIVE_BELOW: f64 = 0.35;
const MIN_OUTCOMES: i32 = 5;
const MIN_ANSWERS: usize = 10;
/// How many of the server's latest events are searched for a policy's matches.
const LOOK_BACK_EVENTS: i64 = 200_000;

pub async fn sense(
    db: &impl ConnectionTrait,
    supervisor_id: SupervisorId,
    evidence: &Evidence,
) -> Result<Vec<Candidate>> {
    let mut findings = Vec::new();
    for policy in &evidence.policies {
        let PolicyStats { name, version, score, outcomes, asked, .. } = policy;
        let mut note = |fault: &str, title: String, advice: &str, rationale: String, priority| {
            let id = format!("policy:{}:v{version}:{fault}", policy.id);
            let description = format!("Version {version} of the policy {name} {advice}");
            findings.push(Finding { id, title, description, rationale, effort: Effort::S, priority });
        };
        if *outcomes >= MIN_OUTCOMES && *score < INEFFECTIVE_BELOW {
            let advice = "acts, and the trouble comes back or the action fails. Change its condition or its action, and backtest that.";
            let rationale = format!("Its effectiveness is {score:.2} after {outcomes} outcomes.");
            note(
                "ineffective",
                format!("Rework the policy {name}, which does little good"),
                advice,
                rationale,
                55,
            );
        }
        if *asked >= MIN_ANSWERS && policy.approved == *asked {
            let advice = "asks people who always say yes. Narrow it to the cases that need them.";
            let rationale = format!("All {asked} of its questions were approved as they stood.");
            note(
                "always-approved",
                format!("Narrow the policy {name}, which is always approved"),
                advice,
                rationale,
                40,
            );
        }
        if policy.judges_events && evidence.traffic > 0 && never_matches(db, supervisor_id, policy).await? {
            let advice =
                "has matched nothing. Check that it reads fields which the agents send, or retire it.";
            let rationale = format!("It has judged {TRAFFIC_STEP} events or more, and matched none.");
            note("never-fires", format!("Check the policy {name}, which never fires"), advice, rationale, 25);
        }
    }
    Ok(findings.into_iter().map(|finding| finding.into_candidate(NAME, &["harness"])).collect())
}

/// Whether the policy has judged at least `TRAFFIC_STEP` of the subtree's recent events and acted on none.
async fn never_matches(
    db: &impl ConnectionTrait,
    supervisor_id: SupervisorId,
    policy: &PolicyStats,
) -> Result<bool> {
    let last = event_store::last_seq(db).await?;
    let members = watchbill_fleet::agents::in_service()
        .filter(Subtree(Some(supervisor_id)).holds(agent::Column::SupervisorId));
    let judged = Events::of_all_agents()
        .seqs(last - LOOK_BACK_EVENTS + 1..)
        .of_agents_in(members.select_only().column(agent::Column::Id).into_query())
        .judged_by(policy.id);
    // A guard acts on an unknown result as well as on a true one.
    let acted = match policy.is_guard {
        true => judged.clone().without_result(policy.id, Truth::False),
        false => judged.clone().with_result(policy.id, Truth::True),
    };
    Ok(!acted.has_at_least(db, 1).await? && judged.has_at_least(db, TRAFFIC_STEP).await?)
}
