//! Model prices set by admins. They apply to the whole server, so only an admin of the whole server may change them.

use async_graphql::InputObject;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Permission},
    config::Rates,
    db::{self, Lock, Tx},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    Id, PriceId,
    price::{self, Column},
};

use super::reprice::reprice;

/// What a model's tokens cost.
#[derive(Clone, PartialEq, Serialize, Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct PriceInput {
    /// It covers a `usage.model` that is this, with or without a provider's prefix and a date.
    pub model: String,
    /// For a million input tokens.
    pub input_per_million: f64,
    /// For a million output tokens.
    pub output_per_million: f64,
    /// For a million input tokens read from a cache. The default is the share of the input price that the list price has, or else all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_per_million: Option<f64>,
    /// For a million input tokens written to a cache, with the same default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_per_million: Option<f64>,
}

impl From<&price::Model> for PriceInput {
    fn from(price: &price::Model) -> Self {
        Self {
            model: price.model_name.clone(),
            input_per_million: price.input_per_million,
            output_per_million: price.output_per_million,
            cache_read_per_million: price.cache_read_per_million,
            cache_write_per_million: price.cache_write_per_million,
        }
    }
}

pub async fn list(caller: &Caller, page: PageRequest) -> Result<Page<price::Model>> {
    caller.require(Permission::Read)?;
    let all = price::Entity::find();
    page.fetch(&caller.app, all, Column::ModelName, Order::Ascending, |price| price.model_name.clone()).await
}

async fn find(db: &impl ConnectionTrait, model: &str) -> Result<Option<price::Model>> {
    Ok(price::Entity::find().filter(Column::ModelName.eq(model)).one(db).await?)
}

pub async fn set(caller: &Caller, input: PriceInput) -> Result<price::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let price = set_in(caller, &tx, input).await?;
    tx.commit().await.map(|()| price)
}

/// Like [`set`], but returns a conflict if an admin has already priced the model.
pub async fn create(caller: &Caller, input: PriceInput) -> Result<price::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    caller.require_scope(&tx, None).await?;
    if let Some(known) = find(&tx, &tx.config.limits.name("model", input.model.clone())?).await? {
        let message = format!("`{}` has a price already; edit that one", known.model_name);
        return Err(Error::conflict(message).with("price_id", known.id));
    }
    let price = set_in(caller, &tx, input).await?;
    tx.commit().await.map(|()| price)
}

pub async fn set_in(caller: &Caller, tx: &Tx, input: PriceInput) -> Result<price::Model> {
    caller.require_scope(tx, None).await?;
    let PriceInput {
        model,
        input_per_million,
        output_per_million,
        cache_read_per_million,
        cache_write_per_million,
    } = input;
    let rates =
        Rates { input_per_million, output_per_million, cache_read_per_million, cache_write_per_million };
    if let Some((field, rule)) = rates.fault() {
        return Err(Error::invalid(field, rule));
    }
    let model_name = tx.config.limits.name("model", model)?;
    let known = find(tx, &model_name).await?;
    caller.require_version_for_upsert(tx, known.as_ref().map(|known| (known.id, known))).await?;
    let id = known.as_ref().map_or_else(Id::generate, |known| known.id);
    let price = price::Model {
        id,
        model_name,
        input_per_million,
        output_per_million,
        cache_read_per_million,
        cache_write_per_million,
        updated_at: tx.now,
    };
    match known {
        Some(known) if price == (price::Model { updated_at: tx.now, ..known.clone() }) => return Ok(known),
        Some(_) => db::update(tx, &price).await?,
        None => db::insert(tx, &price).await?,
    }
    tx.record("set", &price);
    reprice(tx).await.map(|()| price)
}

pub async fn delete(caller: &Caller, id: PriceId) -> Result<()> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    delete_in(caller, &tx, id).await?;
    tx.commit().await
}

pub async fn delete_in(caller: &Caller, tx: &Tx, id: PriceId) -> Result<()> {
    let price: price::Model = caller.fetch(tx, id).await?;
    price::Entity::delete_by_id(id).exec(tx).await?;
    tx.record("deleted", &price);
    Ok(())
}
