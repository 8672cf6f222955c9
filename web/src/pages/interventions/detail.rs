//! An intervention's page: its progress, causes, members and commands.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use super::{headline, others_callout, requester};
use crate::{
    api::{
        interventions::{
            self, Abort, AlertName, Command, InterventionMember, InterventionRow, OneIntervention, Revert,
            TargetType,
        },
        types::{ById, DateTime, Id, InterventionStatus, Role, Verification},
    },
    pages::keyed_by_parameter,
    paths::{
        agent_path, alert_path, approval_path, event_path, intervention_path, policy_path, task_path,
        team_path,
    },
    query::{Query, mutate},
    store::Store,
    ui::{Button, ButtonVariant, Callout, Card, PageHeader, Table, ago, badge, copyable, fact, when_loaded},
};

#[component]
pub fn Intervention() -> impl IntoView {
    keyed_by_parameter("id", |id| {
        // Polled, because the change feed does not report an executor collecting a command.
        let query = Query::new(move || OneIntervention::build(ById { id: Id(id.clone()) })).polled();
        when_loaded(query, |OneIntervention { intervention }| page(intervention))
    })
}

fn page(intervention: interventions::Intervention) -> impl IntoView {
    let steps = steps(&intervention);
    let causes = causes(&intervention);
    let interventions::Intervention {
        row,
        action_details,
        policy_version,
        commands,
        members,
        rollback_plan,
        parent_id,
        reverts_id,
        approval_id,
        revertible,
        others,
        ..
    } = intervention;
    let status = row.status;
    let mut details = action_details.as_object().cloned().unwrap_or_default();
    details.remove("rollback_plan");
    let details = (!details.is_empty()).then(|| serde_json::Value::from(details).to_string());
    let store = Store::get();
    let id = StoredValue::new(row.id.clone());
    let abort = move || {
        mutate(
            store,
            Abort::build(ById { id: id.get_value() }),
            "Aborted. Members not yet reached are left alone.".to_owned(),
        )
    };
    let revert = move || {
        mutate(
            store,
            Revert::build(ById { id: id.get_value() }),
            "The reversal has been asked for.".to_owned(),
        )
    };
    let can_abort = status == InterventionStatus::Executing && !members.is_empty();
    let other = |term, id: Option<Id>| {
        id.map(|id| fact(term, view! { <a href=intervention_path(&id)>"Another intervention"</a> }))
    };
    let tone = if status == InterventionStatus::Failed { "bad" } else { "info" };
    view! {
        <PageHeader title=headline(&row) parent=("/interventions", "Interventions") title_suffix=move || badge(&status) about=row.reason.clone()>
            {(status == InterventionStatus::Pending && !store.is_auditor()).then(|| view! { <a class="button primary" href=approval_id.as_ref().map(approval_path)>"Decide"</a> })}
            {can_abort.then(|| view! { <Button variant=ButtonVariant::Danger disabled_reason=store.missing_role(Role::Operator) on_press=abort>"Abort"</Button> })}
            {revertible.then(|| view! { <Button disabled_reason=store.missing_role(Role::Operator) on_press=revert>"Revert"</Button> })}
        </PageHeader>
        {row.error_message.clone().map(|message| view! { <Callout tone>{message}</Callout> })}
        {others_callout(others)}
        <ol class="card steps" aria-label="Progress">{steps}</ol>
        <dl class="card facts">
            {target(&row)}
            {other("Part of", parent_id)}
            {other("Reverts", reverts_id)}
            {fact("Asked by", (requester(&row), policy_version.map(|version| format!(", version {version}"))))}
            {details.map(|details| fact("Details", view! { <code>{details}</code> }))}
            {rollback_plan.map(|plan| fact("Rollback plan", plan))}
            {fact("Id", copyable(row.id.0.clone()))}
        </dl>
        {causes}
        {(!members.is_empty()).then(|| view! {
            <Card title="Members">
                <Table headings=&["Agent", "Status", "Note"]>{members.into_iter().map(member).collect_view()}</Table>
            </Card>
        })}
        {(!commands.is_empty()).then(|| view! {
            <Card title="Commands">
                <Table headings=&["Instance", "Status", "Result", "Collected#"]>{commands.into_iter().map(command).collect_view()}</Table>
            </Card>
        })}
    }
}

/// Links to the alerts and the event that triggered the intervention.
fn causes(intervention: &interventions::Intervention) -> Option<AnyView> {
    let link = |href: String, name: String, about: String, tag: Option<AnyView>| {
        view! { <li><div><a href=href>{name}</a><small>{about}</small></div>{tag}</li> }
    };
    let alert = |AlertName { id, name, severity, correlation_summary }| {
        link(alert_path(&id), format!("The alert {name}"), correlation_summary, Some(badge(&severity)))
    };
    let mut links: Vec<_> = intervention.alert_groups.iter().cloned().map(alert).collect();
    if let Some((agent, number)) = intervention.event_agent.as_ref().zip(intervention.event_number) {
        let path = event_path(&agent.name, number.0);
        links.push(link(
            path.clone(),
            "The decision’s trace".to_owned(),
            "Each condition, with the value that it saw.".to_owned(),
            None,
        ));
        links.push(link(
            path + "?view=before",
            "The events behind it".to_owned(),
            format!("What {} reported up to then.", agent.name),
            None,
        ));
    }
    (!links.is_empty()).then(|| view! { <Card title="Why"><ul class="rows">{links}</ul></Card> }.into_any())
}

fn target(row: &InterventionRow) -> AnyView {
    let (term, href) = match row.target_type {
        TargetType::Agent => ("Agent", agent_path(&row.target_name)),
        TargetType::Team => ("Team", team_path(&row.target_id)),
        TargetType::Task => ("Task", task_path(&row.target_id)),
        TargetType::Policy => ("Policy", policy_path(&row.target_id)),
    };
    fact(term, view! { <a href=href>{row.target_name.clone()}</a> })
}

fn member(member: InterventionMember) -> impl IntoView {
    let href = member.intervention_id.as_ref().map_or_else(|| agent_path(&member.name), intervention_path);
    view! { <tr><td><a class="name" href=href>{member.name}</a></td><td>{badge(&member.status)}</td><td>{member.note}</td></tr> }
}

fn steps(intervention: &interventions::Intervention) -> Vec<AnyView> {
    let step = |label: String, at: Option<&DateTime>, tone: &'static str| {
        let class = if at.is_some() { tone } else { "ahead" };
        view! { <li class=class><strong>{label}</strong><small>{at.map_or_else(|| "not yet".into_any(), ago)}</small></li> }.into_any()
    };
    let row = &intervention.row;
    let ended = intervention.completed_at.as_ref();
    let mut steps = vec![step("Requested".to_owned(), Some(&row.created_at), "good")];
    if row.status == InterventionStatus::Rejected {
        steps.push(step("Rejected".to_owned(), ended, "plain"));
        return steps;
    }
    if intervention.approval_required {
        let label = row
            .approved_by
            .as_ref()
            .map_or_else(|| "Approved".to_owned(), |who| format!("Approved by {who}"));
        steps.push(step(label, intervention.approved_at.as_ref(), "good"));
    }
    steps.push(step("Started".to_owned(), intervention.executed_at.as_ref(), "good"));
    let (label, tone) =
        if row.status == InterventionStatus::Failed { ("Failed", "bad") } else { ("Completed", "good") };
    steps.push(step(label.to_owned(), ended, tone));
    if row.policy.is_some() && row.status != InterventionStatus::Failed {
        let (label, tone) = match intervention.verification {
            Some(Verification::Cleared) => ("The trigger cleared", "good"),
            Some(Verification::CameBack) => ("The trigger came back", "bad"),
            Some(_) => ("Nothing was observed", "plain"),
            None => ("Verified", "ahead"),
        };
        steps.push(step(label.to_owned(), intervention.verified_at.as_ref(), tone));
    }
    steps
}

fn command(command: Command) -> impl IntoView {
    view! {
        <tr>
            <td><code>{command.instance.unwrap_or_else(|| "any executor".to_owned())}</code></td>
            <td>{badge(&command.status)}</td>
            <td>{command.message}</td>
            <td class="number muted">{command.delivered_at.as_ref().map_or_else(|| "not yet".into_any(), ago)}</td>
        </tr>
    }
}
