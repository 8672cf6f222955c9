//! Finds agents, supervisors, teams, policies and runs by id, or by part of a name or request.

use async_graphql::{Context, Enum, Object, SimpleObject};
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    sea_query::{Expr, Func},
};
use watchbill_base::{
    api::caller,
    auth::{Caller, Permission},
    db::{self, Record},
    error::Result,
};
use watchbill_entity::{AnyId, RunId, agent, policy, run, supervisor, team};
use watchbill_macros::boxed_resolvers;
use watchbill_runs::Runner;

const MAX_HITS_PER_KIND: u64 = 6;
/// Only the latest runs are searched, because request text has no index.
const MAX_RUNS_SEARCHED: u64 = 2_000;

/// What a search can find.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
enum SearchKind {
    /// By its name.
    Agent,
    /// By its name.
    Supervisor,
    /// By its name.
    Team,
    /// By its name.
    Policy,
    /// By its request, as the caller may see that, among the latest 2,000.
    Run,
}

/// Something that a search has found.
#[derive(SimpleObject)]
struct SearchHit {
    /// What it is.
    kind: SearchKind,
    /// Its id.
    id: RunId,
    /// Its name, or the start of a run's request.
    name: String,
}

async fn search_by_name<R: Record>(
    caller: &Caller,
    kind: SearchKind,
    name: <R::Table as EntityTrait>::Column,
    visible: Condition,
    text: &str,
) -> Result<Vec<SearchHit>> {
    let is_wanted = text.parse::<AnyId>().map_or_else(|_| db::contains_text(name, text), |id| R::ID.eq(id));
    let rows = R::Table::find().select_only().column(R::ID).column(name).filter(visible).filter(is_wanted);
    // Shortest names first, so that an exact match always falls within the limit.
    let rows = rows
        .order_by_asc(Expr::from(Func::char_length(Expr::col(name))))
        .order_by_asc(name)
        .limit(MAX_HITS_PER_KIND);
    let rows: Vec<(RunId, String)> = rows.into_tuple().all(&caller.app.db).await?;
    Ok(rows.into_iter().map(|(id, name)| SearchHit { kind, id, name }).collect())
}

async fn runs(caller: &Caller, runner: &Runner, visible: Condition, text: &str) -> Result<Vec<SearchHit>> {
    let id = text.parse::<AnyId>().ok();
    let runs = run::Entity::find().filter(visible).order_by_desc(run::Column::Id);
    let holds = |request: &str| request.to_lowercase().contains(&text.to_lowercase());
    let wanted = match id {
        None if !caller.reads_content() => return Ok(Vec::new()),
        Some(id) => runs.filter(run::Column::Id.eq(id)),
        None => {
            let latest =
                runs.clone().select_only().column(run::Column::Id).limit(MAX_RUNS_SEARCHED).into_query();
            let quoted = serde_json::json!(text).to_string();
            runs.filter(run::Column::Id.in_subquery(latest))
                .filter(db::contains_text(run::Column::Request, &quoted[1..quoted.len() - 1]))
        }
    };
    let mut hits = Vec::new();
    let mut pages = wanted.paginate(&caller.app.db, 100);
    while hits.len() < MAX_HITS_PER_KIND as usize
        && let Some(page) = pages.fetch_and_next().await?
    {
        for run in page.into_iter().filter(|run| id.is_some() || holds(&run.request.text)) {
            let run = runner.show(caller, run).await?;
            // Match again on the request as this caller sees it, so that masked or hidden text cannot be discovered
            // by searching for guesses.
            if id.is_some() || run.request.as_deref().is_some_and(holds) {
                let name =
                    watchbill_policy::clip(run.request.as_deref().unwrap_or("A request"), 120).into_owned();
                hits.push(SearchHit { kind: SearchKind::Run, id: run.id, name });
            }
        }
    }
    hits.truncate(MAX_HITS_PER_KIND as usize);
    Ok(hits)
}

async fn search(caller: &Caller, runner: &Runner, text: String) -> Result<Vec<SearchHit>> {
    let subtree = caller.subtree(Permission::Read, None).await?;
    let Some(text) = caller.app.config.limits.optional_text("text", Some(text.trim().to_owned()))? else {
        return Ok(Vec::new());
    };
    let standing = subtree.holds(supervisor::Column::Id).add(supervisor::Column::DeletedAt.is_null());
    let binding = subtree.holds_or_inherits(&caller.app.db, policy::Column::SupervisorId).await?;
    let binding = Condition::all().add(binding).add(policy::Column::DeletedAt.is_null());
    let kinds = [
        search_by_name::<agent::Model>(
            caller,
            SearchKind::Agent,
            agent::Column::Name,
            subtree.holds(agent::Column::SupervisorId).add(agent::Column::DeletedAt.is_null()),
            &text,
        )
        .await?,
        search_by_name::<supervisor::Model>(
            caller,
            SearchKind::Supervisor,
            supervisor::Column::Name,
            standing,
            &text,
        )
        .await?,
        search_by_name::<team::Model>(
            caller,
            SearchKind::Team,
            team::Column::Name,
            subtree.holds(team::Column::SupervisorId),
            &text,
        )
        .await?,
        search_by_name::<policy::Model>(caller, SearchKind::Policy, policy::Column::Name, binding, &text)
            .await?,
        runs(caller, runner, subtree.holds(run::Column::SupervisorId), &text).await?,
    ];
    Ok(kinds.into_iter().flatten().collect())
}

#[derive(Default)]
pub struct SearchQuery;

#[boxed_resolvers]
#[Object]
impl SearchQuery {
    /// Up to six of each kind that hold this text, or have it as their id. The case of ASCII letters is ignored.
    #[graphql(complexity = "1_000 + child_complexity")]
    async fn search(&self, ctx: &Context<'_>, text: String) -> async_graphql::Result<Vec<SearchHit>> {
        Ok(search(caller(ctx), ctx.data()?, text).await?)
    }
}
