//! The fields that lead from a record to its relatives in other features. Each is loaded for all the records of a page
//! at once. A relative is left out unless the caller's scope covers it, or it binds something that their scope covers.

mod lists;

use async_graphql::{Context, Object, Result};
use watchbill_base::{
    api::{Paged, add_relatives, batched, caller, page_cost, paged, referenced, related},
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, AlertId, PolicyId, SupervisorId, TeamId, agent, assignment, kind, supervisor,
};
use watchbill_fleet::{agents::graphql::Agent, supervisors::graphql::Supervisor, teams::graphql::Team};
use watchbill_macros::boxed_resolvers;
use watchbill_pipeline::{AlertEvent, LatestEvents, graphql::Event, inbox::graphql::Approval};
use watchbill_supervision::{
    budgets::{
        binding::{BindingBudgets, OwnBudgets},
        graphql::Budget,
    },
    interventions::graphql::Intervention,
    policies::graphql::{Assignment, PolicyVersion},
};

use self::lists::{
    AgentApprovals, AgentInterventions, Children, PolicyAssignments, PolicyVersions, SupervisorAgents,
    SupervisorAssignments, TeamAgents, Teams,
};

/// What a list that is not paged counts as, in rows, against the limit on a query's complexity.
const USUAL_ROWS: usize = 10;

macro_rules! relatives {
    ($($name:ident $id:ident $kind:ident,)+) => {
        $(
            struct $name($id);

            impl From<$id> for $name {
                fn from(id: $id) -> Self {
                    Self(id)
                }
            }
        )+

        pub(super) fn add_all() {
            $(add_relatives::<kind::$kind, $name>();)+
        }
    };
}

relatives! {
    AgentRelatives AgentId Agent,
    SupervisorRelatives SupervisorId Supervisor,
    TeamRelatives TeamId Team,
    PolicyRelatives PolicyId Policy,
    AlertRelatives AlertId Alert,
}

fn shown<R, T: From<R>>(rows: Option<Vec<R>>) -> Vec<T> {
    rows.into_iter().flatten().map(Into::into).collect()
}

#[boxed_resolvers]
#[Object]
impl AgentRelatives {
    /// Its events, latest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn events(&self, ctx: &Context<'_>, first: Option<i32>, after: Option<String>) -> Paged<Event> {
        let page = paged::<LatestEvents>(ctx, self.0, PageRequest { first, after }).await?;
        Ok(page.map(|event| caller(ctx).view(event)).into_connection())
    }

    /// Every budget that binds it, nearest first. A cap for each agent is there as this agent's share of it.
    #[graphql(complexity = "USUAL_ROWS * child_complexity")]
    async fn budgets(&self, ctx: &Context<'_>) -> Result<Vec<Budget>> {
        Ok(shown(batched::<BindingBudgets>(ctx, self.0).await?.map(|budgets| budgets.0)))
    }

    /// The approvals that concern it, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn approvals(
        &self,
        ctx: &Context<'_>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Approval> {
        Ok(paged::<AgentApprovals>(ctx, self.0, PageRequest { first, after }).await?.into_connection())
    }

    /// The interventions that were aimed at it, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn interventions(
        &self,
        ctx: &Context<'_>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Intervention> {
        Ok(paged::<AgentInterventions>(ctx, self.0, PageRequest { first, after }).await?.into_connection())
    }
}

#[boxed_resolvers]
#[Object]
impl SupervisorRelatives {
    /// The supervisors directly below it, by name.
    #[graphql(complexity = "USUAL_ROWS * child_complexity")]
    async fn children(&self, ctx: &Context<'_>) -> Result<Vec<Supervisor>> {
        Ok(shown(batched::<Children>(ctx, self.0).await?.map(|children| children.0)))
    }

    /// Its own agents that are in service, by name.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn agents(&self, ctx: &Context<'_>, first: Option<i32>, after: Option<String>) -> Paged<Agent> {
        Ok(paged::<SupervisorAgents>(ctx, self.0, PageRequest { first, after }).await?.into_connection())
    }

    /// Its own teams, by name.
    #[graphql(complexity = "USUAL_ROWS * child_complexity")]
    async fn teams(&self, ctx: &Context<'_>) -> Result<Vec<Team>> {
        Ok(shown(batched::<Teams>(ctx, self.0).await?.map(|teams| teams.0)))
    }

    /// The budgets and caps that are set on it.
    #[graphql(complexity = "USUAL_ROWS * child_complexity")]
    async fn budgets(&self, ctx: &Context<'_>) -> Result<Vec<Budget>> {
        Ok(shown(batched::<OwnBudgets>(ctx, self.0.untyped()).await?.map(|budgets| budgets.0)))
    }

    /// The policies that are assigned to it, without those that it inherits.
    #[graphql(complexity = "USUAL_ROWS * child_complexity")]
    async fn assignments(&self, ctx: &Context<'_>) -> Result<Vec<Assignment>> {
        Ok(shown(batched::<SupervisorAssignments>(ctx, self.0).await?.map(|assignments| assignments.0)))
    }
}

#[boxed_resolvers]
#[Object]
impl TeamRelatives {
    /// Its members, by name.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn agents(&self, ctx: &Context<'_>, first: Option<i32>, after: Option<String>) -> Paged<Agent> {
        Ok(paged::<TeamAgents>(ctx, self.0, PageRequest { first, after }).await?.into_connection())
    }

    /// The budgets that are set on it.
    #[graphql(complexity = "USUAL_ROWS * child_complexity")]
    async fn budgets(&self, ctx: &Context<'_>) -> Result<Vec<Budget>> {
        Ok(shown(batched::<OwnBudgets>(ctx, self.0.untyped()).await?.map(|budgets| budgets.0)))
    }
}

#[boxed_resolvers]
#[Object]
impl PolicyRelatives {
    /// Where it is assigned, inside or above the caller's subtree.
    #[graphql(complexity = "USUAL_ROWS * child_complexity")]
    async fn assignments(&self, ctx: &Context<'_>) -> Result<Vec<Assignment>> {
        let scope = caller(ctx).scope;
        let home = referenced::<supervisor::Model, supervisor::Model>(ctx, scope).await?;
        let is_near = |(assignment, to): &(assignment::Model, supervisor::Model)| {
            to.is_within(scope)
                || home.as_ref().is_some_and(|home| home.is_within(Some(assignment.supervisor_id)))
        };
        let all = batched::<PolicyAssignments>(ctx, self.0).await?.into_iter().flat_map(|all| all.0);
        Ok(all.filter(is_near).map(|(assignment, _)| assignment.into()).collect())
    }

    /// Its versions, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn versions(
        &self,
        ctx: &Context<'_>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<PolicyVersion> {
        Ok(paged::<PolicyVersions>(ctx, self.0, PageRequest { first, after }).await?.into_connection())
    }
}

#[boxed_resolvers]
#[Object]
impl AlertRelatives {
    /// The event that it was raised on, while that is kept.
    async fn event(&self, ctx: &Context<'_>) -> Result<Option<Event>> {
        let Some(AlertEvent(event)) = batched::<AlertEvent>(ctx, self.0).await? else { return Ok(None) };
        let agent = related::<agent::Model, agent::Model>(ctx, Some(event.agent_id)).await?;
        Ok(agent.map(|_| caller(ctx).view(event).into()))
    }
}
