//! The admin page: users, tokens, channels, models, prices, the audit log and data removal.

mod audit;
mod channels;
mod data;
mod offboard;
mod rotation;
mod tokens;
mod users;

use cynic::QueryBuilder;
use leptos::prelude::*;

use super::{budgets::prices::Prices, runs::models::Models};
use crate::{
    api::{
        run_setup,
        types::{Id, Role},
    },
    paths::supervisor_path,
    query::Query,
    store::Store,
    ui::{Button, ButtonVariant, Callout, Empty, PageHeader, Tabs, copyable, url_parameter},
};

const SECTIONS: &[(&str, &str)] = &[
    ("", "Users"),
    ("tokens", "Tokens"),
    ("channels", "Channels"),
    ("models", "Models"),
    ("prices", "Prices"),
    ("audit", "Audit log"),
    ("data", "Data"),
];

const AUDITORS_SECTIONS: &[(&str, &str)] = &[("", "Audit log"), ("users", "Users"), ("tokens", "Tokens")];

/// What this page is called for the user, and the sections that they may open. `None` if there are none.
pub fn sections(store: Store) -> Option<(&'static str, &'static [(&'static str, &'static str)])> {
    match store.is_auditor() {
        true => Some(("Audit", AUDITORS_SECTIONS)),
        false => store.missing_role(Role::Admin).is_none().then_some(("Admin", SECTIONS)),
    }
}

#[component]
pub fn Admin() -> impl IntoView {
    let store = Store::get();
    let Some((title, choices)) = sections(store) else {
        return view! {
            <PageHeader title="Admin" />
            <div class="card"><Empty title="This is for admins">"This needs the admin role, or the auditor role for the audit log."</Empty></div>
        }
        .into_any();
    };
    let section = url_parameter("section");
    let about = match store.is_auditor() {
        true => "Who changed what, and who has access. What agents asked to do is under Calls.",
        false => "Supervisors and teams are set up under Fleet, each on its own page.",
    };
    let usual = if store.is_auditor() { "audit" } else { "users" };
    let body = move || match section
        .get()
        .filter(|wanted| choices.iter().any(|(known, _)| known == wanted))
        .as_deref()
        .unwrap_or(usual)
    {
        "tokens" => view! { <tokens::Tokens /> }.into_any(),
        "channels" => view! { <channels::Channels /> }.into_any(),
        "models" => view! { <Models query=Query::new(|| run_setup::Models::build(())) /> }.into_any(),
        "prices" => view! { <Prices /> }.into_any(),
        "audit" => view! { <audit::Log /> }.into_any(),
        "data" => view! { <data::Data /> }.into_any(),
        _ => view! { <users::Users /> }.into_any(),
    };
    view! {
        <PageHeader title about>
            <Tabs parameter="section" choices />
        </PageHeader>
        {body}
    }
    .into_any()
}

/// A newly created secret to show once, as `(caption, secret)`.
type NewSecret = RwSignal<Option<(String, String)>>;

fn secret_callout(new_secret: NewSecret) -> impl IntoView {
    move || {
        new_secret.get().map(|(words, secret)| {
            view! {
                <Callout tone="info">
                    <span><strong>{words}</strong>" It is shown only now."<br />{copyable(secret)}</span>
                    <Button variant=ButtonVariant::Quiet on_press=move || new_secret.set(None)>"Done"</Button>
                </Callout>
            }
        })
    }
}

/// Returns a function that renders the scope of a user or token: a link to its supervisor, or "Everything".
fn scope_link_renderer() -> impl Fn(Option<Id>) -> AnyView + Copy + Send + Sync {
    let all = crate::ui::all_supervisors();
    move |scope| {
        let Some(id) = scope else { return "Everything".into_any() };
        let href = supervisor_path(&id);
        let name = move || {
            all.data
                .read()
                .iter()
                .flatten()
                .find(|each| each.id == id)
                .map_or_else(|| "A subtree".to_owned(), |each| each.name.clone())
        };
        view! { <a href=href>{name}</a> }.into_any()
    }
}
