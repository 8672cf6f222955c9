//! A supervisor's notification channels, and their delivery logs.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use super::channel_dialog::{self, label};
use crate::{
    api::{
        self,
        channels::{
            self, Channel, ChannelType, DeleteChannel, Deliveries, Delivery, Switch, SwitchChannel,
            TestChannel,
        },
        types::{ById, Id, Role},
    },
    format::{enum_name, pluralize, span},
    query::{Query, mutate, mutate_then},
    store::Store,
    ui::{
        Button, ButtonVariant, Card, Empty, Table, ago, badge,
        editing::{Editing, Editor, admin_button, confirm_removal, row_actions},
        when_loaded,
    },
};

#[component]
pub fn Channels(supervisor_id: Id) -> impl IntoView {
    let id = StoredValue::new(supervisor_id);
    let editor = Editor::default();
    let logged = RwSignal::new(None);
    let list = when_loaded(
        Query::new(move || channels::Channels::build(ById { id: id.get_value() })),
        move |data| {
            let own: Vec<_> = data
                .channels
                .nodes
                .into_iter()
                .filter(|channel| channel.supervisor_id == id.get_value())
                .collect();
            if own.is_empty() {
                return view! { <Empty title="No channels of its own">"Its news goes to the nearest supervisor above that has one, or else to nobody."</Empty> }.into_any();
            }
            view! { <ul class="rows groups">{own.into_iter().map(|channel| row(channel, editor, logged)).collect_view()}</ul> }.into_any()
        },
    );
    let add = move || admin_button("Add a channel", move || editor.set(Some(Editing::New)));
    let close = Callback::new(move |()| editor.set(None));
    let dialog = move |editing| match editing {
        Editing::New => channel_dialog::add(id.get_value(), close),
        Editing::Change(channel) => channel_dialog::edit(channel, close),
        Editing::Remove(channel) => delete(channel, close),
    };
    view! {
        <Card title="Channels" tools=add>{list}</Card>
        {move || logged.get().map(|channel| view! { <Log channel /> })}
        {move || editor.get().map(dialog)}
    }
}

fn row(channel: Channel, editor: Editor<Channel>, logged: RwSignal<Option<Channel>>) -> impl IntoView {
    let store = Store::get();
    let kept = StoredValue::new(channel.clone());
    let enabled = channel.enabled;
    let test = move || {
        let request = TestChannel::build(ById { id: kept.get_value().id });
        logged.set(Some(kept.get_value()));
        mutate_then(store, request, move |answer| match answer.test_channel.error {
            None => store.show_notice("The test was delivered.".to_owned(), false),
            Some(cause) => store.show_notice(format!("The test failed: {cause}"), true),
        });
    };
    let state = if enabled { "off" } else { "on" };
    let switch = move || {
        mutate(
            store,
            SwitchChannel::build(Switch { id: kept.get_value().id, enabled: !enabled }),
            format!("Switched {state}."),
        )
    };
    let takes = match channel.channel_type {
        ChannelType::Executor => "Commands, for agents with no executor of their own".to_owned(),
        ChannelType::Ping => format!("Every {}", span(channel.ping_seconds.into())),
        _ => {
            let kinds: Vec<_> = channel.kinds.iter().map(|kind| enum_name(kind).to_lowercase()).collect();
            format!("{} and up: {}", enum_name(&channel.min_severity), kinds.join(", "))
        }
    };
    view! {
        <li>
            <div>
                <div class="title"><span class="name">{channel.name}</span><span class="chip">{label(channel.channel_type)}</span>{(!enabled).then(|| badge(&"off"))}</div>
                <small>{takes} {channel.origin.map(|origin| format!(" · {origin}"))}</small>
            </div>
            <div class="actions">
                <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press=test>"Test"</Button>
                <Button variant=ButtonVariant::Quiet on_press=move || logged.set(Some(kept.get_value()))>"Log"</Button>
                <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Admin) on_press=switch>{format!("Switch {state}")}</Button>
                {row_actions(editor, &kept.get_value(), "Delete")}
            </div>
        </li>
    }
}

#[component]
fn Log(channel: Channel) -> impl IntoView {
    let query = Query::new(move || Deliveries::build(ById { id: channel.id.clone() })).polled();
    let row = |delivery: Delivery| {
        view! {
            <tr>
                <td><span class="name">{delivery.summary}</span><small>{delivery.error}</small></td>
                <td>{badge(&delivery.status)}</td>
                <td class="number">{pluralize(delivery.attempts, "attempt")}</td>
                <td class="number muted">{ago(&delivery.created_at)}</td>
            </tr>
        }
    };
    let list = when_loaded(query, move |Deliveries { deliveries }| {
        if deliveries.nodes.is_empty() {
            return view! { <Empty title="Nothing has been sent">"Press Test to try it."</Empty> }.into_any();
        }
        view! { <Table headings=&["Message", "Status", "Tried#", "When#"]>{deliveries.nodes.into_iter().map(row).collect_view()}</Table> }.into_any()
    });
    view! { <Card title="Delivery log" tools=move || view! { <span class="muted">{channel.name.clone()}</span> }>{list}</Card> }
}

fn delete(Channel { id, name, .. }: Channel, close: Callback<()>) -> AnyView {
    let remove = move |store| api::run(store, DeleteChannel::build(ById { id: id.clone() }));
    confirm_removal(format!("Delete {name}?"), "What is waiting to be sent to it is dropped.", close, remove)
}
