//! The dialog that edits an agent.

use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        self,
        fleet::{Agent, AgentChange, UpdateAgent, UpdateAgentInput},
    },
    ui::{Control::*, Setting, SettingsForm, editing::form_dialog},
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("description", "Description", Line, ""),
    Setting("supervisorId", "Supervisor", Supervisor("The same"), "Moving it changes which policies and budgets bind it."),
    Setting("labels", "Labels", Pairs, "One to a line, as key=value."),
    Setting("capabilities", "Capabilities", Names, "One to a line. A task can ask for one."),
    Setting("capacity", "Tasks at once", Whole, ""),
    Setting("costTier", "Cost tier", Choice(&["LOCAL", "SUBSCRIPTION", "METERED"]), ""),
];

pub fn change(agent: Agent, close: Callback<()>) -> AnyView {
    let Agent {
        id,
        row,
        description,
        supervisor_id,
        labels,
        capabilities,
        capacity,
        cost_tier,
        edit_version,
        ..
    } = agent;
    let initial = json!({
        "description": description, "supervisorId": supervisor_id, "labels": labels, "capabilities": capabilities, "capacity": capacity, "costTier": cost_tier,
    });
    let save = move |store, form: SettingsForm| {
        // Some changes need more rights than others, so only what has changed is sent.
        let input = UpdateAgentInput {
            description: Some(form.line("description"))
                .filter(|new| new != description.as_deref().unwrap_or_default()),
            supervisor_id: form.id("supervisorId").filter(|new| *new != supervisor_id),
            labels: Some(form.labels("labels")).filter(|new| *new != labels),
            capabilities: Some(form.names("capabilities")).filter(|new| *new != capabilities),
            capacity: form.whole("capacity").filter(|new| *new != capacity),
            cost_tier: form.choice("costTier").filter(|new| *new != cost_tier),
        };
        api::run(
            store,
            UpdateAgent::build(AgentChange { id: id.clone(), input, based_on: Some(edit_version.clone()) }),
        )
    };
    form_dialog((format!("Edit {}", row.name), "Save"), (SETTINGS, initial), close, save, drop)
}
