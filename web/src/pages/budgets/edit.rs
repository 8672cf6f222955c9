//! The dialogs that create, change and remove a budget.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use crate::{
    api::{
        self, ApiError,
        budgets::{Budget, BudgetMeasure, BudgetPeriod, BudgetTarget, DeleteBudget, NewBudget, SetBudget},
        fleet::{AgentsNamed, Search},
        types::{ById, EditVersion},
    },
    query::{Query, Submission},
    store::Store,
    ui::{
        Dialog, Field, NumberInput, SupervisorSelect, TeamSelect, editing::confirm_removal, parse_number,
        selected_id,
    },
};

#[component]
pub fn Create(close: Callback<()>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let [kind, measure, period, supervisor, team, agent, limit] =
        ["subtree", "money", "day", "", "", "", ""].map(|initial| RwSignal::new(initial.to_owned()));
    let search = Query::without_live_updates(move || AgentsNamed::build(Search { search: agent.get() }));
    let found = move || search.data.get().map(|data| data.agents.nodes).unwrap_or_default();
    let send = move || {
        let named =
            || untrack(found).into_iter().find(|each| each.name == agent.get_untracked()).map(|each| each.id);
        let (target_type, target_id) = match kind.get_untracked().as_str() {
            "agent" => (BudgetTarget::Agent, named()),
            "team" => (BudgetTarget::Team, selected_id(team)),
            _ => (BudgetTarget::Supervisor, selected_id(supervisor)),
        };
        let Some(target_id) = target_id else {
            return submission.error.set(Some(ApiError::invalid("agent", "must be the name of an agent")));
        };
        let measure = match measure.get_untracked().as_str() {
            "tokens" => BudgetMeasure::Tokens,
            "calls" => BudgetMeasure::Calls,
            _ => BudgetMeasure::Money,
        };
        let period = match period.get_untracked().as_str() {
            "hour" => BudgetPeriod::Hour,
            "month" => BudgetPeriod::Month,
            _ => BudgetPeriod::Day,
        };
        let budget = NewBudget {
            target_type,
            target_id,
            measure,
            period,
            limit: parse_number(limit),
            based_on: Some(EditVersion::of(None)),
        };
        submission.send(store, api::run(store, SetBudget::build(budget)), move |_| close.run(()));
    };
    let target = move || {
        match kind.get().as_str() {
        "agent" => view! {
            <Field label="Agent"><input bind:value=agent list="agent-names" required /></Field>
            <datalist id="agent-names">{move || found().into_iter().map(|each| view! { <option value=each.name></option> }).collect_view()}</datalist>
        }
        .into_any(),
        "team" => view! { <Field label="Team"><TeamSelect value=team none="Choose one" required=true /></Field> }.into_any(),
        _ => view! { <Field label="Supervisor"><SupervisorSelect value=supervisor none="Choose one" required=true /></Field> }.into_any(),
    }
    };
    view! {
        <Dialog title="New budget".to_owned() confirm="Set".to_owned() submission on_submit=send on_close=close>
            <Field label="Set on">
                <select bind:value=kind>
                    <option value="subtree">"A supervisor’s subtree"</option>
                    <option value="team">"A team"</option>
                    <option value="agent">"An agent"</option>
                </select>
            </Field>
            {target}
            <Field label="Limit" hint="It counts from now. Periods follow the calendar in UTC.">
                <NumberInput value=limit />
            </Field>
            <Field label="Of">
                <select bind:value=measure>
                    <option value="money">"Money"</option>
                    <option value="tokens">"Tokens"</option>
                    <option value="calls">"Calls"</option>
                </select>
            </Field>
            <Field label="Per">
                <select bind:value=period>
                    <option value="hour">"Hour"</option>
                    <option value="day">"Day"</option>
                    <option value="month">"Month"</option>
                </select>
            </Field>
        </Dialog>
    }
}

#[component]
pub fn Change(budget: Budget, close: Callback<()>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let limit = RwSignal::new(budget.limit.to_string());
    let Budget { target_type, target_id, target_name, measure, period, edit_version, .. } = budget;
    let send = move || {
        let budget = NewBudget {
            target_type,
            target_id: target_id.clone(),
            based_on: Some(edit_version.clone()),
            measure,
            period,
            limit: parse_number(limit),
        };
        submission.send(store, api::run(store, SetBudget::build(budget)), move |_| close.run(()));
    };
    view! {
        <Dialog title=format!("Change the budget of {}", target_name.unwrap_or_default()) confirm="Set".to_owned() submission on_submit=send on_close=close>
            <Field label="Limit" hint="What has been spent in this period stands.">
                <NumberInput value=limit />
            </Field>
        </Dialog>
    }
}

pub fn remove(Budget { id, target_name, .. }: Budget, close: Callback<()>) -> AnyView {
    confirm_removal(
        format!("Remove the budget of {}", target_name.unwrap_or_default()),
        "Its count of what has been spent goes with it.",
        close,
        move |store| api::run(store, DeleteBudget::build(ById { id: id.clone() })),
    )
}
