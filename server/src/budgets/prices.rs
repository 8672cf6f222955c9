//! The price table. It is the whole server's, so changing it takes an admin with no narrower scope.

use async_graphql::InputObject;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id,
    price::{self, Column},
};

use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};

const MAX_PRICE: f64 = 1e9;

/// What a model's tokens cost.
#[derive(Clone, PartialEq, Serialize, Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct PriceInput {
    /// Exactly as events spell `usage.model`.
    pub model: String,
    /// For a million input tokens.
    pub input_per_million: f64,
    /// For a million output tokens.
    pub output_per_million: f64,
}

pub async fn list(caller: &Caller, page: PageRequest) -> Result<Page<price::Model>> {
    caller.require(Permission::Read)?;
    let all = price::Entity::find();
    page.fetch(caller, all, Column::ModelName, Order::Ascending, |price| price.model_name.clone()).await
}

pub async fn find(db: &impl ConnectionTrait, model: &str) -> Result<Option<price::Model>> {
    Ok(price::Entity::find().filter(Column::ModelName.eq(model)).one(db).await?)
}

pub async fn set(caller: &Caller, input: PriceInput) -> Result<price::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let price = set_in(caller, &tx, input).await?;
    tx.commit().await.map(|()| price)
}

pub async fn set_in(caller: &Caller, tx: &Tx, input: PriceInput) -> Result<price::Model> {
    caller.require_scope(tx, None).await?;
    let PriceInput { model, input_per_million, output_per_million } = input;
    for (field, price) in
        [("input_per_million", input_per_million), ("output_per_million", output_per_million)]
    {
        if !(0.0..=MAX_PRICE).contains(&price) {
            return Err(Error::invalid(field, format!("must be between 0 and {MAX_PRICE}")));
        }
    }
    let model_name = tx.config.limits.name("model", model)?;
    let known = find(tx, &model_name).await?;
    let id = known.as_ref().map_or_else(Id::generate, |known| known.id);
    let price = price::Model { id, model_name, input_per_million, output_per_million, updated_at: tx.now };
    match known {
        Some(known) if price == (price::Model { updated_at: tx.now, ..known.clone() }) => return Ok(known),
        Some(_) => db::update(tx, &price).await?,
        None => db::insert(tx, &price).await?,
    }
    tx.record("set", &price);
    Ok(price)
}

pub async fn delete(caller: &Caller, id: Id) -> Result<()> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let price: price::Model = caller.fetch(&tx, id).await?;
    price::Entity::delete_by_id(id).exec(&tx).await?;
    tx.record("deleted", &price);
    tx.commit().await
}
