//! The admin view of all supervisors' notification channels.

use std::collections::BTreeSet;

use cynic::QueryBuilder;
use leptos::prelude::*;

use super::scope_link_renderer;
use crate::{
    api::{channels::AllChannels, types::Id},
    pages::supervisor::channels,
    query::Query,
    ui::{Empty, Field, SupervisorSelect, when_loaded},
};

/// Lists the channels of each supervisor that has any, plus the supervisor selected for adding one.
#[component]
pub fn Channels() -> impl IntoView {
    let query = Query::new(|| AllChannels::build(()));
    let chosen = RwSignal::new(String::new());
    let name = scope_link_renderer();
    let owners = Memo::new(move |_| {
        let with_channels = query
            .data
            .get()
            .into_iter()
            .flat_map(|data| data.channels.nodes)
            .map(|channel| channel.supervisor_id.0);
        BTreeSet::from_iter(with_channels.chain(Some(chosen.get()).filter(|id| !id.is_empty())))
    });
    let of = move |id: String| view! { <h2>{name(Some(Id(id.clone())))}</h2><channels::Channels supervisor_id=Id(id) /> };
    let none = move || view! { <div class="card"><Empty title="Nobody is told of anything yet">"Choose a supervisor, and add a webhook, Slack or PagerDuty to it."</Empty></div> };
    view! {
        <div class="narrow"><Field label="Add a channel to"><SupervisorSelect value=chosen none="Choose a supervisor" /></Field></div>
        <For each=move || owners.get() key=String::clone children=of />
        {when_loaded(query, move |_| owners.read().is_empty().then(none))}
    }
}
