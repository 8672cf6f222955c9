//! The form that turns a request in plain words into planned tasks.

use cynic::MutationBuilder;
use leptos::prelude::*;

use super::work::{blockers, heading, lines};
use crate::{
    api::{
        self,
        roadmaps::{self, IntakeOutcome, IntakeReport, Request},
        types::{Id, Role},
    },
    format::pluralize,
    paths::task_path,
    query::Submission,
    store::Store,
    ui::{Button, Card, Field, Form, FormError, badge},
};

/// With no `roadmap`, the server picks the one that fits.
#[component]
pub fn Intake(supervisor_id: Id, #[prop(optional)] roadmap: Option<String>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let typed = RwSignal::new(String::new());
    let report = RwSignal::new(None);
    let place = StoredValue::new((supervisor_id, roadmap));
    let send = move |request: String, insist: bool| {
        let (supervisor_id, roadmap) = place.get_value();
        let intake =
            roadmaps::Intake::build(Request { supervisor_id, request: request.clone(), roadmap, insist });
        submission.send(store, api::run(store, intake), move |answer| {
            if answer.intake.outcome != IntakeOutcome::Duplicate {
                typed.set(String::new());
            }
            report.set(Some((request, answer.intake)));
        });
    };
    let shown = move || {
        let (request, report): (String, IntakeReport) = report.get()?;
        if report.outcome != IntakeOutcome::Duplicate {
            return Some(created_tasks(report));
        }
        let matches = report.matches.into_iter().map(|it| view! { <li><a class="name" href=task_path(&it.task.id)>{it.task.title}</a>{badge(&it.task.status)}</li> });
        Some(view! {
            <p class="padded"><strong>"This looks like existing work, so nothing was made."</strong></p>
            <ul class="rows">{matches.collect_view()}</ul>
            <div class="padded"><Button busy=submission.busy on_press=move || send(request.clone(), true)>"Plan it anyway"</Button></div>
        }.into_any())
    };
    (!store.is_auditor()).then(|| view! {
        <Card title="Ask for work">
            <Form class="intake" submission on_submit=move || send(typed.get_untracked(), false)>
                <Field label="Request" hint="In plain words. A list, or steps joined by “then”, becomes several tasks. Nothing starts until it is approved.">
                    <textarea rows="4" required bind:value=typed></textarea>
                </Field>
                <FormError submission />
                <div class="actions end"><Button disabled_reason=store.missing_role(Role::Operator) busy=submission.busy>"Plan it"</Button></div>
            </Form>
            <div class="intake-report" role="status">{shown}</div>
        </Card>
    })
}

fn created_tasks(report: IntakeReport) -> AnyView {
    let count = pluralize(report.tasks.len(), "task");
    view! {
        <div class="padded">
            <strong>{format!("Planned {count} in {}.", report.roadmap.unwrap_or_default())}</strong>
            {lines(report.notes.into_iter().chain(["The next cycle puts it up for approval.".to_owned()]))}
        </div>
        <ul class="rows">{report.tasks.iter().map(|task| view! { <li>{heading(task, blockers(task))}</li> }).collect::<Vec<_>>()}</ul>
    }
    .into_any()
}
