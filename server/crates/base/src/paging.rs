//! Keyset paging: a page costs the same however deep it lies, and new rows do not shift it.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sea_orm::{EntityTrait, FromQueryResult, IntoIdentity, Select, sea_query::IntoValueTuple};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    app::App,
    error::{Error, Result},
};

#[derive(Clone, Debug, Default)]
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

pub struct Page<T> {
    /// Each row with its cursor.
    pub rows: Vec<(String, T)>,
    pub has_previous: bool,
    pub has_next: bool,
}

impl<T> Page<T> {
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Page<U> {
        let rows = self.rows.into_iter().map(|(cursor, row)| (cursor, change(row))).collect();
        Page { rows, has_previous: self.has_previous, has_next: self.has_next }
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
        let mut query = select.cursor_by(columns);
        if order == Order::Descending {
            query.desc();
        }
        if let Some(after) = self.after_key::<K>()? {
            query.after(after);
        }
        let rows = query.first(size as u64 + 1).all(&app.db).await?;
        Ok(Page {
            has_previous: self.after.is_some(),
            has_next: rows.len() > size,
            rows: rows.into_iter().take(size).map(|row| (encode(&key(&row)), row)).collect(),
        })
    }

    /// Sorts and pages `keys` in memory, for an order that no index provides.
    pub fn page_in_memory<K: PartialOrd + Serialize + DeserializeOwned>(
        self,
        app: &App,
        mut keys: Vec<K>,
    ) -> Result<Page<K>> {
        let size = self.size(app.config.limits.page_size)?;
        if let Some(after) = self.after_key::<K>()? {
            keys.retain(|key| *key > after);
        }
        keys.sort_by(|one, other| one.partial_cmp(other).unwrap_or(std::cmp::Ordering::Equal));
        Ok(Page {
            has_previous: self.after.is_some(),
            has_next: keys.len() > size,
            rows: keys.into_iter().take(size).map(|key| (encode(&key), key)).collect(),
        })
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
