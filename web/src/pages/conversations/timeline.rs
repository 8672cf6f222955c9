//! The entries of a conversation's timeline, on its page and on an approval's card.

use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::Value;

use super::accuracy;
use crate::{
    api::{
        conversations::{LastTurns, TimelineEntry, TimelineEntryKind as Kind},
        types::{ApprovalStatus, ById, Id},
    },
    format::{money, pluralize, value_text},
    paths::{approval_path, event_path},
    query::Query,
    store::Store,
    ui::{ago, badge},
};

/// A longer value is folded away.
const CHARS_IN_LINE: usize = 200;

/// What led to an approval's call. With `reads_risk`, also how far that figure can be trusted.
pub fn last_turns(id: Id, reads_risk: bool) -> AnyView {
    let query = Query::without_live_updates(move || LastTurns::build(ById { id: id.clone() }));
    let show = move || {
        if query.error.read().is_some() {
            return Some(
                view! { <small class="warn">"What led to this call could not be loaded."</small> }.into_any(),
            );
        }
        let LastTurns { approval, risk_model } = query.data.get()?;
        let turns = (!approval.last_turns.is_empty()).then(|| view! {
            <ol class="turns inset" aria-label="What led to this call">{approval.last_turns.into_iter().map(|each| entry(None, each)).collect_view()}</ol>
        });
        Some(view! { {turns} {reads_risk.then(|| view! { <small>{accuracy(&risk_model.before_call)}</small> })} }.into_any())
    };
    show.into_any()
}

/// With `agent`, it links to its event.
pub fn entry(agent: Option<&str>, entry: TimelineEntry) -> AnyView {
    let (class, who) = match entry.kind {
        Kind::UserMessage => ("user", "User"),
        Kind::AssistantMessage => ("agent", "Agent"),
        Kind::Call => ("call", "Call"),
        Kind::Release => ("minor", "Let through"),
        Kind::Result => ("result", "Result"),
        Kind::ModelCall => ("minor", "Model"),
        Kind::Alert => ("call", "Alert"),
        Kind::Other => ("minor", "Event"),
    };
    let is_message = matches!(entry.kind, Kind::UserMessage | Kind::AssistantMessage);
    let missing = match (&entry.text, &entry.result) {
        (None, None) if !Store::get().reads_content() => is_message.then_some("Hidden from viewers."),
        (None, None) if is_message || entry.cut => Some("Not kept."),
        _ => entry.cut.then_some("Only its beginning is here."),
    };
    let spent = [entry.tokens.map(|tokens| pluralize(tokens.0, "token")), entry.cost.map(money)];
    let spent = Vec::from_iter(spent.into_iter().flatten()).join(" · ");
    let approval = entry.approval.map(|asked| {
        let words = if asked.status == ApprovalStatus::Pending { "Decide it" } else { "See the approval" };
        view! { <a href=approval_path(&asked.id)>{words}</a> }
    });
    let time = agent.zip(entry.event_number).zip(entry.at).map(|((agent, number), at)| {
        view! { <a class="when" href=event_path(agent, number.0) title="See the event">{ago(&at)}</a> }
    });
    let has_heading = entry.name.is_some() || !spent.is_empty();
    let has_reason = entry.reason.is_some() || !entry.policies.is_empty();
    view! {
        <li class=class>
            <span class="who">{who}</span>
            <div>
                {has_heading.then(|| view! {
                    <div class="title">
                        {entry.name.map(|name| view! { <code>{name}</code> })}
                        {entry.verdict.as_ref().map(badge)}
                        {(entry.ok == Some(false)).then(|| badge(&"failed"))}
                        <small>{spent}</small>
                    </div>
                })}
                {entry.args.as_ref().map(value)}
                {entry.text.filter(|_| entry.result.is_none()).map(|text| view! { <p class="said">{text}</p> })}
                {entry.result.as_ref().map(value)}
                {missing.map(|words| view! { <small>{words}</small> })}
                {has_reason.then(|| view! {
                    <small>{entry.policies.into_iter().map(|name| view! { <span class="chip">{name}</span> }).collect_view()} {entry.reason} " " {approval}</small>
                })}
            </div>
            {time}
        </li>
    }
    .into_any()
}

fn value(value: &Value) -> AnyView {
    let line = value_text(value);
    if line.chars().nth(CHARS_IN_LINE).is_none() {
        return view! { <code class="value">{line}</code> }.into_any();
    }
    let start = String::from_iter(line.chars().take(CHARS_IN_LINE).chain(['…']));
    let whole = if value.is_string() { line } else { format!("{value:#}") };
    view! { <details><summary><code class="value">{start}</code></summary><pre class="code" tabindex="0">{whole}</pre></details> }.into_any()
}
