//! The dashboard's pages, one module per section.

mod admin;
mod agent;
mod alerts;
mod approvals;
mod budgets;
mod calls;
mod connect;
mod conversations;
mod costs;
mod digest;
mod fleet;
mod interventions;
mod overview;
mod policies;
mod roadmaps;
mod runs;
mod sign_in;
mod supervisor;
mod tasks;
mod team;

pub use admin::{Admin, sections as admin_sections};
pub use agent::{Agent, Event};
pub use alerts::{Alert, Alerts};
pub use approvals::{ApprovalDetail, Approvals};
pub use budgets::Budgets;
pub use calls::Calls;
pub use connect::Connect;
pub use conversations::{Conversation, Conversations};
pub use costs::Costs;
pub use digest::{Digest, FirstDigest};
pub use fleet::Fleet;
pub use interventions::{Intervention, Interventions};
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;
pub use overview::Overview;
pub use policies::{NewPolicy, Policies, Policy};
pub use roadmaps::{Roadmap, Roadmaps};
pub use runs::{Run, Runs};
pub use sign_in::{Setup, SignIn};
pub use supervisor::Supervisor;
pub use tasks::{Task, Tasks};
pub use team::Team;

use crate::ui::Empty;

#[component]
pub fn NotFound() -> impl IntoView {
    view! {
        <main class="gate">
            <Empty title="There is no such page">"Go to the " <a href="/">"overview"</a> "."</Empty>
        </main>
    }
}

/// Rebuilds a page whenever the path parameter changes, so that one record's state never shows under another's name.
fn keyed_by_parameter<V: IntoView + 'static>(name: &'static str, page: fn(String) -> V) -> impl IntoView {
    let parameters = use_params_map();
    let value = Memo::new(move |_| parameters.read().get(name));
    view! { <For each=move || value.get() key=String::clone children=page /> }
}
