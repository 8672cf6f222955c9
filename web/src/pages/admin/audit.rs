//! The audit log, with its filters and CSV export.

use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::{
        audit::{AuditEntry, AuditListing, AuditLog},
        feed::Topic,
        types::DateTime,
    },
    format::{enum_name, parse_enum, title},
    query::Query,
    ui::{
        Button, ButtonVariant, Card, Empty, FilterBox, FilterSelect, Pager, Table, ago, copyable,
        export_link, iso_time, oldest_first, url_parameter, when_answered,
    },
};

const TOPICS: &str = "agent alert_group approval assignment budget call channel conversation cycle data halt intervention model policy price proposal \
                      roadmap run silence supervisor task team token tool user";

#[component]
pub fn Log() -> impl IntoView {
    let [search, topic, from, to, after] = ["search", "topic", "from", "to", "after"].map(url_parameter);
    let show = url_parameter("show");
    let oldest_first = oldest_first();
    let time = |local: Memo<Option<String>>| local.get().map(|local| DateTime(iso_time(&local)));
    let listing = move || AuditListing {
        search: search.get(),
        topic: parse_enum::<Topic>(topic.get()),
        from: time(from),
        to: time(to),
        oldest_first: oldest_first.get(),
        without_repeats: show.get().as_deref() != Some("every_entry"),
        without_calls: show.get().as_deref() == Some("without_repeats_or_calls"),
        after: after.get(),
    };
    // No live updates: rows should not move while they are read, and a search is too slow to repeat on every change.
    let query = Query::without_live_updates(move || AuditLog::build(listing()));
    let list = when_answered(query, |AuditLog { audit_log }| {
        if audit_log.nodes.is_empty() {
            return view! { <Empty title="No entry matches">"Try a shorter text, or a longer time."</Empty> }
                .into_any();
        }
        view! {
            <Table headings=&["Change", "By", "Entry#", "When#^time"] sorted_by=Some("-time")>{audit_log.nodes.into_iter().map(row).collect_view()}</Table>
            <Pager page=audit_log.page_info />
        }
        .into_any()
    });
    // The export keeps the repeats, so that with no filter it is the whole log.
    let export = move || {
        let AuditListing { search, topic, from, to, oldest_first, without_calls, .. } = listing();
        json!({"search": search, "topic": topic, "from": from, "to": to, "oldest_first": oldest_first, "without_calls": without_calls.then_some(true)})
    };
    let tools = move || view! { <div class="actions"><Button variant=ButtonVariant::Quiet on_press=move || query.retry()>"Refresh"</Button>{export_link("audit", export)}</div> };
    view! {
        <Card title="Audit log" tools>
            <div class="filters">
                <FilterBox parameter="search" label="Find a name, an id or a word" />
                <FilterSelect parameter="topic" label="Topic" any="Any topic" words=TOPICS />
                <FilterSelect parameter="show" label="Entries" any="Without repeats of alerts" words="without_repeats_or_calls every_entry" />
                <span>"From " <FilterBox parameter="from" label="From" kind="datetime-local" /></span>
                <span>"to " <FilterBox parameter="to" label="To" kind="datetime-local" /></span>
            </div>
            {list}
        </Card>
    }
}

fn row(entry: AuditEntry) -> impl IntoView {
    let record: Option<Value> = entry.payload.and_then(|payload| serde_json::from_str(&payload).ok());
    let keys = ["name", "username", "summary", "title", "target_name", "tool", "conversation"];
    let name = record.as_ref().and_then(|record| {
        keys.iter().find_map(|key| Some(record[key].as_str()?.chars().take(120).collect::<String>()))
    });
    view! {
        <tr>
            <td>
                <details class="entry">
                    <summary>
                        <span><span class="name">{format!("{} {}", title(&enum_name(&entry.topic)), entry.action.replace('_', " "))}</span> " " <span class="muted">{name}</span></span>
                    </summary>
                    {copyable(entry.subject_id.0)}
                    <pre class="code" tabindex="0">{record.map_or_else(|| "Its content has been erased.".to_owned(), |record| format!("{record:#}"))}</pre>
                </details>
            </td>
            <td>{entry.actor}</td>
            <td class="number muted">{entry.cursor}</td>
            <td class="number muted">{ago(&entry.at)}</td>
        </tr>
    }
}
