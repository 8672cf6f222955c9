//! The notice that windows are being built.

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::track_record::{Building, WindowBuilds},
    format::{percent, pluralize},
    query::Query,
    ui::Callout,
};

#[component]
pub fn WindowProgress() -> impl IntoView {
    let query = Query::without_live_updates(|| Building::build(())).polled();
    move || {
        let WindowBuilds { agents, progress } = query.data.get()?.window_builds?;
        let whose = pluralize(agents, "agent");
        let text = format!(
            "The windows of {whose} are being built from stored events, and are {} done. Until then, a shadow \
             policy that needs them is undecided, and an enforced one makes its checks wait.",
            percent(progress)
        );
        Some(view! { <Callout tone="info">{text}</Callout> })
    }
}
