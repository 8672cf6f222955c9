//! Each provider's traffic through the model proxy.

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::providers::{Provider, ProviderList},
    format::{count, duration, money},
    query::Query,
    ui::{Card, Table},
};

/// It renders nothing where there is no provider, or its traffic is beyond the user's subtree.
#[component]
pub fn Providers() -> impl IntoView {
    let query = Query::without_live_updates(|| ProviderList::build(())).polled();
    move || {
        let rows = Vec::from_iter(query.data.get()?.providers.into_iter().filter_map(row));
        (!rows.is_empty()).then(|| view! {
            <Card title="Providers, in the last 24 hours">
                <Table headings=&["Provider", "Requests#", "Errors#", "Refused here#", "First byte#", "Tokens#", "Spend#"]>{rows}</Table>
            </Card>
        })
    }
}

fn row(Provider { name, fallbacks, traffic, .. }: Provider) -> Option<AnyView> {
    let traffic = traffic?;
    let row = view! {
        <tr>
            <td><span class="name">{name}</span><small>{(!fallbacks.is_empty()).then(|| format!("Falls back to {}", fallbacks.join(", ")))}</small></td>
            <td class="number">{count(traffic.requests.0)}</td>
            <td class="number">{count(traffic.errors.0)}</td>
            <td class="number">{count(traffic.refused.0)}</td>
            <td class="number">{traffic.mean_latency_ms.map(duration)}</td>
            <td class="number">{count(traffic.tokens.0)}</td>
            <td class="number">{money(traffic.cost)}</td>
        </tr>
    };
    Some(row.into_any())
}
