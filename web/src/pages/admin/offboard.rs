//! The dialog that offboards a person, and the report of what that did.

use cynic::MutationBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        self,
        access::{Leaver, Offboard, Offboarding, User},
    },
    format::pluralize,
    query::Submission,
    store::Store,
    ui::{Button, ButtonVariant, Callout, Dialog, Field, selected_id},
};

/// Who was offboarded last, and what was done.
pub type Report = RwSignal<Option<(String, Offboarding)>>;

/// `admins` are those, other than the signed-in one, who could take over the person's agents' tokens.
pub fn dialog(
    User { id, username, .. }: User,
    admins: Vec<User>,
    report: Report,
    close: Callback<()>,
) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let to = RwSignal::new(String::new());
    let title = format!("Offboard {username}?");
    let send = move || {
        let username = username.clone();
        let leaver = Leaver { id: id.clone(), hand_over_to: selected_id(to) };
        submission.send(store, api::run(store, Offboard::build(leaver)), move |answer| {
            report.set(Some((username, answer.offboard_user)));
            close.run(());
        });
    };
    view! {
        <Dialog title confirm="Offboard".to_owned() variant=ButtonVariant::Danger submission on_submit=send on_close=close>
            <p>"They are disabled and signed out, and their own tokens are revoked. Their votes on waiting calls no longer count, and their allowances end."</p>
            <Field label="Their agents’ tokens go to" name="hand_over_to" hint="Those tokens keep working, so no agent is refused.">
                <select bind:value=to>
                    <option value="">"You"</option>
                    {admins.into_iter().map(|admin| view! { <option value=admin.id.0>{admin.username}</option> }).collect_view()}
                </select>
            </Field>
        </Dialog>
    }
    .into_any()
}

pub fn callout(report: Report) -> Option<AnyView> {
    let (username, Offboarding { revoked, handed_over, votes_dropped, allowances_ended }) = report.get()?;
    let ended = format!(
        " This revoked {}, dropped {} and ended {}.",
        pluralize(revoked.len(), "token"),
        pluralize(votes_dropped, "vote"),
        pluralize(allowances_ended, "allowance")
    );
    let names = Vec::from_iter(handed_over.into_iter().map(|token| token.name)).join(", ");
    let to_rotate = (!names.is_empty()).then(|| view! {
        <br />{format!("They may know the secrets of {names}. Rotate those under ")}<a href="/admin?section=tokens">"Tokens"</a>"."
    });
    let callout = view! {
        <Callout tone="info">
            <span><strong>{format!("{username} is offboarded.")}</strong>{ended}{to_rotate}</span>
            <Button variant=ButtonVariant::Quiet on_press=move || report.set(None)>"Done"</Button>
        </Callout>
    };
    Some(callout.into_any())
}
