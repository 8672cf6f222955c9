//! A policy's page: its editor, tools, assignments and versions.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::{prelude::*, task::spawn_local};

use super::{
    assignments::Assignments,
    editor::{Document, Editor},
    tools::{Comparison, Tools},
    track_record::TrackRecord,
    versions,
    window_builds::WindowProgress,
};
use crate::{
    api::{
        self,
        policies::{
            self, Activity, DeletePolicy, DraftException, Held, OnePolicy, PolicyVersion, RenamePolicy,
            SetActive,
        },
        types::{ById, EditVersion, Id, PolicyType, Role},
    },
    pages::keyed_by_parameter,
    query::{Query, mutate},
    store::Store,
    ui::{
        Button, Callout, Card,
        Control::Required,
        PageHeader, Setting, badge,
        editing::{Dialogs, confirm_removal, navigate_to, rename_dialog},
        url_parameter, when_loaded,
    },
};

const NAME: &[Setting] = &[Setting(
    "name",
    "New name",
    Required,
    "This makes a new version. It keeps its assignments and its history.",
)];

#[component]
pub fn Policy() -> impl IntoView {
    keyed_by_parameter("id", |id| {
        let id = StoredValue::new(Id(id));
        let query = Query::new(move || OnePolicy::build(ById { id: id.get_value() }));
        let policy_type = Memo::new(move |_| query.data.read().as_ref().map(|data| data.policy.policy_type));
        move || match policy_type.get() {
            Some(policy_type) => untrack(|| page(id, policy_type, query).into_any()),
            None => when_loaded(query, |_| ()),
        }
    })
}

fn page(id: StoredValue<Id>, policy_type: PolicyType, query: Query<OnePolicy>) -> impl IntoView {
    let store = Store::get();
    let policy = Memo::new(move |_| query.data.get().map(|data| data.policy));
    let wanted = url_parameter("version");
    let wanted = Memo::new(move |_| wanted.get().and_then(|number| number.parse::<i32>().ok()));
    let earlier = versions::with_the_one_before(id, wanted);
    // The latest two versions, then the one that the address names and the one before it.
    let versions = Memo::new(move |_| {
        let latest = query.data.get().into_iter().flat_map(|data| data.policy_versions.nodes);
        Vec::from_iter(latest.chain(earlier.data.get().into_iter().flatten()))
    });
    let shown = Memo::new(move |_| {
        versions.read().iter().find(|each| wanted.get().is_none_or(|number| number == each.version)).cloned()
    });
    let is_earlier = Memo::new(move |_| shown.read().as_ref() != versions.read().first());
    let latest_version = Signal::derive(move || policy.get().map_or(0, |policy| policy.version));
    let is_deleted =
        Memo::new(move |_| policy.read().as_ref().is_some_and(|policy| policy.deleted_at.is_some()));
    let dialogs = Dialogs::default();
    let document = Document::new(
        id.get_value().0,
        Signal::derive(move || shown.get().map(|shown| shown.source).unwrap_or_default()),
        Signal::derive(move || EditVersion::of(policy.get().map(|policy| policy.edit_version).as_ref())),
    );
    let comparison =
        Memo::new(move |_| compare(document, shown.get().map_or(1, |shown| shown.version), &versions.read()));

    let start_backtest = Trigger::new();
    let exception = url_parameter("exception");
    if let Some(approval_id) = exception.get_untracked().map(Id) {
        let held = Held { approval_id, policy_id: id.get_value() };
        spawn_local(async move {
            match api::run(store, DraftException::build(held)).await {
                Ok(answer) if document.draft.try_set(Some(answer.draft_exception.clone())).is_none() => {
                    start_backtest.notify()
                }
                Ok(_) => {}
                Err(error) => store.show_notice(error.to_string(), true),
            }
        });
    }

    let is_active = Memo::new(move |_| policy.read().as_ref().is_some_and(|policy| policy.is_active));
    let switch = move || {
        let (active, label, done) = match is_active.get() {
            true => (false, "Deactivate", "It judges nothing until it is activated."),
            false => (true, "Activate", "Its assignments apply again."),
        };
        let press =
            move || mutate(store, SetActive::build(Activity { id: id.get_value(), active }), done.to_owned());
        view! { <Button disabled_reason=store.missing_role(Role::Admin) on_press=press>{label}</Button> }
    };
    let caption = move || {
        // Read `shown` before `is_earlier`. If reading `is_earlier` recomputed `shown`, this closure would miss the
        // change.
        let version = shown.get()?.version;
        let standing = if is_earlier.get() { "no longer in force" } else { "the latest" };
        let unsaved = if document.edited.get() { ", with your unsaved changes" } else { "" };
        Some(view! { <span class="muted">{format!("Version {version}, {standing}{unsaved}")}</span> })
    };
    view! {
        <PageHeader
            title=Signal::derive(move || policy.get().map(|policy| policy.name).unwrap_or_default())
            parent=("/policies", "Policies")
            title_suffix=move || badge(&policy_type)
            about=Signal::derive(move || policy.get().and_then(|policy| policy.description))
        >
            <Show when=move || !is_deleted.get()>
                {switch}
                <Button disabled_reason=store.missing_role(Role::Admin) on_press=dialogs.open_handler(rename)>"Rename"</Button>
                <Button disabled_reason=store.missing_role(Role::Admin) on_press=dialogs.open_handler(delete)>"Delete"</Button>
            </Show>
        </PageHeader>
        {dialogs.show(move || policy.get())}
        {move || earlier.error.get().map(|error| view! { <p class="form-error" role="alert">{error.to_string()}</p> })}
        <Show when=move || is_deleted.get()><Callout tone="warn">"This policy has been deleted. Its versions and decisions are kept."</Callout></Show>
        <Show when=move || !is_active.get() && !is_deleted.get()><Callout tone="warn">"This policy is deactivated. None of its assignments apply."</Callout></Show>
        <Show when=move || exception.read().is_some() && document.edited.get()>
            <Callout tone="info">"This draft lets a call pass only if the same agent calls the same tool with exactly the same arguments as the held one, however often. Nothing is saved yet."</Callout>
        </Show>
        <WindowProgress />
        <div class="columns">
            <div class="stack">
                <Card title="Document" tools=move || caption><Editor document /></Card>
                <Tools text=document.text start_backtest saved=(id.get_value(), comparison) latest_version />
            </div>
            <div class="stack">
                <Assignments policy_id=id.get_value() query />
                {(!policy_type.is_run_policy()).then(|| view! { <TrackRecord policy_id=id.get_value() is_guard=policy_type == PolicyType::Guard /> })}
                <versions::Versions id latest_version shown />
            </div>
        </div>
    }
}

/// Compares the unsaved draft with the version shown or, with no draft, that version with the one before it.
fn compare(document: Document, shown: i32, versions: &[PolicyVersion]) -> Comparison {
    let earlier = versions.iter().find(|each| each.version == shown - 1);
    let (caption, before) = match earlier {
        _ if document.edited.get() => (format!("Your changes to version {shown}."), document.saved.get()),
        Some(earlier) => {
            (format!("From version {} to version {shown}.", earlier.version), earlier.source.clone())
        }
        None => (format!("Version {shown} is the first."), String::new()),
    };
    Comparison { caption, before, after: document.text.get() }
}

fn rename(policy: policies::Policy, close: Callback<()>) -> AnyView {
    rename_dialog(
        (policy.id, policy.name),
        NAME,
        close,
        |store, name| api::run(store, RenamePolicy::build(name)),
        drop,
    )
}

fn delete(policy: policies::Policy, close: Callback<()>) -> AnyView {
    let leave = navigate_to("/policies");
    confirm_removal(
        format!("Delete {}?", policy.name),
        "Its assignments end, so it stops binding every agent, and its name is free again. Its versions and decisions stay. This cannot be undone.",
        close,
        move |store| {
            let request = api::run(store, DeletePolicy::build(ById { id: policy.id.clone() }));
            async move { request.await.map(|_| leave.try_run(())) }
        },
    )
}
