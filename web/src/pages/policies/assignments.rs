//! A policy's assignments, and the dialogs that add and remove them.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use super::log::REFRESH;
use crate::{
    api::{
        self, ApiError,
        policies::{Assign, Assignment, NewAssignment, NewMode, OnePolicy, SetMode, Unassign},
        track_record::{ShadowResults, Since, TouchedOutcomes},
        types::{AssignmentMode, ById, EditVersion, Id, Labels, SupervisorStatus},
    },
    format::{count, label_pairs},
    query::{Query, Submission, mutate},
    store::Store,
    ui::{
        Card, Dialog, Empty, Field, NumberInput, SupervisorSelect, TeamSelect, badge,
        editing::{admin_button, confirm_removal},
        parse_number, selected_id, touched_outcomes, when_loaded,
    },
};

/// Where the assignment applies: its supervisor, then the team and labels that narrow it. A note follows if it is in
/// shadow mode or the supervisor's automation is off.
pub fn assignment_label(assignment: &Assignment) -> String {
    let Some(supervisor) = &assignment.supervisor else { return "above your subtree".to_owned() };
    let team = assignment.team.iter().map(|team| format!("team {}", team.name));
    let place = Vec::from_iter(
        [supervisor.name.clone()].into_iter().chain(team).chain(label_pairs(&assignment.labels)),
    )
    .join(", ");
    match (assignment.mode, supervisor.status) {
        (AssignmentMode::Shadow, _) => format!("{place} (shadow)"),
        (_, SupervisorStatus::Active | SupervisorStatus::Failed) => place,
        _ => format!("{place} (automation off; guards still act)"),
    }
}

#[component]
pub fn Assignments(policy_id: Id, query: Query<OnePolicy>) -> impl IntoView {
    let adding = RwSignal::new(false);
    let removing = RwSignal::new(None::<Assignment>);
    let assigned = move || query.data.get().map(|data| data.assignments.nodes).unwrap_or_default();
    let list = view! {
        <ul class="rows"><For each=assigned key=|each| (each.id.clone(), each.priority, assignment_label(each)) children=move |each| row(each, removing) /></ul>
        {when_loaded(query, |OnePolicy { assignments, .. }| {
            assignments.nodes.is_empty().then(|| view! { <Empty title="Not assigned">"It does nothing until it is assigned to a supervisor."</Empty> })
        })}
    };
    let add = move || admin_button("Assign", move || adding.set(true));
    view! {
        <Card title="Assignments" tools=add>{list}</Card>
        {move || adding.get().then(|| view! { <Add policy_id=policy_id.clone() adding /> })}
        {move || removing.get().map(|assignment| remove(assignment, removing))}
    }
}

fn row(assignment: Assignment, removing: RwSignal<Option<Assignment>>) -> AnyView {
    let store = Store::get();
    let id = assignment.id.clone();
    let (mode, label, done) = match assignment.mode {
        AssignmentMode::Shadow => (AssignmentMode::Enforce, "Enforce", "It now acts."),
        AssignmentMode::Enforce => {
            (AssignmentMode::Shadow, "Shadow", "It now only records what it would do.")
        }
    };
    let switch = move || mutate(store, SetMode::build(NewMode { id: id.clone(), mode }), done.to_owned());
    view! {
        <li class="assignment">
            <div>
                <div class="title"><span class="name">{assignment_label(&assignment)}</span>{badge(&assignment.mode)}</div>
                <small>{format!("Priority {}", assignment.priority)}</small>
                {assignment.supervisor.is_some().then(|| evaluation_summary(assignment.clone()))}
            </div>
            <div class="actions">
                {admin_button(label, switch)}
                {admin_button("Remove", move || removing.set(Some(assignment.clone())))}
            </div>
        </li>
    }
    .into_any()
}

/// Counts the policy's matches and unknowns under this assignment since the assignment was created.
fn evaluation_summary(Assignment { id, policy_id, created_at, mode, .. }: Assignment) -> impl IntoView {
    let since = move || Since { id: policy_id.clone(), assignment_id: id.clone(), since: created_at.clone() };
    let for_outcomes = since.clone();
    let outcomes =
        Query::without_live_updates(move || TouchedOutcomes::build(for_outcomes())).polled_every(6 * REFRESH);
    let query = Query::without_live_updates(move || ShadowResults::build(since())).polled_every(REFRESH);
    let totals = move || {
        let counts = query.data.get()?.evaluation_counts;
        let (verb, matched) = match mode {
            AssignmentMode::Shadow => ("Would have acted on", counts.matched_in_shadow.0),
            AssignmentMode::Enforce => ("Matched", counts.matched.0 - counts.matched_in_shadow.0),
        };
        let span = if counts.complete { "so far" } else { "lately" };
        let words = format!(
            "{verb} {} of {} {span}; {} unknown",
            count(matched),
            count(counts.judged.0),
            count(counts.unknown.0)
        );
        Some(view! { <small><a href="?tool=log&result=true">{words}</a></small> })
    };
    (totals, move || Some(touched_outcomes(outcomes.data.get()?.evaluation_outcomes)))
}

#[component]
fn Add(policy_id: Id, adding: RwSignal<bool>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let [supervisor, team, labels, mode, priority] =
        ["", "", "", "shadow", "0"].map(|initial| RwSignal::new(initial.to_owned()));
    let send = move || {
        let Some(labels) = read_labels(&labels.get_untracked()) else {
            return submission
                .error
                .set(Some(ApiError::invalid("labels", "must be key=value, with commas between them")));
        };
        let input = NewAssignment {
            policy_id: policy_id.clone(),
            supervisor_id: Id(supervisor.get_untracked()),
            team_id: selected_id(team),
            based_on: Some(EditVersion::of(None)),
            labels,
            priority: parse_number(priority) as i32,
            mode: if mode.get_untracked() == "enforce" {
                AssignmentMode::Enforce
            } else {
                AssignmentMode::Shadow
            },
        };
        submission.send(store, api::run(store, Assign::build(input)), move |_| adding.set(false));
    };
    view! {
        <Dialog title="Assign this policy".to_owned() confirm="Assign".to_owned() submission on_submit=send on_close=move || adding.set(false)>
            <Field label="Supervisor" hint="It binds this supervisor and everything below it.">
                <SupervisorSelect value=supervisor none="Choose one" required=true />
            </Field>
            <Field label="Team"><TeamSelect value=team none="Any, or none" /></Field>
            <Field label="Labels" hint="Only agents that have all of these."><input bind:value=labels placeholder="region=eu, tier=gold" /></Field>
            <Field label="Mode">
                <select bind:value=mode>
                    <option value="shadow">"Shadow: record what it would do"</option>
                    <option value="enforce">"Enforce: act"</option>
                </select>
            </Field>
            <Field label="Priority" hint="Policies with a higher priority act first.">
                <NumberInput value=priority min="-1000000" max="1000000" step="1" />
            </Field>
        </Dialog>
    }
}

fn read_labels(text: &str) -> Option<Labels> {
    let pairs = text.split(',').filter(|pair| !pair.trim().is_empty());
    let pair = |pair: &str| {
        pair.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
    };
    pairs.map(pair).collect::<Option<_>>().map(Labels)
}

fn remove(assignment: Assignment, removing: RwSignal<Option<Assignment>>) -> AnyView {
    confirm_removal(
        format!("Remove this policy from {}", assignment_label(&assignment)),
        "It stops judging the agents there from their next event.",
        Callback::new(move |()| removing.set(None)),
        move |store| api::run(store, Unassign::build(ById { id: assignment.id.clone() })),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_pairs_between_commas() {
        let read = |text| read_labels(text).map(|labels| serde_json::json!(labels));
        assert_eq!(read(" tier = low, url=a=b, "), Some(serde_json::json!({"tier": "low", "url": "a=b"})));
        assert_eq!(read("tier"), None);
    }
}
