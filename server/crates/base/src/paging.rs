//! Keyset paging: a page costs the same however deep it lies, and new rows do not shift it.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::future::BoxFuture;
use sea_orm::{
    EntityTrait, FromQueryResult, IntoIdentity, QueryTrait, Select,
    sea_query::{Expr, IntoValueTuple, Query, SelectStatement},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    app::App,
    error::{Error, Result},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PageRequest {
    pub first: Option<i32>,
    pub after: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

impl Order {
    /// The order for a list keyed by id or cursor, both of which grow with time. The default is newest first.
    pub fn by_age(oldest_first: Option<bool>) -> Self {
        if oldest_first == Some(true) { Self::Ascending } else { Self::Descending }
    }
}

#[derive(Clone)]
pub struct Page<T> {
    /// Each row with its cursor.
    pub rows: Vec<(String, T)>,
    pub has_previous: bool,
    pub has_next: bool,
    pub total: Total,
}

/// How many rows all of a list's pages have. It is counted only if somebody asks.
#[derive(Clone)]
pub struct Total(Arc<dyn Fn() -> BoxFuture<'static, Result<u64>> + Send + Sync>);

impl Total {
    pub fn known(count: usize) -> Self {
        Self::counted_by(move || Box::pin(std::future::ready(Ok(count as u64))))
    }

    pub fn counted_by(count: impl Fn() -> BoxFuture<'static, Result<u64>> + Send + Sync + 'static) -> Self {
        Self(Arc::new(count))
    }

    pub fn of_rows(app: App, rows: SelectStatement) -> Self {
        let count = Query::select().expr(Expr::cust("COUNT(*)")).from_subquery(rows, "listed").take();
        Self::counted_by(move || {
            let (app, count) = (app.clone(), count.clone());
            Box::pin(async move {
                let row = sea_orm::ConnectionTrait::query_one(&app.db, &count).await?;
                Ok(row
                    .map(|row| row.try_get_by_index::<i64>(0))
                    .transpose()?
                    .unwrap_or_default()
                    .unsigned_abs())
            })
        })
    }

    pub async fn count(&self) -> Result<u64> {
        self.0().await
    }
}

impl<T> Page<T> {
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Page<U> {
        let rows = self.rows.into_iter().map(|(cursor, row)| (cursor, change(row))).collect();
        Page { rows, has_previous: self.has_previous, has_next: self.has_next, total: self.total }
    }

    /// As [`Self::map`], leaving out the rows for which `change` gives nothing.
    pub fn filter_map<U>(self, mut change: impl FnMut(T) -> Option<U>) -> Page<U> {
        let rows = self.rows.into_iter().filter_map(|(cursor, row)| Some((cursor, change(row)?))).collect();
        Page { rows, has_previous: self.has_previous, has_next: self.has_next, total: self.total }
    }
}

impl PageRequest {
    pub const DEFAULT_SIZE: usize = 50;

    /// Pages `select` by `columns`, which together must be unique; `key` reads their values from a row.
    pub async fn fetch<E, K>(
        self,
        app: &App,
        select: Select<E>,
        columns: impl IntoIdentity,
        order: Order,
        key: fn(&E::Model) -> K,
    ) -> Result<Page<E::Model>>
    where
        E: EntityTrait<Model: FromQueryResult + Send + Sync>,
        K: IntoValueTuple + Serialize + DeserializeOwned,
    {
        let size = self.size(app.config.limits.page_size)?;
        let total = Total::of_rows(app.clone(), select.clone().into_query());
        let mut query = select.cursor_by(columns);
        if order == Order::Descending {
            query.desc();
        }
        if let Some(after) = self.after_key::<K>()? {
            query.after(after);
        }
        let rows = query.first(size as u64 + 1).all(&app.db).await?;
        Ok(self.page_of(rows, size, total, key))
    }

    /// Makes a page of `rows`, which are those that follow the cursor. One more than `size` shows that there are others.
    pub fn page_of<T, K: Serialize>(
        &self,
        rows: Vec<T>,
        size: usize,
        total: Total,
        key: impl Fn(&T) -> K,
    ) -> Page<T> {
        Page {
            has_previous: self.after.is_some(),
            has_next: rows.len() > size,
            rows: rows.into_iter().take(size).map(|row| (encode(&key(&row)), row)).collect(),
            total,
        }
    }

    /// Sorts and pages `keys` in memory, for an order that no index provides.
    pub fn page_in_memory<K: PartialOrd + Serialize + DeserializeOwned>(
        self,
        app: &App,
        mut keys: Vec<K>,
    ) -> Result<Page<K>> {
        let size = self.size(app.config.limits.page_size)?;
        let total = Total::known(keys.len());
        if let Some(after) = self.after_key::<K>()? {
            keys.retain(|key| *key > after);
        }
        keys.sort_by(|one, other| one.partial_cmp(other).unwrap_or(std::cmp::Ordering::Equal));
        Ok(self.page_of(keys, size, total, |key| serde_json::json!(key)))
    }

    /// The key of the last row of the page before.
    pub fn after_key<K: DeserializeOwned>(&self) -> Result<Option<K>> {
        let read = |cursor: &String| {
            decode(cursor).ok_or_else(|| Error::invalid("after", "must be a cursor of this list"))
        };
        self.after.as_ref().map(read).transpose()
    }

    pub fn size(&self, max: usize) -> Result<usize> {
        let Some(first) = self.first else { return Ok(Self::DEFAULT_SIZE.min(max)) };
        let size = usize::try_from(first).ok().filter(|size| (1..=max).contains(size));
        size.ok_or_else(|| Error::invalid("first", format!("must be between 1 and {max} (limits.page_size)")))
    }
}

fn encode(key: &impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::json!(key).to_string())
}

fn decode<K: DeserializeOwned>(cursor: &str) -> Option<K> {
    let json = String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    // No key holds a NUL, and PostgreSQL would fail on one.
    let key: serde_json::Value = serde_json::from_str(&json).ok()?;
    let parts = key.as_array().map_or(std::slice::from_ref(&key), Vec::as_slice);
    if parts.iter().filter_map(|part| part.as_str()).any(|text| text.contains('\0')) {
        None
    } else {
        serde_json::from_value(key).ok()
    }
}
