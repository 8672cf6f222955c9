//! The catalog of language models: those in the config file, and those added through the API.

use std::time::Duration;

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, sea_query::Expr};
use watchbill_base::{
    app::App,
    auth::{Caller, Permission},
    config::{self, Config, Model},
    db::{self, Lock, Tx},
    error::{Error, Result},
    outbound, validate,
};
use watchbill_entity::{
    Id, JsonText, LanguageModelId,
    language_model::{self, Column, ModelSettings},
};

const HOW_TO_ADD: &str = "Add one under Runs, Models in the dashboard, or as [models.NAME] in the config file \
                          with `provider`, `model` and, for a compatible server, `base_url`.";

pub async fn stored(db: &impl ConnectionTrait) -> Result<Vec<language_model::Model>> {
    Ok(language_model::Entity::find().order_by_asc(Column::Name).all(db).await?)
}

async fn find_stored(db: &impl ConnectionTrait, name: &str) -> Result<Option<language_model::Model>> {
    Ok(language_model::Entity::find().filter(Column::Name.eq(validate::storable_text(name))).one(db).await?)
}

pub async fn exists(tx: &Tx, name: &str) -> Result<bool> {
    Ok(tx.config.models.contains_key(name) || find_stored(tx, name).await?.is_some())
}

/// Finds the model with this name, or the default model for `None`. If there is none, the error says how to add one.
pub async fn find(app: &App, name: Option<&str>) -> Result<(String, Model)> {
    let name = match name {
        Some(name) => name.to_owned(),
        None => default_name(app).await?,
    };
    let model = match app.config.models.get(&name) {
        Some(model) => model.clone(),
        None => {
            let unknown = || Error::conflict(format!("No model is named `{name}`. {HOW_TO_ADD}"));
            model_from_settings(
                &app.config,
                &find_stored(&app.db, &name).await?.ok_or_else(unknown)?.settings,
            )?
        }
    };
    Ok((name, model))
}

/// The default model's name. Adding a model through the API never changes the default, unless it is the first model.
pub async fn default_name(app: &App) -> Result<String> {
    default_in(&app.db, &app.config).await
}

async fn default_in(db: &impl ConnectionTrait, config: &Config) -> Result<String> {
    let mut declared = config.models.keys();
    match (&config.default_model, declared.next(), declared.next()) {
        (Some(name), ..) | (None, Some(name), None) => Ok(name.clone()),
        (None, Some(_), Some(_)) => Err(Error::conflict(
            "The config file has several models. Name one as its default_model, or in the supervisor's run settings.",
        )),
        (None, None, _) => {
            let chosen_first = language_model::Entity::find().order_by_desc(Column::IsDefault);
            chosen_first
                .order_by_asc(Column::Id)
                .one(db)
                .await?
                .map(|model| model.name)
                .ok_or_else(|| Error::conflict(format!("No model is set up. {HOW_TO_ADD}")))
        }
    }
}

fn model_from_settings(config: &Config, settings: &ModelSettings) -> Result<Model> {
    let ModelSettings { provider, retries, empty_content, .. } = *settings;
    if let Some(name) = &settings.api_key {
        config.secret_for(config::MODEL_SECRETS, name).map_err(|rule| Error::invalid("api_key", rule))?;
    }
    let timeout_seconds = validate::within("timeout_seconds", settings.timeout_seconds, 1..=3600)?;
    let model = Model {
        provider,
        model: config.limits.name("model", settings.model.clone())?,
        base_url: settings.base_url.as_deref().map(|url| parse_url("base_url", url)).transpose()?,
        api_key: settings.api_key.clone(),
        timeout: Duration::from_secs(timeout_seconds.into()),
        retries,
        context_tokens: validate::within("context_tokens", settings.context_tokens, config::CONTEXT_TOKENS)?,
        output_tokens: validate::within("output_tokens", settings.output_tokens, 1..=1_000_000)?,
        empty_content,
        reasoning_effort: settings
            .reasoning_effort
            .clone()
            .map(|effort| config.limits.name("reasoning_effort", effort))
            .transpose()?,
        max_output_tokens: settings.max_output_tokens,
        extra_body: settings
            .extra_body
            .clone()
            .map(|extra| validate::bounded_json("extra_body", extra))
            .transpose()?,
    };
    model.check_passed_settings().map(|()| model)
}

/// Parses a URL setting. It may not contain credentials, because it is stored and shown.
pub fn parse_url(field: &str, text: &str) -> Result<url::Url> {
    let url =
        url::Url::parse(text).map_err(|_| Error::invalid(field, "must be an http:// or https:// address"))?;
    outbound::check_url(&url).map_err(|rule| Error::invalid(field, rule))?;
    if url.password().is_some() || !url.username().is_empty() {
        return Err(Error::invalid(field, "must not hold a user or a password; name a secret instead"));
    }
    Ok(url)
}

async fn begin(caller: &Caller) -> Result<Tx> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    caller.require_scope(&tx, None).await?;
    Ok(tx)
}

/// Like [`save`], but fails if a model has this name already.
pub async fn create(caller: &Caller, name: String, settings: ModelSettings) -> Result<language_model::Model> {
    let tx = begin(caller).await?;
    let name = tx.config.limits.name("name", name)?;
    if find_stored(&tx, &name).await?.is_some() {
        return Err(Error::conflict(format!("a model is named `{name}` already; edit that one")));
    }
    store(tx, name, settings).await
}

pub async fn save(caller: &Caller, name: String, settings: ModelSettings) -> Result<language_model::Model> {
    let tx = begin(caller).await?;
    let known = find_stored(&tx, &tx.config.limits.name("name", name.clone())?).await?;
    caller.require_version_for_upsert(&tx, known.as_ref().map(|known| (known.id, known))).await?;
    store(tx, name, settings).await
}

async fn store(tx: Tx, name: String, settings: ModelSettings) -> Result<language_model::Model> {
    let name = tx.config.limits.name("name", name)?;
    if tx.config.models.contains_key(&name) {
        return Err(Error::duplicate("name", format!("the config file has a model named `{name}`")));
    }
    model_from_settings(&tx.config, &settings)?;
    let known = find_stored(&tx, &name).await?;
    let (id, is_default) =
        known.map_or_else(|| (Id::generate(), false), |known| (known.id, known.is_default));
    let model =
        language_model::Model { id, name, settings: JsonText(settings), is_default, updated_at: tx.now };
    db::put(&tx, &model).await?;
    tx.record("saved", &model);
    tx.commit().await.map(|()| model)
}

pub async fn make_default(caller: &Caller, id: LanguageModelId) -> Result<()> {
    let tx = begin(caller).await?;
    let model: language_model::Model = db::get(&tx, id).await?;
    if tx.config.default_model.is_some() || !tx.config.models.is_empty() {
        return Err(Error::conflict("the config file decides the default model; set default_model there"));
    }
    let only_this: Expr = Column::Id.eq(id);
    language_model::Entity::update_many().col_expr(Column::IsDefault, only_this).exec(&tx).await?;
    tx.record("made_default", &language_model::Model { is_default: true, ..model });
    tx.commit().await
}

pub async fn delete(caller: &Caller, id: LanguageModelId) -> Result<()> {
    let tx = begin(caller).await?;
    let model: language_model::Model = db::get(&tx, id).await?;
    let is_default = match default_in(&tx, &tx.config).await {
        Err(none) if none.is_refusal() => false,
        name => name? == model.name,
    };
    // Deleting the default must not silently promote another model. The only model may be deleted, since runs then
    // end as NOT_SET_UP.
    if is_default && stored(&tx).await?.len() > 1 {
        let message = format!("`{}` is the default model; make another the default first", model.name);
        return Err(Error::conflict(message));
    }
    language_model::Entity::delete_by_id(id).exec(&tx).await?;
    tx.record("deleted", &model);
    tx.commit().await
}
