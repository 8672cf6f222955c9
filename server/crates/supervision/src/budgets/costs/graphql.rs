//! The GraphQL API for what was spent.

use std::collections::{BTreeMap, HashMap};

use async_graphql::{Context, Enum, Object, Result, SimpleObject};
use watchbill_base::{
    api::{caller, grouped},
    auth::Permission,
    error::Error,
    validate,
};
use watchbill_entity::{AnyId, SupervisorId, Timestamp};
use watchbill_macros::boxed_resolvers;

use super::{CostFilter, Costs, DAY, Dimension, Key, Line, Spent};

const MAX_SPENDING_DAYS: u32 = 366;
const TOP_AGENTS: u64 = 5;
const MAX_GROUPS: u32 = 500;
/// Bounds the answer, in days of all the groups together.
const MAX_POINTS: usize = 50_000;

/// What the agents that now stand in a subtree have spent.
#[derive(SimpleObject)]
pub struct Spending {
    /// The currency of its costs, such as USD.
    currency: String,
    /// Each day in UTC, oldest first and ending with today.
    days: Vec<SpendingDay>,
    /// The five that have spent most over those days, by cost and then by tokens.
    top_agents: Vec<AgentSpending>,
}

/// One day's spending.
#[derive(SimpleObject)]
struct SpendingDay {
    /// When it began.
    day: Timestamp,
    #[graphql(flatten)]
    spent: Spent,
}

/// One agent's spending.
#[derive(SimpleObject)]
struct AgentSpending {
    /// Its name.
    agent: String,
    #[graphql(flatten)]
    spent: Spent,
}

/// What costs are grouped by.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
enum CostDimension {
    /// The agent.
    Agent,
    /// The model, as its calls named it.
    Model,
    /// The team that the agent was in at the time.
    Team,
    /// The supervisor that the agent stands under now.
    Supervisor,
    /// The value of one label. The event's own wins over its conversation's, and that over its agent's.
    Label,
}

/// What was spent in a range of days.
#[derive(SimpleObject)]
struct CostReport {
    /// The currency of its costs, such as USD.
    currency: String,
    /// The start of its first day.
    from: Timestamp,
    /// The end of its last day.
    to: Timestamp,
    /// All that the filter leaves.
    total: Spent,
    /// The same for each day, oldest first.
    days: Vec<SpendingDay>,
    /// The groups that have spent most, by cost and then by tokens.
    groups: Vec<CostGroup>,
    /// Whether there are other groups. `total` includes them.
    has_more_groups: bool,
}

/// What one agent, model, team, supervisor or value of a label has spent.
#[derive(SimpleObject)]
struct CostGroup {
    /// Null for the spending that has no model, team or such label.
    name: Option<String>,
    /// The id of the agent, team or supervisor.
    id: Option<AnyId>,
    #[graphql(flatten)]
    spent: Spent,
    /// The same for each day of the range, oldest first.
    days: Vec<SpendingDay>,
}

fn every_day<'a>(costs: &Costs, lines: impl Iterator<Item = &'a Line>) -> Vec<SpendingDay> {
    let spent: BTreeMap<_, _> = lines.map(|line| (line.keys[0].day(), line.spent)).collect();
    costs.days().map(|day| SpendingDay { day, spent: spent.get(&day).copied().unwrap_or_default() }).collect()
}

#[derive(Default)]
pub struct CostQuery;

#[boxed_resolvers]
#[Object]
impl CostQuery {
    /// Tokens and money by the day, and who spent most.
    async fn spending(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        #[graphql(default = 14)] days: u32,
    ) -> Result<Spending> {
        let caller = caller(ctx);
        caller.require(Permission::Read)?;
        let from =
            caller.app.clock.now() - DAY * (validate::within("days", days, 1..=MAX_SPENDING_DAYS)? - 1);
        let costs =
            Costs::of(caller, CostFilter { supervisor_id, from: Some(from), ..CostFilter::default() })
                .await?;
        let of_agent = |mut line: Line| AgentSpending {
            agent: line.keys.remove(0).name.unwrap_or_default(),
            spent: line.spent,
        };
        Ok(Spending {
            currency: caller.app.config.prices.currency.clone(),
            days: every_day(&costs, costs.lines(&[Dimension::Day], None).await?.iter()),
            top_agents: costs
                .lines(&[Dimension::Agent], Some(TOP_AGENTS))
                .await?
                .into_iter()
                .map(of_agent)
                .collect(),
        })
    }

    /// What was spent, by agent, model, team, supervisor or label. It outlasts the events that it was summed from.
    #[graphql(complexity = "1_000 + child_complexity")]
    async fn costs(
        &self,
        ctx: &Context<'_>,
        filter: Option<CostFilter>,
        #[graphql(default_with = "CostDimension::Agent")] by: CostDimension,
        #[graphql(desc = "For LABEL, its key.")] label: Option<String>,
        #[graphql(default = 20, desc = "How many groups: up to 500.")] first: u32,
    ) -> Result<CostReport> {
        let caller = caller(ctx);
        let costs = Costs::of(caller, filter.unwrap_or_default()).await?;
        let first = validate::within("first", first, 1..=MAX_GROUPS)? as usize;
        let by = match (by, label) {
            (CostDimension::Label, Some(key)) => {
                Dimension::Label(caller.app.config.limits.name("label", key)?)
            }
            (CostDimension::Label, None) => {
                return Err(Error::invalid("label", "is required to group by a label").into());
            }
            (_, Some(_)) => return Err(Error::invalid("label", "is only for `by: LABEL`").into()),
            (CostDimension::Agent, _) => Dimension::Agent,
            (CostDimension::Model, _) => Dimension::Model,
            (CostDimension::Team, _) => Dimension::Team,
            (CostDimension::Supervisor, _) => Dimension::Supervisor,
        };
        let mut groups = costs.lines(std::slice::from_ref(&by), Some(first as u64 + 1)).await?;
        let has_more_groups = groups.drain(first.min(groups.len())..).next().is_some();
        let wants_days = ctx.look_ahead().field("groups").field("days").exists();
        let mut by_day: HashMap<Key, Vec<Line>> = HashMap::new();
        if wants_days {
            if groups.len() * costs.days().count() > MAX_POINTS {
                return Err(Error::invalid(
                    "first",
                    format!("times the days of the range must be at most {MAX_POINTS}"),
                )
                .into());
            }
            let shown = costs.among(&by, &Vec::from_iter(groups.iter().map(|group| &group.keys[0])));
            by_day = grouped(shown.lines(&[Dimension::Day, by], None).await?, |line| line.keys[1].clone());
        }
        let group = |Line { mut keys, spent }| {
            let key: Key = keys.remove(0);
            let days = if wants_days {
                every_day(&costs, by_day.get(&key).into_iter().flatten())
            } else {
                Vec::new()
            };
            CostGroup { name: key.name, id: key.id.and_then(|id| id.parse().ok()), spent, days }
        };
        Ok(CostReport {
            currency: caller.app.config.prices.currency.clone(),
            from: costs.from,
            to: costs.to,
            groups: groups.into_iter().map(group).collect(),
            total: costs.lines(&[], None).await?.pop().map(|line| line.spent).unwrap_or_default(),
            days: every_day(&costs, costs.lines(&[Dimension::Day], None).await?.iter()),
            has_more_groups,
        })
    }
}
