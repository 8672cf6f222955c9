//! GraphQL queries and mutations for cycles, digests and supervisor records.

use async_graphql::{ComplexObject, Context, Object, Result};
use serde_json::{Value, json};
use watchbill_base::{
    api::{caller, editor},
    edits::EditVersion,
};
use watchbill_entity::{SupervisorId, cycle::CycleSettings};
use watchbill_macros::boxed_resolvers;

use super::{
    Cycles, Options,
    digest::{self, Digest},
    record::{self, Restoration},
    render, schedule,
};

#[ComplexObject]
impl Digest {
    /// All five parts as Markdown.
    async fn markdown(&self) -> String {
        render::markdown(self)
    }
}

#[derive(Default)]
pub struct CycleQuery;

#[boxed_resolvers]
#[Object]
impl CycleQuery {
    /// A supervisor's latest digest, with decisions and deadlines as they are now. It runs no cycle.
    #[graphql(complexity = "2000 + child_complexity")]
    async fn digest(&self, ctx: &Context<'_>, supervisor_id: SupervisorId) -> Result<Digest> {
        Ok(digest::get(caller(ctx), supervisor_id).await?)
    }

    /// A supervisor's active work, pending gates, standing decisions, ledger of keys and digest, for a mirror.
    #[graphql(complexity = 2000)]
    async fn supervisor_record(&self, ctx: &Context<'_>, supervisor_id: SupervisorId) -> Result<Value> {
        Ok(json!(record::get(caller(ctx), supervisor_id).await?))
    }
}

#[derive(Default)]
pub struct CycleMutation;

#[boxed_resolvers]
#[Object]
impl CycleMutation {
    /// Senses, deduplicates, ranks, and writes the digest. It dispatches nothing.
    async fn run_cycle(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        #[graphql(default, desc = "Sense even if nothing has changed.")] force: bool,
        #[graphql(default, desc = "Store nothing, and run no sensor that writes.")] dry_run: bool,
    ) -> Result<Digest> {
        let options = Options { force, dry_run, ..Options::default() };
        Ok(ctx.data::<Cycles>()?.run(caller(ctx), supervisor_id, options).await?)
    }

    /// Replaces a supervisor's schedule.
    async fn set_cycle(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        settings: CycleSettings,
        based_on: Option<EditVersion>,
    ) -> Result<Digest> {
        schedule::set(&editor(ctx, based_on), supervisor_id, settings).await?;
        Ok(digest::get(caller(ctx), supervisor_id).await?)
    }

    /// Merges what `supervisorRecord` once gave. Of two rulings on a task, the newer wins.
    async fn restore_record(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        record: Value,
    ) -> Result<Restoration> {
        Ok(record::restore(caller(ctx), supervisor_id, record).await?)
    }
}
