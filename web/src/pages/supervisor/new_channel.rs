use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        self,
        channels::{ChannelType, ChannelType::*, CreateChannel, NewChannel, NoticeKind},
        types::{Id, Severity},
    },
    format::{title, word},
    query::Submission,
    store::Store,
    ui::{Dialog, Field},
};

const KINDS: [NoticeKind; 6] = [
    NoticeKind::Alert,
    NoticeKind::Escalation,
    NoticeKind::Approval,
    NoticeKind::Intervention,
    NoticeKind::Policy,
    NoticeKind::Digest,
];

pub fn label(channel_type: ChannelType) -> &'static str {
    match channel_type {
        Webhook => "Signed webhook",
        Slack => "Slack",
        Pagerduty => "PagerDuty",
        Executor => "Executor",
        Ping => "Ping",
    }
}

fn what_it_needs(channel_type: ChannelType) -> &'static str {
    match channel_type {
        Webhook => "It needs a URL, and a secret that holds a whsec_ signing key.",
        Slack => "It needs a secret that holds the incoming webhook’s address.",
        Pagerduty => "It needs a secret that holds the routing key. Give a URL only for another region.",
        Executor => {
            "Your own service performs restarts and other commands. It needs a URL, and a secret that holds a whsec_ signing key."
        }
        Ping => {
            "An outside monitor is called each minute, and notices when Watchbill is down. It needs a URL."
        }
    }
}

#[component]
pub fn Add(supervisor_id: Id, adding: RwSignal<bool>) -> impl IntoView {
    let (store, submission, kinds) = (Store::get(), Submission::default(), RwSignal::new(KINDS.to_vec()));
    let [name, chosen_type, url, secret, severity] =
        ["", "WEBHOOK", "", "", "WARNING"].map(|initial| RwSignal::new(initial.to_owned()));
    let channel_type =
        Memo::new(move |_| serde_json::from_value(json!(chosen_type.get())).unwrap_or(Webhook));
    let send = move || {
        let channel = NewChannel {
            supervisor_id: supervisor_id.clone(),
            name: name.get_untracked(),
            channel_type: channel_type.get_untracked(),
            url: url.get_untracked(),
            secret: secret.get_untracked(),
            min_severity: serde_json::from_value(json!(severity.get_untracked()))
                .unwrap_or(Severity::Warning),
            // A digest is no reason to wake anybody.
            kinds: Some(
                kinds
                    .get_untracked()
                    .into_iter()
                    .filter(|kind| *kind != NoticeKind::Digest || channel_type.get_untracked() != Pagerduty)
                    .collect(),
            ),
        };
        submission.send(store, api::run(store, CreateChannel::build(channel)), move |_| adding.set(false));
    };
    let tick_box = move |kind: NoticeKind| {
        let change = move |checked: bool| {
            kinds.update(|kinds| {
                kinds.retain(|other| *other != kind);
                kinds.extend(checked.then_some(kind));
            });
        };
        view! { <label><input type="checkbox" checked=kinds.get_untracked().contains(&kind) on:change:target=move |input| change(input.target().checked()) />{title(&word(&kind))}</label> }
    };
    view! {
        <Dialog title="Add a channel".to_owned() confirm="Add".to_owned() submission on_submit=send on_close=move || adding.set(false)>
            <Field label="Name"><input bind:value=name required /></Field>
            <Field label="Type">
                <select bind:value=chosen_type>
                    {[Webhook, Slack, Pagerduty, Executor, Ping].map(|each| view! { <option value=word(&each)>{label(each)}</option> })}
                </select>
            </Field>
            <p class="muted">{move || what_it_needs(channel_type.get())}</p>
            <Field label="URL"><input bind:value=url inputmode="url" /></Field>
            <Field label="Secret" hint="The NAME of a WATCHBILL_SECRET_NAME variable of the server, not its value."><input bind:value=secret /></Field>
            <Show when=move || !matches!(channel_type.get(), Executor | Ping)>
                <Field label="Least severity">
                    <select bind:value=severity>
                        {["INFO", "WARNING", "ERROR", "CRITICAL"].map(|each| view! { <option value=each selected=each == "WARNING">{title(each)}</option> })}
                    </select>
                </Field>
                <div class="tick-boxes" role="group" aria-label="Kinds">{move || KINDS.into_iter().filter(|kind| *kind != NoticeKind::Digest || channel_type.get() != Pagerduty).map(tick_box).collect_view()}</div>
            </Show>
        </Dialog>
    }
}
