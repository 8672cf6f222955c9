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
    format::{several, word},
    query::{Query, act, act_then},
    store::Store,
    ui::{
        Button, Card, Empty, Look, Table, ago, badge,
        editing::{Editing, Editor, confirm_removal, for_admins, row_actions},
        loaded,
    },
};

#[component]
pub fn Channels(supervisor_id: Id) -> impl IntoView {
    let id = StoredValue::new(supervisor_id);
    let (editor, logged) = (Editor::default(), RwSignal::new(None));
    let list = loaded(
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
    let add = move || for_admins("Add a channel", move || editor.set(Some(Editing::New)));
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
    let (store, kept, enabled) = (Store::get(), StoredValue::new(channel.clone()), channel.enabled);
    let test = move || {
        let request = TestChannel::build(ById { id: kept.get_value().id });
        logged.set(Some(kept.get_value()));
        act_then(store, request, move |answer| match answer.test_channel.error {
            None => store.tell("The test was delivered.".to_owned(), false),
            Some(cause) => store.tell(format!("The test failed: {cause}"), true),
        });
    };
    let state = if enabled { "off" } else { "on" };
    let switch = move || {
        act(
            store,
            SwitchChannel::build(Switch { id: kept.get_value().id, enabled: !enabled }),
            format!("Switched {state}."),
        )
    };
    let takes = match channel.channel_type {
        ChannelType::Executor => "Commands, for agents with no executor of their own".to_owned(),
        ChannelType::Ping => format!("Every {}s", channel.ping_seconds),
        _ => {
            let kinds: Vec<_> = channel.kinds.iter().map(|kind| word(kind).to_lowercase()).collect();
            format!("{} and up: {}", word(&channel.min_severity), kinds.join(", "))
        }
    };
    view! {
        <li>
            <div>
                <div class="title"><span class="name">{channel.name}</span><span class="chip">{label(channel.channel_type)}</span>{(!enabled).then(|| badge(&"off"))}</div>
                <small>{takes} {channel.origin.map(|origin| format!(" · {origin}"))}</small>
            </div>
            <div class="actions">
                <Button look=Look::Quiet unavailable=store.lacks(Role::Operator) on_press=test>"Test"</Button>
                <Button look=Look::Quiet on_press=move || logged.set(Some(kept.get_value()))>"Log"</Button>
                <Button look=Look::Quiet unavailable=store.lacks(Role::Admin) on_press=switch>{format!("Switch {state}")}</Button>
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
                <td class="number">{several(delivery.attempts, "attempt")}</td>
                <td class="number muted">{ago(&delivery.created_at)}</td>
            </tr>
        }
    };
    let list = loaded(query, move |Deliveries { deliveries }| {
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
