use cynic::MutationBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        self,
        interventions::{Intervene, Request},
        types::{
            AgentStatus, InterventionStatus,
            InterventionType::{
                self, AgentPause, AgentQuarantine, AgentRelease, AgentRestart, AgentResume, AgentSteer,
                AgentTerminate,
            },
            Role,
        },
    },
    format::verb,
    query::Submission,
    store::Store,
    ui::{Button, Dialog, Field, Look},
};

#[component]
pub fn Actions(name: String, status: Memo<Option<AgentStatus>>) -> impl IntoView {
    let store = Store::get();
    let asking = RwSignal::new(None);
    let buttons = move |status| {
        let pause = if status == AgentStatus::Paused { AgentResume } else { AgentPause };
        let quarantine = if status == AgentStatus::Quarantined { AgentRelease } else { AgentQuarantine };
        let button = |kind| {
            let pointless = (status == AgentStatus::Terminated && kind != AgentRestart)
                .then(|| "It is terminated.".to_owned());
            view! { <Button unavailable=store.lacks(Role::Operator).or(pointless) on_press=move || asking.set(Some(kind))>{verb(kind)}</Button> }
        };
        [AgentSteer, pause, quarantine, AgentRestart, AgentTerminate].map(button)
    };
    view! {
        {move || status.get().map(buttons)}
        {move || asking.get().map(|kind| view! { <Confirm name=name.clone() kind asking /> })}
    }
}

#[component]
fn Confirm(
    name: String,
    kind: InterventionType,
    asking: RwSignal<Option<InterventionType>>,
) -> impl IntoView {
    let (store, submission, reason) = (Store::get(), Submission::default(), RwSignal::new(String::new()));
    let title = format!("{} {name}", verb(kind));
    let destructive = matches!(kind, AgentRestart | AgentTerminate);
    let (confirm, look) =
        if destructive { ("Ask for approval".to_owned(), Look::Danger) } else { (verb(kind), Look::Primary) };
    let send = move || {
        let request = Intervene::build(Request { kind, agent: name.clone(), reason: reason.get_untracked() });
        submission.send(store, api::run(store, request), move |answer| {
            let waits = answer.create_intervention.status == InterventionStatus::Pending;
            store.tell(
                format!(
                    "{} {}.",
                    verb(kind),
                    if waits { "is waiting for an admin’s approval" } else { "is under way" }
                ),
                false,
            );
            asking.set(None);
        });
    };
    view! {
        <Dialog title confirm look submission on_submit=send on_close=move || asking.set(None)>
            <p class="muted">{consequence(kind)}</p>
            <Field label=if kind == AgentSteer { "Message" } else { "Reason" }>
                <input bind:value=reason required autofocus />
            </Field>
        </Dialog>
    }
}

fn consequence(kind: InterventionType) -> &'static str {
    match kind {
        AgentPause => "Its processes are suspended until it is resumed.",
        AgentQuarantine => "Its processes are suspended until someone with at least your scope releases it.",
        AgentResume | AgentRelease => {
            "Its processes carry on from where they stopped, unless another hold remains."
        }
        AgentRestart => {
            "Once an admin approves, its processes are ended and started again. Work in progress is lost."
        }
        AgentTerminate => "Once an admin approves, its processes are ended. Work in progress is lost.",
        AgentSteer => "The message goes to the agent’s executor. A program under wrap cannot take one.",
    }
}
