use async_graphql::{Context, Object, Result, SimpleObject};
use sea_orm::EntityTrait;
use watchbill_entity::{
    Timestamp,
    model_usage::{self, Column},
};

use crate::{
    api::{Long, Paged, caller, object, page_cost},
    auth::{Caller, Permission},
    config::Provider,
    error::Error,
    paging::{Order, PageRequest},
};

/// A language model of the config file.
#[derive(SimpleObject)]
struct LanguageModel {
    /// Its name in the config file.
    name: String,
    /// The API that it is called by.
    provider: Provider,
    /// The provider's name for it.
    model: String,
    /// Whether it is the `alignment_model`.
    judges_alignment: bool,
}

object! {
    /// What the server's own calls of one model used in a UTC day.
    ModelUsage from usage: model_usage::Model {
        /// Its name in the config file.
        model: String,
        /// What the calls were for: `alignment` or `check`.
        purpose: String,
        /// The start of the day.
        day: Timestamp,
        /// A call and its retries count as one.
        calls: Long = usage.calls.into(),
        /// Those that got no answer.
        failures: Long = usage.failures.into(),
        /// Cached tokens included.
        input_tokens: Long = usage.input_tokens.into(),
        /// As the provider reported them.
        output_tokens: Long = usage.output_tokens.into(),
    }
}

/// How a connection check went.
#[derive(SimpleObject)]
struct ModelCheck {
    /// Whether the model answered, called a tool, and used its result.
    ok: bool,
    /// What went wrong.
    message: Option<String>,
}

/// Models belong to the whole server.
async fn require_server_admin(caller: &Caller) -> Result<(), Error> {
    caller.require(Permission::Administer)?;
    caller.require_scope(&caller.db, None).await
}

#[derive(Default)]
pub struct ModelQuery;

#[Object]
impl ModelQuery {
    /// The models that the server may call.
    async fn models(&self, ctx: &Context<'_>) -> Result<Vec<LanguageModel>> {
        caller(ctx).require(Permission::Read)?;
        let config = &caller(ctx).config;
        let models = config.models.iter().map(|(name, model)| LanguageModel {
            name: name.clone(),
            provider: model.provider,
            model: model.model.clone(),
            judges_alignment: config.alignment_model.as_ref() == Some(name),
        });
        Ok(models.collect())
    }

    /// What the server's own model calls used, newest first. For admins of the whole server.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn model_usage(
        &self,
        ctx: &Context<'_>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<ModelUsage> {
        require_server_admin(caller(ctx)).await?;
        let (page, all) = (PageRequest { first, after }, model_usage::Entity::find());
        Ok(page
            .fetch(caller(ctx), all, Column::Id, Order::Descending, |usage| usage.id)
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct ModelMutation;

#[Object]
impl ModelMutation {
    /// Makes two small calls to a model, with a tool between them. For admins of the whole server.
    async fn check_model(&self, ctx: &Context<'_>, name: String) -> Result<ModelCheck> {
        require_server_admin(caller(ctx)).await?;
        let message = super::check(caller(ctx), &name).await.err().map(|failure| failure.to_string());
        Ok(ModelCheck { ok: message.is_none(), message })
    }
}
