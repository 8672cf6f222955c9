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
    format::parse_enum,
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
    let [kind, measure, period, supervisor, team, agent, limit, warning] =
        ["subtree", "money", "day", "", "", "", "", "80"].map(|initial| RwSignal::new(initial.to_owned()));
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
            "total" => BudgetPeriod::Total,
            _ => BudgetPeriod::Day,
        };
        let budget = NewBudget {
            target_type,
            target_id,
            measure,
            period,
            limit: parse_number(limit),
            each: parse_enum(kind.get_untracked().strip_prefix("each_").map(str::to_owned)),
            warn_at_percent: parse_number(warning) as i32,
            based_on: Some(EditVersion::of(None)),
        };
        submission.send(store, api::run(store, SetBudget::build(budget)), move |_| close.run(()));
    };
    let is_for_conversations = Memo::new(move |_| kind.get() == "each_conversation");
    Effect::watch(
        move || is_for_conversations.get(),
        move |is_now, _, _| period.set(if *is_now { "total" } else { "day" }.to_owned()),
        false,
    );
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
            <Field label="Set on" name="each" hint="A cap on each agent or conversation also covers those that come later.">
                <select bind:value=kind>
                    <option value="subtree">"All under a supervisor, together"</option>
                    <option value="each_agent">"Each agent under a supervisor"</option>
                    <option value="each_conversation">"Each conversation under a supervisor"</option>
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
            <Field label="Per" name="period">
                <select bind:value=period>
                    <option value="hour">"Hour"</option>
                    <option value="day">"Day"</option>
                    <option value="month">"Month"</option>
                    <option value="total" disabled=move || !is_for_conversations.get()>"A conversation’s whole life"</option>
                </select>
            </Field>
            {warning_field(warning)}
        </Dialog>
    }
}

fn warning_field(percent: RwSignal<String>) -> AnyView {
    view! { <Field label="Warn at, in percent" name="warn_at_percent" hint="An alert is raised once this much is spent."><NumberInput value=percent min="1" max="99" step="1" /></Field> }.into_any()
}

#[component]
pub fn Change(budget: Budget, close: Callback<()>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let limit = RwSignal::new(budget.limit.to_string());
    let warning = RwSignal::new(budget.warn_at_percent.to_string());
    let Budget { each, target_type, target_id, target_name, measure, period, edit_version, .. } = budget;
    let send = move || {
        let budget = NewBudget {
            target_type,
            target_id: target_id.clone(),
            based_on: Some(edit_version.clone()),
            measure,
            period,
            limit: parse_number(limit),
            each,
            warn_at_percent: parse_number(warning) as i32,
        };
        submission.send(store, api::run(store, SetBudget::build(budget)), move |_| close.run(()));
    };
    view! {
            <Dialog title=format!("Change the budget of {}", target_name.unwrap_or_default()) confirm="Set".to_owned() submission on_submit=send on_close=close>
                <Field label="Limit" hint="What has been spent in this period stands.">
                    <NumberInput value=limit />
                </Field>
                {warning_field(warning)}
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
