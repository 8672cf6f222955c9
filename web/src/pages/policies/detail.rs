use cynic::QueryBuilder;
use leptos::prelude::*;

use super::{assignments::Assignments, editor::Editor};
use crate::{
    api::{
        policies::{OnePolicy, PolicyVersion},
        types::{ById, Id},
    },
    pages::for_parameter,
    query::Query,
    ui::{Card, PageHeader, ago, loaded, url_parameter},
};

#[component]
pub fn Policy() -> impl IntoView {
    for_parameter("id", |id| {
        let id = StoredValue::new(Id(id));
        let query = Query::new(move || OnePolicy::build(ById { id: id.get_value() }));
        let has_loaded = Memo::new(move |_| query.data.read().is_some());
        move || if has_loaded.get() { page(id.get_value(), query).into_any() } else { loaded(query, |_| ()) }
    })
}

fn page(id: Id, query: Query<OnePolicy>) -> impl IntoView {
    let policy = Memo::new(move |_| query.data.get().map(|data| data.policy));
    let versions =
        Memo::new(move |_| query.data.get().map(|data| data.policy_versions.nodes).unwrap_or_default());
    let wanted = url_parameter("version");
    let shown = Memo::new(move |_| {
        let versions = versions.read();
        versions
            .iter()
            .find(|each| Some(each.version.to_string()) == wanted.get())
            .or(versions.first())
            .cloned()
    });
    let is_earlier = Memo::new(move |_| shown.read().as_ref() != versions.read().first());
    let source = Signal::derive(move || shown.get().map(|shown| shown.source).unwrap_or_default());
    let version = move |PolicyVersion { version, created_by, created_at, .. }| {
        let current =
            move || shown.read().as_ref().is_some_and(|shown| shown.version == version).then_some("true");
        view! {
            <li>
                <div>
                    <a class="name" href=format!("?version={version}") aria-current=current>{format!("Version {version}")}</a>
                    <small>{created_by} ", " {ago(&created_at)}</small>
                </div>
            </li>
        }
    };
    view! {
        <PageHeader
            title=Signal::derive(move || policy.get().map(|policy| policy.name).unwrap_or_default())
            parent=("/policies", "Policies")
            about=Signal::derive(move || policy.get().and_then(|policy| policy.description))
        />
        <div class="columns">
            <Card title="Document" tools=move || move || {
                shown.get().map(|shown| view! {
                    <span class="muted">{format!("Version {}, {}", shown.version, if is_earlier.get() { "no longer in force" } else { "the latest" })}</span>
                })
            }>
                {move || view! { <Editor saved=source is_new=is_earlier.get() /> }}
            </Card>
            <div class="stack">
                <Assignments policy_id=id query />
                <Card title="Versions">
                    <ul class="rows">{move || versions.get().into_iter().map(version).collect_view()}</ul>
                </Card>
            </div>
        </div>
    }
}
