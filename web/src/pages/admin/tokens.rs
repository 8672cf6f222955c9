//! Lists, creates, rotates, revokes and takes over API tokens.

use std::time::Duration;

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::Value;

use super::{NewSecret, rotation, scope_link_renderer, secret_callout};
use crate::{
    api::{
        self,
        access::{
            self, CreateToken, CreateTokenInput, NewToken, OlderSecret, RevokeToken, TakeOverToken, Token,
        },
        types::{ById, DateTime, Id, Paging, Role},
    },
    format::{enum_name, title},
    query::{Query, mutate},
    store::Store,
    ui::{
        Card,
        Control::*,
        Empty, Pager, Setting, SettingsForm, Table, ago, badge,
        editing::{admin_button, confirm_removal, form_dialog},
        time_left, url_parameter, when_loaded,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("name", "Name", Required, "What the audit log calls it."),
    Setting("role", "Role", Choice(&["AGENT", "VIEWER", "AUDITOR", "OPERATOR", "ADMIN"]), ""),
    Setting("agent", "Agent", Line, "For the role Agent: the one that it acts for."),
    Setting("fleet", "A whole fleet", Flag, "For the role Agent: it acts for every agent that it registers."),
    Setting("supervisorId", "Limited to", Supervisor("Everything that you can reach"), ""),
    Setting("canApprove", "May decide approvals", Flag, "Never give such a token to an agent or a model."),
    Setting("expiresAt", "Expires", Time, "Blank is never."),
];

fn takeover_row(Token { id, name, owner, .. }: Token) -> AnyView {
    let store = Store::get();
    let done = format!("{name} is now yours.");
    let take = move || mutate(store, TakeOverToken::build(ById { id: id.clone() }), done.clone());
    let why = format!(
        "It still works, though {} is no longer an admin. Take it over, or revoke it.",
        owner.unwrap_or_default()
    );
    view! { <li><div><span class="name">{name}</span><small class="warn">{why}</small></div>{admin_button("Take over", take)}</li> }.into_any()
}

fn last_use(at: Option<&DateTime>) -> AnyView {
    at.map_or_else(|| "never".into_any(), ago)
}

fn older_secret(OlderSecret { expires_at, last_used_at }: OlderSecret) -> AnyView {
    view! { <small class="warn">"An older secret still works: " {time_left(&expires_at)} ", last used " {last_use(last_used_at.as_ref())}</small> }.into_any()
}

#[component]
pub fn Tokens() -> impl IntoView {
    let (after, scope, new_secret): (_, _, NewSecret) =
        (url_parameter("after"), scope_link_renderer(), RwSignal::new(None));
    let is_adding = RwSignal::new(false);
    let revoking = RwSignal::new(None::<Token>);
    let [rotating, passing] = [(); 2].map(|()| RwSignal::new(None::<Token>));
    let now = Store::get().now;
    // Polled, because the change feed does not report a token's use.
    let query = Query::new(move || access::Tokens::build(Paging { after: after.get() }))
        .polled_every(Duration::from_secs(15));
    let other_fleet_tokens = move |id: &Id| {
        let listed = query.data.get_untracked().into_iter().flat_map(|data| data.tokens.nodes);
        Vec::from_iter(listed.filter(|other| other.fleet && other.revoked_at.is_none() && other.id != *id))
    };
    let row = move |token: Token| {
        let kept = StoredValue::new(token.clone());
        let button = |label, dialog: RwSignal<Option<Token>>| {
            (admin_button(label, move || dialog.set(Some(kept.get_value()))), " ")
        };
        let pass = (token.fleet && !other_fleet_tokens(&token.id).is_empty())
            .then(|| button("Pass agents", passing));
        let is_expired = token.expires_at.as_ref().is_some_and(|end| end.millis() <= now.get_untracked());
        let ending = token.revoked_at.as_ref().map(|_| "revoked").or(is_expired.then_some("expired"));
        let powers =
            token.agent.map(|agent| format!("For {agent}")).or(token.fleet.then(|| "For a fleet".to_owned()));
        view! {
            <tr>
                <td><span class="name">{token.name}</span> " " {ending.as_ref().map(badge)} {ending.is_none().then(|| token.older_secrets.into_iter().map(older_secret).collect_view())}</td>
                <td>{title(&enum_name(&token.role))}<small>{powers.or(token.can_approve.then(|| "May approve".to_owned()))}</small></td>
                <td>{(token.role != Role::Agent || token.supervisor_id.is_some()).then(|| scope(token.supervisor_id))}</td>
                <td class="number muted">{ago(&token.created_at)}<small>{token.owner.unwrap_or(token.created_by)}</small></td>
                <td class="number muted">{last_use(token.last_used_at.as_ref())} {token.rotated_at.map(|at| view! { <small>"Rotated " {ago(&at)}</small> })}</td>
                <td class="number muted">{ending.is_none().then(|| token.expires_at.as_ref().map_or_else(|| "never".into_any(), time_left))}</td>
                <td class="number">{pass} {ending.is_none().then(|| (button("Rotate", rotating), button("Revoke", revoking)))}</td>
            </tr>
        }
    };
    let list = when_loaded(query, move |access::Tokens { tokens, to_hand_over }| {
        if tokens.nodes.is_empty() {
            return view! { <Empty title="No tokens yet">"Agents and programs need one. " <a href="/connect">"Connect an agent"</a> " makes one too."</Empty> }.into_any();
        }
        view! {
            {(!to_hand_over.nodes.is_empty()).then(|| view! { <ul class="rows" aria-label="Tokens to hand over">{to_hand_over.nodes.into_iter().map(takeover_row).collect_view()}</ul> })}
            <Table headings=&["Token", "Role", "Reaches", "Made#", "Last used#", "Expires#", "Actions#"]>{tokens.nodes.into_iter().map(row).collect_view()}</Table>
            <Pager page=tokens.page_info />
        }
        .into_any()
    });
    let stop_adding = Callback::new(move |()| is_adding.set(false));
    let stop_revoking = Callback::new(move |()| revoking.set(None));
    let add = move || {
        let save = |store, form: SettingsForm| {
            let input = CreateTokenInput {
                role: form.choice("role").unwrap_or(Role::Agent),
                name: form.line("name"),
                supervisor_id: form.id("supervisorId"),
                can_approve: form.flag("canApprove"),
                agent: form.given("agent"),
                fleet: form.flag("fleet"),
                expires_at: form.time("expiresAt"),
            };
            api::run(store, CreateToken::build(NewToken { input }))
        };
        let show = move |made: CreateToken| {
            new_secret.set(Some(("Here is the token.".to_owned(), made.create_token.token)))
        };
        form_dialog(("Make a token".to_owned(), "Make"), (SETTINGS, Value::Null), stop_adding, save, show)
    };
    let revoke = move |Token { id, name, .. }| {
        let consequence = "Whatever uses it is refused from its next request. This cannot be undone.";
        confirm_removal(format!("Revoke {name}?"), consequence, stop_revoking, move |store| {
            api::run(store, RevokeToken::build(ById { id: id.clone() }))
        })
    };
    view! {
        {secret_callout(new_secret)}
        <Card title="Tokens" tools=move || admin_button("New token", move || is_adding.set(true))>{list}</Card>
        {move || is_adding.get().then(add)}
        {move || revoking.get().map(revoke)}
        {move || rotating.get().map(|token| rotation::rotate(token, new_secret, Callback::new(move |()| rotating.set(None))))}
        {move || passing.get().map(|token| {
            let others = other_fleet_tokens(&token.id);
            rotation::pass_agents(token, others, Callback::new(move |()| passing.set(None)))
        })}
    }
}
