//! The table of language models, and its dialogs.

use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        self,
        fleet::ByName,
        run_inputs::ModelSettingsInput,
        run_setup::{
            self, CheckModel, DeleteModel, EmptyContent, LanguageModel, ModelProvider, NewModel, SaveModel,
            SetDefaultModel,
        },
        types::{ById, EditVersion, Id},
    },
    query::{Query, Submission, mutate, mutate_then},
    store::Store,
    ui::{
        Card,
        Control::*,
        Dialog, Empty, Field, Setting, SettingsForm, Table, badge,
        editing::{Editing, Editor, confirm_removal, server_admin_button, server_row_actions},
        when_loaded,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("provider", "API", Choice(&["OPENAI", "OPENAI_RESPONSES", "ANTHROPIC"]), "Most local servers speak OpenAI’s chat completions, which is the first."),
    Setting("model", "The provider’s name for it", Required, ""),
    Setting("baseUrl", "Address", Line, "Up to the version, as in http://localhost:11434/v1. Blank is the provider’s own."),
    Setting("apiKey", "Secret with the key", Line, "MODEL_NAME, of a WATCHBILL_SECRET_MODEL_NAME variable. Never the key itself."),
    Setting("contextTokens", "Context in tokens", Whole, "Set it for a local server, or that may cut prompts unseen."),
    Setting("outputTokens", "Room for a reply in tokens", Whole, ""),
    Setting("maxOutputTokens", "Limit on a reply in tokens", Whole, "It is sent to the provider, and reasoning counts toward it."),
    Setting("reasoningEffort", "Reasoning effort", Line, "In the provider’s words, such as low or high."),
    Setting("extraBody", "More for each request", Json, "JSON that is merged into the request’s body, such as {\"temperature\": 0}."),
    Setting("timeoutSeconds", "Timeout in seconds", Whole, ""),
    Setting("retries", "Retries", Whole, ""),
    Setting("emptyContent", "Content of a turn with only calls", Choice(&["NULL", "BLANK"]), "Change it if the server refuses such turns."),
];

fn check(store: Store, name: String) {
    store.show_notice(format!("Calling {name}…"), false);
    mutate_then(store, CheckModel::build(ByName { name: name.clone() }), move |answer| {
        match answer.check_model.message {
            None => store.show_notice(format!("{name} answers, calls a tool and uses its result."), false),
            Some(fault) => store.show_notice(format!("{name} failed the check: {fault}."), true),
        }
    });
}

#[component]
pub fn Models(query: Query<run_setup::Models>) -> impl IntoView {
    let (store, editor): (_, Editor<(Id, LanguageModel)>) = (Store::get(), RwSignal::new(None));
    let close = Callback::new(move |()| editor.set(None));
    let row = move |model: LanguageModel, is_default: bool| {
        let name = model.name.clone();
        let actions = model.id.clone().map(|id| server_row_actions(editor, &(id, model.clone())));
        let promote = model.id.clone().filter(|_| !is_default).map(|id| {
            let done = format!("{name} is now the default.");
            server_admin_button("Make default", move || {
                mutate(store, SetDefaultModel::build(ById { id: id.clone() }), done.clone())
            })
        });
        view! {
            <tr>
                <td><span class="name">{model.name}</span> " " {is_default.then(|| badge(&"default"))}<small>{model.id.is_none().then_some("From the config file")}</small></td>
                <td>{badge(&model.provider)}</td>
                <td>{model.model}<small>{model.settings.and_then(|settings| settings.base_url)}</small></td>
                <td class="number">{promote} " " {server_admin_button("Check", move || check(store, name.clone()))} " " {actions}</td>
            </tr>
        }
    };
    let list = when_loaded(query, move |data| {
        if data.models.is_empty() {
            return view! { <Empty title="No model is set up">"Add one here, or as " <code>"[models.NAME]"</code> " in the config file. Any server that speaks OpenAI’s or Anthropic’s API will do."</Empty> }.into_any();
        }
        let rows = data
            .models
            .iter()
            .map(|model| row(model.clone(), data.default_model.as_ref() == Some(&model.name)))
            .collect_view();
        view! { <Table headings=&["Name", "API", "Model", "Actions#"]>{rows}</Table> }.into_any()
    });
    let dialog = move || {
        editor.get().map(|editing| match editing {
            Editing::New => edit(None, close),
            Editing::Change((_, known)) => edit(Some(known), close),
            Editing::Remove((id, model)) => confirm_removal(
                format!("Delete {}?", model.name),
                "Runs that need it will fail.",
                close,
                move |store| api::run(store, DeleteModel::build(ById { id: id.clone() })),
            ),
        })
    };
    view! { <Card title="Models" tools=move || server_admin_button("Add a model", move || editor.set(Some(Editing::New)))>{list}</Card> {dialog} }
}

fn edit(known: Option<LanguageModel>, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let is_new = known.is_none();
    let form = SettingsForm::new(SETTINGS, &json!(known.as_ref().map(|model| &model.settings)));
    let title =
        known.as_ref().map_or_else(|| "Add a model".to_owned(), |model| format!("Edit {}", model.name));
    let version = EditVersion::of(known.as_ref().and_then(|model| model.edit_version.as_ref()));
    let name = RwSignal::new(known.map(|model| model.name).unwrap_or_default());
    let send = move || {
        let name = name.get_untracked().trim().to_owned();
        let settings = ModelSettingsInput {
            provider: form.choice("provider").unwrap_or(ModelProvider::Openai),
            empty_content: form.choice("emptyContent").unwrap_or(EmptyContent::Null),
            model: form.line("model"),
            base_url: form.given("baseUrl"),
            api_key: form.given("apiKey"),
            timeout_seconds: form.whole("timeoutSeconds"),
            retries: form.whole("retries"),
            context_tokens: form.whole("contextTokens"),
            output_tokens: form.whole("outputTokens"),
            reasoning_effort: form.given("reasoningEffort"),
            max_output_tokens: form.whole("maxOutputTokens"),
            extra_body: form.json("extraBody"),
        };
        let based_on = Some(version.clone());
        let save = async move {
            form.check()?;
            api::run(store, SaveModel::build(NewModel { name, settings, based_on })).await
        };
        submission.send(store, save, move |_| close.run(()));
    };
    view! {
        <Dialog title confirm="Save".to_owned() submission on_submit=send on_close=close>
            {is_new.then(|| view! { <Field label="Name" hint="What supervisors and agents call it."><input bind:value=name required /></Field> })}
            {form.controls(|_| true)}
        </Dialog>
    }
    .into_any()
}
