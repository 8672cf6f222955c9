//! The list of a policy's versions, and fetching any one of them.

use cynic::{MutationBuilder, QueryBuilder};
use futures_util::FutureExt;
use leptos::prelude::*;

use crate::{
    api::{
        self,
        policies::{OneVersion, PolicyVersion, RollBack, Version, VersionList, VersionPage},
        types::{Id, Role},
    },
    query::{Query, mutate},
    store::Store,
    ui::{Button, ButtonVariant, Card, ago, when_loaded},
};

/// Fetches the wanted version, and the one before it to compare it with. A version never changes.
pub fn with_the_one_before(id: StoredValue<Id>, wanted: Memo<Option<i32>>) -> Query<Vec<PolicyVersion>> {
    Query::from_fetcher(move |store| {
        let (id, wanted) = (id.get_value(), wanted.get());
        async move {
            let mut found = Vec::new();
            for version in
                wanted.into_iter().chain(wanted.filter(|number| *number > 1).map(|number| number - 1))
            {
                found.push(
                    api::run(store, OneVersion::build(Version { id: id.clone(), version }))
                        .await?
                        .policy_version,
                );
            }
            Ok(found)
        }
        .boxed_local()
    })
}

#[component]
pub fn Versions(
    id: StoredValue<Id>,
    latest_version: Signal<i32>,
    shown: Memo<Option<PolicyVersion>>,
) -> impl IntoView {
    // The cursor is not in the address, where the evaluation log keeps its own.
    let after = RwSignal::new(None);
    let query =
        Query::new(move || VersionList::build(VersionPage { id: id.get_value(), after: after.get() }));
    let list = when_loaded(query, move |VersionList { policy_versions }| {
        let latest = latest_version.get();
        let page = policy_versions.page_info;
        let turn = |label: &'static str, cursor: Option<String>| view! { <Button variant=ButtonVariant::Quiet on_press=move || after.set(cursor.clone())>{label}</Button> };
        let newest = after.get_untracked().map(|_| turn("Latest versions", None));
        let older = page.has_next_page.then(|| turn("Earlier versions", page.end_cursor));
        let row = |row: PolicyVersion| {
            let is_latest = row.version >= latest;
            version_row(id, row, is_latest, shown)
        };
        let rows = policy_versions.nodes.into_iter().map(row).collect_view();
        view! { <ul class="rows">{rows}</ul> {(newest.is_some() || older.is_some()).then(|| view! { <div class="pager">{newest} {older}</div> })} }
    });
    view! { <Card title="Versions">{list}</Card> }
}

fn version_row(
    id: StoredValue<Id>,
    row: PolicyVersion,
    is_latest: bool,
    shown: Memo<Option<PolicyVersion>>,
) -> AnyView {
    let store = Store::get();
    let PolicyVersion { version, created_by, created_at, .. } = row;
    let current =
        move || shown.read().as_ref().is_some_and(|shown| shown.version == version).then_some("true");
    let roll_back = move || {
        mutate(
            store,
            RollBack::build(Version { id: id.get_value(), version }),
            format!("Version {version} is in force again, as the latest."),
        );
    };
    view! {
        <li>
            <div>
                <a class="name" href=format!("?version={version}&tool=changes") aria-current=current>{format!("Version {version}")}</a>
                <small>{created_by} ", " {ago(&created_at)}</small>
            </div>
            {(!is_latest).then(|| view! { <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Admin) on_press=roll_back>"Roll back"</Button> })}
        </li>
    }
    .into_any()
}
