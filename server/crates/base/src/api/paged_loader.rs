//! Loads a page of relatives for each of many records, in a number of queries that does not grow with the records.

use std::{collections::HashMap, marker::PhantomData, sync::Arc};

use async_graphql::{Context, dataloader::Loader};
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::{Expr, ExprTrait, Query, WindowStatement},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::OnceCell;
use watchbill_entity::{AnyId, Id, SupervisorId};

use super::Loaders;
use crate::{
    app::App,
    auth::Subtree,
    db::Record,
    error::{Error, Result},
    paging::{Order, Page, PageRequest, Total},
};

/// A page for each of several records.
pub type Pages<Owner, Row> = HashMap<Id<Owner>, Page<Row>>;
/// A column, and how to read it from a row.
type ColumnOf<R, T> = (<<R as Record>::Table as EntityTrait>::Column, fn(&R) -> T);

/// A list that each record of one kind has.
pub trait PagedBatch: Send + Sync + 'static {
    type Owner: 'static;
    type Row: Clone + Send + Sync + 'static;

    /// Gives a page for every one of `owners`. `scope` is the caller's.
    fn load(
        app: &App,
        owners: &[Id<Self::Owner>],
        scope: Subtree,
        page: PageRequest,
    ) -> impl Future<Output = Result<Pages<Self::Owner, Self::Row>>> + Send;
}

/// The function type is for its traits, which do not depend on the list's.
struct Key<List>((AnyId, (Option<SupervisorId>, PageRequest)), PhantomData<fn() -> List>);

impl<List> Clone for Key<List> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<List> PartialEq for Key<List> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<List> Eq for Key<List> {}

impl<List> std::hash::Hash for Key<List> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

#[async_graphql::async_trait::async_trait]
impl<List: PagedBatch> Loader<Key<List>> for Loaders {
    type Value = Result<Page<List::Row>>;
    type Error = Error;

    /// A batch may serve several requests, so one's bad cursor fails only its own keys.
    async fn load(&self, keys: &[Key<List>]) -> Result<HashMap<Key<List>, Self::Value>> {
        let mut loaded = HashMap::new();
        for ((scope, request), keys) in super::grouped(keys.to_vec(), |key| key.0.1.clone()) {
            let owners = Vec::from_iter(keys.iter().map(|key| key.0.0.typed()));
            let mut pages = List::load(&self.0, &owners, Subtree(scope), request).await;
            for key in keys {
                let page =
                    pages.as_mut().map(|pages| pages.remove(&key.0.0.typed())).map_err(|error| error.clone());
                loaded.extend(page.transpose().map(|page| (key, page)));
            }
        }
        Ok(loaded)
    }
}

/// It checks no permission. A list that may hold rows from outside the caller's scope must leave them out itself.
pub async fn paged<List: PagedBatch>(
    ctx: &Context<'_>,
    owner: Id<List::Owner>,
    page: PageRequest,
) -> Result<Page<List::Row>> {
    let key = Key::<List>((owner.untyped(), (super::caller(ctx).scope, page)), PhantomData);
    let page = super::loader::load(ctx, key).await?;
    page.ok_or_else(|| Error::internal("a record got no page of its relatives"))?
}

/// Pages the `rows` of each of `owners`. A key must be unique among an owner's rows.
pub async fn pages_of_each<R: Record, Owner: 'static, K>(
    app: &App,
    rows: Select<R::Table>,
    owners: &[Id<Owner>],
    page: PageRequest,
    order: Order,
    (owner_column, owner): ColumnOf<R, Option<Id<Owner>>>,
    (key_column, key): ColumnOf<R, K>,
) -> Result<Pages<Owner, R>>
where
    K: Ord + Into<sea_orm::Value> + Serialize + DeserializeOwned,
{
    let size = page.size(app.config.limits.page_size)?;
    let rows = rows.filter(owner_column.is_in(owners.iter().copied()));
    let is_ascending = order == Order::Ascending;
    let follows = page.after_key::<K>()?.map(|after| {
        if is_ascending { ColumnTrait::gt(&key_column, after) } else { ColumnTrait::lt(&key_column, after) }
    });
    let mut numbered = rows
        .clone()
        .filter(Condition::all().add_option(follows))
        .select_only()
        .column_as(R::ID, "id")
        .into_query();
    let mut window = WindowStatement::partition_by(owner_column);
    window.order_by(key_column, if is_ascending { sea_orm::Order::Asc } else { sea_orm::Order::Desc });
    numbered.expr_window_as(Expr::cust("ROW_NUMBER()"), window, "place");
    let is_wanted = Expr::col("place").lte(size as i64 + 1);
    let ids = Query::select().column("id").from_subquery(numbered, "numbered").and_where(is_wanted).take();
    let mut found = R::Table::find().filter(ColumnTrait::in_subquery(&R::ID, ids)).all(&app.db).await?;
    found.sort_by_key(key);
    if !is_ascending {
        found.reverse();
    }

    let counts = rows.select_only().column(owner_column).expr(Expr::cust("COUNT(*)")).group_by(owner_column);
    let counted = Arc::new((app.clone(), counts, OnceCell::<HashMap<AnyId, i64>>::new()));
    let total_of = |id: AnyId| {
        let counted = counted.clone();
        Total::counted_by(move || {
            let counted = counted.clone();
            Box::pin(async move {
                let (app, counts, cell) = &*counted;
                let count_all = async || {
                    counts.clone().into_tuple::<(AnyId, i64)>().all(&app.db).await.map(HashMap::from_iter)
                };
                Ok(cell.get_or_try_init(count_all).await?.get(&id).map_or(0, |count| count.unsigned_abs()))
            })
        })
    };
    let mut found = super::grouped(found, owner);
    let page_of = |id: &Id<Owner>| {
        (*id, page.page_of(found.remove(&Some(*id)).unwrap_or_default(), size, total_of(id.untyped()), key))
    };
    Ok(owners.iter().map(page_of).collect())
}
