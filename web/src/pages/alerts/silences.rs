//! The list of silences that are in force or still to begin, and the dialog that adds one.

use cynic::{MutationBuilder, QueryBuilder};

use leptos::prelude::*;

use crate::{
    api::{
        self,
        alerts::{self, AlertGroup, CreateSilence, EndSilence, NewSilence, Silence},
        types::{ById, DateTime, Id, Role},
    },
    query::{Query, Submission, mutate},
    store::Store,
    ui::{
        Button, ButtonVariant, Card, Dialog, Empty, Field, SupervisorSelect, badge, parse_number, time_left,
        upcoming, when_loaded,
    },
};

const CLOCK_TOLERANCE_MS: f64 = 5000.0;
const DURATIONS: [(&str, &str); 5] =
    [("15", "15 minutes"), ("60", "1 hour"), ("240", "4 hours"), ("1440", "1 day"), ("10080", "1 week")];

#[component]
pub fn Silences() -> impl IntoView {
    let store = Store::get();
    let adding = RwSignal::new(false);
    // Polled, because the change feed does not report a silence expiring.
    let list = when_loaded(
        Query::new(|| alerts::Silences::build(())).polled(),
        |alerts::Silences { silences }| {
            if silences.nodes.is_empty() {
                return view! { <Empty title="Nothing is silenced">"A silenced alert is shown here, but tells nobody."</Empty> }.into_any();
            }
            view! { <ul class="rows">{silences.nodes.into_iter().map(row).collect_view()}</ul> }.into_any()
        },
    );
    let add = move || view! { <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press=move || adding.set(true)>"Add"</Button> };
    view! {
        <Card title="Silences" tools=add>{list}</Card>
        {move || adding.get().then(|| view! { <SilenceDialog matching_group=None on_close=move || adding.set(false) /> })}
    }
}

fn row(silence: Silence) -> impl IntoView {
    let store = Store::get();
    let end = move || {
        mutate(store, EndSilence::build(ById { id: silence.id.clone() }), "The silence has ended.".to_owned())
    };
    let now = store.now;
    let (starts_at, expires_at) = (silence.starts_at, silence.expires_at);
    let start = starts_at.millis();
    // A silence that was just made starts a moment after the clock's last tick.
    let is_ahead = Memo::new(move |_| start > now.get() + CLOCK_TOLERANCE_MS);
    let when = move || match is_ahead.get() {
        true => (badge(&"scheduled"), " starts ", upcoming(&starts_at)).into_any(),
        false => time_left(&expires_at),
    };
    let narrowest = silence
        .agent
        .map(|agent| agent.name)
        .or(silence.team.map(|team| team.name))
        .or(silence.supervisor.map(|each| each.name));
    let labels: String = silence.labels.0.iter().map(|(key, value)| format!(", {key}={value}")).collect();
    let what = format!(
        "{} in {}{labels}",
        silence.alert_name.as_deref().unwrap_or("Every alert"),
        narrowest.as_deref().unwrap_or("a wider subtree")
    );
    view! {
        <li>
            <div>
                <span class="name">{what}</span>
                <span class="plain">{silence.reason}</span>
                <small>{silence.created_by} " · " {when}</small>
            </div>
            <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press=end>"End"</Button>
        </li>
    }
}

/// Silences the alerts that would join `matching_group`. With no group, the user picks a supervisor and an alert
/// name.
#[component]
pub fn SilenceDialog(
    matching_group: Option<AlertGroup>,
    #[prop(into)] on_close: Callback<()>,
) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let is_free = matching_group.is_none();
    let [supervisor, name, reason, minutes] =
        ["", "", "", "60"].map(|initial| RwSignal::new(initial.to_owned()));
    let title = matching_group
        .as_ref()
        .map_or_else(|| "Silence alerts".to_owned(), |group| format!("Silence {}", group.name));
    let reach = matching_group.as_ref().map(|group| match (&group.team, group.affected_agents.is_empty()) {
        (Some(team), _) => format!(
            "This silences {} for every agent in the team {}, and not only for those that have raised it.",
            group.name, team.name
        ),
        (None, false) => format!("This silences {} for this one agent.", group.name),
        (None, true) => format!("This silences {} for everything under its supervisor.", group.name),
    });
    let send = move || {
        let end = store.now.get_untracked() + parse_number(minutes) * 60_000.0;
        let group = matching_group.as_ref();
        let silence = NewSilence {
            supervisor_id: group
                .map_or_else(|| Id(supervisor.get_untracked()), |group| group.supervisor_id.clone()),
            alert_name: group
                .map(|group| group.name.clone())
                .or(Some(name.get_untracked()).filter(|name| !name.is_empty())),
            team_id: group.and_then(|group| group.team_id.clone()),
            agent_id: group
                .filter(|group| group.team_id.is_none())
                .and_then(|group| group.affected_agents.first().cloned()),
            reason: reason.get_untracked(),
            expires_at: DateTime::from_millis(end),
        };
        submission.send(store, api::run(store, CreateSilence::build(silence)), move |_| on_close.run(()));
    };
    view! {
        <Dialog title confirm="Silence".to_owned() submission on_submit=send on_close>
            {reach.map(|reach| view! { <p>{reach}</p> })}
            <p class="muted">"Nobody is told, and nothing escalates. What is still open when it ends is announced then."</p>
            {is_free.then(|| view! {
                <Field label="Supervisor"><SupervisorSelect value=supervisor none="Choose one" required=true /></Field>
                <Field label="Alert name" hint="Leave it empty for every alert."><input bind:value=name /></Field>
            })}
            <Field label="Reason"><input bind:value=reason required /></Field>
            <Field label="For" name="expires_at">
                <select bind:value=minutes>
                    {DURATIONS.map(|(value, label)| view! { <option value=value selected=value == "60">{label}</option> })}
                </select>
            </Field>
        </Dialog>
    }
}
