//! The spending tile and chart: in money if any usage has a cost, otherwise in tokens.

use std::time::Duration;

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        overview::{AgentSpending, Spending, SpendingDay, Spent, Under},
        types::Id,
    },
    format::{count, money, pluralize},
    paths::agent_path,
    query::Query,
    ui::{Bars, Card, Empty, when_loaded},
};

/// Spending is polled, because the change feed leaves out the routine events that add to it.
const REFRESH: Duration = Duration::from_secs(15);

pub fn query_for(supervisor_id: Option<Id>) -> Query<Spent> {
    Query::without_live_updates(move || Spent::build(Under { supervisor_id: supervisor_id.clone() }))
        .polled_every(REFRESH)
}

fn is_priced(spending: &Spending) -> bool {
    spending.days.iter().any(|day| day.cost > 0.0)
}

pub fn tile(spent: Query<Spent>) -> AnyView {
    let today = move || {
        let spending = spent.data.get()?.spending;
        let SpendingDay { cost, tokens, estimated_cost, .. } = *spending.days.last()?;
        let estimated = if estimated_cost > 0.0 {
            format!(", {} estimated", money(estimated_cost))
        } else {
            String::new()
        };
        Some(match is_priced(&spending) {
            true => (
                money(cost),
                format!("{}, for {}{estimated}", spending.currency, pluralize(tokens.0, "token")),
            ),
            false => (count(tokens.0), "tokens".to_owned()),
        })
    };
    view! {
        <a class="card tile" href="/costs">
            <span>"Spent today"</span>
            <strong>{move || today().map_or_else(|| "–".to_owned(), |(figure, _)| figure)}</strong>
            <small>{move || today().map(|(_, note)| note)}</small>
        </a>
    }
    .into_any()
}

#[component]
pub fn SpendingCard(spent: Query<Spent>) -> impl IntoView {
    let body = when_loaded(spent, |Spent { spending }| {
        if spending.top_agents.is_empty() {
            return view! { <Empty title="Nothing spent lately">"It shows here when events carry their usage."</Empty> }.into_any();
        }
        let is_priced = is_priced(&spending);
        let amount = move |cost: f64, tokens: u64| if is_priced { cost } else { tokens as f64 };
        let (caption, show): (_, fn(f64) -> String) = if is_priced {
            ("Money, 14 days", money)
        } else {
            ("Tokens, 14 days", |tokens| count(tokens as u64))
        };
        let bars = spending
            .days
            .iter()
            .map(|day| (day.day.0.chars().take(10).collect(), amount(day.cost, day.tokens.0)))
            .collect();
        let unpriced =
            spending.days.iter().fold(0, |sum: u64, day| sum.saturating_add(day.unpriced_tokens.0));
        let estimated: f64 = spending.days.iter().map(|day| day.estimated_cost).sum();
        let doubt = format!(
            "{} tokens had no price, and are estimated at {} {}. ",
            count(unpriced),
            money(estimated),
            spending.currency
        );
        let row = |AgentSpending { agent, cost, tokens }| {
            view! { <li><a class="name" href=agent_path(&agent)>{agent.clone()}</a><span class="number">{show(amount(cost, tokens.0))}</span></li> }
        };
        view! {
            <Bars caption bars show />
            <ul class="rows tight" aria-label="Who spent most">{spending.top_agents.into_iter().map(row).collect_view()}</ul>
            {(unpriced > 0).then(|| view! { <p class="footnote">{doubt}<a href="/budgets">"Set prices"</a></p> })}
        }
        .into_any()
    });
    view! { <Card title="Spending" tools=|| view! { <a href="/costs">"See all"</a> }>{body}</Card> }
}
