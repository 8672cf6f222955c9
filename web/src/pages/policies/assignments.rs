use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use crate::{
    api::{
        self,
        fleet::{Supervisor, Supervisors},
        policies::{Assign, Assignment, NewAssignment, OnePolicy, Unassign},
        types::{AssignmentMode, ById, Id, Role, SupervisorStatus},
    },
    query::{Query, Submission},
    store::Store,
    ui::{Button, Card, Dialog, Empty, Field, Look, badge, loaded},
};

/// Where a policy is assigned, and why it does not act there if it does not.
pub fn place(assignment: &Assignment) -> String {
    let Some(supervisor) = &assignment.supervisor else { return "above your subtree".to_owned() };
    match (assignment.mode, supervisor.status) {
        (AssignmentMode::Shadow, _) => format!("{} (shadow)", supervisor.name),
        (_, SupervisorStatus::Active) => supervisor.name.clone(),
        _ => format!("{} (automation off)", supervisor.name),
    }
}

#[component]
pub fn Assignments(policy_id: Id, query: Query<OnePolicy>) -> impl IntoView {
    let store = Store::get();
    let (adding, removing) = (RwSignal::new(false), RwSignal::new(None::<Assignment>));
    let row = move |assignment: Assignment| {
        view! {
            <li>
                <div>
                    <div class="title"><span class="name">{place(&assignment)}</span>{badge(&assignment.mode)}</div>
                    <small>{format!("Priority {}", assignment.priority)}</small>
                </div>
                <Button look=Look::Quiet unavailable=store.lacks(Role::Admin) on_press=move || removing.set(Some(assignment.clone()))>"Remove"</Button>
            </li>
        }
    };
    let list = loaded(query, move |OnePolicy { assignments, .. }| {
        if assignments.nodes.is_empty() {
            return view! { <Empty title="Not assigned">"It does nothing until it is assigned to a supervisor."</Empty> }.into_any();
        }
        view! { <ul class="rows">{assignments.nodes.into_iter().map(row).collect_view()}</ul> }.into_any()
    });
    let add = move || view! { <Button look=Look::Quiet unavailable=store.lacks(Role::Admin) on_press=move || adding.set(true)>"Assign"</Button> };
    view! {
        <Card title="Assignments" tools=add>{list}</Card>
        {move || adding.get().then(|| view! { <Add policy_id=policy_id.clone() adding /> })}
        {move || removing.get().map(|assignment| view! { <Remove assignment removing /> })}
    }
}

#[component]
fn Add(policy_id: Id, adding: RwSignal<bool>) -> impl IntoView {
    let (store, submission) = (Store::get(), Submission::default());
    let supervisors = Query::new(|| Supervisors::build(()));
    let [supervisor, mode, priority] = ["", "shadow", "0"].map(|initial| RwSignal::new(initial.to_owned()));
    let send = move || {
        let input = NewAssignment {
            policy_id: policy_id.clone(),
            supervisor_id: Id(supervisor.get_untracked()),
            priority: priority.get_untracked().parse::<f64>().unwrap_or_default() as i32,
            mode: if mode.get_untracked() == "enforce" {
                AssignmentMode::Enforce
            } else {
                AssignmentMode::Shadow
            },
        };
        submission.send(store, api::run(store, Assign::build(input)), move |_| adding.set(false));
    };
    let option = |Supervisor { id, name, hierarchy_level, .. }| {
        view! { <option value=id.0>{"\u{2003}".repeat(hierarchy_level.unsigned_abs() as usize) + &name}</option> }
    };
    let choices = move || supervisors.data.get().map(|data| data.supervisors.nodes).unwrap_or_default();
    view! {
        <Dialog title="Assign this policy".to_owned() confirm="Assign".to_owned() submission on_submit=send on_close=move || adding.set(false)>
            <Field label="Supervisor" hint="It binds this supervisor and everything below it.">
                <select bind:value=supervisor required>
                    <option value="">"Choose one"</option>
                    <For each=choices key=|each| each.id.clone() children=option />
                </select>
            </Field>
            <Field label="Mode">
                <select bind:value=mode>
                    <option value="shadow">"Shadow: record what it would do"</option>
                    <option value="enforce">"Enforce: act"</option>
                </select>
            </Field>
            <Field label="Priority" hint="Policies with a higher priority act first.">
                <input bind:value=priority type="number" min="-1000000" max="1000000" required />
            </Field>
        </Dialog>
    }
}

#[component]
fn Remove(assignment: Assignment, removing: RwSignal<Option<Assignment>>) -> impl IntoView {
    let (store, submission) = (Store::get(), Submission::default());
    let title = format!("Remove this policy from {}", place(&assignment));
    let send = move || {
        submission.send(
            store,
            api::run(store, Unassign::build(ById { id: assignment.id.clone() })),
            move |_| removing.set(None),
        )
    };
    view! {
        <Dialog title confirm="Remove".to_owned() look=Look::Danger submission on_submit=send on_close=move || removing.set(None)>
            <p class="muted">"It stops judging the agents there from their next event."</p>
        </Dialog>
    }
}
