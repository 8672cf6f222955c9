//! Renders a planned task in a list, with the buttons that defer, reject, reopen or accept it.

use cynic::MutationBuilder;
use js_sys::Date;
use leptos::{prelude::*, wasm_bindgen::JsValue};

use crate::{
    api::{
        self,
        roadmaps::{Planning, Rule, Ruled, Ruling, WorkItem, WorkStage},
        tasks::TaskStatus,
        types::{DateTime, Id, Role},
    },
    format::{enum_name, title},
    paths::{roadmap_path, task_path},
    query::{Submission, mutate},
    store::Store,
    ui::{Button, ButtonVariant, DAY_MS, Dialog, Field},
};

/// The task's title, then its roadmap or source, effort and priority, then the `more` lines.
pub fn heading(item: &WorkItem, more: impl IntoView + 'static) -> AnyView {
    let place = match &item.roadmap_id {
        Some(id) => view! { <a href=roadmap_path(id)>{item.label.clone()}</a> }.into_any(),
        None => item.planning.provenance.as_ref().map(|origin| format!("From {}", origin.source)).into_any(),
    };
    let needs = item.capability.as_ref().map(|capability| format!(" · needs {capability}"));
    view! {
        <div class="work">
            <a class="name" href=task_path(&item.id)>{item.title.clone()}</a>
            <small>{place} {format!(" · {} · priority {}", enum_name(&item.planning.effort), item.priority)} {needs}</small>
            {more}
        </div>
    }
    .into_any()
}

pub fn lines(texts: impl IntoIterator<Item = String>) -> AnyView {
    texts.into_iter().map(|text| view! { <small class="said">{text}</small> }).collect::<Vec<_>>().into_any()
}

pub fn blockers(item: &WorkItem) -> AnyView {
    lines(item.blockers.iter().map(|blocker| blocker.why.clone()))
}

/// The task's rationale, acceptance criteria, source and latest ruling, or `None` if it has none of them.
pub fn background(planning: &Planning) -> Option<AnyView> {
    let origin = planning
        .provenance
        .as_ref()
        .map(|it| format!("From {}, by {}: {}", it.source, it.generator, it.finding_ids.join(", ")));
    let outcomes = planning.acceptance.iter().map(|outcome| format!("Done when: {outcome}"));
    let said: Vec<String> = planning
        .rationale
        .clone()
        .into_iter()
        .chain(outcomes)
        .chain(origin)
        .chain(latest_ruling(planning))
        .collect();
    (!said.is_empty()).then(|| lines(said))
}

pub fn latest_ruling(planning: &Planning) -> Option<String> {
    let standing = planning.standing.as_ref()?;
    let until = planning
        .deferred_until
        .as_ref()
        .map(|until| format!(" until {}", day(until.millis())))
        .unwrap_or_default();
    let reason = standing.reason.as_ref().map_or(".".to_owned(), |reason| format!(": “{reason}”"));
    Some(format!("{} by {}{until}{reason}", past_tense(standing.ruling), standing.by))
}

fn past_tense(ruling: Ruling) -> &'static str {
    match ruling {
        Ruling::Defer => "Deferred",
        Ruling::Reject => "Rejected",
        Ruling::Reopen => "Reopened",
        Ruling::Accept => "Accepted",
    }
}

/// The date as `YYYY-MM-DD` in the browser's time zone, which is what a date input takes.
fn day(millis: f64) -> String {
    let date = Date::new(&JsValue::from_f64(millis));
    format!("{:04}-{:02}-{:02}", date.get_full_year(), date.get_month() + 1, date.get_date())
}

/// The task id, title and ruling of the open dialog, if any. It is kept outside the lists, which re-render when data
/// arrives.
#[derive(Clone, Copy, Default)]
pub struct RulingControls(RwSignal<Option<(Id, String, Ruling)>>);

impl RulingControls {
    /// Buttons for the rulings that the task's status and stage allow.
    pub fn buttons(self, item: &WorkItem) -> AnyView {
        let is_accepted = item.planning.standing.as_ref().is_some_and(|it| it.ruling == Ruling::Accept);
        let is_unreviewed = item.planning.approved_by.is_some() && !is_accepted;
        let offered: &[(Ruling, &str)] = match (item.status, item.stage) {
            (_, WorkStage::Deferred) => &[(Ruling::Reopen, "Bring back"), (Ruling::Reject, "Reject")],
            (status, _) if status.is_unapproved() => &[(Ruling::Defer, "Defer"), (Ruling::Reject, "Reject")],
            (TaskStatus::Completed, _) if is_unreviewed && !item.planning.acceptance.is_empty() => {
                &[(Ruling::Accept, "Accept"), (Ruling::Reopen, "Plan again")]
            }
            (TaskStatus::Failed, _) if is_unreviewed => {
                &[(Ruling::Accept, "Leave it"), (Ruling::Reopen, "Plan again")]
            }
            (_, WorkStage::Dropped) => &[(Ruling::Reopen, "Plan again")],
            _ => &[],
        };
        let store = Store::get();
        let button = |&(ruling, label): &(Ruling, &'static str)| {
            let id = item.id.clone();
            let name = item.title.clone();
            let press = move || match ruling {
                Ruling::Defer | Ruling::Reject => self.0.set(Some((id.clone(), name.clone(), ruling))),
                _ => mutate(
                    store,
                    Rule::build(Ruled { id: id.clone(), ruling, until: None, reason: None }),
                    format!("{}: {name}", past_tense(ruling)),
                ),
            };
            view! { <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press=press>{label}</Button> }
        };
        view! { <div class="actions rulings">{offered.iter().map(button).collect::<Vec<_>>()}</div> }
            .into_any()
    }

    pub fn dialog(self) -> AnyView {
        (move || {
            self.0.get().map(|(id, name, ruling)| untrack(|| self.confirmation_dialog(id, name, ruling)))
        })
        .into_any()
    }

    fn confirmation_dialog(self, id: Id, name: String, ruling: Ruling) -> AnyView {
        let store = Store::get();
        let submission = Submission::default();
        let is_deferral = ruling == Ruling::Defer;
        let now = store.now.get_untracked();
        let date = RwSignal::new(day(now + 7.0 * DAY_MS));
        let reason = RwSignal::new(String::new());
        let send = move || {
            let midnight = Date::new(&JsValue::from_str(&format!("{}T00:00", date.get_untracked())));
            let until = (is_deferral && midnight.get_time().is_finite())
                .then(|| DateTime(midnight.to_iso_string().into()));
            let ruled = Ruled { id: id.clone(), ruling, until, reason: Some(reason.get_untracked()) };
            submission.send(store, api::run(store, Rule::build(ruled)), move |_| self.0.set(None));
        };
        let verb = title(&enum_name(&ruling));
        let variant = if is_deferral { ButtonVariant::Primary } else { ButtonVariant::Danger };
        let effect = if is_deferral {
            "The first cycle from that day on brings it back."
        } else {
            "It will not be proposed again, unless somebody plans it again."
        };
        view! {
            <Dialog title=format!("{verb} “{name}”") confirm=verb variant submission on_submit=send on_close=move || self.0.set(None)>
                <p class="muted">{effect}</p>
                {is_deferral.then(|| view! {
                    <Field label="Until">
                        <input type="date" required min=day(now + DAY_MS) value=date.get_untracked() on:input:target=move |input| date.set(input.target().value()) />
                    </Field>
                })}
                <Field label="Reason"><input bind:value=reason /></Field>
            </Dialog>
        }
        .into_any()
    }
}
