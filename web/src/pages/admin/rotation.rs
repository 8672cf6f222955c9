//! The dialogs that rotate a token, and that give one fleet token's agents to another.

use cynic::MutationBuilder;
use leptos::prelude::*;

use super::NewSecret;
use crate::{
    api::{
        self,
        access::{Handover, PassAgents, RotateToken, Rotation, Token},
        types::Id,
    },
    format::pluralize,
    query::Submission,
    store::Store,
    ui::{Dialog, Field, parse_number},
};

const OVERLAPS: [(&str, &str); 5] = [
    ("0", "No longer: it has leaked"),
    ("3600", "1 hour"),
    ("86400", "1 day"),
    ("604800", "1 week"),
    ("2592000", "30 days"),
];

pub fn rotate(Token { id, name, .. }: Token, new_secret: NewSecret, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let overlap = RwSignal::new("86400".to_owned());
    let send = move || {
        let rotation = Rotation { id: id.clone(), overlap_seconds: parse_number(overlap) as i32 };
        submission.send(store, api::run(store, RotateToken::build(rotation)), move |answer| {
            let issued = answer.rotate_token;
            new_secret
                .set(Some((format!("Here is the new secret of {}.", issued.record.name), issued.token)));
            close.run(());
        });
    };
    view! {
        <Dialog title=format!("Rotate {name}") confirm="Rotate".to_owned() submission on_submit=send on_close=close>
            <p class="muted">"The token gets a new secret, and keeps its name and its agents."</p>
            <Field label="The old secret works for" name="overlap_seconds" hint="The list shows when it was last used, so you can tell when everything has the new one.">
                <select bind:value=overlap>{OVERLAPS.map(|(value, label)| view! { <option value=value selected=value == "86400">{label}</option> })}</select>
            </Field>
        </Dialog>
    }
    .into_any()
}

pub fn pass_agents(Token { id, name, .. }: Token, others: Vec<Token>, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let to = RwSignal::new(String::new());
    let send = move || {
        let handover = Handover { id: id.clone(), to: Id(to.get_untracked()) };
        submission.send(store, api::run(store, PassAgents::build(handover)), move |answer| {
            store.show_notice(format!("Passed {}.", pluralize(answer.pass_agents.len(), "agent")), false);
            close.run(());
        });
    };
    view! {
        <Dialog title=format!("Pass on the agents of {name}") confirm="Pass them on".to_owned() submission on_submit=send on_close=close>
            <p class="muted">"From then on the other token acts for them, and this one is refused."</p>
            <Field label="The other token" name="to_token_id">
                <select bind:value=to required>
                    <option value="">"Choose one"</option>
                    {others.into_iter().map(|token| view! { <option value=token.id.0>{token.name}</option> }).collect_view()}
                </select>
            </Field>
        </Dialog>
    }
    .into_any()
}
