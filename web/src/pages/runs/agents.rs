use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::json;

use crate::ui::editing::{Editing, Editor, chips, confirm_removal, for_admins, row_actions};
use crate::{
    api::{
        self,
        run_setup::{
            HostedAgent, HostedAgents, HostingInput, NewWorker, RegisterWorker, SaveWorker, StopHosting,
            WorkerChanges,
        },
        types::ById,
    },
    paths::agent_path,
    query::{Query, Submission},
    store::Store,
    ui::{
        Card, Control::*, Dialog, Empty, Field, Setting, SettingsForm, SupervisorSelect, Table, chosen,
        loaded, supervisor_link,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("description", "Description", Text, "Its supervisor chooses it by this."),
    Setting("hosting.prompt", "System prompt", Text, "Blank has one made from its description."),
    Setting("capabilities", "Capabilities", Names, "One to a line."),
    Setting("hosting.tools", "Tools", Names, "One to a line. An MCP server’s name gives all of its tools, and server/tool one."),
    Setting("hosting.model", "Model", Line, "Blank is its supervisor’s."),
];

#[component]
pub fn Agents() -> impl IntoView {
    let editor: Editor<HostedAgent> = RwSignal::new(None);
    let close = Callback::new(move |()| editor.set(None));
    let row = move |hosted: HostedAgent| {
        let (actions, HostedAgent { agent, hosting }) =
            (row_actions(editor, &hosted, "Stop hosting"), hosted);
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
    let list = loaded(Query::new(|| HostedAgents::build(())), move |HostedAgents { hosted_agents }| {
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
    view! { <Card title="Hosted agents" tools=move || for_admins("Add an agent", move || editor.set(Some(Editing::New)))>{list}</Card> {dialog} }
}

fn edit(known: Option<HostedAgent>, close: Callback<()>) -> AnyView {
    let (store, submission) = (Store::get(), Submission::default());
    let initial = known.as_ref().map(|HostedAgent { agent, hosting }| json!({"description": agent.description, "capabilities": agent.capabilities, "hosting": hosting}));
    let (form, [name, supervisor]) =
        (SettingsForm::new(SETTINGS, &json!(initial)), [(); 2].map(|()| RwSignal::new(String::new())));
    let title = known
        .as_ref()
        .map_or_else(|| "Add a hosted agent".to_owned(), |known| format!("Edit {}", known.agent.name));
    // Once it is registered, trying again after a refusal changes that same agent.
    let registered = RwSignal::new(known.map(|known| known.agent.id));
    let send = move || {
        let (settings, known_id) = (form.value(), registered.get_untracked());
        let new =
            NewWorker { name: name.get_untracked().trim().to_owned(), supervisor_id: chosen(supervisor) };
        let save = async move {
            let settings = settings?;
            let id = match known_id {
                Some(id) => id,
                None => api::run(store, RegisterWorker::build(new)).await?.register_agent.id,
            };
            registered.try_set(Some(id.clone()));
            let changes = WorkerChanges {
                id,
                description: settings["description"].as_str().map(str::to_owned),
                capabilities: Some(
                    serde_json::from_value(settings["capabilities"].clone()).unwrap_or_default(),
                ),
                hosting: Some(HostingInput(settings.get("hosting").cloned().unwrap_or(json!({})))),
            };
            api::run(store, SaveWorker::build(changes)).await
        };
        submission.send(store, save, move |_| close.run(()));
    };
    view! {
        <Dialog title confirm="Save".to_owned() submission on_submit=send on_close=close>
            <Show when=move || registered.read().is_none()>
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
