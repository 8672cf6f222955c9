//! The overview's short list of supervisors, with Pause and Resume buttons.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use crate::{
    api::{
        fleet::{PauseSupervisor, ResumeSupervisor, Supervisor, Supervisors},
        types::{ById, Role, SupervisorStatus},
    },
    format::pluralize,
    paths::supervisor_path,
    query::{Query, mutate},
    store::Store,
    ui::{Button, ButtonVariant, Card, Empty, badge, when_loaded},
};

#[component]
pub fn SupervisorTree() -> impl IntoView {
    let list = when_loaded(Query::new(|| Supervisors::build(())), |Supervisors { supervisors }| {
        let Some(top) = supervisors.nodes.first().map(|first| first.hierarchy_level) else {
            return view! { <Empty title="No supervisors yet">"One named default is made when the first agent reports."</Empty> }.into_any();
        };
        view! {
            <ul class="rows tree">{supervisors.nodes.into_iter().map(|supervisor| row(supervisor, top)).collect_view()}</ul>
            {supervisors.page_info.has_next_page.then(|| view! { <p class="footnote">"The rest are in the tree."</p> })}
        }
        .into_any()
    });
    view! { <Card title="Supervisors" tools=|| view! { <a href="/fleet">"See the tree"</a> }>{list}</Card> }
}

fn row(supervisor: Supervisor, top_level: i32) -> impl IntoView {
    let Supervisor { id, name, status, hierarchy_level, health_metrics } = supervisor;
    let store = Store::get();
    let href = supervisor_path(&id);
    let active = status == SupervisorStatus::Active;
    let done = if active {
        format!("Paused the automation of {name}. Its agents keep running.")
    } else {
        format!("Resumed {name}.")
    };
    let toggle = move || {
        let this = ById { id: id.clone() };
        let done = done.clone();
        if active {
            mutate(store, PauseSupervisor::build(this), done)
        } else {
            mutate(store, ResumeSupervisor::build(this), done)
        }
    };
    let disabled_reason =
        (status == SupervisorStatus::Terminated).then(|| "It has been stopped for good.".to_owned());
    let agents = match health_metrics.agents {
        0 => "No agents of its own".to_owned(),
        agents => pluralize(agents, "agent"),
    };
    view! {
        <li style=("--depth", (hierarchy_level - top_level).to_string()) class:child={hierarchy_level > top_level}>
            <div>
                <div class="title"><a class="name" href=href>{name}</a>{badge(&status)}</div>
                <small>{agents}</small>
                {matches!(status, SupervisorStatus::Paused | SupervisorStatus::Terminated).then(|| view! { <small class="warn">"Its automation is off: of its policies, only guards and those over runs act. Its agents keep running."</small> })}
            </div>
            <Button variant=ButtonVariant::Quiet disabled_reason=disabled_reason.or(store.missing_role(Role::Operator)) on_press=toggle>
                {if active { "Pause" } else { "Resume" }}
            </Button>
        </li>
    }
}
