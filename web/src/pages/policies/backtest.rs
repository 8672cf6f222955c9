//! Runs a backtest of the policy in the editor, and shows its progress and report.

use cynic::SubscriptionBuilder;
use futures_util::{
    StreamExt,
    future::{AbortHandle, Abortable},
};
use js_sys::Date;
use leptos::{prelude::*, task::spawn_local};

use crate::{
    api::{
        ApiError,
        backtests::{BacktestUpdate, RunBacktest, Trial},
        types::{DateTime, Role},
    },
    format::percent,
    live,
    query::Submission,
    store::Store,
    ui::{Button, Callout, DAY_MS, Empty, Field, FormError, SupervisorSelect, report, selected_id},
};

/// Backtests the text in the editor, on request and whenever `start` fires.
#[component]
pub fn Backtest(text: Memo<String>, start: Trigger, latest_version: Signal<i32>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let [days, supervisor] = [(); 2].map(|()| RwSignal::new(String::new()));
    let update = RwSignal::new(None::<BacktestUpdate>);
    let tested = RwSignal::new(String::new());
    let running = StoredValue::new(None::<AbortHandle>);
    let cancel = move || {
        running.try_update_value(Option::take).flatten().iter().for_each(AbortHandle::abort);
        submission.busy.try_set(false);
    };
    on_cleanup(cancel);
    let run = move || {
        cancel();
        let since = |days: f64| {
            DateTime(Date::new(&(store.now.get_untracked() - days * DAY_MS).into()).to_iso_string().into())
        };
        let from = days.get_untracked().parse().ok().map(since);
        let trial = Trial { source: text.get_untracked(), supervisor_id: selected_id(supervisor), from };
        let (handle, registration) = AbortHandle::new_pair();
        running.set_value(Some(handle));
        tested.set(trial.source.clone());
        update.set(None);
        submission.error.set(None);
        submission.busy.set(true);
        spawn_local(async move {
            if let Ok(outcome) = Abortable::new(stream_backtest(trial, update), registration).await {
                submission.error.try_set(outcome.err());
                submission.busy.try_set(false);
            }
        });
    };
    Effect::watch(move || start.track(), move |(), _, _| run(), false);

    // A report is about one range, one set of agents and one version in force, so it goes when any of them changes.
    let forget = move || {
        cancel();
        update.set(None);
        submission.error.set(None);
    };
    let subject = Memo::new(move |_| (days.get(), supervisor.get(), latest_version.get()));
    Effect::watch(move || subject.get(), move |_, _, _| forget(), false);

    let caveat = move || {
        let partial = update.read().as_ref().filter(|update| !update.done).map(|update| update.progress);
        let words = match partial {
            _ if submission.busy.get() || update.read().is_none() => return None,
            Some(share) => format!("It stopped at {}, so these figures are partial.", percent(share)),
            None if *tested.read() != *text.read() => "The document has changed since this ran.".to_owned(),
            None => return None,
        };
        Some(view! { <Callout tone="info">{words}</Callout> })
    };
    let button = move || {
        if submission.busy.get() {
            let progress = move || update.read().as_ref().map_or(0.0, |update| update.progress);
            view! { <progress max="1" value=progress aria-label="Progress"></progress><Button on_press=cancel>"Cancel"</Button> }.into_any()
        } else {
            view! { <Button disabled_reason=store.missing_role(Role::Operator) on_press=run>"Run the backtest"</Button> }
                .into_any()
        }
    };
    view! {
        <div class="controls">
            <Field label="Events">
                <select bind:value=days>
                    <option value="">"All that are stored"</option>
                    <option value="7">"The last week"</option>
                    <option value="1">"The last day"</option>
                </select>
            </Field>
            <Field label="Agents"><SupervisorSelect value=supervisor none="All" /></Field>
            {button}
        </div>
        <div class="remarks"><FormError submission />{caveat}</div>
        {move || match update.get() {
            Some(update) => report(update.report),
            None => view! { <Empty title="See what it would have done">"A backtest replays stored events through the document above. It changes nothing."</Empty> }.into_any(),
        }}
    }
}

async fn stream_backtest(trial: Trial, latest: RwSignal<Option<BacktestUpdate>>) -> Result<(), ApiError> {
    let client = live::connect().await.ok_or_else(ApiError::unreachable)?;
    let mut updates =
        client.subscribe(RunBacktest::build(trial)).await.map_err(|_| ApiError::unreachable())?;
    while let Some(Ok(response)) = updates.next().await {
        if let Some(error) = response.errors.into_iter().flatten().next() {
            return Err(ApiError::new(error.message));
        }
        let update = response.data.ok_or_else(ApiError::unreachable)?.backtest;
        let done = update.done;
        latest.try_set(Some(update));
        if done {
            return Ok(());
        }
    }
    Err(ApiError::unreachable())
}
