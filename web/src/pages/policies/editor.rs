use cynic::MutationBuilder;
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

use crate::{
    api::{
        self,
        policies::{SavePolicy, Source},
        types::Role,
    },
    format::{policy_path, sentence_case},
    query::Submission,
    store::Store,
    ui::{Button, FormError, Look},
};

/// A policy's text. `saved` may change underneath it, but never over what the user has typed.
#[component]
pub fn Editor(#[prop(into)] saved: Signal<String>, #[prop(optional)] is_new: bool) -> impl IntoView {
    let (store, submission, navigate) = (Store::get(), Submission::default(), use_navigate());
    let draft = RwSignal::new(None::<String>);
    let text = Memo::new(move |_| draft.get().unwrap_or_else(|| saved.get()));
    let edited = Memo::new(move |_| draft.read().as_ref().is_some_and(|draft| *draft != *saved.read()));
    let faults =
        Memo::new(move |_| submission.error.get().map(|error| error.diagnostics).unwrap_or_default());
    let save = Callback::new(move |()| {
        let navigate = navigate.clone();
        submission.send(
            store,
            api::run(store, SavePolicy::build(Source { source: text.get_untracked() })),
            move |answer| {
                let policy = answer.save_policy;
                store.tell(format!("Saved {} as version {}.", policy.name, policy.version), false);
                draft.set(None);
                navigate(&policy_path(&policy.id), Default::default());
            },
        );
    });

    let lines = move || text.read().split('\n').count();
    let number = move |line: usize| view! { <span class:fault=move || faults.read().iter().any(|fault| fault.line == line)>{line}</span> };
    let report = move || match faults.get() {
        faults if faults.is_empty() => view! { <FormError submission /> }.into_any(),
        faults => {
            let items = faults.into_iter().map(|fault| {
                let help = fault.suggestion.map(|suggestion| format!(" {}", sentence_case(&suggestion)));
                view! { <li><strong>{format!("Line {}, column {}: ", fault.line, fault.column)}</strong>{fault.message}"."{help}</li> }
            });
            view! { <ul class="form-error" role="alert">{items.collect_view()}</ul> }.into_any()
        }
    };
    let buttons = move || {
        let unchanged = (!is_new && !edited.get()).then(|| "Nothing has changed.".to_owned());
        view! {
            {edited.get().then(|| view! { <Button on_press=move || { draft.set(None); submission.error.set(None); }>"Discard changes"</Button> })}
            <Button look=Look::Primary unavailable=store.lacks(Role::Admin).or(unchanged) busy=submission.busy on_press=save>
                {if is_new { "Save" } else { "Save as the next version" }}
            </Button>
        }
    };
    view! {
        <div class="editor">
            <div class="gutter" aria-hidden="true">{move || (1..=lines()).map(number).collect_view()}</div>
            <textarea
                aria-label="Policy document"
                spellcheck="false"
                wrap="off"
                rows=move || lines() + 1
                readonly=store.lacks(Role::Admin).is_some()
                prop:value=text
                on:input:target=move |input| draft.set(Some(input.target().value()))
            ></textarea>
        </div>
        <footer class="editor-footer">
            {report}
            <div class="actions end">{buttons}</div>
        </footer>
    }
}
