//! Shows what a budget is set on, and how much of it is spent.

use leptos::prelude::*;

use crate::{
    api::budgets::{Budget, BudgetEach, BudgetMeasure, BudgetState, BudgetTarget, Share},
    format::{count, enum_name, exact_money, money, money_against},
};

const SHARES_SHOWN: usize = 3;

pub fn place(budget: &Budget) -> AnyView {
    let kind = match (budget.each, budget.target_type) {
        (Some(BudgetEach::Agent), BudgetTarget::Agent) => "Its share of a cap on each agent",
        (Some(BudgetEach::Agent), _) => "Each agent under it",
        (Some(BudgetEach::Conversation), _) => "Each conversation under it",
        (None, BudgetTarget::Supervisor) => "All under it, together",
        (None, BudgetTarget::Team) => "Team",
        (None, BudgetTarget::Agent) => "Agent",
    };
    let name = budget.target_name.clone().unwrap_or_else(|| "A supervisor above yours".to_owned());
    view! { <span class="name">{name}</span><small>{kind}</small> }.into_any()
}

fn with_unit(budget: &Budget, amount: f64, as_money: fn(f64) -> String) -> String {
    let figure = if budget.measure == BudgetMeasure::Money { as_money(amount) } else { count(amount as u64) };
    let unit = budget.currency.clone().unwrap_or_else(|| enum_name(&budget.measure).to_lowercase());
    format!("{figure} {}", if figure == "1" { unit.trim_end_matches('s') } else { &unit })
}

fn spent_figure(budget: &Budget, spent: f64) -> String {
    if budget.measure == BudgetMeasure::Money {
        money_against(spent, budget.limit)
    } else {
        count(spent as u64)
    }
}

fn bar(spent: f64, limit: f64, state: BudgetState) -> AnyView {
    let tone = match state {
        BudgetState::Within => "good",
        BudgetState::Warning => "warn",
        BudgetState::Exhausted => "bad",
    };
    view! { <progress class=tone max="1" value=if spent < limit { spent / limit } else { 1.0 } aria-label="Share spent"></progress> }.into_any()
}

pub fn spending(budget: &Budget) -> AnyView {
    let note = |class, amount: f64, words| {
        (amount > 0.0).then(
            || view! { <small class=class>{format!("{} {words}", with_unit(budget, amount, money))}</small> },
        )
    };
    let unpriced = budget.unpriced.iter().map(|used| view! { <small class="warn">{format!("No price: {} tokens of {}", count(used.tokens.0), used.model)}</small> });
    view! {
        <span><strong>{spent_figure(budget, budget.spent)}</strong>{format!(" of {}", with_unit(budget, budget.limit, exact_money))}</span>
        {bar(budget.spent, budget.limit, budget.state)}
        {note("", budget.reserved, "is reserved for calls under way")}
        {note("warn", budget.estimated, "of it is estimated")}
        {unpriced.collect_view()}
    }
    .into_any()
}

/// A cap's limit, and the agents or conversations that have come nearest to it.
pub fn cap(budget: &Budget, largest_shares: Vec<Share>) -> AnyView {
    let share = |share: Share| {
        let who = share.conversation.or(share.target_name).unwrap_or_default();
        view! { <small>{format!("{who}: {}", spent_figure(budget, share.spent))}</small>{bar(share.spent, budget.limit, share.state)} }
    };
    view! {
        <span><strong>{with_unit(budget, budget.limit, exact_money)}</strong>" each"</span>
        {largest_shares.into_iter().take(SHARES_SHOWN).map(share).collect_view()}
    }
    .into_any()
}
