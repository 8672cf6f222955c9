//! The list of policies.

mod arguments;
mod assignments;
mod backtest;
mod detail;
mod drafts;
mod editor;
mod log;
mod new;
mod simulate;
mod tools;
mod track_record;
mod versions;
mod window_builds;

use cynic::QueryBuilder;
pub use detail::Policy;
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
pub use new::NewPolicy;

use crate::{
    api::{
        policies::{self, AssignmentConnection, PolicyList},
        types::{Paging, Role},
    },
    format::{enum_name, title},
    paths::policy_path,
    query::Query,
    store::Store,
    ui::{Button, ButtonVariant, Empty, PageHeader, Pager, Table, ago, badge, url_parameter, when_loaded},
};

#[component]
pub fn Policies() -> impl IntoView {
    let after = url_parameter("after");
    let navigate = use_navigate();
    let list = when_loaded(
        Query::new(move || PolicyList::build(Paging { after: after.get() })),
        |PolicyList { policies, assignments }| {
            if policies.nodes.is_empty() {
                return view! { <Empty title="No policies yet">"A policy says what to watch for and what to do about it. New policy starts you from an example."</Empty> }.into_any();
            }
            let rows = policies.nodes.into_iter().map(|policy| row(policy, &assignments)).collect_view();
            view! {
                <Table headings=&["Policy", "Type", "Assigned to", "Version#", "Changed#"]>{rows}</Table>
                <Pager page=policies.page_info />
            }
            .into_any()
        },
    );
    view! {
        <PageHeader title="Policies" about="A policy judges the events of every agent below the supervisors it is assigned to.">
            <Button variant=ButtonVariant::Primary disabled_reason=Store::get().missing_role(Role::Operator) on_press=move || navigate("/policies/new", Default::default())>
                "New policy"
            </Button>
        </PageHeader>
        <div class="card">{list}</div>
    }
}

fn row(policy: policies::Policy, all: &AssignmentConnection) -> AnyView {
    let own = all.nodes.iter().filter(|assignment| assignment.policy_id == policy.id);
    let mut places: Vec<_> = own
        .map(|assignment| {
            view! { <span class="chip">{assignments::assignment_label(assignment)}</span> }.into_any()
        })
        .collect();
    if places.is_empty() {
        places.push(view! { <span class="muted">{if all.page_info.has_next_page { "See the policy" } else { "Nowhere" }}</span> }.into_any());
    }
    view! {
        <tr>
            <td><a class="name" href=policy_path(&policy.id)>{policy.name}</a><small>{policy.description}</small></td>
            <td>{title(&enum_name(&policy.policy_type))}</td>
            <td>{(!policy.is_active).then(|| (badge(&"DEACTIVATED"), " "))}{places}</td>
            <td class="number">{policy.version}</td>
            <td class="number muted">{ago(&policy.updated_at)}</td>
        </tr>
    }
    .into_any()
}
