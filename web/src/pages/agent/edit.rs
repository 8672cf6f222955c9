//! The dialog that edits an agent.

use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::{
        self,
        fleet::{Agent, AgentChange, UpdateAgent, UpdateAgentInput},
    },
    ui::{Control::*, Setting, editing::form_dialog},
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("description", "Description", Line, ""),
    Setting("supervisorId", "Supervisor", Supervisor("The same"), "Moving it changes which policies and budgets bind it."),
    Setting("labels", "Labels", Pairs, "One to a line, as key=value."),
    Setting("capabilities", "Capabilities", Names, "One to a line. A task can ask for one."),
    Setting("capacity", "Tasks at once", Number, ""),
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
    let before = initial.clone();
    let save = move |store, mut input: Value| {
        // Some changes need more rights than others, so only what has changed is sent.
        input
            .as_object_mut()
            .into_iter()
            .for_each(|input| input.retain(|key, value| before[key] != *value && !value.is_null()));
        api::run(
            store,
            UpdateAgent::build(AgentChange {
                id: id.clone(),
                input: UpdateAgentInput(input),
                based_on: Some(edit_version.clone()),
            }),
        )
    };
    form_dialog((format!("Edit {}", row.name), "Save"), (SETTINGS, initial), close, save, drop)
}
