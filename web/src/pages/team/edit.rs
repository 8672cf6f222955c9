//! The dialogs that create, edit and delete a team, and change its members.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::{
        self, ApiError,
        fleet::{AgentId, ByName},
        teams::{
            AddMember, CreateTeam, CreateTeamInput, DeleteTeam, Joining, Leaving, NewTeam, RemoveMember,
            Team, TeamChange, UpdateTeam, UpdateTeamInput,
        },
        types::{ById, Id},
    },
    store::Store,
    ui::{
        Control::*,
        Setting,
        editing::{confirm_removal, form_dialog, navigate_to},
    },
};

const SETTINGS: &[Setting] = &[
    Setting("name", "Name", Line, ""),
    Setting("description", "Description", Line, ""),
    Setting("objective", "Objective", Text, "What its members are to achieve together."),
];
const MEMBER: &[Setting] = &[
    Setting("agent", "Agent", Line, "Its name."),
    Setting("role", "Role", Choice(&["MEMBER", "LEAD", "TRAINEE"]), ""),
];

pub fn create(supervisor_id: Id, close: Callback<()>) -> AnyView {
    let save = move |store, input| {
        api::run(
            store,
            CreateTeam::build(NewTeam {
                supervisor_id: supervisor_id.clone(),
                input: CreateTeamInput(input),
            }),
        )
    };
    form_dialog(("New team".to_owned(), "Create"), (SETTINGS, Value::Null), close, save, drop)
}

pub fn change(team: Team, close: Callback<()>) -> AnyView {
    let initial = json!({"name": team.name, "description": team.description, "objective": team.objective});
    let save = move |store, input| {
        api::run(
            store,
            UpdateTeam::build(TeamChange {
                id: team.id.clone(),
                input: UpdateTeamInput(input),
                based_on: Some(team.edit_version.clone()),
            }),
        )
    };
    form_dialog((format!("Edit {}", team.name), "Save"), (SETTINGS, initial), close, save, drop)
}

pub fn delete(team: Team, close: Callback<()>) -> AnyView {
    let leave = navigate_to("/fleet");
    confirm_removal(
        format!("Delete {}?", team.name),
        "Its budgets go with it. Its agents stay under their supervisor.",
        close,
        move |store| {
            let request = api::run(store, DeleteTeam::build(ById { id: team.id.clone() }));
            async move { request.await.map(|_| leave.try_run(())) }
        },
    )
}

async fn agent_id(store: Store, typed: &Value) -> Result<Id, ApiError> {
    let name = typed["agent"].as_str().unwrap_or_default().to_owned();
    Ok(api::run(store, AgentId::build(ByName { name })).await?.agent.id)
}

pub fn add_member(team: Team, close: Callback<()>) -> AnyView {
    let save = move |store, typed: Value| {
        let team_id = team.id.clone();
        let role = serde_json::from_value(typed["role"].clone()).ok();
        async move {
            api::run(
                store,
                AddMember::build(Joining { team_id, role, agent_id: agent_id(store, &typed).await? }),
            )
            .await
        }
    };
    form_dialog((format!("Add a member to {}", team.name), "Add"), (MEMBER, Value::Null), close, save, drop)
}

pub fn remove_member(team: Team, close: Callback<()>) -> AnyView {
    let save = move |store, typed: Value| {
        let team_id = team.id.clone();
        async move {
            api::run(
                store,
                RemoveMember::build(Leaving { team_id, agent_id: agent_id(store, &typed).await? }),
            )
            .await
        }
    };
    form_dialog(
        (format!("Remove a member from {}", team.name), "Remove"),
        (&MEMBER[..1], Value::Null),
        close,
        save,
        drop,
    )
}
