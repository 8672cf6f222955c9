//! Shows a held call: its arguments, the policies that hold it, and who must approve it.

use leptos::prelude::*;
use serde_json::{Value, json};

use super::allowance;
use crate::{
    api::{
        approvals::{self, Approval, ApprovalKind, Demand, NextApprovers, Vote},
        types::{DateTime, Role},
    },
    format::arguments_line,
    paths::{conversation_path, policy_path, rule_path},
    store::Store,
    ui::{Button, ButtonVariant, badge, conversation_link, diff, editing::Dialogs, upcoming},
};

#[component]
pub fn HeldCall(
    first: Approval,
    current: Memo<Option<Approval>>,
    pending: Memo<bool>,
    edit: RwSignal<Option<String>>,
) -> impl IntoView {
    let call = Memo::new(move |_| current.get().and_then(|approval| approval.call));
    let editing = Memo::new(move |_| pending.get() && edit.read().is_some());
    let can_decide = first.can_decide;
    let is_call = first.kind == ApprovalKind::Call;
    let is_in_run = first.run_id.is_some();
    let arguments = move || {
        if editing.get() {
            let text = edit.get_untracked().unwrap_or_default();
            let rows = text.lines().count().clamp(3, 20);
            return view! {
                <textarea class="code" aria-label="Arguments" spellcheck="false" rows=rows prop:value=text on:input:target=move |input| edit.set(Some(input.target().value()))></textarea>
            }
            .into_any();
        }
        call.get().map(|call| arguments_view(&call)).into_any()
    };
    let toggle = move || {
        let typed = call
            .get_untracked()
            .map(|call| format!("{:#}", call.edited_args.or(call.args).unwrap_or(json!({}))));
        edit.set(typed.filter(|_| !editing.get_untracked()));
    };

    let dialogs = Dialogs::default();
    let can_allow = Memo::new(move |_| {
        pending.get()
            && !editing.get()
            && current
                .read()
                .as_ref()
                .is_some_and(|now| now.can_allow_similar && now.cannot_approve_because.is_none())
    });
    let asked_at = first.created_at.millis();
    let next = move || {
        let steps = call
            .get()
            .filter(|_| pending.get())
            .into_iter()
            .flat_map(|call| call.demands)
            .flat_map(|demand| demand.then);
        steps.map(|step| next_approvers(step, asked_at)).collect_view()
    };
    let id = first.id;
    let agent = first.agent.map(|agent| agent.name).unwrap_or_default();
    let (holders, number, conversation) =
        first.call.map(|call| (call.policies, call.event_number.0, call.conversation)).unwrap_or_default();
    let links = holders
        .iter()
        .map(|holder| view! { <a class="chip" href=policy_path(&holder.id)>{holder.name.clone()}</a> });
    let exceptions = holders.iter().map(|holder| {
        let which = (holders.len() > 1).then(|| format!(" ({})", holder.name));
        view! { <a class="button quiet" href=format!("{}?exception={}", policy_path(&holder.id), id.0)>"Stop asking about calls like this" {which}</a> }
    });
    view! {
        {arguments}
        <p class="muted">
            {(!holders.is_empty()).then_some("Held by ")} {links.collect_view()}
            {conversation.filter(|_| is_call).map(|name| match is_in_run {
                true => view! { " in " <a href=conversation_path(&agent, &name)>"this conversation"</a> "." }.into_any(),
                false => (" in the conversation ", conversation_link(&agent, name), ".").into_any(),
            })}
            {move || call.get().and_then(|call| required_approvers(&call))}
        </p>
        {next}
        {move || call.get().filter(|call| pending.get() || call.votes.len() > 1).and_then(votes)}
        {(can_decide && is_call).then(|| view! {
            <div class="actions">
                {move || pending.get().then(|| view! {
                    <Button variant=ButtonVariant::Quiet on_press=toggle>{move || if editing.get() { "Keep the arguments" } else { "Edit the arguments" }}</Button>
                })}
                <Show when=move || can_allow.get()>
                    <Button variant=ButtonVariant::Quiet on_press=dialogs.open_handler(allowance::dialog)>"Allow calls like this for this conversation"</Button>
                </Show>
                {exceptions.collect_view()}
                <a class="button quiet" href=rule_path(&agent, number)>"Make a rule from this call"</a>
            </div>
        })}
        {dialogs.show(move || current.get())}
    }
}

fn arguments_view(call: &approvals::HeldCall) -> AnyView {
    let asked = match &call.args {
        Some(args) => format!("{args:#}"),
        None if Store::get().reads_content() => "No arguments".to_owned(),
        None => "Arguments are hidden from viewers.".to_owned(),
    };
    let Some(edited) = call.edited_args.as_ref().map(|args| format!("{args:#}")) else {
        return view! { <pre class="code" aria-label="Arguments" tabindex="0">{asked}</pre> }.into_any();
    };
    view! {
        <pre class="code" aria-label="Arguments" tabindex="0">{edited.clone()}</pre>
        <small class="warn">{format!("{} changed what the agent asked for:", call.edited_by.clone().unwrap_or_default())}</small>
        {diff(&asked, &edited)}
    }
    .into_any()
}

/// Describes who must approve, or `None` if any one operator is enough.
fn required_approvers(call: &approvals::HeldCall) -> Option<String> {
    let in_words = |Demand { role, group, quorum, allow_self, .. }: &Demand| {
        let role = if *role == Role::Admin { "admin" } else { "operator" };
        let who = if *quorum == 1 { format!("an {role}") } else { format!("{quorum} different {role}s") };
        let group = group.as_ref().map(|group| format!(" in {group}")).unwrap_or_default();
        format!("{who}{group}{}", if *allow_self { "" } else { " other than whoever asked" })
    };
    let needs: Vec<_> = call.demands.iter().map(in_words).filter(|words| words != "an operator").collect();
    (!needs.is_empty()).then(|| format!(" It needs {}.", needs.join(", and ")))
}

fn next_approvers(NextApprovers { group, after_seconds, reached }: NextApprovers, asked_at: f64) -> AnyView {
    if reached {
        return view! { <small class="warn">{format!("It has waited long enough that the group {group} may approve it too.")}</small> }.into_any();
    }
    let at = DateTime::from_millis(asked_at + after_seconds.0 as f64 * 1000.0);
    view! { <small>{format!("If it is still waiting, it goes to the group {group} ")} {upcoming(&at)} "."</small> }.into_any()
}

/// Who has approved so far, and what each of them said.
fn votes(call: approvals::HeldCall) -> Option<AnyView> {
    let vote = |Vote { by, comment }| {
        let said = comment
            .filter(|comment| !comment.is_empty())
            .map_or(".".to_owned(), |comment| format!(": “{comment}”"));
        view! { <li>"Yes from " {by} {said}</li> }
    };
    (!call.votes.is_empty()).then(|| view! { <ul class="votes" aria-label="Approved so far">{call.votes.into_iter().map(vote).collect_view()}</ul> }.into_any())
}

/// A call's arguments in a list's row, with a mark if an approver has edited them.
pub fn brief_arguments(asked: Option<&Value>, edited: Option<&Value>) -> Option<AnyView> {
    let line = arguments_line(edited.or(asked)?);
    Some(
        view! { <small class="arguments">{edited.map(|_| (badge(&"edited"), " "))} {line}</small> }
            .into_any(),
    )
}
