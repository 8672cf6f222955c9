//! The comment box and the Approve and Reject buttons of an approval card.

use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::Value;

use crate::{
    api::{
        self, ApiError,
        approvals::{Answer, Approval, ApprovalKind, Approve, Reject, Yes},
        types::{EditVersion, Id},
    },
    format::sentence_case,
    query::Submission,
    store::Store,
    ui::{Button, ButtonVariant},
};

/// The edit version of the held call on screen. It is sent when approving, so that nobody approves arguments they
/// have not seen.
pub fn version_shown(approval: &Approval) -> Option<EditVersion> {
    approval.call.as_ref().map(|call| call.edit_version.clone())
}
pub fn arguments_shown(approval: &Approval) -> Option<Value> {
    approval
        .call
        .clone()
        .filter(|_| approval.kind == ApprovalKind::Call)
        .and_then(|call| call.edited_args.or(call.args))
}

/// `edit` holds the edited arguments or plan as JSON text, and is `None` when nothing is being edited.
#[component]
pub fn DecisionForm(
    id: Id,
    kind: ApprovalKind,
    can_decide: bool,
    current: Memo<Option<Approval>>,
    edit: RwSignal<Option<String>>,
    submission: Submission,
    on_decided: Callback<()>,
) -> impl IntoView {
    let store = Store::get();
    let id = StoredValue::new(id);
    let comment = RwSignal::new(String::new());
    let reject = move || {
        let answer = Answer { id: id.get_value(), comment: comment.get_untracked() };
        submission.send(store, api::run(store, Reject::build(answer)), move |_| on_decided.run(()));
    };
    let editing = Memo::new(move |_| edit.read().is_some());
    // Freeze the version while editing, so that the edit stays based on the arguments it started from.
    let based_on = Memo::new(move |before: Option<&Option<EditVersion>>| {
        let now = current.read().as_ref().and_then(version_shown);
        let is_editing = editing.get();
        before.filter(|_| is_editing).cloned().unwrap_or(now)
    });
    Effect::new(move || based_on.with(|_| ()));
    Effect::watch(move || edit.track(), move |(), _, _| submission.error.set(None), false);
    let is_reshaped = Memo::new(move |_| {
        submission.error.read().as_ref().is_some_and(|error| error.details["reshapes"].is_array())
    });
    let approve = move || {
        let args = match edit.get_untracked().map(|text| serde_json::from_str::<Value>(&text)) {
            None => None,
            Some(Ok(Value::Null)) => {
                return submission.error.set(Some(ApiError::new("write {} for no arguments")));
            }
            Some(Ok(args)) => Some(args),
            Some(Err(fault)) => {
                return submission
                    .error
                    .set(Some(ApiError::new(format!("the arguments are not JSON: {fault}"))));
            }
        };
        let yes = Yes {
            id: id.get_value(),
            comment: comment.get_untracked(),
            args,
            reshape: is_reshaped.get_untracked(),
            based_on: based_on.get_untracked(),
        };
        submission.send(store, api::run(store, Approve::build(yes)), move |_| {
            edit.set(None);
            on_decided.run(());
        });
    };

    let is_admins = matches!(kind, ApprovalKind::Intervention | ApprovalKind::Proposal);
    let lacking = (!can_decide).then(|| {
        format!("Only an {} can decide this.", if is_admins { "admin" } else { "operator or admin" })
    });
    let (prompt, no, yes) = match kind {
        _ if is_admins => ("Comment", "Reject", "Approve"),
        ApprovalKind::Work => ("Comment", "Not now", "Approve all"),
        ApprovalKind::Plan => {
            ("Feedback for a new plan. Rejecting with none ends the run.", "Reject", "Approve")
        }
        ApprovalKind::UnknownOutcome => {
            ("What you found, which the agent is told", "Do not call it", "Call it again")
        }
        _ => ("Comment, which the agent is told", "Reject", "Approve"),
    };
    let prompt = lacking.clone().unwrap_or(prompt.to_owned());
    let obstacle = Memo::new(move |_| {
        let because = current.get()?.cannot_approve_because.filter(|_| !editing.get())?;
        Some(format!("{}.", sentence_case(&because)))
    });
    let may_not_reject = lacking.clone();
    view! {
        <input data-key="c" bind:value=comment aria-label="Comment" placeholder=prompt disabled=!can_decide />
        <Button disabled_reason=may_not_reject busy=submission.busy on_press=reject attr:data-key="r">{no}</Button>
        {move || {
            let label = match (editing.get(), is_reshaped.get()) {
                (true, true) => "Approve anyway",
                (true, false) => "Approve as edited",
                (false, _) => yes,
            };
            view! { <Button variant=ButtonVariant::Primary disabled_reason=lacking.clone().or(obstacle.get()) busy=submission.busy on_press=approve attr:data-key="a">{label}</Button> }
        }}
    }
}
