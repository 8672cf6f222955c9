//! A supervisor's digest page.

mod decisions;
mod parts;
mod schedule;

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use leptos_router::{NavigateOptions, components::Redirect, hooks::use_navigate};

use self::decisions::RankedSetSelection;
use super::{
    keyed_by_parameter,
    roadmaps::{intake::Intake, work::RulingControls},
};
use crate::{
    api::{
        self,
        digest::{AsMarkdown, LatestDigest, RunCycle, Start},
        fleet::Supervisors,
        types::{ById, Id, Role},
    },
    paths::digest_path,
    query::{Query, Submission},
    store::Store,
    ui::{
        Button, ButtonVariant, Callout, Card, Dialog, Empty, FormError, PageHeader, SupervisorSelect,
        when_loaded,
    },
};

/// Redirects to the digest of the oldest top-level supervisor in the user's scope.
#[component]
pub fn FirstDigest() -> impl IntoView {
    when_loaded(Query::new(|| Supervisors::build(())), |Supervisors { supervisors }| {
        match supervisors.nodes.into_iter().min_by_key(|it| (it.hierarchy_level, it.id.0.clone())) {
            Some(first) => view! { <Redirect path=digest_path(&first.id) options=NavigateOptions { replace: true, ..Default::default() } /> }.into_any(),
            None => view! {
                <PageHeader title="Digest" />
                <div class="card"><Empty title="There is no supervisor yet">"Each has a digest of what needs deciding. Make one under " <a href="/fleet">"Fleet"</a> "."</Empty></div>
            }
            .into_any(),
        }
    })
}

#[component]
pub fn Digest() -> impl IntoView {
    keyed_by_parameter("id", page)
}

fn page(id: String) -> impl IntoView {
    let store = Store::get();
    let chosen = RwSignal::new(id.clone());
    let id = StoredValue::new(Id(id));
    let query = Query::new(move || LatestDigest::build(ById { id: id.get_value() }));
    let digest = Memo::new(move |_| query.data.get().map(|data| data.digest));
    let rulings = RulingControls::default();
    let selection = RankedSetSelection::default();
    let cycling = Submission::default();
    let was_unchanged = RwSignal::new(false);
    let markdown = RwSignal::new(None);
    let fetching = Submission::default();
    let navigate = use_navigate();
    Effect::new(move || {
        if let Some(other) =
            Some(Id(chosen.get())).filter(|other| !other.0.is_empty() && *other != id.get_value())
        {
            navigate(&digest_path(&other), NavigateOptions::default());
        }
    });
    let run = move |force| {
        was_unchanged.set(false);
        let cycle = api::run(store, RunCycle::build(Start { id: id.get_value(), force }));
        cycling.send(store, cycle, move |answer| was_unchanged.set(answer.run_cycle.unchanged));
    };
    let write = move || {
        let written = api::run(store, AsMarkdown::build(ById { id: id.get_value() }));
        fetching.send(store, written, move |answer| markdown.set(Some(answer.digest.markdown)));
    };
    let about = Signal::derive(move || {
        Some(format!("What {} needs of you, decisions first.", digest.read().as_ref()?.supervisor_name))
    });
    let run_button = move || {
        view! { <Button disabled_reason=store.missing_role(Role::Operator) busy=cycling.busy on_press=move || run(false)>"Run a cycle"</Button> }.into_any()
    };
    view! {
        <PageHeader title="Digest" about>
            <label class="whose"><span>"Supervisor"</span><SupervisorSelect value=chosen none="Choose one" /></label>
            <Button busy=fetching.busy on_press=write>"Markdown"</Button>
            <Button variant=ButtonVariant::Primary disabled_reason=store.missing_role(Role::Operator) busy=cycling.busy on_press=move || run(false)>
                {move || if cycling.busy.get() { "Sensing…" } else { "Run a cycle" }}
            </Button>
        </PageHeader>
        <FormError submission=cycling />
        <FormError submission=fetching />
        <Show when=move || was_unchanged.get()>
            <Callout tone="info">
                <span>"Nothing has changed since the last cycle, so this is its digest."</span>
                <Button variant=ButtonVariant::Quiet busy=cycling.busy on_press=move || run(true)>"Sense anyway"</Button>
            </Callout>
        </Show>
        <div class="columns">
            <div class="stack">
                {when_loaded(query, move |LatestDigest { digest }| (decisions::part(&digest, selection, rulings, run_button), parts::others(&digest, rulings)))}
            </div>
            <div class="stack">
                <Intake supervisor_id=id.get_value() />
                <schedule::Cycle id=id.get_value() digest />
                {move || digest.get().filter(|digest| !digest.deferred.is_empty()).map(|digest| view! { <Card title="Deferred">{parts::deferred(&digest, rulings)}</Card> })}
            </div>
        </div>
        {rulings.dialog()}
        {move || markdown.get().map(|text: String| view! {
            <Dialog title="The digest as Markdown".to_owned() confirm="Done".to_owned() submission=fetching on_submit=move || markdown.set(None) on_close=move || markdown.set(None)>
                <textarea class="code wide" rows="20" readonly aria-label="Markdown" prop:value=text></textarea>
            </Dialog>
        })}
    }
}
