//! A roadmap's page: its dependency graph and tasks.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use super::{
    editor,
    graph::graph,
    intake::Intake,
    work::{RulingControls, blockers, heading, latest_ruling, lines},
};
use crate::{
    api::{
        self,
        roadmaps::{
            self, DeleteRoadmap, Export, OneRoadmap, RenameRoadmap, RestoreRoadmap, RetireRoadmap, Which,
            WorkItem,
        },
        types::{ById, Id, Role},
    },
    pages::keyed_by_parameter,
    paths::digest_path,
    query::{Query, Submission, mutate},
    store::Store,
    ui::{
        Button, Card,
        Control::Required,
        Empty, FormError, PageHeader, Setting, badge,
        editing::{Dialogs, confirm_removal, navigate_to, operator_button, rename_dialog},
        when_loaded,
    },
};

#[component]
pub fn Roadmap() -> impl IntoView {
    keyed_by_parameter("id", |id| {
        let store = Store::get();
        let id = StoredValue::new(Id(id));
        let rulings = RulingControls::default();
        let query = Query::new(move || OneRoadmap::build(ById { id: id.get_value() }));
        let home = Memo::new(move |_| {
            query
                .data
                .read()
                .as_ref()
                .map(|data| (data.roadmap.supervisor_id.clone(), data.roadmap.name.clone()))
        });
        let name = Signal::derive(move || home.get().map(|(_, name)| name).unwrap_or_default());
        let about = Signal::derive(move || query.data.read().as_ref()?.roadmap.description.clone());
        let writing = RwSignal::new(None);
        let deleting = RwSignal::new(false);
        let dialogs = Dialogs::default();
        let is_retired =
            Memo::new(move |_| query.data.read().as_ref().map(|data| data.roadmap.retired_at.is_some()));
        let switch = move |is_retired| {
            let this = move || ById { id: id.get_value() };
            match is_retired {
                true => operator_button("Restore", move || {
                    mutate(store, RestoreRoadmap::build(this()), "It is in use again.".to_owned())
                }),
                false => operator_button("Retire", move || {
                    mutate(
                        store,
                        RetireRoadmap::build(this()),
                        "It is retired, and keeps its tasks.".to_owned(),
                    )
                }),
            }
        };
        let fetching = Submission::default();
        let edit = move || {
            let Some((supervisor_id, _)) = home.get_untracked() else { return };
            let export = Export::build(Which { supervisor_id, roadmap_id: id.get_value() });
            fetching.send(store, api::run(store, export), move |answer| {
                writing.set(Some(answer.export_roadmaps))
            });
        };
        view! {
            <PageHeader title=name parent=("/roadmaps", "Roadmaps") title_suffix=move || move || (is_retired.get() == Some(true)).then(|| badge(&"retired")) about>
                {move || home.get().map(|(supervisor_id, _)| view! { <a class="button" href=digest_path(&supervisor_id)>"Approve in the digest"</a> })}
                <Button busy=fetching.busy on_press=edit>"YAML"</Button>
                {move || is_retired.get().map(|is_retired| (operator_button("Rename", dialogs.open_handler(rename)), switch(is_retired)))}
                <Button disabled_reason=store.missing_role(Role::Operator) on_press=move || deleting.set(true)>"Delete"</Button>
            </PageHeader>
            <FormError submission=fetching />
            {move || query.data.get().filter(|data| !data.roadmap.items.is_empty()).map(|data| view! { <Card title="Dependencies">{graph(&data.roadmap.items)}</Card> })}
            <div class="columns">
                <Card title="Tasks">{when_loaded(query, move |data| list(&data.roadmap.items, rulings))}</Card>
                {move || home.get().filter(|_| is_retired.get() == Some(false)).map(|(supervisor_id, roadmap)| view! { <Intake supervisor_id roadmap /> })}
            </div>
            {move || home.get().map(|(supervisor_id, _)| editor(Some(supervisor_id), writing))}
            {move || deleting.get().then(|| delete(id.get_value(), &name.get_untracked(), deleting))}
            {rulings.dialog()}
            {dialogs.show(move || Some(query.data.get()?.roadmap))}
        }
    })
}

fn list(items: &[WorkItem], rulings: RulingControls) -> AnyView {
    if items.is_empty() {
        return view! { <Empty title="No tasks yet">"Ask for some, or write them in its YAML."</Empty> }
            .into_any();
    }
    let row = |item: &WorkItem| {
        let said = lines(item.error.clone().into_iter().chain(latest_ruling(&item.planning)));
        view! { <li>{heading(item, (blockers(item), said))} <span>{badge(&item.stage)}</span> {rulings.buttons(item)}</li> }
    };
    view! { <ul class="rows works">{items.iter().map(row).collect::<Vec<_>>()}</ul> }.into_any()
}

fn rename(roadmap: roadmaps::Roadmap, close: Callback<()>) -> AnyView {
    const NAME: &[Setting] =
        &[Setting("name", "New name", Required, "If it is kept in a file, rename it there too.")];
    rename_dialog(
        (roadmap.id, roadmap.name),
        NAME,
        close,
        |store, name| api::run(store, RenameRoadmap::build(name)),
        drop,
    )
}

fn delete(id: Id, name: &str, deleting: RwSignal<bool>) -> AnyView {
    let leave = navigate_to("/roadmaps");
    confirm_removal(
        format!("Delete {name}"),
        "Its unapproved tasks are rejected. Those that have ended keep their history.",
        Callback::new(move |()| deleting.set(false)),
        move |store| {
            let request = api::run(store, DeleteRoadmap::build(ById { id: id.clone() }));
            async move { request.await.map(|_| leave.try_run(())) }
        },
    )
}
