//! The costs page: what was spent in a range of days, by agent, model, team, supervisor or label.

mod range;

use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        costs::{self, Breakdown, CostDimension, CostFilter, CostGroup, CostReport},
        types::Labels,
    },
    format::{cost, count, enum_name, label_pairs, money, parse_enum, percent},
    query::Query,
    store::Store,
    ui::{
        Bars, Empty, FilterBox, FilterSelect, PageHeader, Table, Tabs, export_link, fact, url_parameter,
        url_with_parameter, when_answered,
    },
};

const GROUPINGS: &[(&str, &str)] = &[
    ("", "By agent"),
    ("model", "By model"),
    ("team", "By team"),
    ("supervisor", "By supervisor"),
    ("label", "By label"),
];
/// The label to group by until another is typed.
const USUAL_LABEL: &str = "customer";

#[component]
pub fn Costs() -> impl IntoView {
    let now = Store::get().now;
    let [period, from, to, by, key, agent, team, model, label] =
        ["period", "from", "to", "by", "key", "agent", "team", "model", "label"].map(url_parameter);
    let by = Memo::new(move |_| parse_enum(by.get()).unwrap_or(CostDimension::Agent));
    let key = Memo::new(move |_| {
        (by.get() == CostDimension::Label)
            .then(|| key.get().map_or(USUAL_LABEL.to_owned(), |key| key.trim().to_owned()))
    });
    let filter = move || {
        let (from, to) = range::range(now.get_untracked(), period.get().as_deref(), from.get(), to.get());
        let labels = label.get().map(|pair| {
            let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
            Labels([(key.trim().to_owned(), value.trim().to_owned())].into())
        });
        CostFilter { from, to, agent: agent.get(), team: team.get(), model: model.get(), labels }
    };
    let query = Query::without_live_updates(move || {
        costs::Costs::build(Breakdown { filter: filter(), by: by.get(), label: key.get() })
    })
    .polled_every(std::time::Duration::from_secs(30));
    let export = move || {
        let CostFilter { from, to, agent, team, model, labels } = filter();
        let group =
            key.get().map_or_else(|| enum_name(&by.get()).to_lowercase(), |key| format!("label:{key}"));
        let labels = labels.map(|labels| label_pairs(&labels).join(","));
        json!({"by": format!("{group},day"), "from": from, "to": to, "agent": agent, "team": team, "model": model, "labels": labels})
    };
    view! {
        <PageHeader title="Costs" about="What agents have spent on models, by whole days in UTC.">
            <Tabs parameter="by" choices=GROUPINGS />
            {export_link("costs", export)}
        </PageHeader>
        <div class="card costs">
            <div class="filters">
                <FilterSelect parameter="period" label="Period" any="Last 30 days" words="last_7_days last_90_days this_month last_month" />
                <span>"or from " <FilterBox parameter="from" label="First day" kind="date" /></span>
                <span>"to " <FilterBox parameter="to" label="Last day" kind="date" /></span>
                <Show when=move || key.read().is_some()><FilterBox parameter="key" label="Label: customer" /></Show>
            </div>
            <div class="filters">
                <FilterBox parameter="agent" label="Only the agent" />
                <FilterBox parameter="team" label="Only the team" />
                <FilterBox parameter="model" label="Only the model" />
                <FilterBox parameter="label" label="Only key=value" />
            </div>
            {when_answered(query, move |data| report(data.costs, by.get_untracked(), key.get_untracked()))}
        </div>
    }
}

fn report(
    CostReport { currency, total, days, groups, has_more_groups }: CostReport,
    by: CostDimension,
    key: Option<String>,
) -> AnyView {
    if groups.is_empty() {
        return view! { <Empty title="Nothing was spent in this range">"Spending shows here when events carry their usage, or when calls go through the model proxy."</Empty> }.into_any();
    }
    let is_priced = total.cost > 0.0;
    let amount = |cost: f64, tokens: u64| if is_priced { cost } else { tokens as f64 };
    let (caption, show): (_, fn(f64) -> String) =
        if is_priced { ("Cost by day", money) } else { ("Tokens by day", |tokens| count(tokens as u64)) };
    let bars = days
        .iter()
        .map(|day| (day.day.0.chars().take(10).collect(), amount(day.cost, day.tokens.0)))
        .collect();
    let (headings, parameter): (&[&str], _) = match by {
        CostDimension::Agent => (&["Agent", "Share", "Tokens#", "Cost#"], Some("agent")),
        CostDimension::Model => (&["Model", "Share", "Tokens#", "Cost#"], Some("model")),
        CostDimension::Team => (&["Team", "Share", "Tokens#", "Cost#"], Some("team")),
        CostDimension::Supervisor => (&["Supervisor", "Share", "Tokens#", "Cost#"], None),
        CostDimension::Label => (&["Label", "Share", "Tokens#", "Cost#"], Some("label")),
    };
    let row = |group: CostGroup| {
        let share =
            amount(group.cost, group.tokens.0) / amount(total.cost, total.tokens.0).max(f64::MIN_POSITIVE);
        let name = match group.name.map(|name| key.as_ref().map_or(name.clone(), |key| format!("{key}={name}"))) {
            Some(name) => view! { <a class="name" href=parameter.map(|parameter| url_with_parameter(parameter, Some(name.clone())))>{name.clone()}</a> }.into_any(),
            None => view! { <span class="muted">{format!("No {}", key.as_deref().or(parameter).unwrap_or("supervisor"))}</span> }.into_any(),
        };
        view! {
            <tr>
                <td>{name}</td>
                <td class="spend">{percent(share)}<progress max="1" value=share aria-label="Share of the total"></progress></td>
                <td class="number">{count(group.tokens.0)}</td>
                <td class="number">{cost(group.cost, group.estimated_cost)}</td>
            </tr>
        }
        .into_any()
    };
    let rows = Vec::from_iter(groups.into_iter().map(row));
    let figure = |text: String| view! { <strong>{text}</strong> };
    let estimated = (total.estimated_cost > 0.0).then(|| {
        let note = view! { <small>{format!("{} tokens had no price. ", count(total.unpriced_tokens.0))}<a href="/budgets">"Set prices"</a></small> };
        fact("Of that, estimated", (figure(format!("{} {currency}", money(total.estimated_cost))), note))
    });
    view! {
        <dl class="facts">
            {fact("Total", figure(format!("{} {currency}", money(total.cost))))}
            {fact("Tokens", figure(count(total.tokens.0)))}
            {estimated}
        </dl>
        <Bars caption bars show />
        <Table headings>{rows}</Table>
        {has_more_groups.then(|| view! { <p class="footnote">"These are the 50 that spent most. The total and the export have them all."</p> })}
    }
    .into_any()
}
