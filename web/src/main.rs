//! Watchbill's dashboard and its routes. It talks to the server only through the public API.

mod api;
mod format;
mod live;
mod pages;
mod paths;
mod query;
mod shell;
mod store;
mod ui;

use leptos::prelude::*;
use leptos_router::{
    components::{ParentRoute, Route, Router, Routes},
    path,
};

fn main() {
    console_error_panic_hook::set_once();
    mount_to_body(App);
}

#[component]
fn App() -> impl IntoView {
    provide_context(store::Store::new());
    view! {
        <Router>
            <Routes fallback=pages::NotFound>
                <Route path=path!("/sign-in") view=pages::SignIn />
                <Route path=path!("/setup") view=pages::Setup />
                <ParentRoute path=path!("") view=shell::Shell>
                    <Route path=path!("") view=pages::Overview />
                    <Route path=path!("/agents/:name") view=pages::Agent />
                    <Route path=path!("/agents/:name/events/:number") view=pages::Event />
                    <Route path=path!("/agents/:name/conversations/:id") view=pages::Conversation />
                    <Route path=path!("/conversations") view=pages::Conversations />
                    <Route path=path!("/calls") view=pages::Calls />
                    <Route path=path!("/costs") view=pages::Costs />
                    <Route path=path!("/admin") view=pages::Admin />
                    <Route path=path!("/approvals") view=pages::Approvals />
                    <Route path=path!("/approvals/:id") view=pages::ApprovalDetail />
                    <Route path=path!("/fleet") view=pages::Fleet />
                    <Route path=path!("/supervisors/:id") view=pages::Supervisor />
                    <Route path=path!("/teams/:id") view=pages::Team />
                    <Route path=path!("/alerts") view=pages::Alerts />
                    <Route path=path!("/alerts/:id") view=pages::Alert />
                    <Route path=path!("/runs") view=pages::Runs />
                    <Route path=path!("/runs/:id") view=pages::Run />
                    <Route path=path!("/digest") view=pages::FirstDigest />
                    <Route path=path!("/digest/:id") view=pages::Digest />
                    <Route path=path!("/roadmaps") view=pages::Roadmaps />
                    <Route path=path!("/roadmaps/:id") view=pages::Roadmap />
                    <Route path=path!("/tasks") view=pages::Tasks />
                    <Route path=path!("/tasks/:id") view=pages::Task />
                    <Route path=path!("/interventions") view=pages::Interventions />
                    <Route path=path!("/interventions/:id") view=pages::Intervention />
                    <Route path=path!("/budgets") view=pages::Budgets />
                    <Route path=path!("/connect") view=pages::Connect />
                    <Route path=path!("/policies") view=pages::Policies />
                    <Route path=path!("/policies/new") view=pages::NewPolicy />
                    <Route path=path!("/policies/:id") view=pages::Policy />
                </ParentRoute>
            </Routes>
        </Router>
    }
}
