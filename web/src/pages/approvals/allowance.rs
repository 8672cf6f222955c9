//! Allowing later calls like an approved one: the dialog that grants it, and the allowances that are in force.

use std::{collections::BTreeMap, time::Duration};

use cynic::{MutationBuilder, QueryBuilder};
use futures_util::FutureExt;
use leptos::prelude::*;
use serde_json::Value;

use super::decide::{arguments_shown, version_shown};
use crate::{
    api::{
        self, ApiError,
        allowances::{
            Allowance, AllowanceTermsInput, Allowing, ApproveAndAllow, Draft, EndAllowance, Grant, InForce,
            Preview,
        },
        approvals::Approval,
        types::{ById, Id, Role},
    },
    format::{pluralize, shortened, value_text},
    paths::approval_path,
    query::{Query, Submission, mutate},
    store::Store,
    ui::{Button, ButtonVariant, Callout, Card, Dialog, Field, NumberInput, time_left, when_answered},
};

const DURATIONS: [(&str, &str); 4] =
    [("900", "15 minutes"), ("3600", "1 hour"), ("14400", "4 hours"), ("86400", "1 day")];

/// Approves the call as it was when the dialog opened, and allows others like it.
pub fn dialog(approval: Approval, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let id = StoredValue::new(approval.id.clone());
    let based_on = version_shown(&approval);
    let [seconds, max_calls, comment] = ["3600", "10", ""].map(|initial| RwSignal::new(initial.to_owned()));
    let comparisons = RwSignal::new(BTreeMap::<String, String>::new());
    let terms = Memo::new(move |_| {
        let compared = |how: &str| {
            Vec::from_iter(
                comparisons.get().into_iter().filter(|(_, chosen)| chosen == how).map(|(name, _)| name),
            )
        };
        let number = |typed: RwSignal<String>| typed.read().parse().unwrap_or_default();
        AllowanceTermsInput {
            any_value: compared("any"),
            at_most: compared("at_most"),
            seconds: number(seconds),
            max_calls: number(max_calls),
        }
    });
    let preview = Query::from_fetcher(move |store| {
        let terms = terms.get();
        let request = api::run(store, Preview::build(Draft { id: id.get_value(), terms: terms.clone() }));
        request.map(|answer| Ok((terms, answer?.approval.allowance_preview))).boxed_local()
    });
    let send = move || {
        // Nobody may grant terms whose sentence they have not been shown.
        let Some((terms, _)) =
            preview.data.get_untracked().filter(|(shown, _)| *shown == terms.get_untracked())
        else {
            return submission
                .error
                .set(Some(ApiError::new("wait until it says what this covers, and press again")));
        };
        let grant =
            Grant { id: id.get_value(), comment: comment.get_untracked(), based_on: based_on.clone(), terms };
        submission.send(store, api::run(store, ApproveAndAllow::build(grant)), move |_| close.run(()));
    };
    let argument = move |(name, value): (String, Value)| {
        let (key, shown) = (name.clone(), shortened(&value_text(&value), 30));
        view! {
            <label class="field">
                <span>{name}</span>
                <select on:change:target=move |change| drop(comparisons.write().insert(key.clone(), change.target().value()))>
                    <option value="">{format!("Exactly {shown}")}</option>
                    {value.is_number().then(|| view! { <option value="at_most">{format!("From 0 to {shown}")}</option> })}
                    <option value="any">"Any value"</option>
                </select>
            </label>
        }
    };
    let arguments = arguments_shown(&approval).and_then(|args| args.as_object().cloned()).unwrap_or_default();
    let sentence = when_answered(preview, |(_, sentence)| {
        view! { <Callout tone="info">{sentence}</Callout> }.into_any()
    });
    view! {
        <Dialog title="Allow calls like this for this conversation".to_owned() confirm="Approve and allow".to_owned() submission on_submit=send on_close=close>
            <div class="settings">{arguments.into_iter().map(argument).collect_view()}</div>
            <div class="settings">
                <Field label="For" name="seconds">
                    <select bind:value=seconds>{DURATIONS.map(|(value, label)| view! { <option value=value selected=value == "3600">{label}</option> })}</select>
                </Field>
                <Field label="Most calls" name="max_calls"><NumberInput value=max_calls min="1" max="1000" step="1" /></Field>
            </div>
            <Field label="Comment"><input bind:value=comment /></Field>
            {sentence}
        </Dialog>
    }
    .into_any()
}

/// What an allowance covers and how far it is used, with the button that ends it.
pub fn summary(id: Id, allowance: Allowance, given_by: Option<String>) -> AnyView {
    let store = Store::get();
    let Allowance { description, expires_at, uses, ended_by, is_in_force } = allowance;
    let state = match ended_by {
        Some(who) => format!("Ended by {who}").into_any(),
        None if is_in_force => time_left(&expires_at),
        None => "It has run out".into_any(),
    };
    let origin =
        given_by.map(|who| view! { " · " <a href=approval_path(&id)>{format!("Given by {who}")}</a> });
    let end = move || {
        mutate(store, EndAllowance::build(ById { id: id.clone() }), "Such calls are held again.".to_owned())
    };
    view! {
        <li>
            <div>{description}<small>{state} {format!(" · {} let through", pluralize(uses, "call"))} {origin}</small></div>
            {is_in_force.then(|| view! { <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press=end>"End the allowance"</Button> })}
        </li>
    }
    .into_any()
}

/// The allowances in force, other than those of the approvals whose cards are on screen.
#[component]
pub fn AllowancesInForce(cards: Memo<Vec<Approval>>) -> impl IntoView {
    // Polled, because the change feed does not report an allowance running out.
    let query = Query::new(|| InForce::build(())).polled_every(Duration::from_secs(30));
    move || {
        let others = query
            .data
            .get()?
            .approvals
            .nodes
            .into_iter()
            .filter(|each| cards.read().iter().all(|card| card.id != each.id));
        let rows =
            Vec::from_iter(others.filter_map(|Allowing { id, decided_by, allowance }| {
                Some(summary(id, allowance?, decided_by))
            }));
        (!rows.is_empty())
            .then(|| view! { <Card title="Allowances in force"><ul class="rows groups">{rows}</ul></Card> })
    }
}
