//! Drop-downs for choosing a supervisor, team or model. Their value is an id or a model's name, or empty for the first option.

use cynic::QueryBuilder;
use futures_util::FutureExt;
use leptos::prelude::*;

use crate::{
    api::{
        self,
        run_setup::Models,
        supervisors::{SupervisorChoice, SupervisorChoices},
        teams::Teams,
        types::{Id, TeamName},
    },
    query::Query,
};

pub fn selected_id(value: RwSignal<String>) -> Option<Id> {
    Some(value.get_untracked()).filter(|id| !id.is_empty()).map(Id)
}

pub fn all_supervisors() -> Query<Vec<SupervisorChoice>> {
    Query::from_fetcher(|store| {
        api::fetch_all_pages(store, SupervisorChoices::build, |SupervisorChoices { supervisors }| {
            (supervisors.nodes, supervisors.page_info)
        })
        .boxed_local()
    })
}

#[component]
pub fn SupervisorSelect(
    value: RwSignal<String>,
    none: &'static str,
    #[prop(optional)] required: bool,
    /// An additional last option, as `(value, label)`.
    #[prop(optional)]
    extra_option: Option<(&'static str, &'static str)>,
) -> impl IntoView {
    let query = all_supervisors();
    let extra_option = move || extra_option.map(|(value, words)| (Id(value.to_owned()), words.to_owned()));
    let option = |SupervisorChoice { id, name, hierarchy_level }| {
        (id, "\u{2003}".repeat(hierarchy_level.unsigned_abs() as usize) + &name)
    };
    select(value, none, required, move || {
        query.data.get().into_iter().flatten().map(option).chain(extra_option()).collect()
    })
}

#[component]
pub fn TeamSelect(
    value: RwSignal<String>,
    none: &'static str,
    #[prop(optional)] required: bool,
) -> impl IntoView {
    let query = Query::from_fetcher(|store| {
        api::fetch_all_pages(store, Teams::build, |Teams { teams }| (teams.nodes, teams.page_info))
            .boxed_local()
    });
    let option = |TeamName { id, name }| (id, name);
    select(value, none, required, move || query.data.get().into_iter().flatten().map(option).collect())
}

#[component]
pub fn ModelSelect(value: RwSignal<String>, none: &'static str) -> impl IntoView {
    let query = Query::without_live_updates(|| Models::build(()));
    let first = value.get_untracked();
    select(value, none, false, move || {
        let Some(Models { models, .. }) = query.data.get() else { return Vec::new() };
        // A model that has been deleted stays in the list, so that the form shows what is stored.
        let gone = (!first.is_empty() && models.iter().all(|model| model.name != first))
            .then(|| (Id(first.clone()), format!("{first} (no longer exists)")));
        models.into_iter().map(|model| (Id(model.name.clone()), model.name)).chain(gone).collect()
    })
}

fn select(
    value: RwSignal<String>,
    none: &'static str,
    required: bool,
    options: impl Fn() -> Vec<(Id, String)> + Send + 'static,
) -> AnyView {
    view! {
        <select bind:value=value required=required>
            <option value="">{none}</option>
            <For each=options key=|(id, _)| id.clone() children=move |(id, label)| view! { <option selected=value.get_untracked() == id.0 value=id.0.clone()>{label}</option> } />
        </select>
    }
    .into_any()
}
