//! The notice that windows are being built.

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::track_record::{Building, WindowBuilds},
    query::Query,
    ui::Callout,
};

#[component]
pub fn WindowProgress() -> impl IntoView {
    let query = Query::new(|| Building::build(())).polled();
    move || {
        let WindowBuilds { agents, progress } = query.data.get()?.window_builds?;
        let whose = if agents == 1 { "one agent".to_owned() } else { format!("{agents} agents") };
        let text = format!(
            "The windows of {whose} are being built from stored events, and are {:.0}% done. Until then, a shadow \
             policy that needs them is undecided, and an enforced one makes its checks wait.",
            progress * 100.0
        );
        Some(view! { <Callout tone="info">{text}</Callout> })
    }
}
