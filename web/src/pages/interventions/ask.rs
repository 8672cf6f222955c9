//! The buttons and dialog for requesting an intervention by hand.

use cynic::MutationBuilder;
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde_json::json;

use crate::{
    api::{
        self,
        interventions::{Intervene, Request},
        types::{
            InterventionStatus,
            InterventionType::{self, *},
            Role,
        },
    },
    format::intervention_verb,
    paths::intervention_path,
    query::Submission,
    store::Store,
    ui::{Button, ButtonVariant, Dialog, Field, NumberInput, parse_number},
};

/// A button for each intervention type in `offered`. A type paired with a reason is disabled and shows that reason.
#[component]
pub fn InterventionButtons(
    /// The id or name by which the API identifies the target.
    target: String,
    #[prop(into)] name: Signal<String>,
    #[prop(into)] offered: Signal<Vec<(InterventionType, Option<&'static str>)>>,
    /// The priority that a task has now.
    #[prop(optional, into)]
    priority: Signal<i32>,
) -> impl IntoView {
    let store = Store::get();
    let asking = RwSignal::new(None);
    let button = move |(kind, pointless): (InterventionType, Option<&str>)| {
        let disabled_reason = store.missing_role(Role::Operator).or(pointless.map(str::to_owned));
        view! { <Button disabled_reason on_press=move || asking.set(Some(kind))>{intervention_verb(kind)}</Button> }
    };
    view! {
        {move || offered.get().into_iter().map(button).collect_view()}
        {move || asking.get().map(|kind| view! { <Confirm target=target.clone() name=name.get_untracked() kind priority=priority.get_untracked() asking /> })}
    }
}

#[component]
fn Confirm(
    target: String,
    name: String,
    kind: InterventionType,
    priority: i32,
    asking: RwSignal<Option<InterventionType>>,
) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let navigate = use_navigate();
    let [reason, mode, stagger, plan, agent, priority] =
        ["", "staggered", "5", "", "", &priority.to_string()]
            .map(|initial| RwSignal::new(initial.to_owned()));
    let is_paced = matches!(kind, TeamRestart | TeamTerminate);
    let destructive = is_paced || matches!(kind, AgentRestart | AgentTerminate | TaskCancel);
    let (confirm, variant) = if destructive {
        ("Ask for approval".to_owned(), ButtonVariant::Danger)
    } else {
        (intervention_verb(kind), ButtonVariant::Primary)
    };
    let send = move || {
        let given =
            |text: RwSignal<String>| Some(text.get_untracked()).filter(|text| !text.trim().is_empty());
        let number = |text| parse_number(text) as i64;
        let mut details = match kind {
            _ if is_paced => {
                let seconds = (mode.get_untracked() == "staggered").then(|| number(stagger));
                json!({"restart_mode": mode.get_untracked(), "stagger_seconds": seconds, "rollback_plan": given(plan)})
            }
            TaskReassign => json!({"agent": given(agent)}),
            TaskReprioritize => json!({"priority": number(priority)}),
            _ => json!({}),
        };
        details.as_object_mut().into_iter().for_each(|details| details.retain(|_, value| !value.is_null()));
        let request = Intervene::build(Request {
            kind,
            target: target.clone(),
            reason: reason.get_untracked(),
            details: Some(details),
        });
        let navigate = navigate.clone();
        submission.send(store, api::run(store, request), move |answer| {
            let asked = answer.create_intervention;
            let state = match asked.status {
                InterventionStatus::Pending => "is waiting for an admin’s approval",
                InterventionStatus::Completed => "is done",
                InterventionStatus::Failed => "has failed",
                _ => "is under way",
            };
            store.show_notice(
                format!("{} {state}.", intervention_verb(kind)),
                asked.status == InterventionStatus::Failed,
            );
            asking.set(None);
            if is_paced {
                navigate(&intervention_path(&asked.id), Default::default());
            }
        });
    };
    view! {
        <Dialog title=format!("{} {name}", intervention_verb(kind)) confirm variant submission on_submit=send on_close=move || asking.set(None)>
            <p class="muted">{consequence(kind)}</p>
            <Field label=if kind == AgentSteer { "Message" } else { "Reason" } name="reason">
                <input bind:value=reason required autofocus />
            </Field>
            {is_paced.then(|| view! {
                <Field label="Pace">
                    <select bind:value=mode>
                        <option value="staggered">"One member at a time"</option>
                        <option value="all_at_once">"All at once"</option>
                    </select>
                </Field>
                <Show when=move || mode.get() == "staggered">
                    <Field label="Seconds between members" name="stagger_seconds"><NumberInput value=stagger max="3600" step="1" /></Field>
                </Show>
                <Field label="Rollback plan" hint="Optional. The approver is shown it."><input bind:value=plan /></Field>
            })}
            {(kind == TaskReassign).then(|| view! { <Field label="Agent" hint="Leave it empty for any other that can do it."><input bind:value=agent /></Field> })}
            {(kind == TaskReprioritize).then(|| view! { <Field label="Priority" hint="From 0 to 100; the usual is 50."><NumberInput value=priority max="100" step="1" /></Field> })}
        </Dialog>
    }
}

fn consequence(kind: InterventionType) -> &'static str {
    match kind {
        AgentPause | TeamPause => "Its processes are suspended until it is resumed.",
        AgentQuarantine | TeamQuarantine => {
            "Its processes are suspended until someone with at least your scope releases it."
        }
        AgentResume | AgentRelease | TeamResume | TeamRelease => {
            "Its processes carry on from where they stopped, unless another hold remains."
        }
        AgentRestart | TeamRestart => {
            "Once an admin approves, its processes are ended and started again. Work in progress is lost."
        }
        AgentTerminate | TeamTerminate => {
            "Once an admin approves, its calls are denied and its processes are ended. Work in progress is lost."
        }
        AgentSteer => "The message goes to the agent’s executor. A program under wrap cannot take one.",
        TaskReassign => "It goes back in the queue, and its holder’s result is refused.",
        TaskCancel => "Once an admin approves, it ends, and the tasks that depend on it fail.",
        TaskReprioritize => "Each point of priority is worth a minute of waiting.",
        CapacityReallocate | PolicyDisable | PolicyEnable | PolicyRollback => "It can be reverted.",
    }
}
