//! The GraphQL query for the windows that are being built.

use async_graphql::{Context, Object, Result, SimpleObject};
use watchbill_base::{api::caller, auth::Permission};
use watchbill_macros::boxed_resolvers;

use crate::Pipeline;

/// Policy windows that are being built from stored events. Meanwhile a shadow policy that needs them is undecided, and
/// an enforced one makes its checks wait.
#[derive(SimpleObject)]
struct WindowBuilds {
    /// How many agents still lack theirs.
    agents: u32,
    /// How far those agents have come on average, from 0 to 1.
    progress: f64,
}

#[derive(Default)]
pub struct WindowQuery;

#[boxed_resolvers]
#[Object]
impl WindowQuery {
    /// The windows that this node is building. Null if there are none.
    async fn window_builds(&self, ctx: &Context<'_>) -> Result<Option<WindowBuilds>> {
        let (caller, pipeline) = (caller(ctx), ctx.data_unchecked::<Pipeline>());
        caller.require(Permission::Read)?;
        let mut builds = pipeline.window_builds.under_way();
        if builds.is_empty() {
            return Ok(None);
        }
        let rules = pipeline.rules.latest(&caller.app).await?;
        builds.retain(|(id, _)| rules.find(*id).is_some_and(|supervisor| supervisor.is_within(caller.scope)));
        let progress = builds.iter().map(|(_, progress)| progress).sum::<f64>() / builds.len() as f64;
        Ok((!builds.is_empty()).then_some(WindowBuilds { agents: builds.len() as u32, progress }))
    }
}
