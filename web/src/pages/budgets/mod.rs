//! The budgets page.

mod edit;
mod figures;
pub mod prices;
mod providers;

use cynic::QueryBuilder;
use edit::{Change, Create};
use figures::{cap, place, spending};
use leptos::prelude::*;

use crate::{
    api::{
        budgets::{AgentBudgets, Budget, BudgetEach, BudgetList, BudgetPeriod, ListedBudget},
        fleet::ByName,
        types::{Paging, Role},
    },
    format::{enum_name, title},
    query::Query,
    store::Store,
    ui::{
        Button, ButtonVariant, Card, Empty, PageHeader, Pager, Table, badge, editing::admin_button,
        time_left, url_parameter, when_loaded,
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
        <PageHeader title="Budgets" about="An alert warns before a budget runs out. At the limit, checks are denied until the period ends or the limit is raised.">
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

fn row(
    ListedBudget { budget, largest_shares }: ListedBudget,
    open_dialog: RwSignal<Option<BudgetDialog>>,
) -> AnyView {
    let button =
        |label, wanted: BudgetDialog| admin_button(label, move || open_dialog.set(Some(wanted.clone())));
    let is_inherited = !budget.can_change && Store::get().missing_role(Role::Admin).is_none();
    let actions = (!is_inherited).then(|| {
        (
            button("Change", BudgetDialog::Change(budget.clone())),
            " ",
            button("Remove", BudgetDialog::Remove(budget.clone())),
        )
    });
    let has_end = budget.period != BudgetPeriod::Total;
    // A cap spends nothing itself, so it takes the state of whoever has spent most.
    let state = largest_shares.first().map_or(budget.state, |share| share.state);
    view! {
        <tr>
            <td>{place(&budget)} {is_inherited.then(|| view! { <small>"Set from above: only an admin further up can change it"</small> })}</td>
            <td class="spend">{if budget.each.is_some() { cap(&budget, largest_shares) } else { spending(&budget) }}</td>
            <td>{badge(&state)}<small>{format!("Warns at {}%", budget.warn_at_percent)}</small></td>
            <td class="number">{title(&enum_name(&budget.period))}<small>{has_end.then(|| time_left(&budget.period_end))}</small></td>
            <td class="number">{actions}</td>
        </tr>
    }
    .into_any()
}

/// Every budget that binds an agent, its own and those above it. It renders nothing when there are none.
#[component]
pub fn BudgetsOfAgent(name: String) -> impl IntoView {
    let query = Query::new(move || AgentBudgets::build(ByName { name: name.clone() }))
        .polled_every(std::time::Duration::from_secs(10));
    let row = |budget: Budget| {
        let figures = if budget.each == Some(BudgetEach::Conversation) {
            cap(&budget, Vec::new())
        } else {
            spending(&budget)
        };
        let period = (budget.period != BudgetPeriod::Total).then(|| view! { <small>{format!("Per {}, ", enum_name(&budget.period).to_lowercase())} {time_left(&budget.period_end)}</small> });
        view! { <li><div class="spend">{place(&budget)} {figures} {period}</div></li> }
    };
    move || {
        let budgets = Some(query.data.get()?.agent.budgets).filter(|budgets| !budgets.is_empty())?;
        Some(
            view! { <Card title="Budgets that bind it" tools=|| view! { <a href="/budgets">"See all"</a> }><ul class="rows">{budgets.into_iter().map(row).collect_view()}</ul></Card> },
        )
    }
}
