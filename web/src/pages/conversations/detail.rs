//! A conversation's page.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use super::{accuracy, labels, timeline};
use crate::{
    api::{
        self,
        conversations::{ByAgentAndName, ConversationOutcome, NewOutcome, OneConversation, SetOutcome},
        types::{AgentName, Role},
    },
    format::{count, enum_name, money, sentence_case},
    query::{Query, Submission},
    store::Store,
    ui::{
        Button, Card, Empty, FormError, PageHeader, Pager, agent_link, ago, badge, editing::chips, fact,
        url_parameter, when_loaded,
    },
};

#[component]
pub fn Conversation() -> impl IntoView {
    let parameters = use_params_map();
    let key = Memo::new(move |_| parameters.read().get("name").zip(parameters.read().get("id")));
    view! { <For each=move || key.get() key=Clone::clone children=page /> }
}

fn page((agent, name): (String, String)) -> AnyView {
    let (store, submission) = (Store::get(), Submission::default());
    let (agent, name, after) = (StoredValue::new(agent), StoredValue::new(name), url_parameter("after"));
    let query = Query::new(move || {
        OneConversation::build(ByAgentAndName {
            agent: agent.get_value(),
            name: name.get_value(),
            after: after.get(),
        })
    })
    .polled();
    // `None` until it has loaded.
    let outcome = Memo::new(move |_| query.data.read().as_ref().map(|data| data.conversation.row.outcome));
    let buttons = move |now: Option<ConversationOutcome>| {
        let choices = [
            (Some(ConversationOutcome::Succeeded), "Mark as succeeded"),
            (Some(ConversationOutcome::Failed), "Mark as failed"),
            (None, "Clear the outcome"),
        ];
        let button = |(outcome, label): (_, &'static str)| {
            let mark = move || {
                let input = NewOutcome { agent: agent.get_value(), name: name.get_value(), outcome };
                submission.send(store, api::run(store, SetOutcome::build(input)), drop);
            };
            view! { <Button disabled_reason=store.missing_role(Role::Operator) busy=submission.busy on_press=mark>{label}</Button> }
        };
        choices.into_iter().filter(|(outcome, _)| *outcome != now).map(button).collect_view()
    };
    let entries =
        move || query.data.get().into_iter().flat_map(|data| data.conversation.timeline.nodes).enumerate();
    // Keyed, so that what the reader has opened or selected stays as new entries arrive.
    let key = move |(place, entry): &(usize, api::conversations::TimelineEntry)| {
        (
            after.get_untracked(),
            *place,
            entry.event_number.map(|number| number.0),
            entry.reason.clone(),
            entry.approval.as_ref().map(|asked| enum_name(&asked.status)),
        )
    };
    let rest = move || {
        let conversation = query.data.get()?.conversation;
        let note = match (conversation.timeline.nodes.is_empty(), conversation.message_count.0) {
            (true, _) => Some(view! { <Empty title="Nothing is kept of it">"Its content has left retention, or has been erased."</Empty> }.into_any()),
            (false, 0) => Some(view! { <p class="footnote">"It has no messages. Messages and results are kept where a supervisor’s capture is set to content."</p> }.into_any()),
            _ => None,
        };
        Some(view! { {note} <Pager page=conversation.timeline.page_info /> })
    };
    view! {
        <PageHeader title=name.get_value() parent=("/conversations", "Conversations") title_suffix=move || move || outcome.get().flatten().as_ref().map(badge)>
            {move || outcome.get().map(buttons)}
        </PageHeader>
        <FormError submission />
        {when_loaded(query, summary)}
        <Show when=move || outcome.read().is_some()>
            <Card title="Timeline">
                <ol class="turns"><For each=entries key children=move |(_, entry)| timeline::entry(Some(&agent.get_value()), entry) /></ol>
                {rest}
            </Card>
        </Show>
    }
    .into_any()
}

fn summary(OneConversation { conversation, risk_model }: OneConversation) -> AnyView {
    let row = conversation.row;
    let labels = labels(&row);
    let reasons = conversation
        .risk_reasons
        .iter()
        .map(|reason| view! { <li>{sentence_case(reason)}</li> })
        .collect_view();
    view! {
        <dl class="card facts">
            {fact("Agent", agent_link(AgentName { name: row.agent_name }))}
            {fact(if row.imported { "Imported" } else { "Started" }, ago(&row.started_at))}
            {fact("Calls", count(row.call_count.0))}
            {(!row.imported).then(|| (fact("Tokens", count(conversation.tokens.0)), fact("Cost", money(row.cost))))}
            {conversation.outcome_by.map(|who| fact("Marked by", who))}
            {(!labels.is_empty()).then(|| fact("Labels", chips(labels)))}
        </dl>
        {row.risk.map(|risk| view! {
            <section class="card risk" aria-label="Risk">
                <strong>{format!("Risk {risk:.2}")}</strong>
                <ul aria-label="What raises it most">{reasons}</ul>
                <small>{accuracy(&risk_model.whole)}</small>
            </section>
        })}
    }
    .into_any()
}
