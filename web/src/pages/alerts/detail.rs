//! An alert group's page.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use super::{badges, buttons, silences::SilenceDialog};
use crate::{
    api::{
        alerts::{self, AlertGroup, Cause, Escalate, Firing, OneGroup},
        types::{ById, FromLevel, Id, Role},
    },
    format::{cannot_escalate_reason, count, describe_escalation},
    pages::keyed_by_parameter,
    paths::{event_path, policy_path},
    query::{Query, mutate_then},
    store::Store,
    ui::{
        Button, ButtonVariant, Callout, Card, PageHeader, Table, agent_link, ago, badge, conversation_link,
        copyable, fact, supervisor_link, team_link, time_left, when_loaded,
    },
};

#[component]
pub fn Alert() -> impl IntoView {
    keyed_by_parameter("id", |id| {
        let query = Query::new(move || OneGroup::build(ById { id: Id(id.clone()) }));
        let silencing = RwSignal::new(None);
        view! {
            {when_loaded(query, move |data| page(data, silencing))}
            {move || silencing.get().map(|matching_group| view! { <SilenceDialog matching_group=Some(matching_group) on_close=move || silencing.set(None) /> })}
        }
    })
}

fn page(
    OneGroup { alert_group: group, firings, alerts }: OneGroup,
    silencing: RwSignal<Option<AlertGroup>>,
) -> impl IntoView {
    let store = Store::get();
    let kept = StoredValue::new(group.clone());
    let is_open = group.resolved_at.is_none();
    let escalate = move || {
        let AlertGroup { id, escalation, .. } = kept.get_value();
        mutate_then(store, Escalate::build(FromLevel::of(id, escalation.as_ref())), move |answer| {
            store.show_escalation_notice(answer.escalate_alert_group.escalation)
        });
    };
    let at_top = cannot_escalate_reason(group.escalation.as_ref());
    let usual = buttons(&group, ButtonVariant::Plain);
    view! {
        <PageHeader title=group.name parent=("/alerts", "Alerts") title_suffix=move || badges(&kept.read_value()) about=group.correlation_summary>
            {usual}
            {is_open.then(|| view! {
                <Button disabled_reason=store.missing_role(Role::Operator).or(at_top) on_press=escalate>"Escalate"</Button>
                <Button disabled_reason=store.missing_role(Role::Operator) on_press=move || silencing.set(Some(kept.get_value()))>"Silence"</Button>
            })}
        </PageHeader>
        {group.escalation.filter(|_| is_open).map(|so_far| view! { <Callout tone="warn">{describe_escalation(&so_far)} " (" {ago(&so_far.at)} ")"</Callout> })}
        <dl class="card facts">
            {group.supervisor.map(|supervisor| fact("Supervisor", supervisor_link(supervisor)))}
            {group.team.map(|team| fact("Team", team_link(team)))}
            {fact("Alerts", count(group.alert_count.0))}
            {fact("First", ago(&group.first_alert_at))}
            {fact("Latest", ago(&group.last_alert_at))}
            {group.acknowledged_by.map(|who| fact("Acknowledged by", who))}
            {group.escalates_at.map(|at| fact("Until it escalates", time_left(&at)))}
            {group.silenced_until.filter(|_| is_open).map(|at| fact("Silence", time_left(&at)))}
            {group.resolved_at.map(|at| fact("Resolved", (ago(&at), group.resolved_by.map(|who| format!(" by {who}")))))}
        </dl>
        <div class="stack">
            <Card title="Affected">
                <Table headings=&["Source", "State", "Times#", "Latest#"]>{firings.nodes.into_iter().map(firing).collect_view()}</Table>
                {firings.page_info.has_next_page.then(|| view! { <p class="footnote">"Only the first 100 are shown."</p> })}
            </Card>
            <Card title="Latest alerts"><ul class="rows">{alerts.nodes.into_iter().map(alert).collect_view()}</ul></Card>
        </div>
    }
}

fn firing(firing: Firing) -> impl IntoView {
    let labels: Vec<_> = firing.labels.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let (class, state) = if firing.recovered_at.is_some() {
        ("connection good", "Ended")
    } else {
        ("connection bad", "Firing")
    };
    view! {
        <tr>
            <td>{firing.agent.map_or_else(|| "Watchbill".into_any(), agent_link)}<small>{labels.join(", ")}</small></td>
            <td><span class=class>{state}</span></td>
            <td class="number">{count(firing.count.0)}</td>
            <td class="number muted">{ago(&firing.last_at)}</td>
        </tr>
    }
}

fn alert(alert: alerts::Alert) -> impl IntoView {
    let conversation = alert
        .agent
        .zip(alert.conversation)
        .map(|(agent, name)| (" in ", conversation_link(&agent.name, name)));
    let policy = alert.policy.map(|policy| view! { <small>"Raised by the policy " <a href=policy_path(&policy.id)>{policy.name}</a></small> });
    let cause = alert.event.and_then(|Cause { number, trace_id, agent }| {
        let path = event_path(&agent?.name, number.0);
        Some(view! {
            <small><a href=path.clone()>{format!("Event {} and its decision’s trace", number.0)}</a> " · " <a href=path + "?view=before">"Events up to it"</a></small>
            {trace_id.map(|id| view! { <small>"OpenTelemetry trace " {copyable(id)}</small> })}
        })
    });
    view! { <li><div><span class="plain">{alert.summary}</span><small>{ago(&alert.created_at)} {conversation}</small>{policy}{cause}</div>{badge(&alert.severity)}</li> }
}
