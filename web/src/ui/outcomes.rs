//! Shows how many failed and successful conversations a policy has matched in, with links to them.

use leptos::prelude::*;

use crate::{
    api::conversations::{ConversationOutcome, OutcomeCounts},
    format::count,
    paths::conversation_path,
};

pub fn touched_outcomes(counts: OutcomeCounts) -> AnyView {
    let of_all = |matched: u64, all: u64, kind| {
        (all > 0).then(|| format!("{} of {} {kind} conversations", count(matched), count(all)))
    };
    let group = |outcome, heading: Option<String>| {
        let touched = counts.touched.iter().filter(|each| each.outcome == outcome);
        let links = Vec::from_iter(touched.map(|each| {
            view! { <a class="chip" href=conversation_path(&each.agent, &each.name)>{each.name.clone()}</a> }
        }));
        match heading? {
            heading if links.is_empty() => Some(view! { <p>{heading}</p> }.into_any()),
            heading => {
                Some(view! { <details><summary>{heading}</summary><p>{links}</p></details> }.into_any())
            }
        }
    };
    let has_unmarked = counts.touched.iter().any(|each| each.outcome.is_none());
    view! {
        <div class="outcomes">
            {group(Some(ConversationOutcome::Failed), of_all(counts.failed_matched.0, counts.failed.0, "failed"))}
            {group(Some(ConversationOutcome::Succeeded), of_all(counts.succeeded_matched.0, counts.succeeded.0, "successful"))}
            {group(None, has_unmarked.then(|| "Conversations with no outcome".to_owned()))}
        </div>
    }
    .into_any()
}
