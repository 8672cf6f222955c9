//! The halt button above every page, and a banner for each active halt.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use crate::{
    api::{
        self,
        halts::{Halt, Halts, Impose, Lift, NewHalt},
        types::{ById, Role},
    },
    query::{Query, Submission, mutate},
    store::Store,
    ui::{Button, ButtonVariant, Callout, Dialog, Field, Icon, SupervisorSelect, Symbol, ago, selected_id},
};

#[component]
pub fn HaltBar() -> impl IntoView {
    let store = Store::get();
    let asking = RwSignal::new(false);
    let halts = Query::new(|| Halts::build(()));
    let standing = move || halts.data.get().map(|data| data.halts.nodes).unwrap_or_default();
    view! {
        <header class="topbar">
            <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press=move || asking.set(true)>
                <Icon symbol=Symbol::Stop />"Halt calls"
            </Button>
        </header>
        <For each=standing key=|halt| halt.id.clone() children=banner />
        {move || asking.get().then(|| view! { <HaltDialog asking /> })}
    }
}

fn banner(halt: Halt) -> impl IntoView {
    let store = Store::get();
    let what = halt.tool.map_or_else(|| "All calls are".to_owned(), |tool| format!("Calls of {tool} are"));
    let place = match (halt.supervisor, halt.supervisor_id) {
        (Some(supervisor), _) => format!("under {}", supervisor.name),
        (None, Some(_)) => "from above your subtree".to_owned(),
        (None, None) => "everywhere".to_owned(),
    };
    let lift =
        move || mutate(store, Lift::build(ById { id: halt.id.clone() }), "The halt is lifted.".to_owned());
    view! {
        <Callout tone="bad">
            <span>
                <strong>{format!("{what} halted {place}. ")}</strong>
                {halt.created_by} ", " {ago(&halt.created_at)} {halt.reason.map(|reason| format!(": “{reason}”"))}
            </span>
            {halt.can_lift.then(|| view! { <Button variant=ButtonVariant::Quiet on_press=lift>"Lift"</Button> })}
        </Callout>
    }
}

#[component]
fn HaltDialog(asking: RwSignal<bool>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let [supervisor, tool, reason] = [(); 3].map(|()| RwSignal::new(String::new()));
    let is_limited = store.is_limited_to_subtree();
    let send = move || {
        let tool = Some(tool.get_untracked().trim().to_owned()).filter(|tool| !tool.is_empty());
        let halt = NewHalt { supervisor_id: selected_id(supervisor), tool, reason: reason.get_untracked() };
        submission.send(store, api::run(store, Impose::build(halt)), move |_| asking.set(false));
    };
    view! {
        <Dialog title="Halt calls".to_owned() confirm="Halt".to_owned() variant=ButtonVariant::Danger submission on_submit=send on_close=move || asking.set(false)>
            <p class="muted">"Every such check is denied until the halt is lifted. Such calls that are waiting for approval are withdrawn as soon as their agents ask again, and lifting the halt does not bring them back. Agents that do not ask the gate are not stopped."</p>
            <Field label="Reason" hint="Agents are told it."><input bind:value=reason /></Field>
            <Field label="Where" name="supervisor_id"><SupervisorSelect value=supervisor none=if is_limited { "Choose one" } else { "Everywhere" } required=is_limited /></Field>
            <Field label="Tool"><input bind:value=tool placeholder="Every tool" /></Field>
        </Dialog>
    }
}
