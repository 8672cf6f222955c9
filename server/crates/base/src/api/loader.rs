//! Batched loading for GraphQL resolvers. Nothing is cached, because a subscription must see each row as it is now.

use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    marker::PhantomData,
    time::Duration,
};

use async_graphql::{
    Context,
    dataloader::{DataLoader, Loader},
};
use sea_orm::EntityTrait;
use tokio_util::sync::CancellationToken;
use watchbill_entity::{AnyId, Id, SupervisorId, supervisor};

use super::caller;
use crate::{
    app::App,
    db::{self, Record},
    error::{Error, Result},
    feed::Audited,
};

/// Something that can be loaded for many ids in one go.
pub trait Batched: Clone + Send + Sync + 'static {
    /// The kind of id that it is loaded by.
    type Kind: 'static;

    fn load(
        app: &App,
        ids: &[Id<Self::Kind>],
    ) -> impl Future<Output = Result<HashMap<Id<Self::Kind>, Self>>> + Send;
}

#[derive(Clone)]
struct Row<R>(R);

impl<R: Record> Batched for Row<R> {
    type Kind = R::Kind;

    async fn load(app: &App, ids: &[Id<R::Kind>]) -> Result<HashMap<Id<R::Kind>, Self>> {
        let rows = db::find_in(&app.db, R::Table::find(), R::ID, ids).await?;
        Ok(rows.into_iter().map(|row| (row.id(), Self(row))).collect())
    }
}

/// An id, typed by what it loads so that each type gets its own batch.
#[derive(Clone)]
struct Key<T>(AnyId, PhantomData<T>);

impl<T> PartialEq for Key<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Key<T> {}

impl<T> Hash for Key<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

pub struct Loaders(pub(super) App);

impl Loaders {
    pub fn for_schema(app: App) -> DataLoader<Self> {
        DataLoader::new(Self(app), |fetch| {
            let has_yielded = HAS_YIELDED.get();
            tokio::spawn(async move {
                let _ = tokio::time::timeout(LONGEST_WAIT_FOR_KEYS, has_yielded.cancelled()).await;
                fetch.await;
            })
        })
    }
}

/// Other requests share a batch, so one whose client has stopped reading must not hold it up for long.
const LONGEST_WAIT_FOR_KEYS: Duration = Duration::from_millis(50);

tokio::task_local! {
    static HAS_YIELDED: CancellationToken;
}

/// Keeps the batch open until the request's other resolvers have had their turn to add keys. The library's own wait is
/// a millisecond, which a large page or a busy machine overruns.
pub(super) async fn load<K>(ctx: &Context<'_>, key: K) -> Result<Option<<Loaders as Loader<K>>::Value>>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    Loaders: Loader<K, Error = Error>,
{
    let has_yielded = CancellationToken::new();
    let on_drop = has_yielded.clone().drop_guard();
    let loading = HAS_YIELDED.scope(has_yielded, ctx.data_unchecked::<DataLoader<Loaders>>().load_one(key));
    let yielding = async move {
        tokio::task::yield_now().await;
        drop(on_drop);
    };
    tokio::join!(loading, yielding).0
}

#[async_graphql::async_trait::async_trait]
impl<T: Batched> Loader<Key<T>> for Loaders {
    type Value = T;
    type Error = Error;

    async fn load(&self, keys: &[Key<T>]) -> Result<HashMap<Key<T>, T>> {
        let ids: Vec<Id<T::Kind>> = keys.iter().map(|key| key.0.typed()).collect();
        let loaded = T::load(&self.0, &ids).await?;
        Ok(loaded.into_iter().map(|(id, value)| (Key(id.untyped(), PhantomData), value)).collect())
    }
}

/// Loads a value through the batch loader. It checks no permission, so use it only for part of something that the
/// caller may already see.
pub async fn batched<T: Batched>(ctx: &Context<'_>, id: Id<T::Kind>) -> Result<Option<T>> {
    load(ctx, Key::<T>(id.untyped(), PhantomData)).await
}

/// Loads a referenced record without checking scope. Use it only where anyone who sees the referring record may see
/// this one too.
pub async fn referenced<R: Record, T: From<R>>(
    ctx: &Context<'_>,
    id: Option<Id<R::Kind>>,
) -> async_graphql::Result<Option<T>> {
    let Some(id) = id else { return Ok(None) };
    Ok(batched::<Row<R>>(ctx, id).await?.map(|row| row.0.into()))
}

/// Loads a referenced record, or returns `None` if it lies outside the caller's scope.
pub async fn related<R: Record + Audited, T: From<R>>(
    ctx: &Context<'_>,
    id: Option<Id<R::Kind>>,
) -> async_graphql::Result<Option<T>> {
    let Some(record) = referenced::<R, R>(ctx, id).await? else { return Ok(None) };
    Ok(in_scope(ctx, record.owner()).await?.then(|| record.into()))
}

/// Whether the caller's scope covers this subtree, where `None` is the whole server.
pub async fn in_scope(ctx: &Context<'_>, subtree: Option<SupervisorId>) -> Result<bool> {
    Ok(match (caller(ctx).scope, subtree) {
        (None, _) => true,
        (Some(_), None) => false,
        (scope, Some(root)) => {
            batched::<Row<supervisor::Model>>(ctx, root).await?.is_some_and(|root| root.0.is_within(scope))
        }
    })
}

/// Groups rows by the key that `owner` returns for each.
pub fn grouped<K: Eq + Hash, R>(rows: Vec<R>, owner: impl Fn(&R) -> K) -> HashMap<K, Vec<R>> {
    let mut groups: HashMap<K, Vec<R>> = HashMap::new();
    for row in rows {
        groups.entry(owner(&row)).or_default().push(row);
    }
    groups
}
