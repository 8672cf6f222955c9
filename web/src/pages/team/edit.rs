//! The dialogs that create, edit and delete a team, and change its members.

use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::{
        self, ApiError,
        fleet::{AgentPlace, find_agent},
        teams::{
            AddMember, CreateTeam, CreateTeamInput, DeleteTeam, Joining, Leaving, NewTeam, RemoveMember,
            Team, TeamChange, TeamRole, UpdateTeam, UpdateTeamInput,
        },
        types::{ById, Id},
    },
    format::enum_name,
    ui::{
        Control::*,
        Setting, SettingsForm,
        editing::{confirm_removal, form_dialog, navigate_to},
    },
};

const SETTINGS: &[Setting] = &[
    Setting("name", "Name", Required, ""),
    Setting("description", "Description", Line, ""),
    Setting("objective", "Objective", Text, "What its members are to achieve together."),
];
const MEMBER: &[Setting] = &[
    Setting("agent", "Agent", Required, "Its name."),
    Setting("role", "Role", Choice(&["MEMBER", "LEAD", "TRAINEE"]), ""),
];

pub fn create(supervisor_id: Id, close: Callback<()>) -> AnyView {
    let save = move |store, form: SettingsForm| {
        api::run(
            store,
            CreateTeam::build(NewTeam {
                supervisor_id: supervisor_id.clone(),
                input: CreateTeamInput {
                    name: form.line("name"),
                    description: form.given("description"),
                    objective: form.given("objective"),
                },
            }),
        )
    };
    form_dialog(("New team".to_owned(), "Create"), (SETTINGS, Value::Null), close, save, drop)
}

pub fn change(team: Team, close: Callback<()>) -> AnyView {
    let initial = json!({"name": team.name, "description": team.description, "objective": team.objective});
    let save = move |store, form: SettingsForm| {
        api::run(
            store,
            UpdateTeam::build(TeamChange {
                id: team.id.clone(),
                input: UpdateTeamInput {
                    name: form.line("name"),
                    description: form.given("description"),
                    objective: form.given("objective"),
                },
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

/// What joining the team would take from the agent: its place under another supervisor, or the role that it has here.
fn side_effect(agent: &AgentPlace, team: &Team, role: Option<TeamRole>) -> Option<String> {
    let name = &agent.name;
    let word = |role: Option<TeamRole>| enum_name(&role).to_lowercase();
    if let Some(own) = &agent.team {
        // The server refuses a member of another team, so that needs no warning.
        return (own.id == team.id && agent.team_role != role)
            .then(|| format!("this changes {name} from {} to {}", word(agent.team_role), word(role)));
    }
    let (from, to) = agent.supervisor.as_ref().zip(team.supervisor.as_ref())?;
    (from.id != to.id).then(|| {
        format!(
            "this moves {name} from the supervisor {} to {}, whose policies and budgets then bind it",
            from.name, to.name
        )
    })
}

pub fn add_member(team: Team, close: Callback<()>) -> AnyView {
    let title = format!("Add a member to {}", team.name);
    let warned_of = StoredValue::new(None);
    let save = move |store, form: SettingsForm| {
        let (team, name, role) = (team.clone(), form.line("agent"), form.choice("role"));
        async move {
            let agent = find_agent(store, name).await?;
            if let Some(effect) = side_effect(&agent, &team, role)
                && warned_of.try_get_value().flatten().as_ref() != Some(&effect)
            {
                warned_of.try_set_value(Some(effect.clone()));
                return Err(ApiError::new(effect + ". Nothing has changed yet. Press Add again to go ahead"));
            }
            api::run(store, AddMember::build(Joining { team_id: team.id, role, agent_id: agent.id })).await
        }
    };
    form_dialog((title, "Add"), (MEMBER, Value::Null), close, save, drop)
}

pub fn remove_member(team: Team, close: Callback<()>) -> AnyView {
    let save = move |store, form: SettingsForm| {
        let (team_id, name) = (team.id.clone(), form.line("agent"));
        async move {
            api::run(
                store,
                RemoveMember::build(Leaving { team_id, agent_id: find_agent(store, name).await?.id }),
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
