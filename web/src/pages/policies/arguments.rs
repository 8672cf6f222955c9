//! Lets the user choose which of a call's arguments a rule drafted from that call tests, and with which comparison.

use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::Value;

use crate::{
    api::{
        events::{Numbered, OneEvent},
        policies::{ArgumentComparison, ArgumentTest},
        types::Long,
    },
    query::Query,
    ui::{Card, Table, when_loaded},
};

#[component]
pub fn Arguments(
    agent: String,
    number: u64,
    tests: RwSignal<Vec<ArgumentTest>>,
    is_locked: Memo<bool>,
) -> impl IntoView {
    let query = Query::without_live_updates(move || {
        OneEvent::build(Numbered { name: agent.clone(), number: Long(number) })
    });
    let row = move |(argument, value): (String, Value)| {
        let name = argument.clone();
        let choose = move |word: String| {
            let comparison = serde_json::from_value::<ArgumentComparison>(word.into()).ok();
            tests.update(|tests| {
                tests.retain(|test| test.argument != name);
                tests
                    .extend(comparison.map(|comparison| ArgumentTest { argument: name.clone(), comparison }));
            });
        };
        view! {
            <tr>
                <td class="name">{argument.clone()}</td>
                <td><code>{value.to_string().chars().take(80).collect::<String>()}</code></td>
                <td>
                    <select aria-label=format!("How {argument} counts") disabled=is_locked on:change:target=move |change| choose(change.target().value())>
                        <option value="">"Any value"</option>
                        <option value="EQUAL">"Exactly this"</option>
                        {value.is_number().then(|| view! { <option value="AT_LEAST">"This or more"</option><option value="AT_MOST">"This or less"</option> })}
                    </select>
                </td>
            </tr>
        }
    };
    let table = when_loaded(query, move |OneEvent { event }| {
        let arguments = event.body["tool"]["args"].as_object().cloned().unwrap_or_default();
        view! { <Table headings=&["Argument", "In this call", "The rule holds a call with"]>{arguments.into_iter().map(row).collect_view()}</Table> }
    });
    view! { <Card title="Which arguments count">{table}</Card> }
}
