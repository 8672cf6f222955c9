//! The admin page: users, tokens, channels, models, prices, the audit log and data removal.

mod audit;
mod channels;
mod data;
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

pub const SECTIONS: &[(&str, &str)] = &[
    ("", "Users"),
    ("tokens", "Tokens"),
    ("channels", "Channels"),
    ("models", "Models"),
    ("prices", "Prices"),
    ("audit", "Audit log"),
    ("data", "Data"),
];

#[component]
pub fn Admin() -> impl IntoView {
    let lacking = Store::get().missing_role(Role::Admin);
    let section = url_parameter("section");
    let body = move || match (lacking.clone(), section.get().as_deref()) {
        (Some(reason), _) => {
            view! { <div class="card"><Empty title="This is for admins">{reason}</Empty></div> }.into_any()
        }
        (_, Some("tokens")) => view! { <tokens::Tokens /> }.into_any(),
        (_, Some("channels")) => view! { <channels::Channels /> }.into_any(),
        (_, Some("models")) => {
            view! { <Models query=Query::new(|| run_setup::Models::build(())) /> }.into_any()
        }
        (_, Some("prices")) => view! { <Prices /> }.into_any(),
        (_, Some("audit")) => view! { <audit::Log /> }.into_any(),
        (_, Some("data")) => view! { <data::Data /> }.into_any(),
        _ => view! { <users::Users /> }.into_any(),
    };
    view! {
        <PageHeader title="Admin" about="Supervisors and teams are set up under Fleet, each on its own page.">
            <Tabs parameter="section" choices=SECTIONS />
        </PageHeader>
        {body}
    }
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
