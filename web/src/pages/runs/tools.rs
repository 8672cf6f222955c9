//! The table of tools that runs can use, and its dialogs.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::{prelude::*, task::spawn_local};
use serde_json::json;

use crate::{
    api::{
        self,
        fleet::ByName,
        run_inputs::ToolSettingsInput,
        run_setup::{
            self, CheckTool, DeleteTool, NewTool, SaveTool, Tool, ToolCheck, ToolKind, ToolProtocol,
        },
        types::{ById, EditVersion, Id},
    },
    query::{Query, Submission},
    store::Store,
    ui::{
        Card,
        Control::*,
        Dialog, Field, Setting, SettingsForm, SupervisorSelect, Table, badge,
        editing::{Editing, Editor, admin_button, confirm_removal, row_actions},
        selected_id, when_loaded,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("protocol", "Protocol", Choice(&["POST", "GET", "MCP"]), "An MCP server that is a command goes in the config file."),
    Setting("url", "Address", Required, ""),
    Setting("description", "Description", Text, "What the model is told that it does."),
    Setting("parameters", "Parameters", Json, "A JSON Schema of its arguments. An MCP server has none."),
    Setting("secret", "Secret", Line, "TOOL_NAME, of a WATCHBILL_SECRET_TOOL_NAME variable. It is sent as a bearer token."),
    Setting("readOnly", "It changes nothing", Flag, "If so, nobody is asked about a call that gets no answer."),
    Setting("timeoutSeconds", "Timeout in seconds", Whole, ""),
];

fn check(store: Store, name: String) {
    spawn_local(async move {
        match api::run(store, CheckTool::build(ByName { name })).await.map(|answer| answer.check_tool) {
            Ok(ToolCheck { tools, faults }) => {
                let offer = (!tools.is_empty()).then(|| format!("It offers {}.", tools.join(", ")));
                store.show_notice(
                    offer.iter().chain(&faults).cloned().collect::<Vec<_>>().join(" "),
                    !faults.is_empty(),
                );
            }
            Err(error) => store.show_notice(error.to_string(), true),
        }
    });
}

#[component]
pub fn Tools() -> impl IntoView {
    let (store, editor): (_, Editor<(Id, Tool)>) = (Store::get(), RwSignal::new(None));
    let close = Callback::new(move |()| editor.set(None));
    let row = move |tool: Tool| {
        let name = tool.name.clone();
        let connect =
            (tool.kind == ToolKind::Mcp).then(|| admin_button("Check", move || check(store, name.clone())));
        let actions = tool.id.clone().map(|id| row_actions(editor, &(id, tool.clone()), "Delete"));
        view! {
            <tr>
                <td><span class="name">{tool.name}</span><small>{tool.description}</small></td>
                <td>{badge(&tool.kind)}</td>
                <td>{tool.settings.map(|settings| view! { <code>{settings.url}</code> })}</td>
                <td class="number">{connect} " " {actions}</td>
            </tr>
        }
    };
    let list = when_loaded(Query::new(|| run_setup::Tools::build(())), move |data| {
        view! { <Table headings=&["Tool", "Kind", "Address", "Actions#"]>{data.tools.into_iter().map(row).collect_view()}</Table> }
    });
    let dialog = move || {
        editor.get().map(|editing| match editing {
            Editing::New => edit(None, close),
            Editing::Change((_, known)) => edit(Some(known), close),
            Editing::Remove((id, tool)) => confirm_removal(
                format!("Delete {}?", tool.name),
                "Agents that list it go without it.",
                close,
                move |store| api::run(store, DeleteTool::build(ById { id: id.clone() })),
            ),
        })
    };
    view! { <Card title="Tools" tools=move || admin_button("Add a tool", move || editor.set(Some(Editing::New)))>{list}</Card> {dialog} }
}

fn edit(known: Option<Tool>, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let is_new = known.is_none();
    let form = SettingsForm::new(SETTINGS, &json!(known.as_ref().map(|tool| &tool.settings)));
    let title = known.as_ref().map_or_else(|| "Add a tool".to_owned(), |tool| format!("Edit {}", tool.name));
    let version = EditVersion::of(known.as_ref().and_then(|tool| tool.edit_version.as_ref()));
    let [name, owner] = [known.map(|tool| tool.name).unwrap_or_default(), String::new()].map(RwSignal::new);
    let send = move || {
        let name = name.get_untracked().trim().to_owned();
        let supervisor_id = selected_id(owner);
        let settings = ToolSettingsInput {
            protocol: form.choice("protocol").unwrap_or(ToolProtocol::Post),
            url: form.line("url"),
            description: form.given("description"),
            parameters: form.json("parameters"),
            secret: form.given("secret"),
            read_only: form.flag("readOnly"),
            timeout_seconds: form.whole("timeoutSeconds"),
        };
        let based_on = Some(version.clone());
        let save = async move {
            form.check()?;
            api::run(store, SaveTool::build(NewTool { name, supervisor_id, settings, based_on })).await
        };
        submission.send(store, save, move |_| close.run(()));
    };
    view! {
        <Dialog title confirm="Save".to_owned() submission on_submit=send on_close=close>
            {is_new.then(|| view! {
                <div class="settings">
                    <Field label="Name" hint="Policies match it by this."><input bind:value=name required /></Field>
                    <Field label="Owner" name="supervisor_id" hint="Only agents below it may have the tool."><SupervisorSelect value=owner none="All that you administer" /></Field>
                </div>
            })}
            {form.controls(|_| true)}
        </Dialog>
    }
    .into_any()
}
