//! Shows a proposed policy change inside an approval card.

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        approvals::OneProposal,
        types::{ById, Id},
    },
    query::Query,
    ui::{diff, report, when_loaded},
};

/// The proposal's diff and backtest. Neither ever changes, so they are fetched once.
#[component]
pub fn Proposal(approval_id: Id) -> impl IntoView {
    when_loaded(
        Query::without_live_updates(move || OneProposal::build(ById { id: approval_id.clone() })),
        |OneProposal { approval }| {
            approval.proposal.map(|proposal| {
                view! {
                    {diff(&proposal.base_source.unwrap_or_default(), &proposal.source)}
                    <details class="inset">
                        <summary>"Its backtest over the week before"</summary>
                        {report(proposal.backtest)}
                    </details>
                }
            })
        },
    )
}
