use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        approvals::OneProposal,
        types::{ById, Id},
    },
    query::Query,
    ui::{diff, loaded, report},
};

/// A change to a policy, and its backtest. Neither changes, so they are fetched once.
#[component]
pub fn Proposal(approval_id: Id) -> impl IntoView {
    loaded(
        Query::fixed(move || OneProposal::build(ById { id: approval_id.clone() })),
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
