//! The list of tasks, and the dialog that adds one.

mod detail;

use cynic::{MutationBuilder, QueryBuilder};
pub use detail::Task;
use leptos::prelude::*;

use crate::{
    api::{
        self,
        tasks::{CreateTask, NewTask, TaskList, TaskListing, TaskRow, TaskStatus},
        types::{Role, ScopeFilter},
    },
    paths::task_path,
    query::{Query, Submission},
    store::Store,
    ui::{
        Button, ButtonVariant, Card, Dialog, Empty, Field, NumberInput, PageHeader, Pager, SupervisorSelect,
        Table, Tabs, TeamSelect, agent_link, ago, badge, oldest_first, parse_number, selected_id, time_left,
        url_parameter, when_loaded,
    },
};

const OPEN: [TaskStatus; 3] = [TaskStatus::Blocked, TaskStatus::Queued, TaskStatus::Running];
const FILTERS: &[(&str, &str)] =
    &[("", "Open"), ("completed", "Completed"), ("failed", "Failed or cancelled")];

fn listing(ScopeFilter { supervisor_id, team_id, agent_id }: ScopeFilter, first: i32) -> TaskListing {
    TaskListing {
        supervisor_id,
        team_id,
        agent_id,
        status: Some(OPEN.into()),
        oldest_first: None,
        first,
        after: None,
    }
}

#[component]
pub fn Tasks() -> impl IntoView {
    let store = Store::get();
    let adding = RwSignal::new(false);
    let show = url_parameter("show");
    let after = url_parameter("after");
    let oldest_first = oldest_first();
    let query = Query::new(move || {
        let status = match show.get().as_deref() {
            Some("completed") => vec![TaskStatus::Completed],
            Some("failed") => vec![TaskStatus::Failed, TaskStatus::Cancelled],
            _ => OPEN.into(),
        };
        TaskList::build(TaskListing {
            status: Some(status),
            oldest_first: oldest_first.get(),
            after: after.get(),
            ..listing(ScopeFilter::default(), 25)
        })
    });
    view! {
        <PageHeader title="Tasks" about="Work that agents claim. Open tasks are listed in the queue’s order.">
            <Tabs parameter="show" choices=FILTERS />
            <Button variant=ButtonVariant::Primary disabled_reason=store.missing_role(Role::Operator) on_press=move || adding.set(true)>"New task"</Button>
        </PageHeader>
        <div class="card">{when_loaded(query, |TaskList { tasks }| view! { {table(tasks.nodes, Some(""))} <Pager page=tasks.page_info /> })}</div>
        {move || adding.get().then(|| view! { <Add adding /> })}
    }
}

/// The first few open tasks. It renders nothing when there are none, since many fleets do not use the task queue.
#[component]
pub fn OpenTasks(within: ScopeFilter) -> impl IntoView {
    let query = Query::new(move || TaskList::build(listing(within.clone(), 8)));
    move || {
        let tasks = query.data.get().map(|data| data.tasks.nodes).filter(|tasks| !tasks.is_empty())?;
        Some(
            view! { <Card title="Open tasks" tools=|| view! { <a href="/tasks">"See all"</a> }>{table(tasks, None)}</Card> },
        )
    }
}

fn table(tasks: Vec<TaskRow>, sorted_by: Option<&'static str>) -> AnyView {
    if tasks.is_empty() {
        return view! { <Empty title="No such tasks">"People and programs add them, and agents claim them through the API."</Empty> }.into_any();
    }
    let row = |task: TaskRow| {
        let is_held = !matches!(task.status, TaskStatus::Queued | TaskStatus::Blocked);
        let due = task.deadline.filter(|_| OPEN.contains(&task.status));
        view! {
            <tr>
                <td><a class="name" href=task_path(&task.id)>{task.title}</a><small>{task.error}</small></td>
                <td>{badge(&task.status)} " " {task.overdue.then(|| badge(&"overdue"))}</td>
                <td>{task.agent.filter(|_| is_held).map(agent_link)}</td>
                <td class="number">{task.priority}</td>
                <td class="number muted">{ago(&task.created_at)} <small>{due.as_ref().map(time_left)}</small></td>
            </tr>
        }
    };
    view! { <Table headings=&["Task", "Status", "Agent", "Priority#", "Added#^time"] sorted_by>{tasks.into_iter().map(row).collect_view()}</Table> }.into_any()
}

#[component]
fn Add(adding: RwSignal<bool>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let [title, description, supervisor, team, capability, priority] =
        ["", "", "", "", "", "50"].map(|initial| RwSignal::new(initial.to_owned()));
    let send = move || {
        let task = NewTask {
            supervisor_id: selected_id(supervisor).filter(|_| selected_id(team).is_none()),
            team_id: selected_id(team),
            title: title.get_untracked().trim().to_owned(),
            description: description.get_untracked(),
            priority: parse_number(priority) as i32,
            capability: Some(capability.get_untracked().trim().to_owned()).filter(|name| !name.is_empty()),
        };
        submission.send(store, api::run(store, CreateTask::build(task)), move |_| adding.set(false));
    };
    view! {
        <Dialog title="New task".to_owned() confirm="Add".to_owned() submission on_submit=send on_close=move || adding.set(false)>
            <Field label="Title"><input bind:value=title required /></Field>
            <Field label="Description"><input bind:value=description /></Field>
            <Field label="Team"><TeamSelect value=team none="Any, or none" /></Field>
            <Show when=move || team.read().is_empty()>
                <Field label="Supervisor" hint="Any agent below it may claim the task."><SupervisorSelect value=supervisor none="Choose one" required=true /></Field>
            </Show>
            <Field label="Required capability"><input bind:value=capability /></Field>
            <Field label="Priority" hint="From 0 to 100."><NumberInput value=priority max="100" step="1" /></Field>
        </Dialog>
    }
}
