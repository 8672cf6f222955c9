//! The policy editor, which checks the text as it is typed and saves or proposes it.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

use super::drafts;
use crate::{
    api::{
        self,
        policies::{CheckPolicy, Diagnostic, NewProposal, NewVersion, Propose, SavePolicy, Source},
        types::{EditVersion, Role},
    },
    format::sentence_case,
    paths::policy_path,
    query::{Query, Submission},
    store::Store,
    ui::{Button, ButtonVariant, Dialog, Field, FormError, SupervisorSelect, selected_id},
};

/// The text of the policy being edited. `saved` may be updated from the server, but never overwrites the user's
/// draft.
#[derive(Clone, Copy)]
pub struct Document {
    pub saved: Signal<String>,
    pub draft: RwSignal<Option<String>>,
    pub text: Memo<String>,
    pub edited: Memo<bool>,
    /// The policy's version when the draft was begun.
    based_on: RwSignal<EditVersion>,
    /// The key of the draft in session storage.
    key: StoredValue<String>,
}

impl Document {
    pub fn new(key: String, saved: Signal<String>, latest: Signal<EditVersion>) -> Self {
        let store = Store::get();
        let (version, draft) = drafts::load(store, &key).unzip();
        let based_on = RwSignal::new(version.unwrap_or_else(|| latest.get_untracked()));
        let draft = RwSignal::new(draft);
        let key = StoredValue::new(key);
        Effect::new(move || {
            let typed = draft.get();
            if typed.is_none() {
                based_on.set(latest.get());
            }
            drafts::persist(store, &key.read_value(), typed.map(|text| (based_on.get(), text)));
        });
        Self {
            based_on,
            key,
            saved,
            draft,
            text: Memo::new(move |_| draft.get().unwrap_or_else(|| saved.get())),
            edited: Memo::new(move |_| draft.read().as_ref().is_some_and(|draft| *draft != *saved.read())),
        }
    }

    /// Removes the stored draft directly, because the page is about to unmount and the effect that would remove it
    /// will not run.
    fn discard(self, store: Store) {
        drafts::persist(store, &self.key.read_value(), None);
        self.draft.set(None);
    }
}

#[component]
pub fn Editor(document: Document, #[prop(optional)] is_new: bool) -> impl IntoView {
    let Document { draft, text, edited, .. } = document;
    let store = Store::get();
    let submission = Submission::default();
    let navigate = use_navigate();
    let check = Query::without_live_updates(move || CheckPolicy::build(Source { source: text.get() }));
    let faults =
        Memo::new(move |_| check.data.get().map(|data| data.check_policy.faults).unwrap_or_default());
    let warnings =
        Memo::new(move |_| check.data.get().map(|data| data.check_policy.warnings).unwrap_or_default());
    let proposing = RwSignal::new(false);
    let save = Callback::new(move |()| {
        let navigate = navigate.clone();
        let source = text.get_untracked();
        let based_on = Some(document.based_on.get_untracked());
        let saving = async move {
            api::run(store, SavePolicy::build(NewVersion { source, based_on })).await.map_err(|mut error| {
                if let Some(latest) = error.details["edit_version"].as_str() {
                    document.based_on.try_set(EditVersion(latest.to_owned()));
                    error.message +=
                        ". Changes shows how your text differs from theirs, which saving again replaces";
                }
                error
            })
        };
        submission.send(store, saving, move |answer| {
            let policy = answer.save_policy;
            store.show_notice(format!("Saved {} as version {}.", policy.name, policy.version), false);
            document.discard(store);
            navigate(&policy_path(&policy.id), Default::default());
        });
    });

    let lines = move || text.read().split('\n').count();
    let number = move |line: usize| {
        let is_on = move |diagnostics: Memo<Vec<Diagnostic>>| {
            diagnostics.read().iter().any(|remark| remark.line as usize == line)
        };
        view! { <span class:fault=move || is_on(faults) class:caution=move || is_on(warnings)>{line}</span> }
    };
    let buttons = move || {
        let unchanged = (!is_new && !edited.get()).then(|| "Nothing has changed.".to_owned());
        let main = if store.missing_role(Role::Admin).is_some()
            && store.missing_role(Role::Operator).is_none()
        {
            view! { <Button variant=ButtonVariant::Primary disabled_reason=unchanged on_press=move || proposing.set(true)>"Propose to an admin"</Button> }.into_any()
        } else {
            view! {
                <Button variant=ButtonVariant::Primary disabled_reason=store.missing_role(Role::Admin).or(unchanged) busy=submission.busy on_press=save>
                    {if is_new { "Save" } else { "Save as the next version" }}
                </Button>
            }
            .into_any()
        };
        (
            edited
                .get()
                .then(|| view! { <Button on_press=move || draft.set(None)>"Discard changes"</Button> }),
            main,
        )
    };
    // Clear the save error when the text changes, since the error was about the old text.
    Effect::watch(move || text.track(), move |(), _, _| submission.error.set(None), false);
    view! {
        <div class="editor">
            <div class="gutter" aria-hidden="true">{move || (1..=lines()).map(number).collect_view()}</div>
            <textarea
                aria-label="Policy document"
                spellcheck="false"
                wrap="off"
                rows=move || lines() + 1
                readonly=store.missing_role(Role::Operator).is_some()
                prop:value=text
                on:input:target=move |input| draft.set(Some(input.target().value()))
            ></textarea>
        </div>
        <footer class="editor-footer">
            {move || diagnostics("form-error", faults.get())}
            {move || diagnostics("callout warn", warnings.get())}
            {move || faults.read().is_empty().then(|| view! { <FormError submission /> })}
            <div class="actions end">{buttons}</div>
        </footer>
        {move || proposing.get().then(|| view! { <Proposal document is_new proposing /> })}
    }
}

fn diagnostics(class: &'static str, diagnostics: Vec<Diagnostic>) -> Option<AnyView> {
    let item = |remark: &Diagnostic| {
        let help = remark.suggestion.as_ref().map(|suggestion| format!(" {}", sentence_case(suggestion)));
        view! { <li><strong>{format!("Line {}, column {}: ", remark.line, remark.column)}</strong>{remark.message.clone()}"."{help}</li> }
    };
    (!diagnostics.is_empty()).then(|| {
        view! { <ul class=class role="status">{diagnostics.iter().map(item).collect_view()}</ul> }.into_any()
    })
}

#[component]
fn Proposal(document: Document, is_new: bool, proposing: RwSignal<bool>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let navigate = use_navigate();
    let [reason, supervisor] = [(); 2].map(|()| RwSignal::new(String::new()));
    let send = move || {
        let source = document.text.get_untracked();
        let proposal = NewProposal {
            source,
            reason: reason.get_untracked(),
            supervisor_id: selected_id(supervisor),
            based_on: Some(document.based_on.get_untracked()),
        };
        let navigate = navigate.clone();
        submission.send(store, api::run(store, Propose::build(proposal)), move |_| {
            store.show_notice("It is in the inbox of the policy’s admins.".to_owned(), false);
            document.discard(store);
            navigate("/approvals", Default::default());
        });
    };
    view! {
        <Dialog title="Propose to an admin".to_owned() confirm="Propose".to_owned() submission on_submit=send on_close=move || proposing.set(false)>
            <p class="muted">"It goes to the inbox with a backtest over the last week."</p>
            <Field label="Reason"><input bind:value=reason required /></Field>
            {is_new.then(|| view! {
                <Field label="Supervisor" hint="Once approved, it is assigned here in shadow mode.">
                    <SupervisorSelect value=supervisor none="Choose one" required=true />
                </Field>
            })}
        </Dialog>
    }
}
