//! The GraphQL schema. Each feature has its own resolvers; this merges them, and sets the limits.

mod nulls;
mod query_limits;
mod relatives;
pub(crate) mod socket;

use async_graphql::{
    MergedObject, MergedSubscription, Request, Response, SchemaBuilder, ServerError,
    parser::types::OperationType,
};
use futures_util::{StreamExt, stream::BoxStream};
use watchbill_accounts::graphql::{AccountMutation, AccountQuery};
use watchbill_base::{
    api::Loaders,
    app::App,
    auth::Caller,
    error::{Error, Kind},
};
use watchbill_fleet::{
    agents::graphql::{AgentMutation, AgentQuery},
    audit::graphql::{AuditQuery, AuditSubscription},
    notify::graphql::{ChannelMutation, ChannelQuery},
    supervisors::graphql::{SupervisorMutation, SupervisorQuery},
    teams::graphql::{TeamMutation, TeamQuery},
};
use watchbill_llm::graphql::{ModelMutation, ModelQuery};
use watchbill_monitoring::{
    conversations::graphql::{ConversationMutation, ConversationQuery},
    learning::graphql::{LearningMutation, LearningQuery},
    monitor::graphql::MonitorMutation,
    replay::graphql::{ReplayQuery, ReplaySubscription},
    retention::graphql::{RetentionMutation, RetentionQuery},
};
use watchbill_pipeline::{
    WindowQuery,
    calls::graphql::{CallQuery, CallSubscription},
    gate::graphql::GateMutation,
    graphql::{EventMutation, EventQuery},
    inbox::graphql::{InboxMutation, InboxQuery, InboxSubscription},
    rejected::graphql::RejectedInputQuery,
};
use watchbill_planning::{
    cycle::graphql::{CycleMutation, CycleQuery},
    roadmaps::graphql::{RoadmapMutation, RoadmapQuery},
};
use watchbill_runs::{
    graphql::{RunMutation, RunQuery, RunSubscription},
    hosted::graphql::{HostedMutation, HostedQuery},
    toolbox::graphql::{ToolMutation, ToolQuery},
};
use watchbill_supervision::{
    alerts::graphql::{AlertMutation, AlertQuery, AlertSubscription},
    budgets::{
        costs::graphql::CostQuery,
        graphql::{BudgetMutation, BudgetQuery},
    },
    halts::graphql::{HaltMutation, HaltQuery},
    interventions::graphql::{InterventionMutation, InterventionQuery, InterventionSubscription},
    policies::graphql::{PolicyMutation, PolicyQuery},
    tasks::graphql::{TaskMutation, TaskQuery},
};

use crate::{
    manifest::graphql::{ManifestMutation, ManifestQuery},
    proxy::graphql::ProviderQuery,
    search::SearchQuery,
};

/// Reads need the role VIEWER or above, and show only the caller's subtree.
#[derive(Default, MergedObject)]
pub(crate) struct Query(
    AccountQuery,
    SupervisorQuery,
    TeamQuery,
    AgentQuery,
    EventQuery,
    CallQuery,
    ConversationQuery,
    PolicyQuery,
    ReplayQuery,
    LearningQuery,
    HaltQuery,
    BudgetQuery,
    CostQuery,
    ManifestQuery,
    InboxQuery,
    InterventionQuery,
    AlertQuery,
    TaskQuery,
    ChannelQuery,
    ModelQuery,
    ProviderQuery,
    ToolQuery,
    HostedQuery,
    RunQuery,
    RoadmapQuery,
    CycleQuery,
    AuditQuery,
    RetentionQuery,
    SearchQuery,
    RejectedInputQuery,
    WindowQuery,
);

/// Each change commits whole or not at all. Errors carry a `code` in their `extensions`.
#[derive(Default, MergedObject)]
pub(crate) struct Mutation(
    AccountMutation,
    SupervisorMutation,
    TeamMutation,
    AgentMutation,
    EventMutation,
    ConversationMutation,
    GateMutation,
    PolicyMutation,
    LearningMutation,
    HaltMutation,
    BudgetMutation,
    ManifestMutation,
    InboxMutation,
    InterventionMutation,
    AlertMutation,
    TaskMutation,
    ChannelMutation,
    MonitorMutation,
    ModelMutation,
    ToolMutation,
    HostedMutation,
    RunMutation,
    RoadmapMutation,
    CycleMutation,
    RetentionMutation,
);

/// Served at `/graphql/ws`. To resume without a gap, pass the last `cursor` received as `after`.
#[derive(Default, MergedSubscription)]
pub(crate) struct Subscription(
    AlertSubscription,
    InboxSubscription,
    InterventionSubscription,
    AuditSubscription,
    CallSubscription,
    ReplaySubscription,
    RunSubscription,
);

type Builder = SchemaBuilder<Query, Mutation, Subscription>;

fn builder() -> Builder {
    relatives::add_all();
    async_graphql::Schema::build(Query::default(), Mutation::default(), Subscription::default())
}

/// The schema as text: the content of `schema.graphql`.
pub fn sdl() -> String {
    builder().finish().sdl()
}

#[derive(Clone)]
pub(crate) struct Schema(async_graphql::Schema<Query, Mutation, Subscription>);

impl Schema {
    /// `add_services` adds what resolvers take from their context.
    pub fn new(app: &App, add_services: impl FnOnce(Builder) -> Builder) -> Self {
        let limits = &app.config.limits;
        let limited = builder()
            .limit_depth(limits.graphql_depth)
            .limit_recursive_depth(query_limits::MAX_NESTING)
            .limit_complexity(limits.graphql_complexity);
        Self(add_services(limited).data(Loaders::for_schema(app.clone())).finish())
    }

    pub async fn execute(&self, caller: Caller, mut request: Request) -> Response {
        let app = caller.app.clone();
        let operation =
            nulls::Operation { query: request.query.clone(), name: request.operation_name.clone() };
        let response = match query_limits::check(&mut request, &app.config.limits) {
            Ok(()) => self.0.execute(request.data(caller)).await,
            Err(refusal) => Response::from_errors(vec![refusal]),
        };
        add_error_codes(operation.propagate_nulls(response), &app)
    }

    /// The kind of operation that would run. `None` for a request that would be refused.
    pub fn kind_of(&self, request: &mut Request, app: &App) -> Option<OperationType> {
        query_limits::check(request, &app.config.limits).ok()?;
        let wanted = request.operation_name.clone();
        let mut operations = request.parsed_query().ok()?.operations.iter();
        let chosen = operations
            .find(|(name, _)| wanted.is_none() || name.map(|name| name.as_str()) == wanted.as_deref());
        Some(chosen?.1.node.ty)
    }

    /// One response for a query or mutation; any number for a subscription.
    fn execute_stream(&self, caller: Caller, mut request: Request) -> BoxStream<'static, Response> {
        let app = caller.app.clone();
        let operation =
            nulls::Operation { query: request.query.clone(), name: request.operation_name.clone() };
        let responses = match query_limits::check(&mut request, &app.config.limits) {
            Ok(()) => self.0.execute_stream(request.data(caller)).boxed(),
            Err(refusal) => futures_util::stream::iter([Response::from_errors(vec![refusal])]).boxed(),
        };
        responses.map(move |response| add_error_codes(operation.propagate_nulls(response), &app)).boxed()
    }
}

/// Adds an error code to async-graphql's own errors, which have none, and rewrites its limit errors to name the
/// limit that was exceeded.
fn add_error_codes(mut response: Response, app: &App) -> Response {
    let limits = &app.config.limits;
    for error in response.errors.iter_mut().filter(|error| error.extensions.is_none()) {
        match error.message.as_str() {
            "Query is nested too deep." => *error = server_error(query_limits::too_deep(limits)),
            "Query is too complex." => *error = server_error(query_limits::too_complex(limits)),
            _ => error.extensions = server_error(Error::new(Kind::Invalid, "")).extensions,
        }
    }
    response
}

pub(crate) fn server_error(error: Error) -> ServerError {
    let async_graphql::Error { message, extensions, .. } = error.into();
    ServerError { extensions, ..ServerError::new(message, None) }
}
