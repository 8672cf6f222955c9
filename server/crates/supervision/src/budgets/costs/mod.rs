//! Sums what was spent, by any of agent, model, team, supervisor, label and day.

pub mod graphql;

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use async_graphql::{InputObject, SimpleObject};
use sea_orm::{
    Condition, ConnectionTrait, DbBackend, EntityTrait, QueryFilter, QuerySelect, QueryTrait,
    sea_query::{Expr, ExprTrait, JoinType, Query, SelectStatement},
};
use serde::Serialize;
use watchbill_base::{
    api::Long,
    app::App,
    auth::{Caller, Permission, Subtree},
    db,
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    SupervisorId, Timestamp, agent,
    cost::{self, Column},
    supervisor, team,
};

use super::spending::round_money;

pub const DAY: Duration = Duration::from_secs(86_400);
const USUAL_DAYS: u32 = 30;
const MAX_DAYS: u32 = 3_660;
const MAX_DIMENSIONS: usize = 8;
const MAX_LINES: u64 = 200_000;

/// Which spending to sum. Costs are kept by the day in UTC, so a range takes in the whole of each day that it touches.
#[derive(Clone, Default, InputObject)]
pub struct CostFilter {
    /// The default is 30 days before `to`.
    pub from: Option<Timestamp>,
    /// The first moment that is left out. The default is the end of today.
    pub to: Option<Timestamp>,
    /// Only that of the agents that are now in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only that of the agent with this id, name or former name.
    pub agent: Option<String>,
    /// Only that of teams with this name.
    pub team: Option<String>,
    /// Only that of this model.
    pub model: Option<String>,
    /// Only that which has all of these labels.
    pub labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, PartialEq)]
pub enum Dimension {
    Day,
    Agent,
    Model,
    Team,
    Supervisor,
    Label(String),
}

impl FromStr for Dimension {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let (word, label) = word.split_once(':').unwrap_or((word, ""));
        Ok(match (word.trim().to_lowercase().as_str(), label.trim()) {
            ("day", "") => Self::Day,
            ("agent", "") => Self::Agent,
            ("model", "") => Self::Model,
            ("team", "") => Self::Team,
            ("supervisor", "") => Self::Supervisor,
            ("label", key) if !key.is_empty() => Self::Label(validate::storable_text(key)),
            _ => {
                return Err(Error::invalid(
                    "by",
                    "must list day, agent, model, team, supervisor or label:KEY, with commas between",
                ));
            }
        })
    }
}

impl Dimension {
    /// Its column in an export.
    pub fn heading(&self) -> String {
        match self {
            Self::Day => "day",
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Team => "team",
            Self::Supervisor => "supervisor",
            Self::Label(key) => return format!("label:{key}"),
        }
        .to_owned()
    }

    /// Its name, and the id that tells it from others of that name.
    fn columns(&self, backend: DbBackend) -> [Expr; 2] {
        let none = || Expr::cust("CAST(NULL AS TEXT)");
        match self {
            Self::Day => [Expr::cust("CAST(costs.day AS TEXT)"), none()],
            Self::Agent => [Expr::cust("agents.name"), Expr::cust("agents.id")],
            Self::Model => [Expr::cust("costs.model_name"), none()],
            Self::Team => [Expr::cust("COALESCE(teams.name, costs.team_name)"), Expr::cust("costs.team_id")],
            Self::Supervisor => [Expr::cust("supervisors.name"), Expr::cust("supervisors.id")],
            Self::Label(key) if backend == DbBackend::Postgres => {
                [Expr::cust_with_values("(costs.labels::json ->> $1)", [key]), none()]
            }
            Self::Label(key) => [
                Expr::cust_with_values("(SELECT value FROM json_each(costs.labels) WHERE key = ?)", [key]),
                none(),
            ],
        }
    }
}

/// Money and tokens that were spent.
#[derive(Clone, Copy, Default, Serialize, SimpleObject)]
pub struct Spent {
    /// What events said they cost, or else their tokens at the prices of that moment or the fallback rate.
    pub cost: f64,
    /// The part of `cost` that is at the fallback rate. It is priced again once its model has a price.
    pub estimated_cost: f64,
    /// Input and output tokens.
    pub tokens: Long,
    /// Those of them whose model has no price.
    pub unpriced_tokens: Long,
}

/// A value of a dimension. Spending that lacks the model, team or label has no name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub name: Option<String>,
    pub id: Option<String>,
}

impl Key {
    /// For a key of [`Dimension::Day`].
    pub fn day(&self) -> Timestamp {
        Timestamp::from_micros(self.name.as_ref().and_then(|micros| micros.parse().ok()).unwrap_or_default())
    }
}

pub struct Line {
    pub keys: Vec<Key>,
    pub spent: Spent,
}

/// The rows that a filter leaves, among those that a caller may see.
#[derive(Clone)]
pub struct Costs {
    app: App,
    rows: SelectStatement,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// A team that was deleted is still known by what it spent.
async fn require_team(app: &App, subtree: Subtree, name: &str) -> Result<()> {
    let existing = team::Entity::find()
        .filter(Expr::col(team::Column::Name).eq(name))
        .filter(subtree.holds(team::Column::SupervisorId));
    let members = agent::Entity::find()
        .select_only()
        .column(agent::Column::Id)
        .filter(subtree.holds(agent::Column::SupervisorId));
    let spent = cost::Entity::find()
        .filter(Expr::col(Column::TeamName).eq(name))
        .filter(Expr::col(Column::AgentId).in_subquery(members.into_query()));
    if existing.one(&app.db).await?.is_none() && spent.one(&app.db).await?.is_none() {
        return Err(Error::not_found(format!("no team has the name `{name}`")));
    }
    Ok(())
}

impl Costs {
    pub async fn of(caller: &Caller, filter: CostFilter) -> Result<Self> {
        let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
        let (app, backend) = (caller.app.clone(), caller.app.db.get_database_backend());
        let to = filter.to.map_or(app.clock.now(), |to| to - Duration::from_micros(1)).midnight() + DAY;
        let from = filter.from.map_or(to - DAY * USUAL_DAYS, Timestamp::midnight);
        if from >= to || to.since(from) > DAY * MAX_DAYS {
            return Err(Error::invalid("from", "must be before `to`, by ten years at most"));
        }
        let mut rows = Query::select()
            .from(cost::Entity)
            .join(JoinType::InnerJoin, agent::Entity, Expr::cust("agents.id = costs.agent_id"))
            .join(JoinType::LeftJoin, supervisor::Entity, Expr::cust("supervisors.id = agents.supervisor_id"))
            .join(JoinType::LeftJoin, team::Entity, Expr::cust("teams.id = costs.team_id"))
            .cond_where(db::in_time_range(Column::Day, Some(from), Some(to)))
            .cond_where(subtree.holds(agent::Column::SupervisorId))
            .take();
        let labels =
            watchbill_fleet::agents::check_labels(&app.config.limits, filter.labels.unwrap_or_default())?.0;
        // A mistyped name must not read as having cost nothing.
        if let Some(agent) = &filter.agent {
            let ids = watchbill_fleet::agents::names::known_as(caller, agent).await?;
            rows.and_where(Expr::col((cost::Entity, Column::AgentId)).is_in(ids));
        }
        if let Some(team) = &filter.team {
            require_team(&app, subtree, &validate::storable_text(team)).await?;
        }
        let named = [(Dimension::Team, filter.team), (Dimension::Model, filter.model)];
        for (dimension, wanted) in named
            .into_iter()
            .chain(labels.into_iter().map(|(key, value)| (Dimension::Label(key), Some(value))))
        {
            let [name, _] = dimension.columns(backend);
            rows.cond_where(
                Condition::all().add_option(wanted.map(|wanted| name.eq(validate::storable_text(&wanted)))),
            );
        }
        Ok(Self { app, rows, from, to })
    }

    pub fn days(&self) -> impl Iterator<Item = Timestamp> + use<> {
        let to = self.to;
        std::iter::successors(Some(self.from), |day| Some(*day + DAY)).take_while(move |day| *day < to)
    }

    pub fn of_day(&self, day: Timestamp) -> Self {
        let rows =
            self.rows.clone().cond_where(db::in_time_range(Column::Day, Some(day), Some(day + DAY))).take();
        Self { app: self.app.clone(), rows, from: day, to: day + DAY }
    }

    /// Keeps the spending that has one of these names, or none where that is among them.
    pub fn among(&self, dimension: &Dimension, keys: &[&Key]) -> Self {
        let [name, _] = dimension.columns(self.app.db.get_database_backend());
        let unnamed = keys.iter().any(|key| key.name.is_none()).then(|| name.clone().is_null());
        let wanted = Condition::any()
            .add(name.is_in(keys.iter().filter_map(|key| key.name.clone())))
            .add_option(unnamed);
        Self { rows: self.rows.clone().cond_where(wanted).take(), ..self.clone() }
    }

    /// A line for each combination, by cost and then by tokens. With `most`, only that many of the largest.
    pub async fn lines(&self, by: &[Dimension], most: Option<u64>) -> Result<Vec<Line>> {
        use sea_orm::Order::{Asc, Desc};
        if by.len() > MAX_DIMENSIONS {
            return Err(Error::invalid("by", format!("can list at most {MAX_DIMENSIONS}")));
        }
        let mut query = self.rows.clone();
        for (sum, alias) in
            [("cost", "s0"), ("tokens", "s1"), ("estimated_cost", "s2"), ("unpriced_tokens", "s3")]
        {
            query.expr_as(Expr::cust(format!("SUM(costs.{sum})")), alias);
        }
        query.order_by("s0", Desc).order_by("s1", Desc).limit(most.unwrap_or(MAX_LINES + 1));
        for (place, column) in
            by.iter().flat_map(|it| it.columns(self.app.db.get_database_backend())).enumerate()
        {
            let alias = || sea_orm::sea_query::Alias::new(format!("k{place}"));
            query.expr_as(column, alias()).group_by_col(alias()).order_by(alias(), Asc);
        }
        let _turn = self.app.db.scan_turn().await?;
        let rows = self.app.db.query_all(&query).await?;
        if rows.len() as u64 > MAX_LINES {
            return Err(Error::invalid(
                "by",
                format!("gives over {MAX_LINES} lines; add `day`, or narrow the range"),
            ));
        }
        let line = |row: &sea_orm::QueryResult| {
            let sum = |place| row.try_get_by_index::<Option<f64>>(place).map(Option::unwrap_or_default);
            let key = |place: usize| {
                Ok(Key {
                    name: row.try_get_by_index(4 + 2 * place)?,
                    id: row.try_get_by_index(5 + 2 * place)?,
                })
            };
            let spent = Spent {
                cost: round_money(sum(0)?),
                tokens: Long(sum(1)? as u64),
                estimated_cost: round_money(sum(2)?),
                unpriced_tokens: Long(sum(3)? as u64),
            };
            Ok(Line { keys: (0..by.len()).map(key).collect::<Result<_>>()?, spent })
        };
        rows.iter().map(line).collect()
    }
}
