//! A policy's evaluation log, non-matches included. It is read from the events' own rows.

use async_graphql::{InputObject, SimpleObject};
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::{Expr, ExprTrait, Func},
};
use serde::Deserialize;
use watchbill_entity::{
    Id, Timestamp, agent,
    event::{self, Column},
    snapshot,
};
use watchbill_policy::{Evaluation, Truth};

use crate::{
    api::Long,
    auth::{Caller, Permission},
    error::{Error, Result},
    fleet::agents,
    journal::{self, Found},
    paging::{Order, Page, PageRequest},
    policies::{self, graphql},
};

/// Which of a policy's evaluations to list.
#[derive(Default, InputObject)]
pub struct EvaluationFilter {
    /// Only those with this result.
    pub result: Option<graphql::Truth>,
    /// Only those of agents in this supervisor's subtree.
    pub supervisor_id: Option<Id>,
    /// Only those of the agents that this assignment binds now.
    pub assignment_id: Option<Id>,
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

/// With whether that is all of them.
async fn judged(
    caller: &Caller,
    policy_id: Id,
    filter: EvaluationFilter,
) -> Result<(Select<event::Entity>, bool)> {
    let policy = policies::get(caller, policy_id).await?;
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let since = filter.since.map_or(policy.created_at, |since| Ord::max(since, policy.created_at));
    let members = agent::Entity::find()
        .select_only()
        .column(agent::Column::Id)
        .filter(subtree.holds(agent::Column::SupervisorId));
    let (start, last) = (journal::seq_before(&caller.db, since).await?, journal::last_seq(&caller.db).await?);
    let after = filter.among_latest.map_or(start, |count| Ord::max(start, last - i64::from(count)));
    let bound = match filter.assignment_id {
        Some(id) => Some(bound_by(caller, id).await?),
        None => None,
    };
    let events = event::Entity::find()
        .filter(Column::Seq.gt(after))
        .apply_if(bound, |query, bound| query.filter(Column::AgentId.in_subquery(bound)))
        .apply_if(filter.since, |query, since| query.filter(Column::ReceivedAt.gte(since)))
        .filter(journal::judged_by(policy_id))
        .apply_if(subtree.0, |query, _| query.filter(Column::AgentId.in_subquery(members.into_query())))
        .apply_if(filter.result, |query, result| query.filter(Found(policy_id).result(result.into())));
    Ok((events, after == start))
}

async fn bound_by(caller: &Caller, assignment_id: Id) -> Result<sea_orm::sea_query::SelectStatement> {
    let assignment: watchbill_entity::assignment::Model = crate::db::get(&caller.db, assignment_id).await?;
    let mut agents = agent::Entity::find()
        .filter(crate::auth::Subtree(Some(assignment.supervisor_id)).holds(agent::Column::SupervisorId))
        .apply_if(assignment.selector.team_id, |query, id| query.filter(agent::Column::TeamId.eq(id)));
    for (key, value) in &assignment.selector.labels {
        // Quotes within a text are escaped, so no text can pass for a label.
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

/// Latest first.
pub async fn list(
    caller: &Caller,
    policy_id: Id,
    filter: EvaluationFilter,
    page: PageRequest,
) -> Result<Page<event::Model>> {
    let (events, _) = judged(caller, policy_id, filter).await?;
    let page = page.fetch(caller, events, Column::Seq, Order::Descending, |event| event.seq).await?;
    Ok(page.map(|event| caller.view(event)))
}

pub async fn count(caller: &Caller, policy_id: Id, filter: EvaluationFilter) -> Result<Counts> {
    let found = Found(policy_id);
    let count = |condition: Expr| Expr::from(Func::count(Expr::case(condition, 1)));
    let (events, complete) = judged(caller, policy_id, filter).await?;
    let counts = (events.select_only())
        .expr_as(Expr::col(Column::Seq).count(), "judged")
        .expr_as(count(found.result(Truth::True)), "matched")
        .expr_as(count(found.match_in_shadow()), "shadow")
        .expr_as(count(found.result(Truth::Unknown)), "unknowns");
    let counts: [i64; 4] =
        counts.into_tuple::<(i64, i64, i64, i64)>().one(&caller.db).await?.unwrap_or_default().into();
    let [judged, matched, matched_in_shadow, unknown] = counts.map(Long::from);
    Ok(Counts { judged, matched, matched_in_shadow, unknown, complete })
}

/// Judges a stored event again by the version that judged it, for the trace that was not stored.
pub async fn explain(caller: &Caller, policy_id: Id, agent: &str, number: u64) -> Result<Evaluation> {
    policies::get(caller, policy_id).await?;
    let agent = agents::get(caller, agent).await?;
    let not_judged =
        || Error::not_found(format!("this policy did not judge event {number} of `{}`", agent.name));
    let row = journal::numbered(&caller.db, agent.id, number.try_into().unwrap_or(i64::MAX))
        .await?
        .ok_or_else(not_judged)?;
    let judges =
        snapshot::Entity::find_by_id(row.judges.clone().ok_or_else(not_judged)?).one(&caller.db).await?;
    let judges =
        Vec::<(Id, i32)>::deserialize(judges.ok_or_else(not_judged)?.body.0).map_err(Error::internal)?;
    let (_, version) = judges.into_iter().find(|(id, _)| *id == policy_id).ok_or_else(not_judged)?;

    let policy = policies::compile_stored(&policies::source_at(&caller.db, policy_id, version).await?)?;
    let stored = row
        .decision
        .findings
        .iter()
        .find(|finding| finding.policy_id == policy_id)
        .and_then(|it| it.trace.clone());
    let (history, record) = journal::revisit(&caller.db, row, [&policy]).await?;
    let mut evaluation = policy.evaluate_record(&history, &record);
    // A stored trace saw the raw values, which may be masked by now.
    if let Some(trace) = stored {
        (evaluation.result, evaluation.trace) = (trace.result(), trace);
    }
    evaluation.trace = caller.view(evaluation.trace);
    // Their texts may have been filled from content.
    evaluation.actions.retain(|_| caller.reads_content());
    Ok(evaluation)
}
