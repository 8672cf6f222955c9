//! A policy's evaluation log, non-matches included. It is read from the events' own rows.

use std::ops::RangeInclusive;

use async_graphql::{InputObject, SimpleObject};
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait,
    sea_query::{Expr, ExprTrait},
};
use serde::Deserialize;
use watchbill_base::{
    api::Long,
    auth::{Caller, Permission},
    error::{Error, Result},
    paging::{Page, PageRequest},
};
use watchbill_entity::{AssignmentId, PolicyId, SupervisorId, Timestamp, agent, event, snapshot};
use watchbill_fleet::agents;
use watchbill_pipeline::{
    Pipeline,
    conversations::read,
    event_store::{self, Events},
};
use watchbill_policy::{Evaluation, backtest::OutcomeTally};
use watchbill_supervision::policies::{self, graphql};

/// Which of a policy's evaluations to list.
#[derive(Default, InputObject)]
pub struct EvaluationFilter {
    /// Only those with this result.
    pub result: Option<graphql::Truth>,
    /// Only those of agents in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only those of the agents that this assignment binds now.
    pub assignment_id: Option<AssignmentId>,
    /// Only those of events received from this time on.
    pub since: Option<Timestamp>,
    /// Only those among this many of the server's latest events, which bounds the work.
    pub among_latest: Option<u32>,
}

/// What a policy has said in live traffic.
#[derive(SimpleObject)]
#[graphql(name = "EvaluationCounts")]
pub struct Counts {
    /// How many events it judged.
    judged: Long,
    /// How many it matched.
    matched: Long,
    /// How many of those were in shadow mode, and so led to nothing.
    matched_in_shadow: Long,
    /// How many it could not decide.
    unknown: Long,
    /// False if `amongLatest` may have left some out.
    complete: bool,
}

/// The events that a policy judged.
struct Judged {
    /// Not yet narrowed to `seqs`.
    events: Events,
    seqs: RangeInclusive<i64>,
    /// False if `among_latest` may have cut some off.
    is_complete: bool,
}

async fn judged(caller: &Caller, policy_id: PolicyId, filter: EvaluationFilter) -> Result<Judged> {
    let policy = policies::get(caller, policy_id).await?;
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let since = filter.since.map_or(policy.created_at, |since| Ord::max(since, policy.created_at));
    let members = agent::Entity::find()
        .select_only()
        .column(agent::Column::Id)
        .filter(subtree.holds(agent::Column::SupervisorId));
    let start = event_store::seq_before(&caller.app.db, since).await?;
    let last = event_store::last_seq(&caller.app.db).await?;
    let after = filter.among_latest.map_or(start, |count| Ord::max(start, last - i64::from(count)));
    let bound = match filter.assignment_id {
        Some(id) => Some(bound_by(caller, id).await?),
        None => None,
    };
    let events = Events::of_all_agents()
        .apply_if(bound, Events::of_agents_in)
        .apply_if(filter.since, |events, since| events.received(since..))
        .judged_by(policy_id)
        .apply_if(subtree.0, |events, _| events.of_agents_in(members.into_query()))
        .apply_if(filter.result, |events, result| events.with_result(policy_id, result.into()));
    Ok(Judged { events, seqs: after + 1..=last, is_complete: after == start })
}

async fn bound_by(
    caller: &Caller,
    assignment_id: AssignmentId,
) -> Result<sea_orm::sea_query::SelectStatement> {
    let assignment: watchbill_entity::assignment::Model =
        watchbill_base::db::get(&caller.app.db, assignment_id).await?;
    let mut agents = agent::Entity::find()
        .filter(
            watchbill_base::auth::Subtree(Some(assignment.supervisor_id)).holds(agent::Column::SupervisorId),
        )
        .apply_if(assignment.selector.team_id, |query, id| query.filter(agent::Column::TeamId.eq(id)));
    for (key, value) in &assignment.selector.labels {
        // Quotes inside JSON strings are escaped, so no label's value can be mistaken for another label.
        let label = format!("{}:{}", serde_json::json!(key), serde_json::json!(value));
        let without = sea_orm::sea_query::Func::cust("REPLACE").args([
            Expr::col(agent::Column::Labels),
            Expr::val(label),
            Expr::val(""),
        ]);
        agents = agents.filter(Expr::col(agent::Column::Labels).ne(without));
    }
    Ok(agents.select_only().column(agent::Column::Id).into_query())
}

/// Lists the events that the policy judged, latest first.
pub async fn list(
    caller: &Caller,
    policy_id: PolicyId,
    filter: EvaluationFilter,
    page: PageRequest,
) -> Result<Page<event::Model>> {
    let Judged { events, seqs, .. } = judged(caller, policy_id, filter).await?;
    let page = events.seqs(*seqs.start()..).page(&caller.app, page).await?;
    Ok(page.map(|event| caller.view(event)))
}

pub async fn count(caller: &Caller, policy_id: PolicyId, filter: EvaluationFilter) -> Result<Counts> {
    let Judged { events, seqs, is_complete: complete } = judged(caller, policy_id, filter).await?;
    let counts = events.count_findings(&caller.app, policy_id, seqs).await?;
    Ok(Counts {
        judged: counts.judged.into(),
        matched: counts.matched.into(),
        matched_in_shadow: counts.matched_in_shadow.into(),
        unknown: counts.undecided.into(),
        complete,
    })
}

/// The conversations in which the policy judged an event, by their outcome.
pub async fn count_outcomes(
    caller: &Caller,
    policy_id: PolicyId,
    filter: EvaluationFilter,
) -> Result<OutcomeTally> {
    let (app, since) = (&caller.app, filter.since);
    let Judged { events, seqs, .. } = judged(caller, policy_id, filter).await?;
    let agents = agent::Entity::find().select_only().columns([agent::Column::Id, agent::Column::Name]);
    let names = agents.into_tuple().all(&app.db).await?.into_iter().collect();
    let mut tally = OutcomeTally::default();
    super::conversations::load_outcomes(app, &names, since, &mut tally).await?;
    let add = |agent_id, name: &str, matched: i64| {
        names.get(&agent_id).into_iter().for_each(|agent| tally.add(agent, name, matched.unsigned_abs()));
    };
    events.count_by_conversation(app, policy_id, seqs, add).await.map(|()| tally)
}

/// Evaluates a stored event again with the policy version that first judged it, since traces are not stored for
/// every result.
pub async fn explain(
    pipeline: &Pipeline,
    caller: &Caller,
    policy_id: PolicyId,
    agent: &str,
    number: u64,
) -> Result<Evaluation> {
    policies::get(caller, policy_id).await?;
    let agent = agents::get(caller, agent).await?;
    let not_judged =
        || Error::not_found(format!("this policy did not judge event {number} of `{}`", agent.name));
    let row = event_store::find_by_number(&caller.app.db, agent.id, number.try_into().unwrap_or(i64::MAX))
        .await?
        .ok_or_else(not_judged)?;
    let judges =
        snapshot::Entity::find_by_id(row.judges.clone().ok_or_else(not_judged)?).one(&caller.app.db).await?;
    let judges = Vec::<(PolicyId, i32)>::deserialize(judges.ok_or_else(not_judged)?.body.0)
        .map_err(Error::internal)?;
    let (_, version) = judges.into_iter().find(|(id, _)| *id == policy_id).ok_or_else(not_judged)?;

    let policy = policies::compile_stored(&policies::source_at(&caller.app.db, policy_id, version).await?)?;
    let stored = row
        .decision
        .findings
        .iter()
        .find(|finding| finding.policy_id == policy_id)
        .and_then(|it| it.trace.clone());
    let (history, record) = event_store::load_with_history(&caller.app.db, row, [&policy]).await?;
    let mut conversation = None;
    if policy.reads_conversation {
        pipeline.save_conversations(&caller.app, Some(agent.id)).await;
        conversation = read::at(&caller.app.db, agent.id, &record).await?;
    }
    let mut evaluation = policy.evaluate_record(&history, conversation.as_ref(), &record);
    // Prefer the stored trace: it was made from the raw values, and the stored event may be masked.
    if let Some(trace) = stored {
        evaluation.result = trace.result();
        evaluation.trace = trace;
    }
    evaluation.trace = caller.view(evaluation.trace);
    // An action's text may quote content, which this caller may not be allowed to read.
    evaluation.actions.retain(|_| caller.reads_content());
    Ok(evaluation)
}
