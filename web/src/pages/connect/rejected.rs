//! The table of input that the server could not take. It is shown only when there is some.

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::connect::{InputKind, RejectedInput, RejectedInputs},
    format,
    query::Query,
    ui::{Card, Table, ago},
};

fn row(RejectedInput { sender, kind, cause, count, last_at }: RejectedInput) -> impl IntoView {
    let kind = match kind {
        InputKind::Event => "Events",
        InputKind::Check => "Checks",
        InputKind::Span => "Spans",
        InputKind::Alert => "Alerts",
        InputKind::Hook => "Claude Code’s hooks",
        InputKind::McpTool => "MCP tools",
    };
    view! {
        <tr>
            <td><span class="name">{sender}</span><small>{kind}</small></td>
            <td>{cause}</td>
            <td class="number">{format::count(count.0)}</td>
            <td>{ago(&last_at)}</td>
        </tr>
    }
}

#[component]
pub fn Rejected() -> impl IntoView {
    let query = Query::without_live_updates(|| RejectedInputs::build(())).polled();
    move || {
        let inputs = query.data.get().map(|data| data.rejected_inputs).filter(|inputs| !inputs.is_empty())?;
        Some(view! {
            <Card title="Input that was not taken in the last seven days">
                <Table headings=&["Sender", "Cause", "Count#", "Latest"]>{inputs.into_iter().map(row).collect_view()}</Table>
            </Card>
        })
    }
}
