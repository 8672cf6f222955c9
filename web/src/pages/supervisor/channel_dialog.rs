//! The dialogs that add and edit a notification channel.

use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        self,
        channels::{
            Channel, ChannelChange, ChannelSettings,
            ChannelType::{self, *},
            CreateChannel, NewChannel, NoticeKind, UpdateChannel,
        },
        types::{Id, Severity},
    },
    format::{enum_name, title},
    query::Submission,
    store::Store,
    ui::{Dialog, Field, NumberInput, parse_number},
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

fn requirements(channel_type: ChannelType) -> &'static str {
    match channel_type {
        Webhook => "It needs a URL, and a secret that holds a whsec_ signing key.",
        Slack => "It needs a secret that holds the incoming webhook’s address.",
        Pagerduty => "It needs a secret that holds the routing key. Give a URL only for another region.",
        Executor => {
            "Your own service performs restarts and other commands. It needs a URL, and a secret that holds a whsec_ signing key."
        }
        Ping => "An outside monitor is called regularly, and notices when Watchbill is down. It needs a URL.",
    }
}

/// The current values of the channel form.
#[derive(Clone, Copy)]
struct Draft {
    name: RwSignal<String>,
    url: RwSignal<String>,
    secret: RwSignal<String>,
    severity: RwSignal<String>,
    kinds: RwSignal<Vec<NoticeKind>>,
    batch_seconds: RwSignal<String>,
    ping_seconds: RwSignal<String>,
    include_arguments: RwSignal<bool>,
}

impl Draft {
    fn of(channel: Option<&Channel>) -> Self {
        let text = |read: fn(&Channel) -> String, usual: &str| {
            RwSignal::new(channel.map_or_else(|| usual.to_owned(), read))
        };
        Self {
            name: text(|channel| channel.name.clone(), ""),
            url: RwSignal::default(),
            secret: text(|channel| channel.secret.clone().unwrap_or_default(), ""),
            severity: text(|channel| enum_name(&channel.min_severity), "WARNING"),
            kinds: RwSignal::new(channel.map_or(KINDS.to_vec(), |channel| channel.kinds.clone())),
            batch_seconds: text(|channel| channel.batch_seconds.to_string(), "10"),
            ping_seconds: text(|channel| channel.ping_seconds.to_string(), "60"),
            include_arguments: RwSignal::new(channel.is_some_and(|channel| channel.include_arguments)),
        }
    }

    fn settings(self) -> ChannelSettings {
        ChannelSettings {
            name: self.name.get_untracked(),
            url: Some(self.url.get_untracked()).filter(|url| !url.trim().is_empty()),
            secret: self.secret.get_untracked(),
            min_severity: serde_json::from_value(json!(self.severity.get_untracked()))
                .unwrap_or(Severity::Warning),
            kinds: self.kinds.get_untracked(),
            batch_seconds: parse_number(self.batch_seconds) as i32,
            ping_seconds: parse_number(self.ping_seconds) as i32,
            include_arguments: self.include_arguments.get_untracked(),
        }
    }

    fn set_kind(self, kind: NoticeKind, ticked: bool) {
        self.kinds.update(|kinds| {
            kinds.retain(|other| *other != kind);
            kinds.extend(ticked.then_some(kind));
        });
    }

    fn notice_fields(self) -> impl IntoView {
        let tick_box = move |kind: NoticeKind| {
            view! { <label><input type="checkbox" prop:checked=move || self.kinds.read().contains(&kind) on:change:target=move |input| self.set_kind(kind, input.target().checked()) />{title(&enum_name(&kind))}</label> }
        };
        let option = move |each: &'static str| view! { <option value=each selected=self.severity.get_untracked() == each>{title(each)}</option> };
        view! {
            <Field label="Least severity">
                <select bind:value=self.severity>{["INFO", "WARNING", "ERROR", "CRITICAL"].map(option)}</select>
            </Field>
            <div class="tick-boxes" role="group" aria-label="Kinds">{KINDS.map(tick_box)}</div>
            <Field label="Seconds to gather" name="batch_seconds" hint="News waits this long for more to go with it."><NumberInput value=self.batch_seconds max="600" step="1" /></Field>
            <div class="tick-boxes"><label><input type="checkbox" bind:checked=self.include_arguments />"Send a held call’s arguments"</label></div>
        }
    }

    fn fields(self, channel_type: Signal<ChannelType>, url_hint: &'static str) -> impl IntoView {
        view! {
            <Field label="Name"><input bind:value=self.name required /></Field>
            <p class="muted">{move || requirements(channel_type.get())}</p>
            <Field label="URL" hint=url_hint><input bind:value=self.url inputmode="url" /></Field>
            <Field label="Secret" hint="The NAME of a WATCHBILL_SECRET_NAME variable of the server, not its value."><input bind:value=self.secret /></Field>
            {move || match channel_type.get() {
                Executor => ().into_any(),
                Ping => view! { <Field label="Seconds between pings" name="ping_seconds"><NumberInput value=self.ping_seconds min="10" max="86400" step="1" /></Field> }.into_any(),
                Webhook | Slack | Pagerduty => self.notice_fields().into_any(),
            }}
        }
    }
}

pub fn add(supervisor_id: Id, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let draft = Draft::of(None);
    let channel_type = RwSignal::new(Webhook);
    let choose = move |chosen: String| {
        let chosen = serde_json::from_value(json!(chosen)).unwrap_or(Webhook);
        channel_type.set(chosen);
        // Digests are off by default for PagerDuty, because a digest is no reason to page anybody.
        draft.set_kind(NoticeKind::Digest, chosen != Pagerduty);
    };
    let send = move || {
        let input = draft.settings().for_new(channel_type.get_untracked());
        let request = CreateChannel::build(NewChannel { supervisor_id: supervisor_id.clone(), input });
        submission.send(store, api::run(store, request), move |_| close.run(()));
    };
    view! {
        <Dialog title="Add a channel".to_owned() confirm="Add".to_owned() submission on_submit=send on_close=close>
            <Field label="Type">
                <select on:change:target=move |select| choose(select.target().value())>
                    {[Webhook, Slack, Pagerduty, Executor, Ping].map(|each| view! { <option value=enum_name(&each)>{label(each)}</option> })}
                </select>
            </Field>
            {draft.fields(channel_type.into(), "Only its host is shown again.")}
        </Dialog>
    }
    .into_any()
}

pub fn edit(channel: Channel, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let draft = Draft::of(Some(&channel));
    let Channel { id, name, channel_type, edit_version, .. } = channel;
    let send = move || {
        let request = UpdateChannel::build(ChannelChange {
            id: id.clone(),
            input: draft.settings(),
            based_on: Some(edit_version.clone()),
        });
        submission.send(store, api::run(store, request), move |_| close.run(()));
    };
    view! {
        <Dialog title=format!("Edit {name}") confirm="Save".to_owned() submission on_submit=send on_close=close>
            {draft.fields(Signal::stored(channel_type), "Leave it blank to keep the one that it has.")}
        </Dialog>
    }
    .into_any()
}
