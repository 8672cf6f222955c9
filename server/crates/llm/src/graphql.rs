//! GraphQL types and resolvers for language models and their usage.

use async_graphql::{Context, Object, Result, SimpleObject};
use sea_orm::EntityTrait;
use watchbill_base::{
    api::{Long, Paged, caller, editor, object, page_cost},
    auth::{Caller, Permission},
    edits::{EditVersion, Editable},
    error::Error,
    paging::{Order, PageRequest},
};
use watchbill_entity::{
    LanguageModelId, Timestamp,
    language_model::{self, ModelProvider, ModelSettings},
    model_usage::{self, Column},
};
use watchbill_macros::boxed_resolvers;

use super::catalog;

/// A language model that the server may call.
#[derive(SimpleObject)]
struct LanguageModel {
    /// Null for one of the config file, which cannot be changed through the API.
    id: Option<LanguageModelId>,
    /// For one with an id. Pass it as `basedOn` with an update.
    edit_version: Option<EditVersion>,
    /// For one with an id. For admins of the whole server.
    settings: Option<ModelSettings>,
    /// What agents and supervisors call it.
    name: String,
    /// The API that it is called by.
    provider: ModelProvider,
    /// The provider's name for it.
    model: String,
    /// Whether it is the `alignment_model`.
    judges_alignment: bool,
}

impl LanguageModel {
    fn stored(stored: language_model::Model, in_full: bool) -> Self {
        let edit_version = in_full.then(|| stored.edit_version());
        let language_model::Model { id, name, settings, .. } = stored;
        let provider = settings.provider;
        let model = settings.model.clone();
        Self {
            id: Some(id),
            edit_version,
            name,
            provider,
            model,
            judges_alignment: false,
            settings: in_full.then_some(settings.0),
        }
    }
}

object! {
    /// What the server's own calls of one model used in a UTC day.
    ModelUsage from usage: model_usage::Model {
        /// The model's name here.
        model: String,
        /// What the calls were for: `run`, `alignment` or `check`.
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

/// Models are shared by the whole server, so a subtree's admin is not enough.
async fn require_server_admin(caller: &Caller) -> Result<(), Error> {
    caller.require(Permission::Administer)?;
    caller.require_scope(&caller.app.db, None).await
}

#[derive(Default)]
pub struct ModelQuery;

#[boxed_resolvers]
#[Object]
impl ModelQuery {
    /// The models that the server may call.
    async fn models(&self, ctx: &Context<'_>) -> Result<Vec<LanguageModel>> {
        caller(ctx).require(Permission::Read)?;
        let config = &caller(ctx).app.config;
        let models = config.models.iter().map(|(name, model)| LanguageModel {
            id: None,
            edit_version: None,
            settings: None,
            name: name.clone(),
            provider: model.provider,
            model: model.model.clone(),
            judges_alignment: config.alignment_model.as_ref() == Some(name),
        });
        let in_full = require_server_admin(caller(ctx)).await.is_ok();
        let stored = catalog::stored(&caller(ctx).app.db).await?.into_iter();
        Ok(models.chain(stored.map(|model| LanguageModel::stored(model, in_full))).collect())
    }

    /// The name of the model of supervisors that name none.
    async fn default_model(&self, ctx: &Context<'_>) -> Result<Option<String>> {
        caller(ctx).require(Permission::Read)?;
        match catalog::default_name(&caller(ctx).app).await {
            Err(none) if none.is_refusal() => Ok(None),
            name => Ok(Some(name?)),
        }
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
        let page = PageRequest { first, after };
        let all = model_usage::Entity::find();
        Ok(page
            .fetch(&caller(ctx).app, all, Column::Id, Order::Descending, |usage| usage.id)
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct ModelMutation;

#[boxed_resolvers]
#[Object]
impl ModelMutation {
    /// Adds a model, or replaces the one with its name. For admins of the whole server.
    async fn save_model(
        &self,
        ctx: &Context<'_>,
        name: String,
        settings: ModelSettings,
        based_on: Option<EditVersion>,
    ) -> Result<LanguageModel> {
        Ok(LanguageModel::stored(catalog::save(&editor(ctx, based_on), name, settings).await?, true))
    }

    /// Adds a model. A name in use is a CONFLICT. For admins of the whole server.
    async fn create_model(
        &self,
        ctx: &Context<'_>,
        name: String,
        settings: ModelSettings,
    ) -> Result<LanguageModel> {
        Ok(LanguageModel::stored(catalog::create(caller(ctx), name, settings).await?, true))
    }

    /// Chooses the model of supervisors that name none, unless the config file has models. For admins of the whole server.
    async fn set_default_model(&self, ctx: &Context<'_>, id: LanguageModelId) -> Result<LanguageModelId> {
        Ok(catalog::make_default(caller(ctx), id).await.map(|()| id)?)
    }

    /// Deletes a model. Runs that need it end as NOT_SET_UP. The default one is a CONFLICT while there are others.
    async fn delete_model(&self, ctx: &Context<'_>, id: LanguageModelId) -> Result<LanguageModelId> {
        Ok(catalog::delete(caller(ctx), id).await.map(|()| id)?)
    }

    /// Makes two small calls to a model, with a tool between them. For admins of the whole server.
    async fn check_model(&self, ctx: &Context<'_>, name: String) -> Result<ModelCheck> {
        require_server_admin(caller(ctx)).await?;
        let message = super::check(&caller(ctx).app, &name).await.err().map(|failure| failure.to_string());
        Ok(ModelCheck { ok: message.is_none(), message })
    }
}
