//! Which models there are: those of the config file, and those added through the API.

use std::time::Duration;

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder};
use watchbill_entity::{
    Id, JsonText,
    language_model::{self, Column, ModelSettings},
};

use crate::{
    app::App,
    auth::{Caller, Permission},
    config::{self, Config, Model},
    db::{self, Lock},
    error::{Error, Result},
    outbound, validate,
};

const HOW_TO_ADD: &str = "Add one under Runs, Models in the dashboard, or as [models.NAME] in the config file \
                          with `provider`, `model` and, for a compatible server, `base_url`.";

pub async fn stored(db: &impl ConnectionTrait) -> Result<Vec<language_model::Model>> {
    Ok(language_model::Entity::find().order_by_asc(Column::Name).all(db).await?)
}

async fn stored_as(db: &impl ConnectionTrait, name: &str) -> Result<Option<language_model::Model>> {
    Ok(language_model::Entity::find().filter(Column::Name.eq(validate::remark(name))).one(db).await?)
}

/// The model with this name, or else the default one. A refusal says how to mend it.
pub async fn find(app: &App, name: Option<&str>) -> Result<(String, Model)> {
    let name = match name {
        Some(name) => name.to_owned(),
        None => default_name(app).await?,
    };
    let model = match app.config.models.get(&name) {
        Some(model) => model.clone(),
        None => {
            let unknown = || Error::conflict(format!("No model is named `{name}`. {HOW_TO_ADD}"));
            callable(&app.config, &stored_as(&app.db, &name).await?.ok_or_else(unknown)?.settings)?
        }
    };
    Ok((name, model))
}

/// Adding a model through the API never changes it, unless that is the first.
pub async fn default_name(app: &App) -> Result<String> {
    let mut declared = app.config.models.keys();
    match (&app.config.default_model, declared.next(), declared.next()) {
        (Some(name), ..) | (None, Some(name), None) => Ok(name.clone()),
        (None, Some(_), Some(_)) => Err(Error::conflict(
            "The config file has several models. Name one as its default_model, or in the supervisor's run settings.",
        )),
        (None, None, _) => {
            let oldest = language_model::Entity::find().order_by_asc(Column::Id).one(&app.db).await?;
            oldest
                .map(|model| model.name)
                .ok_or_else(|| Error::conflict(format!("No model is set up. {HOW_TO_ADD}")))
        }
    }
}

fn callable(config: &Config, settings: &ModelSettings) -> Result<Model> {
    let ModelSettings { provider, retries, empty_content, .. } = *settings;
    if let Some(name) = &settings.api_key {
        config.secret_for(config::MODEL_SECRETS, name).map_err(|rule| Error::invalid("api_key", rule))?;
    }
    let timeout_seconds = validate::within("timeout_seconds", settings.timeout_seconds, 1..=3600)?;
    Ok(Model {
        provider,
        model: config.limits.name("model", settings.model.clone())?,
        base_url: settings.base_url.as_deref().map(|url| address("base_url", url)).transpose()?,
        api_key: settings.api_key.clone(),
        timeout: Duration::from_secs(timeout_seconds.into()),
        retries,
        context_tokens: validate::within("context_tokens", settings.context_tokens, config::CONTEXT_TOKENS)?,
        output_tokens: validate::within("output_tokens", settings.output_tokens, 1..=1_000_000)?,
        empty_content,
    })
}

/// An address that is stored and shown, and so may hold no password.
pub fn address(field: &str, text: &str) -> Result<url::Url> {
    let url =
        url::Url::parse(text).map_err(|_| Error::invalid(field, "must be an http:// or https:// address"))?;
    outbound::check_url(&url).map_err(|rule| Error::invalid(field, rule))?;
    if url.password().is_some() || !url.username().is_empty() {
        return Err(Error::invalid(field, "must not hold a user or a password; name a secret instead"));
    }
    Ok(url)
}

pub async fn save(caller: &Caller, name: String, settings: ModelSettings) -> Result<language_model::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    caller.require_scope(&tx, None).await?;
    let name = tx.config.limits.name("name", name)?;
    if tx.config.models.contains_key(&name) {
        return Err(Error::duplicate("name", format!("the config file has a model named `{name}`")));
    }
    callable(&tx.config, &settings)?;
    let id = stored_as(&tx, &name).await?.map_or_else(Id::generate, |known| known.id);
    let model = language_model::Model { id, name, settings: JsonText(settings), updated_at: tx.now };
    db::put(&tx, &model).await?;
    tx.record("saved", &model);
    tx.commit().await.map(|()| model)
}

pub async fn delete(caller: &Caller, id: Id) -> Result<()> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    caller.require_scope(&tx, None).await?;
    let model: language_model::Model = db::get(&tx, id).await?;
    language_model::Entity::delete_by_id(id).exec(&tx).await?;
    tx.record("deleted", &model);
    tx.commit().await
}
