//! The table of hosted agents, and its dialogs.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        self,
        fleet::find_agent,
        run_inputs::HostingInput,
        run_setup::{
            AddWorker, HostAgent, HostedAgent, HostedAgents, NewHosting, NewWorker, SaveWorker, StopHosting,
            WorkerChanges,
        },
        types::{ById, EditVersion},
    },
    paths::agent_path,
    query::{Query, Submission},
    store::Store,
    ui::{
        Card,
        Control::*,
        Dialog, Empty, Field, Setting, SettingsForm, SupervisorSelect, Table,
        editing::{Dialogs, Editing, Editor, admin_button, chips, confirm_removal, form_dialog, row_actions},
        selected_id, supervisor_link, when_loaded,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("description", "Description", Text, "Its supervisor chooses it by this."),
    Setting("hosting.prompt", "System prompt", Text, "Blank has one made from its description."),
    Setting("capabilities", "Capabilities", Names, "One to a line."),
    Setting("hosting.tools", "Tools", Names, "One to a line. An MCP server’s name gives all of its tools, and server/tool one."),
    Setting("hosting.model", "Model", Model("Its supervisor’s"), ""),
];

#[rustfmt::skip]
const EXISTING: &[Setting] = &[
    Setting("agent", "Agent", Required, "Its name. The server runs it from now on."),
    Setting("hosting.model", "Model", Model("Its supervisor’s"), ""),
    Setting("hosting.prompt", "System prompt", Text, "Blank has one made from its description."),
    Setting("hosting.tools", "Tools", Names, "One to a line."),
];

fn read_hosting(form: SettingsForm) -> HostingInput {
    HostingInput {
        prompt: form.given("hosting.prompt"),
        model: form.given("hosting.model"),
        tools: form.names("hosting.tools"),
    }
}

fn host_existing(close: Callback<()>) -> AnyView {
    let save = |store, form: SettingsForm| {
        let (name, hosting) = (form.line("agent"), read_hosting(form));
        async move {
            let id = find_agent(store, name).await?.id;
            api::run(store, HostAgent::build(NewHosting { id, hosting, based_on: EditVersion::of(None) }))
                .await
        }
    };
    form_dialog(("Host an existing agent".to_owned(), "Host"), (EXISTING, json!({})), close, save, drop)
}

#[component]
pub fn Agents() -> impl IntoView {
    let editor: Editor<HostedAgent> = RwSignal::new(None);
    let close = Callback::new(move |()| editor.set(None));
    let row = move |hosted: HostedAgent| {
        let actions = row_actions(editor, &hosted, "Stop hosting");
        let HostedAgent { agent, hosting, .. } = hosted;
        view! {
            <tr>
                <td><a class="name" href=agent_path(&agent.name)>{agent.name.clone()}</a><small>{agent.description}</small></td>
                <td>{agent.supervisor.map(supervisor_link)}</td>
                <td>{chips(hosting.tools)}</td>
                <td>{hosting.model}</td>
                <td class="number">{actions}</td>
            </tr>
        }
    };
    let list = when_loaded(Query::new(|| HostedAgents::build(())), move |HostedAgents { hosted_agents }| {
        if hosted_agents.nodes.is_empty() {
            return view! { <Empty title="No hosted agents">"A hosted agent is a prompt, a model and some tools, which the server runs when its supervisor gives it a task."</Empty> }.into_any();
        }
        view! { <Table headings=&["Agent", "Supervisor", "Tools", "Own model", "Actions#"]>{hosted_agents.nodes.into_iter().map(row).collect_view()}</Table> }.into_any()
    });
    let dialog = move || {
        editor.get().map(|editing| match editing {
            Editing::New => edit(None, close),
            Editing::Change(known) => edit(Some(known), close),
            Editing::Remove(HostedAgent { agent, .. }) => {
                let consequence = "Its prompt and its list of tools are deleted. It stays in the fleet, with its events, as an external agent.";
                confirm_removal(format!("Stop hosting {}?", agent.name), consequence, close, move |store| api::run(store, StopHosting::build(ById { id: agent.id.clone() })))
            }
        })
    };
    let existing = Dialogs::default();
    let tools = move || {
        view! {
            <div class="actions">
                {admin_button("Host an existing agent", existing.open_handler(|(), close| host_existing(close)))}
                {admin_button("Add an agent", move || editor.set(Some(Editing::New)))}
            </div>
        }
    };
    view! { <Card title="Hosted agents" tools>{list}</Card> {dialog} {existing.show(|| Some(()))} }
}

fn edit(known: Option<HostedAgent>, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let initial = known.as_ref().map(|HostedAgent { agent, hosting, .. }| json!({"description": agent.description, "capabilities": agent.capabilities, "hosting": hosting}));
    let form = SettingsForm::new(SETTINGS, &json!(initial));
    let [name, supervisor] = [(); 2].map(|()| RwSignal::new(String::new()));
    let title = known
        .as_ref()
        .map_or_else(|| "Add a hosted agent".to_owned(), |known| format!("Edit {}", known.agent.name));
    let is_new = known.is_none();
    let send = move || {
        let description = form.given("description");
        let capabilities = Some(form.names("capabilities"));
        let hosting = read_hosting(form);
        let known = known.clone();
        let name = name.get_untracked().trim().to_owned();
        let supervisor_id = selected_id(supervisor);
        let save = async move {
            let Some(HostedAgent { agent, edit_version, .. }) = known else {
                let new = NewWorker { name, supervisor_id, description, capabilities, hosting };
                return api::run(store, AddWorker::build(new)).await.map(drop);
            };
            let based_on = Some(edit_version);
            let agent_version = Some(agent.edit_version);
            let changes = WorkerChanges {
                id: agent.id,
                description,
                capabilities,
                hosting: Some(hosting),
                agent_version,
                based_on,
            };
            api::run(store, SaveWorker::build(changes)).await.map(drop)
        };
        submission.send(store, save, move |_| close.run(()));
    };
    view! {
        <Dialog title confirm="Save".to_owned() submission on_submit=send on_close=close>
            <Show when=move || is_new>
                <div class="settings">
                    <Field label="Name"><input bind:value=name required /></Field>
                    <Field label="Supervisor"><SupervisorSelect value=supervisor none="Choose one" required=true /></Field>
                </div>
            </Show>
            {form.controls(|_| true)}
        </Dialog>
    }
    .into_any()
}
