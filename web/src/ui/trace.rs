//! A decision's trace, drawn as the tree of its conditions.

use leptos::prelude::*;
use serde_json::Value;

use super::badge;
use crate::format::title;

/// Renders a trace's condition tree, followed by the actions that the policy calls for.
pub fn explanation(trace: &Value, actions: &[Value]) -> AnyView {
    let action = |action: &Value| {
        let name = title(&text(&action["type"]));
        let agents =
            action["agents"].as_array().map(|agents| agents.iter().map(text).collect::<Vec<_>>().join(", "));
        let said = agents
            .or(["reason", "reply", "text", "step"].into_iter().find_map(|key| action.get(key).map(text)));
        view! { <p><strong>{name}</strong>{said.map(|said| format!(": {said}"))}</p> }
    };
    view! {
        <div class="explanation">
            <ul class="trace" aria-label="Trace">{node(trace)}</ul>
            {actions.iter().map(action).collect_view()}
        </div>
    }
    .into_any()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn actual_value(part: &Value) -> String {
    part.get("actual").map_or_else(|| "missing".to_owned(), ToString::to_string)
}

fn node(trace: &Value) -> AnyView {
    let list = |key: &str| trace[key].as_array().into_iter().flatten();
    let test = |subject: &str| {
        let operand = trace.get("value").map(ToString::to_string).unwrap_or_default();
        format!("{} {} {operand}", text(&trace[subject]), text(&trace["operator"]))
    };
    let (label, mut remarks): (String, Vec<String>) = match trace["type"].as_str() {
        Some("composite") => (text(&trace["operator"]), Vec::new()),
        Some("expression") => (
            text(&trace["expression"]),
            list("values")
                .map(|seen| format!("{} is {}", text(&seen["field"]), actual_value(seen)))
                .collect(),
        ),
        Some("window") => {
            (test("measure"), trace.get("actual").map(|total| format!("it is {total}")).into_iter().collect())
        }
        _ => (test("field"), vec![format!("it is {}", actual_value(trace))]),
    };
    remarks.extend(trace["note"].as_str().map(str::to_owned));
    let filter = trace.get("where").map(|filter| {
        view! { <small class="where">"It counts this event where"</small><ul>{node(filter)}</ul> }
    });
    let children: Vec<_> = list("conditions").map(node).collect();
    view! {
        <li>
            <div>
                {badge(&trace["result"])}
                <span><code>{label}</code>{(!remarks.is_empty()).then(|| view! { <small>{remarks.join(" · ")}</small> })}</span>
            </div>
            {filter}
            {(!children.is_empty()).then(|| view! { <ul>{children}</ul> })}
        </li>
    }
    .into_any()
}
