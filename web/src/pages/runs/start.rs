//! The dialog that starts a run or continues its conversation.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

use crate::{
    api::{
        self,
        run_setup::{Desk, Setups},
        runs::{NewRun, StartRun},
        types::Id,
    },
    paths::run_path,
    query::{Query, Submission},
    store::Store,
    ui::{Dialog, Field},
};

#[component]
pub fn Start(
    starting: RwSignal<bool>,
    /// The run to continue, and its user.
    #[prop(optional)]
    continues: Option<(Id, Option<String>)>,
) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let navigate = use_navigate();
    let [supervisor, request, selected_text] = [(); 3].map(|()| RwSignal::new(String::new()));
    let setups = Query::without_live_updates(|| Setups::build(()));
    let desks = Memo::new(move |_| {
        setups.data.get().map(|data| {
            data.run_setups.nodes.into_iter().filter_map(|setup| setup.supervisor).collect::<Vec<Desk>>()
        })
    });
    let chosen = move || {
        desks.get()?.into_iter().find(|desk| supervisor.read().is_empty() || desk.id.0 == supervisor.get())
    };
    let is_new = continues.is_none();
    // One idempotency key per dialog, so that submitting again after a lost response does not start a second run.
    let key = format!("dashboard-{}-{}", js_sys::Date::now(), js_sys::Math::random());
    let send = move || {
        let (continues, user) = continues.clone().map(|(id, user)| (Some(id), user)).unwrap_or_default();
        let run = NewRun {
            supervisor_id: untrack(chosen).map(|desk| desk.id).filter(|_| is_new),
            request: request.get_untracked(),
            selected_text: Some(selected_text.get_untracked()).filter(|text| !text.trim().is_empty()),
            user,
            continues,
            key: key.clone(),
        };
        let navigate = navigate.clone();
        submission.send(store, api::run(store, StartRun::build(run)), move |started| {
            navigate(&run_path(&started.start_run.id), Default::default())
        });
    };
    let choice = move || {
        match desks.get() {
        Some(desks) if desks.is_empty() => {
            view! { <p class="form-error">"No supervisor takes runs yet. Set one up under Agents."</p> }.into_any()
        }
        desks => view! {
            <Field label="Supervisor">
                <select required on:change:target=move |change| supervisor.set(change.target().value())>
                    {desks.into_iter().flatten().map(|desk| view! { <option value=desk.id.0>{desk.name}</option> }).collect_view()}
                </select>
                <small>{move || chosen().and_then(|desk| desk.description)}</small>
            </Field>
        }
        .into_any(),
    }
    };
    let title = if is_new { "New run" } else { "Continue the conversation" };
    view! {
        <Dialog title=title.to_owned() confirm="Start".to_owned() submission on_submit=send on_close=move || starting.set(false)>
            {is_new.then_some(choice)}
            <Field label="Request"><textarea rows="3" required bind:value=request></textarea></Field>
            <Field label="Context" name="selected_text" hint="Any text that the request refers to."><textarea rows="3" bind:value=selected_text></textarea></Field>
        </Dialog>
    }
}
