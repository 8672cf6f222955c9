//! Lists of agents, filtered and sorted.

use std::collections::HashMap;

use async_graphql::{Enum, InputObject};
use sea_orm::{ColumnTrait, EntityTrait, FromQueryResult, QueryFilter, QuerySelect, QueryTrait};
use serde::Deserialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db,
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, JsonText, SupervisorId, TeamId, Timestamp,
    agent::{self, AgentStatus, Column},
};
use watchbill_policy::AgentState;

use super::progress;

/// Which agents to list.
#[derive(Clone, Default, Deserialize, InputObject)]
pub struct AgentFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only this team's members.
    pub team_id: Option<TeamId>,
    /// Only those with this status.
    pub status: Option<AgentStatus>,
    /// Lists the retired and deleted agents, which are otherwise left out.
    pub retired: Option<bool>,
    /// Only those whose name holds this text. The case of ASCII letters is ignored.
    pub search: Option<String>,
    /// The default is by name. One whose value changes between two pages may be missed, or listed twice.
    pub sort: Option<AgentSort>,
    /// Whether the greatest comes first.
    pub descending: Option<bool>,
}

/// What agents are sorted by. One that has no value counts as least.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Enum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AgentSort {
    /// By its bytes.
    Name,
    /// The more it needs attention, the greater.
    Status,
    /// The metric `memory_mb`.
    Memory,
    /// The metric `cpu_percent`.
    Cpu,
    /// The anomaly score.
    Anomaly,
    /// When it last reported.
    LastSeen,
}

#[derive(FromQueryResult)]
struct Sortable {
    id: AgentId,
    name: String,
    status: AgentStatus,
    state: JsonText<AgentState>,
    last_seen_at: Option<Timestamp>,
}

impl Sortable {
    fn value(&self, sort: AgentSort) -> Option<f64> {
        use AgentStatus::{Degraded, Failed, Idle, Paused, Quarantined, Running, Spawning, Terminated};
        let by_need = [Terminated, Idle, Running, Spawning, Paused, Degraded, Quarantined, Failed];
        match sort {
            AgentSort::Name => None,
            AgentSort::Status => {
                by_need.iter().position(|status| *status == self.status).map(|place| place as f64)
            }
            AgentSort::Memory => self.state.metrics.get("memory_mb")?.as_f64(),
            AgentSort::Cpu => self.state.metrics.get("cpu_percent")?.as_f64(),
            AgentSort::Anomaly => Some(self.state.anomaly_score),
            AgentSort::LastSeen => self.last_seen_at.map(|at| at.as_micros() as f64),
        }
    }
}

pub async fn list(caller: &Caller, filter: AgentFilter, page: PageRequest) -> Result<Page<agent::Model>> {
    let mut page = stored_page(caller, filter, page).await?;
    progress::show_in(&caller.app.db, page.rows.iter_mut().map(|(_, agent)| agent).collect()).await?;
    Ok(page)
}

async fn stored_page(caller: &Caller, filter: AgentFilter, page: PageRequest) -> Result<Page<agent::Model>> {
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let agents = agent::Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .filter(if filter.retired == Some(true) {
            Column::RetiredAt.is_not_null()
        } else {
            Column::RetiredAt.is_null()
        })
        .apply_if(filter.team_id, |query, team| query.filter(Column::TeamId.eq(team)))
        .apply_if(filter.status, |query, status| query.filter(Column::Status.eq(status)))
        .apply_if(caller.app.config.limits.optional_text("search", filter.search)?, |query, text| {
            query.filter(db::contains_text(Column::Name, &text))
        });
    let (order, sign) =
        if filter.descending == Some(true) { (Order::Descending, -1.0) } else { (Order::Ascending, 1.0) };
    let Some(sort) = filter.sort.filter(|sort| *sort != AgentSort::Name) else {
        return page.fetch(&caller.app, agents, Column::Name, order, |agent| agent.name.clone()).await;
    };

    // Sort in memory: every event changes these values, so an index on them would slow down checks.
    let all = agents.select_only().columns([
        Column::Id,
        Column::Name,
        Column::Status,
        Column::State,
        Column::LastSeenAt,
    ]);
    let mut all: Vec<Sortable> = all.into_model().all(&caller.app.db).await?;
    if sort == AgentSort::LastSeen {
        let latest = progress::of(&caller.app.db, &Vec::from_iter(all.iter().map(|agent| agent.id))).await?;
        for agent in &mut all {
            agent.last_seen_at =
                latest.get(&agent.id).map_or(agent.last_seen_at, |latest| latest.last_seen_at);
        }
    }
    let keys = all.into_iter().map(|agent| (sign * agent.value(sort).unwrap_or(f64::MIN), agent.name));
    let page = page.page_in_memory(&caller.app, keys.collect())?;
    let names = Vec::from_iter(page.rows.iter().map(|(_, (_, name))| name.as_str()));
    let found = db::find_in(&caller.app.db, agent::Entity::find(), Column::Name, &names).await?;
    let mut found: HashMap<_, _> = found.into_iter().map(|agent| (agent.name.clone(), agent)).collect();
    Ok(page.filter_map(|(_, name)| found.remove(&name)))
}
