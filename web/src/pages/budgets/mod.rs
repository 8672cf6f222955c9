//! The budgets page.

mod edit;
pub mod prices;
mod providers;

use cynic::QueryBuilder;
use edit::{Change, Create};
use leptos::prelude::*;

use crate::{
    api::{
        budgets::{Budget, BudgetList, BudgetMeasure, BudgetState, BudgetTarget},
        types::{Paging, Role},
    },
    format::{count, enum_name, exact_money, money, money_against, title},
    query::Query,
    store::Store,
    ui::{
        Button, ButtonVariant, Empty, PageHeader, Pager, Table, badge, editing::admin_button, time_left,
        url_parameter, when_loaded,
    },
};

#[derive(Clone)]
enum BudgetDialog {
    Create,
    Change(Budget),
    Remove(Budget),
}

#[component]
pub fn Budgets() -> impl IntoView {
    let store = Store::get();
    let after = url_parameter("after");
    let open_dialog = RwSignal::new(None::<BudgetDialog>);
    let query = Query::new(move || BudgetList::build(Paging { after: after.get() })).polled();
    let list = when_loaded(query, move |BudgetList { budgets }| {
        if budgets.nodes.is_empty() {
            return view! { <Empty title="No budgets yet">"A budget limits the tokens, money or calls of an agent, a team or a subtree."</Empty> }.into_any();
        }
        view! {
            <Table headings=&["Set on", "Spent", "State", "Period#", "Actions#"]>
                {budgets.nodes.into_iter().map(|budget| row(budget, open_dialog)).collect_view()}
            </Table>
            <Pager page=budgets.page_info />
        }
        .into_any()
    });
    let close = Callback::new(move |()| open_dialog.set(None));
    view! {
            <PageHeader title="Budgets" about="An alert comes at 80%. At the limit, checks are denied until the period ends or the limit is raised.">
                <Button variant=ButtonVariant::Primary disabled_reason=store.missing_role(Role::Admin) on_press=move || open_dialog.set(Some(BudgetDialog::Create))>"New budget"</Button>
            </PageHeader>
            <div class="card">{list}</div>
            <providers::Providers />
    <prices::Prices />
            {move || open_dialog.get().map(|open_dialog| match open_dialog {
                BudgetDialog::Create => view! { <Create close /> }.into_any(),
                BudgetDialog::Change(budget) => view! { <Change budget close /> }.into_any(),
                BudgetDialog::Remove(budget) => edit::remove(budget, close),
            })}
        }
}

fn amount(measure: BudgetMeasure, amount: f64) -> String {
    match measure {
        BudgetMeasure::Money => money(amount),
        _ => count(amount as u64),
    }
}

fn row(budget: Budget, open_dialog: RwSignal<Option<BudgetDialog>>) -> AnyView {
    let Budget { measure, spent, limit, .. } = budget;
    let (spent_text, limit_text) = match measure {
        BudgetMeasure::Money => (money_against(spent, limit), exact_money(limit)),
        _ => (amount(measure, spent), amount(measure, limit)),
    };
    let tone = match budget.state {
        BudgetState::Within => "good",
        BudgetState::Warning => "warn",
        BudgetState::Exhausted => "bad",
    };
    let kind = if budget.target_type == BudgetTarget::Supervisor {
        "Subtree".to_owned()
    } else {
        title(&enum_name(&budget.target_type))
    };
    let unit = budget.currency.clone().unwrap_or_else(|| enum_name(&measure).to_lowercase());
    let estimated = (budget.estimated > 0.0)
        .then(|| view! { <small class="warn">{format!("{} {unit} of it is estimated", amount(measure, budget.estimated))}</small> });
    let reserved = (budget.reserved > 0.0)
        .then(|| view! { <small>{format!("{} {unit} is reserved for calls under way", amount(measure, budget.reserved))}</small> });
    let unpriced = budget.unpriced.iter().map(|used| {
        view! { <small class="warn">{format!("No price: {} tokens of {}", count(used.tokens.0), used.model)}</small> }
    });
    let button =
        |label, wanted: BudgetDialog| admin_button(label, move || open_dialog.set(Some(wanted.clone())));
    view! {
        <tr>
            <td><span class="name">{budget.target_name.clone()}</span><small>{kind}</small></td>
            <td class="spend">
                <span><strong>{spent_text}</strong>{format!(" of {limit_text} {unit}")}</span>
                <progress class=tone max="1" value=if spent < limit { spent / limit } else { 1.0 } aria-label="Share spent"></progress>
                {reserved} {estimated}
{unpriced.collect_view()}
            </td>
            <td>{badge(&budget.state)}</td>
            <td class="number">{title(&enum_name(&budget.period))}<small>{time_left(&budget.period_end)}</small></td>
            <td class="number">{button("Change", BudgetDialog::Change(budget.clone()))} " " {button("Remove", BudgetDialog::Remove(budget.clone()))}</td>
        </tr>
    }
    .into_any()
}
