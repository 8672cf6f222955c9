mod edit;
pub mod prices;

use cynic::QueryBuilder;
use edit::{Change, Create};
use leptos::prelude::*;

use crate::{
    api::{
        budgets::{Budget, BudgetList, BudgetMeasure, BudgetState, BudgetTarget},
        types::{Paging, Role},
    },
    format::{count, title, word},
    query::Query,
    store::Store,
    ui::{
        Button, Empty, Look, PageHeader, Pager, Table, badge, editing::for_admins, loaded, time_left,
        url_parameter,
    },
};

#[derive(Clone)]
enum Task {
    Create,
    Change(Budget),
    Remove(Budget),
}

#[component]
pub fn Budgets() -> impl IntoView {
    let (store, after, task) = (Store::get(), url_parameter("after"), RwSignal::new(None::<Task>));
    let query = Query::new(move || BudgetList::build(Paging { after: after.get() })).polled();
    let list = loaded(query, move |BudgetList { budgets }| {
        if budgets.nodes.is_empty() {
            return view! { <Empty title="No budgets yet">"A budget limits the tokens, money or calls of an agent, a team or a subtree."</Empty> }.into_any();
        }
        view! {
            <Table headings=&["Set on", "Spent", "State", "Period#", "Actions#"]>
                {budgets.nodes.into_iter().map(|budget| row(budget, task)).collect_view()}
            </Table>
            <Pager page=budgets.page_info />
        }
        .into_any()
    });
    let close = Callback::new(move |()| task.set(None));
    view! {
        <PageHeader title="Budgets" about="An alert comes at 80%. At the limit, checks are denied until the period ends or the limit is raised.">
            <Button look=Look::Primary unavailable=store.lacks(Role::Admin) on_press=move || task.set(Some(Task::Create))>"New budget"</Button>
        </PageHeader>
        <div class="card">{list}</div>
        <prices::Prices />
        {move || task.get().map(|task| match task {
            Task::Create => view! { <Create close /> }.into_any(),
            Task::Change(budget) => view! { <Change budget close /> }.into_any(),
            Task::Remove(budget) => edit::remove(budget, close),
        })}
    }
}

fn amount(measure: BudgetMeasure, amount: f64) -> String {
    match measure {
        // A little spent must not read as nothing.
        BudgetMeasure::Money if amount > 0.0 && amount < 0.01 => format!("{amount:.4}"),
        BudgetMeasure::Money => format!("{amount:.2}"),
        _ => count(amount as u64),
    }
}

fn row(budget: Budget, task: RwSignal<Option<Task>>) -> AnyView {
    let Budget { measure, spent, limit, .. } = budget;
    let tone = match budget.state {
        BudgetState::Within => "good",
        BudgetState::Warning => "warn",
        BudgetState::Exhausted => "bad",
    };
    let kind = if budget.target_type == BudgetTarget::Supervisor {
        "Subtree".to_owned()
    } else {
        title(&word(&budget.target_type))
    };
    let unit = budget.currency.clone().unwrap_or_else(|| word(&measure).to_lowercase());
    let estimated = (budget.estimated > 0.0)
        .then(|| view! { <small class="warn">{format!("{} {unit} of it is estimated", amount(measure, budget.estimated))}</small> });
    let unpriced = budget.unpriced.iter().map(|used| {
        view! { <small class="warn">{format!("No price: {} tokens of {}", count(used.tokens.0), used.model)}</small> }
    });
    let button = |label, wanted: Task| for_admins(label, move || task.set(Some(wanted.clone())));
    view! {
        <tr>
            <td><span class="name">{budget.target_name.clone()}</span><small>{kind}</small></td>
            <td class="spend">
                <span><strong>{amount(measure, spent)}</strong>{format!(" of {} {unit}", amount(measure, limit))}</span>
                <progress class=tone max="1" value=if spent < limit { spent / limit } else { 1.0 } aria-label="Share spent"></progress>
                {estimated}
{unpriced.collect_view()}
            </td>
            <td>{badge(&budget.state)}</td>
            <td class="number">{title(&word(&budget.period))}<small>{time_left(&budget.period_end)}</small></td>
            <td class="number">{button("Change", Task::Change(budget.clone()))} " " {button("Remove", Task::Remove(budget.clone()))}</td>
        </tr>
    }
    .into_any()
}
