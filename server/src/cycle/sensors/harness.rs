//! The harness itself: policies that do no good, never fire, or only ever get a yes.

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    sea_query::ExprTrait,
};
use watchbill_entity::{
    Id, agent,
    event::{self, Column},
    planning::Effort,
};
use watchbill_policy::Truth;

use super::{
    Evidence, Finding,
    evidence::{Policy, TRAFFIC_STEP},
};
use crate::{
    auth::Subtree,
    error::Result,
    journal::{self, Found},
    roadmaps::candidates::Candidate,
};

pub const NAME: &str = "harness";
const INEFFECTIVE_BELOW: f64 = 0.35;
const LEAST_OUTCOMES: i32 = 5;
const LEAST_ANSWERS: usize = 10;
/// How far back, in the server's events, a policy's silence is looked for.
const LOOK_BACK: i64 = 200_000;

pub async fn sense(
    db: &impl ConnectionTrait,
    supervisor_id: Id,
    evidence: &Evidence,
) -> Result<Vec<Candidate>> {
    let mut findings = Vec::new();
    for policy in &evidence.policies {
        let Policy { name, version, score, outcomes, asked, .. } = policy;
        let mut note = |fault: &str, title: String, advice: &str, rationale: String, priority| {
            let (id, description) = (
                format!("policy:{}:v{version}:{fault}", policy.id),
                format!("Version {version} of the policy {name} {advice}"),
            );
            findings.push(Finding { id, title, description, rationale, effort: Effort::S, priority });
        };
        if *outcomes >= LEAST_OUTCOMES && *score < INEFFECTIVE_BELOW {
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
        if *asked >= LEAST_ANSWERS && policy.approved == *asked {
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
        if policy.judges_events && evidence.traffic > 0 && is_silent(db, supervisor_id, policy).await? {
            let advice =
                "has matched nothing. Check that it reads fields which the agents send, or retire it.";
            let rationale = format!("It has judged {TRAFFIC_STEP} events or more, and matched none.");
            note("never-fires", format!("Check the policy {name}, which never fires"), advice, rationale, 25);
        }
    }
    Ok(findings.into_iter().map(|finding| finding.by(NAME, &["harness"])).collect())
}

async fn is_silent(db: &impl ConnectionTrait, supervisor_id: Id, policy: &Policy) -> Result<bool> {
    let numbers = event::Entity::find().select_only().column(Column::Seq);
    let last = numbers.clone().order_by_desc(Column::Seq).into_tuple::<i64>().one(db).await?.unwrap_or(0);
    let members =
        agent::Entity::find().filter(Subtree(Some(supervisor_id)).holds(agent::Column::SupervisorId));
    let judged = numbers
        .filter(Column::Seq.gt(last - LOOK_BACK))
        .filter(Column::AgentId.in_subquery(members.select_only().column(agent::Column::Id).into_query()))
        .filter(journal::judged_by(policy.id));
    // A guard that cannot decide acts all the same.
    let found = Found(policy.id);
    let acted = if policy.is_guard { found.result(Truth::False).not() } else { found.result(Truth::True) };
    if judged.clone().filter(acted).into_tuple::<i64>().one(db).await?.is_some() {
        return Ok(false);
    }
    Ok(judged.offset(TRAFFIC_STEP - 1).into_tuple::<i64>().one(db).await?.is_some())
}
