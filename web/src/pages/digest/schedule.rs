//! The digest's cycle card, and the dialog that schedules the cycle.

use cynic::MutationBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        self,
        digest::{CycleSettings, Digest, NewSchedule, SensorTally, SetCycle},
        types::{EditVersion, Id, Role},
    },
    query::Submission,
    store::Store,
    ui::{Button, ButtonVariant, Card, Dialog, Field, NumberInput, ago, fact, parse_number, time_left},
};

/// Shows when the cycle last ran and will next run, and what each sensor found.
#[component]
pub fn Cycle(id: Id, digest: Memo<Option<Digest>>) -> impl IntoView {
    let store = Store::get();
    let editing = RwSignal::new(None);
    let edit =
        move || editing.set(digest.get_untracked().map(|digest| (digest.settings, digest.edit_version)));
    let sensor = |SensorTally { name, new, suppressed }| view! { <li><span>{name}</span><span class="muted number">{format!("{new} new, {suppressed} known")}</span></li> };
    let facts = move |digest: Digest| {
        let last = digest.cycle.as_ref().map_or_else(
            || "Never".into_any(),
            |cycle| (ago(&cycle.at), format!(", by {}", cycle.by)).into_any(),
        );
        view! {
            <dl class="facts">
                {fact("Last", if digest.is_running { "Running now".into_any() } else { last })}
                {fact("Next", digest.next_cycle_at.as_ref().map_or_else(|| "On demand".into_any(), time_left))}
            </dl>
            <ul class="rows sensors" aria-label="Sensors">{digest.cycle.into_iter().flat_map(|cycle| cycle.sensors).map(sensor).collect_view()}</ul>
        }
    };
    view! {
        <Card title="Cycle" tools=move || view! { <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press=edit>"Schedule"</Button> }>
            {move || digest.get().map(facts)}
        </Card>
        {move || editing.get().map(|(settings, version)| view! { <Schedule id=id.clone() settings version editing /> })}
    }
}

fn browsers_zone() -> Option<String> {
    let options = js_sys::Intl::DateTimeFormat::default().resolved_options();
    js_sys::Reflect::get(&options, &"timeZone".into()).ok()?.as_string()
}

#[component]
fn Schedule(
    id: Id,
    settings: CycleSettings,
    version: EditVersion,
    editing: RwSignal<Option<(CycleSettings, EditVersion)>>,
) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let zone = settings.time_zone.or_else(|| settings.schedule.is_none().then(browsers_zone).flatten());
    let [schedule, zone, hours] = [settings.schedule, zone, Some(settings.decision_hours.to_string())]
        .map(|first| RwSignal::new(first.unwrap_or_default()));
    let send = move || {
        let given = |typed: RwSignal<String>| {
            Some(typed.get_untracked().trim().to_owned()).filter(|text| !text.is_empty())
        };
        let decision_hours = parse_number(hours) as i32;
        let wanted = NewSchedule {
            id: id.clone(),
            schedule: given(schedule),
            time_zone: given(zone),
            decision_hours,
            based_on: Some(version.clone()),
        };
        submission.send(store, api::run(store, SetCycle::build(wanted)), move |_| editing.set(None));
    };
    view! {
        <Dialog title="Schedule the cycle".to_owned() confirm="Save".to_owned() submission on_submit=send on_close=move || editing.set(None)>
            <Field label="Cron expression" name="schedule" hint="0 7 * * MON-FRI is seven on weekday mornings. With none, it runs on demand only."><input bind:value=schedule /></Field>
            <Field label="Time zone"><input bind:value=zone placeholder="UTC" /></Field>
            <Field label="Hours to decide" name="decision_hours" hint="How long a ranked set can be approved for."><NumberInput value=hours min="1" max="720" step="1" /></Field>
        </Dialog>
    }
}
