//! The list of conversations, and the queue of those to review.

mod detail;
mod timeline;

use std::time::Duration;

use cynic::QueryBuilder;
pub use detail::Conversation;
use leptos::prelude::*;
pub use timeline::last_turns;

use crate::{
    api::{
        conversations::{
            ConversationFilter, ConversationList, ConversationListing, ConversationRow, RiskAccuracy,
        },
        types::{AgentName, DateTime, Verdict},
    },
    format::{count, money, parse_enum},
    paths::conversation_path,
    query::Query,
    ui::{
        Card, Empty, FilterBox, FilterSelect, PageHeader, Pager, Table, Tabs, agent_link, ago, badge,
        iso_time, oldest_first, url_parameter, when_answered,
    },
};

const VIEWS: &[(&str, &str)] = &[("", "All"), ("review", "To review")];
/// Events stay out of the change feed, so the list is polled.
const REFRESH: Duration = Duration::from_secs(5);

#[component]
pub fn Conversations() -> impl IntoView {
    let [show, agent, label, outcome, verdict, cost, from, to, after] =
        ["show", "agent", "label", "outcome", "verdict", "cost", "from", "to", "after"].map(url_parameter);
    let oldest_first = oldest_first();
    let time = |typed: Memo<Option<String>>| typed.get().map(|local| DateTime(iso_time(&local)));
    let query = Query::new(move || {
        let filter = ConversationFilter {
            agent: agent.get().map(|name| name.trim().to_owned()),
            label: label.get(),
            outcome: parse_enum(outcome.get()),
            has_outcome: (outcome.get().as_deref() == Some("unmarked")).then_some(false),
            verdict: verdict.get().map(|word| match word.as_str() {
                "denied" => Verdict::Deny,
                "held" => Verdict::Pending,
                _ => Verdict::Allow,
            }),
            min_cost: cost.get().and_then(|typed| typed.parse().ok()),
            from: time(from),
            to: time(to),
            oldest_first: oldest_first.get(),
            to_review: show.get().map(|_| true),
        };
        ConversationList::build(ConversationListing { filter, first: 25, after: after.get() })
    })
    .polled_every(REFRESH);
    let list = when_answered(query, move |ConversationList { conversations, risk_model }| {
        let is_queue = show.get().is_some();
        let shows_risk = is_queue || conversations.nodes.iter().any(|row| row.risk.is_some());
        let rows = match conversations.nodes.is_empty() {
            true if is_queue => view! { <Empty title="Nothing to review">"Conversations with no outcome are listed here, the riskiest first."</Empty> }.into_any(),
            true => view! { <Empty title="No such conversations">"An event or a check that names a conversation begins one. Chat logs can be imported too."</Empty> }.into_any(),
            false => table(conversations.nodes, (!is_queue).then_some("-time")),
        };
        view! { {rows} {shows_risk.then(|| view! { <p class="footnote">{accuracy(&risk_model.whole)}</p> })} <Pager page=conversations.page_info /> }.into_any()
    });
    view! {
        <PageHeader title="Conversations" about="Each job of an agent, with its messages, calls and outcome.">
            <Tabs parameter="show" choices=VIEWS />
        </PageHeader>
        <div class="card">
            <div class="filters">
                <FilterBox parameter="agent" label="Agent’s name" />
                <FilterBox parameter="label" label="Label, as customer=acme" />
                <FilterSelect parameter="outcome" label="Outcome" any="Any outcome" words="succeeded failed unmarked" />
                <FilterSelect parameter="verdict" label="Verdict" any="Any verdict" words="denied held all_allowed" />
                <FilterBox parameter="cost" label="Least cost" kind="number" />
                <span>"From " <FilterBox parameter="from" label="From" kind="datetime-local" /></span>
                <span>"to " <FilterBox parameter="to" label="To" kind="datetime-local" /></span>
            </div>
            {list}
        </div>
    }
}

/// An agent's latest conversations. It renders nothing when there are none, since some agents name none.
#[component]
pub fn RecentConversations(agent: String) -> impl IntoView {
    let all = format!("/conversations?agent={}", js_sys::encode_uri_component(&agent));
    let query = Query::new(move || {
        let filter = ConversationFilter { agent: Some(agent.clone()), ..ConversationFilter::default() };
        ConversationList::build(ConversationListing { filter, first: 5, after: None })
    })
    .polled_every(REFRESH);
    move || {
        let mut rows =
            query.data.get().map(|data| data.conversations.nodes).filter(|rows| !rows.is_empty())?;
        // A risk is shown only beside its model's accuracy, which this card has no room for.
        rows.iter_mut().for_each(|row| row.risk = None);
        let all = all.clone();
        Some(
            view! { <Card title="Conversations" tools=move || view! { <a href=all.clone()>"See all"</a> }>{table(rows, None)}</Card> },
        )
    }
}

fn table(rows: Vec<ConversationRow>, sorted_by: Option<&'static str>) -> AnyView {
    let row = |row: ConversationRow| {
        let stopped = [(row.denied_count.0, "denied", "bad"), (row.held_count.0, "held", "warn")]
            .into_iter()
            .filter(|(times, ..)| *times > 0);
        let stopped = stopped.map(|(times, word, tone)| view! { <span class=format!("badge {tone}")>{format!("{} {word}", count(times))}</span> " " });
        view! {
            <tr>
                <td><a class="name" href=conversation_path(&row.agent_name, &row.name)>{row.name.clone()}</a><small>{labels(&row).join(", ")}</small></td>
                <td>{agent_link(AgentName { name: row.agent_name })}</td>
                <td>{row.outcome.as_ref().map(badge)} {row.risk.map(|risk| view! { <span class="muted number">{format!("Risk {risk:.2}")}</span> })}</td>
                <td class="number">{stopped.collect_view()} {count(row.call_count.0)}</td>
                <td class="number">{(row.cost > 0.0).then(|| money(row.cost))}</td>
                <td class="number muted">{ago(&row.started_at)} <small>{row.imported.then_some("Imported")}</small></td>
            </tr>
        }
    };
    view! { <Table headings=&["Conversation", "Agent", "Outcome", "Calls#", "Cost#", "Started#^time"] sorted_by>{rows.into_iter().map(row).collect_view()}</Table> }.into_any()
}

fn labels(row: &ConversationRow) -> Vec<String> {
    row.labels.0.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

/// How far a risk can be trusted, or why there is none.
fn accuracy(model: &RiskAccuracy) -> String {
    match (&model.silent_because, model.held_out_auroc) {
        (None, Some(auroc)) => format!(
            "Risk is learned from {} failed and {} successful conversations. Its held-out AUROC is {auroc:.2}, where 0.50 is chance and 1 is always right.",
            count(model.failed.unsigned_abs().into()),
            count(model.succeeded.unsigned_abs().into()),
        ),
        (reason, _) => format!("There are no risks, because {}.", reason.as_deref().unwrap_or_default()),
    }
}
