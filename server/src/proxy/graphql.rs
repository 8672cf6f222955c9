//! GraphQL types and resolvers for the model proxy's providers.

use std::time::Duration;

use async_graphql::{Context, Object, Result, SimpleObject};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    api::{Long, caller},
    auth::Permission,
    config::Protocol,
    error::Error,
    validate,
};
use watchbill_entity::provider_hour::{self, Column};
use watchbill_macros::boxed_resolvers;

use super::Proxy;

/// A model provider that agents reach through the proxy.
#[derive(SimpleObject)]
pub struct Provider {
    /// Its name in the config file, and in its address.
    name: String,
    /// Whose API it speaks.
    protocol: Protocol,
    /// Whether the server has its key. If not, the client's own is passed on.
    has_key: bool,
    /// Whether every agent may use it.
    is_open: bool,
    /// The providers that are tried while it is overloaded or down.
    fallbacks: Vec<String>,
    /// It covers the whole server, so it is null for a caller who is limited to a subtree.
    traffic: Option<ProviderTraffic>,
}

/// What has gone to a provider.
#[derive(SimpleObject)]
pub struct ProviderTraffic {
    /// How many requests were sent to it.
    requests: Long,
    /// How many of those it failed, refused or broke off.
    errors: Long,
    /// How many more the proxy itself refused.
    refused: Long,
    /// The mean time until its answers began. Null if there were none.
    mean_latency_ms: Option<f64>,
    /// Input and output tokens.
    tokens: Long,
    /// In the server's currency.
    cost: f64,
}

#[derive(Default)]
pub struct ProviderQuery;

#[boxed_resolvers]
#[Object]
impl ProviderQuery {
    /// The config file's providers, with their traffic in this hour and the `hours` before it.
    async fn providers(
        &self,
        ctx: &Context<'_>,
        #[graphql(default = 24)] hours: u32,
    ) -> Result<Vec<Provider>> {
        let (caller, hours) = (caller(ctx), validate::within("hours", hours, 0..=24 * 366)?);
        caller.require(Permission::Read)?;
        let app = &caller.app;
        // What is stored already can be read all the same, as on a full disk.
        drop(ctx.data::<Proxy>()?.store_traffic().await);
        let since = app.clock.now() - Duration::from_secs(3600 * (u64::from(hours) + 1));
        let rows = provider_hour::Entity::find()
            .filter(Column::Hour.gt(since.as_micros()))
            .all(&app.db)
            .await
            .map_err(Error::from)?;
        let traffic = |name: &str| {
            let own = || rows.iter().filter(|row| row.provider == name);
            let sum = |count: fn(&provider_hour::Model) -> i64| own().map(count).sum::<i64>();
            let requests = sum(|row| row.requests);
            ProviderTraffic {
                requests: requests.into(),
                errors: sum(|row| row.errors).into(),
                refused: sum(|row| row.refused).into(),
                mean_latency_ms: (requests > 0)
                    .then(|| sum(|row| row.wait_micros) as f64 / 1e3 / requests as f64),
                tokens: sum(|row| row.tokens).into(),
                cost: own().fold(0.0, |cost, row| cost + row.cost),
            }
        };
        let providers = app.config.providers.iter().map(|(name, provider)| Provider {
            name: name.clone(),
            protocol: provider.protocol,
            has_key: provider.api_key.is_some(),
            is_open: provider.grant.as_ref().map_or(app.config.providers.len() == 1, |grant| grant.all),
            fallbacks: provider.fallbacks.clone(),
            traffic: caller.scope.is_none().then(|| traffic(name)),
        });
        Ok(providers.collect())
    }
}
