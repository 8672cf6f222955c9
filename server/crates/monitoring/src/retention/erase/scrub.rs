//! Removes the content from each kind of row that an erasure touches.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Set, sea_query::Expr};
use serde_json::json;
use watchbill_base::{db::Tx, error::Result};
use watchbill_entity::{
    AgentId, JsonText, agent, alert, alert_group, approval, chat_log, command, conversation, delivery,
    event::{DenialCause, Gate},
    firing, intervention, note, notice, run, run_step, snapshot, span, task, window_slice,
};
use watchbill_pipeline::event_store;
use watchbill_policy::{Event, Verdict};

use crate::conversations::risk;

const ERASED: &str = "[erased]";

fn redact<'a>(texts: impl IntoIterator<Item = &'a mut String>) {
    texts.into_iter().for_each(|text| ERASED.clone_into(text));
}

pub(super) fn delivery(row: &mut delivery::Model) {
    redact([&mut row.summary].into_iter().chain(&mut row.error));
    row.body = JsonText(json!({}));
}

pub(super) fn notice(notice::Model { body: JsonText(body), .. }: &mut notice::Model) {
    redact([&mut body.title]);
    body.detail = None;
    body.arguments = None;
    body.parts = Vec::new();
}

pub(super) fn command(row: &mut command::Model) {
    redact([&mut row.reason].into_iter().chain(&mut row.message).chain(&mut row.action_details.0.message));
}

pub(super) fn intervention(row: &mut intervention::Model) {
    redact([&mut row.reason].into_iter().chain(&mut row.error_message).chain(&mut row.rollback_plan));
    redact(
        row.members.iter_mut().flat_map(|member| &mut member.note).chain(&mut row.action_details.0.message),
    );
}

pub(super) fn approval(row: &mut approval::Model) {
    redact(
        [&mut row.reason]
            .into_iter()
            .chain(&mut row.comment)
            .chain(row.escalation.as_mut().map(|it| &mut it.0.reason)),
    );
    (row.evidence, row.plan, row.allows_until) = Default::default();
    match &mut row.held_call {
        Some(JsonText(call)) => {
            call.args = None;
            call.edited_args = None;
            redact(call.ending.iter_mut().flat_map(|ending| &mut ending.reason));
            redact(call.votes.iter_mut().flat_map(|vote| &mut vote.comment));
        }
        None => redact([&mut row.summary]),
    }
}

pub(super) fn alert_group(row: &mut alert_group::Model) {
    redact(
        [&mut row.correlation_summary].into_iter().chain(row.escalation.as_mut().map(|it| &mut it.0.reason)),
    );
}

pub(super) fn alert(row: &mut alert::Model) {
    redact(row.summary.iter_mut().chain(row.labels.values_mut()));
}

pub(super) fn firing(row: &mut firing::Model) {
    redact(row.labels.values_mut());
}

pub(super) fn task(row: &mut task::Model) {
    redact([&mut row.title].into_iter().chain(&mut row.description).chain(&mut row.error));
    row.payload = JsonText(json!({}));
    row.result = None;
    row.unmasked = None;
}

pub(super) fn candidate(row: &mut task::Model) {
    redact(&mut row.description);
    row.unmasked = None;
}

pub(super) fn agent(row: &mut agent::Model) {
    row.watch.assessment.iter_mut().for_each(|assessment| assessment.suggestion = None);
    row.watch.vitals.findings.trajectory.suggestion = None;
}

pub(super) async fn snapshots(tx: &Tx, digests: &[String]) -> Result<()> {
    use snapshot::Column::{Body, Digest};
    for mut row in snapshot::Entity::find().filter(Digest.is_in(digests)).all(tx).await? {
        super::derived::take_suggestions(&mut row.body);
        let change = snapshot::Entity::update_many().col_expr(Body, Expr::value(row.body));
        change.filter(Digest.eq(row.digest)).exec(tx).await?;
    }
    Ok(())
}

pub(super) fn note(row: &mut note::Model) {
    redact([&mut row.text, &mut row.collection]);
    row.folded.clear();
}

pub(super) fn step(row: &mut run_step::Model) {
    (row.input, row.output, row.ending, row.warnings, row.unmasked) = Default::default();
    redact(row.enactments.iter_mut().map(|enactment| &mut enactment.detail).chain(&mut row.error));
}

pub(super) fn run(row: &mut run::Model) {
    redact(
        [&mut row.request.0.text, &mut row.notice].into_iter().chain(&mut row.answer).chain(&mut row.message),
    );
    row.request.context = Default::default();
    row.request.data = json!({});
    row.verdict = None;
}

/// Removes an event's content, and returns the paths of the fields that had any.
fn remove_content(event: &mut Event) -> Vec<&'static str> {
    let args = event.tool.as_mut().and_then(|tool| tool.args.take());
    let summary = event.alert.as_mut().and_then(|alert| alert.summary.take());
    let labels = event.alert.as_mut().map(|alert| std::mem::take(&mut alert.labels)).unwrap_or_default();
    redact(event.escalation.iter_mut().flat_map(|it| [&mut it.summary, &mut it.reason]));
    let emptied = [
        ("tool.args", args.is_some()),
        ("event.text", event.text.take().is_some()),
        ("event.data", event.data.take().is_some()),
        ("event.result", event.result.take().is_some()),
        ("event.labels", event.labels.take().is_some()),
        ("alert.summary", summary.is_some()),
        ("alert.labels", !labels.is_empty()),
    ];
    emptied.into_iter().filter_map(|(path, was_there)| was_there.then_some(path)).collect()
}

/// Closes held calls. An approved call whose verdict the agent has not fetched is withdrawn, and a verdict that was
/// fetched cannot be fetched again.
pub(super) async fn close_gates(tx: &Tx, seqs: &[i64]) -> Result<()> {
    for row in event_store::find_by_seqs(tx, seqs).await? {
        let Some(JsonText(mut gate)) = row.gate else { continue };
        match gate.verdict {
            Verdict::Pending => (gate.verdict, gate.cause) = (Verdict::Deny, Some(DenialCause::Withdrawn)),
            Verdict::Allow => gate.erased = true,
            Verdict::Deny => continue,
        }
        event_store::set_gates(tx, vec![(row.seq, gate)]).await?;
    }
    Ok(())
}

pub(super) async fn events(tx: &Tx, seqs: &[i64]) -> Result<()> {
    let rows = event_store::find_by_seqs(tx, seqs).await?;
    // Slices of windows hold sums of arguments.
    let agents = Vec::from_iter(rows.iter().map(|row| row.agent_id));
    watchbill_base::db::delete_in(
        tx,
        window_slice::Entity::delete_many(),
        window_slice::Column::AgentId,
        &agents,
    )
    .await?;
    for mut row in rows {
        event(&mut row);
        event_store::rewrite_content(tx, row).await?;
    }
    Ok(())
}

pub(super) fn event(row: &mut watchbill_entity::event::Model) {
    // The emptied fields are marked as masked, so that a backtest treats them as unknown rather than absent.
    let emptied = remove_content(&mut row.body);
    row.facts.masked.retain(|path| !emptied.iter().any(|whole| path.starts_with(whole)));
    row.facts.masked.extend(emptied.into_iter().map(str::to_owned));
    for finding in &mut row.decision.findings {
        finding.trace = None;
        redact(finding.actions.iter_mut().flat_map(|action| &mut action.note));
    }
    if let Some(JsonText(Gate { reason, edit, .. })) = &mut row.gate {
        redact(reason);
        edit.iter_mut().for_each(|edit| (edit.args, edit.masked) = (json!({}), vec!["tool.args".to_owned()]));
    }
}

pub(super) async fn conversations(tx: &Tx, name: &str, agents: &[AgentId]) -> Result<()> {
    let logs = chat_log::Entity::delete_many().filter(chat_log::Column::Name.eq(name));
    logs.filter(chat_log::Column::AgentId.is_in(agents.iter().copied())).exec(tx).await?;
    let emptied =
        conversation::ActiveModel { labels: Set(JsonText::default()), risk: Set(None), ..Default::default() };
    let rows = conversation::Entity::update_many().set(emptied).filter(conversation::Column::Name.eq(name));
    let rows = rows
        .filter(conversation::Column::AgentId.is_in(agents.iter().copied()))
        .exec_with_returning(tx)
        .await?;
    // The model may hold digests of its words.
    if rows.iter().any(|row| row.outcome.is_some()) { risk::learn_soon(tx).await } else { Ok(()) }
}

pub(super) async fn spans(tx: &Tx, keys: &[(String, String, String)]) -> Result<()> {
    for key in keys {
        let Some(mut row) = span::Entity::find_by_id(key.clone()).one(tx).await? else { continue };
        row.event.iter_mut().for_each(|event| drop(remove_content(event)));
        let source = Set(row.source);
        let trace_id = Set(row.trace_id);
        let span_id = Set(row.span_id);
        span::Entity::update(span::ActiveModel {
            source,
            trace_id,
            span_id,
            event: Set(row.event),
            unmasked: Set(None),
            ..Default::default()
        })
        .exec(tx)
        .await?;
    }
    Ok(())
}
