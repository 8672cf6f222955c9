//! The page that searches the calls of all agents, and exports them.

use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::json;

use super::approvals::brief_arguments;
use crate::{
    api::{
        calls::{Call, CallFilter, CallList, CallListing},
        types::DateTime,
    },
    format::{enum_name, parse_enum},
    paths::{agent_path, approval_path, event_path},
    query::Query,
    ui::{
        Button, ButtonVariant, Empty, FilterBox, FilterSelect, PageHeader, Pager, Table, ago, badge,
        conversation_link, download_link, editing::chips, export_link, iso_time, oldest_first, url_parameter,
        when_answered,
    },
};

#[component]
pub fn Calls() -> impl IntoView {
    let [agent, tool, policy, conversation, verdict, held, from, to, after] =
        ["agent", "tool", "policy", "conversation", "verdict", "held", "from", "to", "after"]
            .map(url_parameter);
    let oldest_first = oldest_first();
    let name = |typed: Memo<Option<String>>| {
        typed.get().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty())
    };
    let time = |typed: Memo<Option<String>>| typed.get().map(|local| DateTime(iso_time(&local)));
    let filter = move || CallFilter {
        agent: name(agent),
        tool: name(tool),
        conversation: name(conversation),
        policy: name(policy),
        verdict: parse_enum(verdict.get()),
        held: held.get().map(|word| word == "held"),
        from: time(from),
        to: time(to),
        oldest_first: oldest_first.get(),
    };
    // No live updates: a busy fleet would move the rows faster than they can be read.
    let query = Query::without_live_updates(move || {
        CallList::build(CallListing { filter: filter(), after: after.get() })
    });
    let export = move || {
        let CallFilter { agent, tool, conversation, verdict, held, policy, from, to, oldest_first } =
            filter();
        let verdict = verdict.map(|verdict| enum_name(&verdict).to_lowercase());
        json!({
            "agent": agent, "tool": tool, "conversation": conversation, "verdict": verdict, "held": held, "policy": policy,
            "from": from, "to": to, "oldest_first": oldest_first,
        })
    };
    let list = when_answered(query, |CallList { calls }| {
        if calls.nodes.is_empty() {
            return view! { <Empty title="No such calls">"A call is listed here once an agent asks about it or reports it. Names must match in full."</Empty> }.into_any();
        }
        view! {
            <Table headings=&["Call", "Agent", "Verdict", "Why", "When#^time"] sorted_by=Some("-time")>{calls.nodes.into_iter().map(row).collect_view()}</Table>
            <Pager page=calls.page_info />
        }
        .into_any()
    });
    view! {
        <PageHeader title="Calls" about="What agents asked to do. Denied and held calls are kept longer than the rest.">
            <Button variant=ButtonVariant::Quiet on_press=move || query.retry()>"Refresh"</Button>
            {export_link("calls", export)}
            {download_link("Export JSON Lines", "calls.jsonl".to_owned(), export)}
        </PageHeader>
        <div class="card">
            <div class="filters">
                <FilterBox parameter="agent" label="Agent’s name" />
                <FilterBox parameter="tool" label="Tool" />
                <FilterBox parameter="policy" label="Policy" />
                <FilterBox parameter="conversation" label="Conversation" />
                <FilterSelect parameter="verdict" label="Verdict" any="Any verdict" words="deny allow pending" />
                <FilterSelect parameter="held" label="Held" any="Held or not" words="held not_held" />
                <span>"From " <FilterBox parameter="from" label="From" kind="datetime-local" /></span>
                <span>"to " <FilterBox parameter="to" label="To" kind="datetime-local" /></span>
            </div>
            {list}
        </div>
    }
}

fn row(call: Call) -> AnyView {
    // Links use the agent's present name, which differs if it has been renamed since the call.
    let agent = call.agent.map_or_else(|| call.agent_name.clone(), |agent| agent.name);
    let what =
        call.tool.unwrap_or_else(|| format!("Model call: {}", call.model.as_deref().unwrap_or("unnamed")));
    let approval = call.approval_id.map(|id| view! { <small><a href=approval_path(&id)>{if call.held { "Held for a person" } else { "Under an allowance" }}</a></small> });
    view! {
        <tr>
            <td><a class="name" href=event_path(&agent, call.number.0)>{what}</a>{brief_arguments(call.args.as_ref(), call.edited_args.as_ref())}</td>
            <td><a href=agent_path(&agent)>{call.agent_name}</a>{call.conversation.map(|name| view! { <small>{conversation_link(&agent, name)}</small> })}</td>
            <td>{call.verdict.map_or_else(|| badge(&"not checked"), |verdict| badge(&verdict))} " " {(call.ok == Some(false)).then(|| badge(&"failed"))} {approval}</td>
            <td>{chips(call.policies)} {call.reason.map(|reason| view! { <small>{reason}</small> })}</td>
            <td class="number muted">{ago(&call.at)}</td>
        </tr>
    }
    .into_any()
}
