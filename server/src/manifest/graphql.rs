//! The GraphQL query and mutation that export and apply a manifest.

use async_graphql::{Context, Object, Result};
use watchbill_base::api::caller;
use watchbill_macros::boxed_resolvers;

use super::apply::Applied;

#[derive(Default)]
pub struct ManifestQuery;

#[boxed_resolvers]
#[Object]
impl ManifestQuery {
    /// The caller's whole scope, as the YAML that `applyFleet` takes.
    #[graphql(complexity = 20_000)]
    async fn export_fleet(&self, ctx: &Context<'_>) -> Result<String> {
        Ok(super::export(caller(ctx)).await?)
    }
}

#[derive(Default)]
pub struct ManifestMutation;

#[boxed_resolvers]
#[Object]
impl ManifestMutation {
    /// Makes a file true, wholly or not at all. Without `prune` it removes nothing. Admins only.
    #[graphql(complexity = 20_000)]
    async fn apply_fleet(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "YAML or JSON.")] source: String,
        #[graphql(default, desc = "Only say what would change.")] dry_run: bool,
        #[graphql(default, desc = "Also remove what the answer lists as `extras`.")] prune: bool,
    ) -> Result<Applied> {
        Ok(super::apply(caller(ctx), &source, super::Options { dry_run, prune }).await?)
    }
}
