//! Erases a conversation's content, wherever it has been copied to. The record of who did what, and when, is kept.
//!
//! Events are erased last, since everything else is found through them. An interrupted erasure can therefore be
//! repeated.

mod derived;
mod find;
mod scrub;

use std::collections::HashSet;

use async_graphql::SimpleObject;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, sea_query::Expr};
use serde_json::json;
use watchbill_base::{
    api::Long,
    auth::{Caller, Permission},
    db::{self, Lock, Record, Tx},
    error::{Error, Result},
};
use watchbill_entity::{AgentId, Id, feed_entry};
use watchbill_pipeline::event_store::{self, Events};

use self::find::ErasureTargets;
use super::DeletionRecord;

const BATCH_SIZE: usize = 50;

/// What an erasure found, and emptied.
#[derive(SimpleObject, serde::Serialize)]
pub struct Erasure {
    /// Events and checks, with the traces of their decisions.
    events: Long,
    /// Conversations' records, one for each agent, with their labels and imported logs.
    conversations: Long,
    /// Runs, with their steps, tasks and notes.
    runs: Long,
    /// Approvals.
    approvals: Long,
    /// Interventions, with their commands.
    interventions: Long,
    /// Alert groups.
    alert_groups: Long,
}

pub(super) async fn conversation(
    pipeline: &watchbill_pipeline::Pipeline,
    caller: &Caller,
    conversation: String,
    agent: Option<String>,
) -> Result<Erasure> {
    caller.require(Permission::Administer)?;
    let conversation = caller.app.config.limits.name("conversation", conversation)?;
    // Labels that are not written yet would be written after the erasure.
    pipeline.flush(&caller.app).await?;
    let found = ErasureTargets::of(caller, &conversation, agent.as_deref()).await?;
    found.require_ended(caller).await?;
    let count = |found: usize| Long(found as u64);
    let kept = || kept_calls(caller, &conversation, &found.members);
    let erasure = Erasure {
        events: count(found.events.len() + kept().await?.len()),
        conversations: count(found.conversations.len()),
        runs: count(found.runs.len()),
        approvals: count(found.approvals.len()),
        interventions: count(found.interventions.len()),
        alert_groups: count(found.groups.len()),
    };
    let tx = begin(caller).await?;
    let details = json!({"conversation": conversation, "agent": agent, "found": erasure});
    tx.record("erased", &DeletionRecord { id: Id::generate(), supervisor_id: caller.scope, details });
    // Held calls are closed before their approvals lose the edited arguments, or an agent could be told that its
    // original arguments were approved.
    scrub::close_gates(&tx, &found.held_checks).await?;
    tx.commit().await?;

    // Agents are scrubbed first, or a tick could copy a suggestion from one again.
    rewrite(caller, &found.agents, scrub::agent).await?;
    for digests in found.snapshots.chunks(BATCH_SIZE) {
        let tx = begin(caller).await?;
        scrub::snapshots(&tx, digests).await?;
        tx.commit().await?;
    }
    rewrite(caller, &found.candidates, scrub::candidate).await?;
    rewrite(caller, &found.deliveries, scrub::delivery).await?;
    rewrite(caller, &found.notices, scrub::notice).await?;
    rewrite(caller, &found.commands, scrub::command).await?;
    rewrite(caller, &found.interventions, scrub::intervention).await?;
    rewrite(caller, &found.approvals, scrub::approval).await?;
    rewrite(caller, &found.groups, scrub::alert_group).await?;
    rewrite(caller, &found.alerts, scrub::alert).await?;
    rewrite(caller, &found.firings, scrub::firing).await?;
    rewrite(caller, &found.tasks, scrub::task).await?;
    rewrite(caller, &found.notes, scrub::note).await?;
    rewrite(caller, &found.steps, scrub::step).await?;
    rewrite(caller, &found.runs, scrub::run).await?;
    for subjects in found.subjects().chunks(BATCH_SIZE) {
        let tx = begin(caller).await?;
        let erase = feed_entry::Entity::update_many()
            .col_expr(feed_entry::Column::Payload, Expr::value(None::<String>));
        erase.filter(feed_entry::Column::SubjectId.is_in(subjects.iter().copied())).exec(&tx).await?;
        tx.commit().await?;
    }
    for spans in found.spans.chunks(BATCH_SIZE) {
        let tx = begin(caller).await?;
        scrub::spans(&tx, spans).await?;
        tx.commit().await?;
    }
    for seqs in found.events.rchunks(BATCH_SIZE) {
        let tx = begin(caller).await?;
        scrub::events(&tx, seqs).await?;
        tx.commit().await?;
    }
    // They are read again, since pruning may have added to them meanwhile.
    for calls in kept().await?.chunks_mut(BATCH_SIZE) {
        let tx = begin(caller).await?;
        for call in calls {
            scrub::event(call);
            event_store::kept_calls::rewrite_content(&tx, call).await?;
        }
        tx.commit().await?;
    }
    for agents in found.conversations.chunks(BATCH_SIZE) {
        let tx = begin(caller).await?;
        scrub::conversations(&tx, &conversation, agents).await?;
        tx.commit().await?;
    }
    if caller.app.db.purge_old_row_versions().await? {
        return Ok(erasure);
    }
    Err(Error::unavailable(
        "the conversation is erased from the tables, but a long read or a backup still holds its old pages; \
         ask again when that has ended",
    ))
}

async fn kept_calls(
    caller: &Caller,
    conversation: &str,
    agents: &HashSet<AgentId>,
) -> Result<Vec<watchbill_entity::event::Model>> {
    let mut calls =
        Events::kept_calls().containing(&find::as_stored(conversation)).all(&caller.app.db).await?;
    calls.retain(|call| {
        call.body.conversation.as_deref() == Some(conversation) && agents.contains(&call.agent_id)
    });
    Ok(calls)
}

/// Begins an exclusive transaction, so that no other can write back a row that it read before the erasure.
async fn begin(caller: &Caller) -> Result<Tx> {
    caller.begin(Permission::Administer, Lock::Exclusive).await
}

async fn rewrite<R: Record>(caller: &Caller, ids: &[Id<R::Kind>], change: fn(&mut R)) -> Result<()> {
    for some in ids.chunks(BATCH_SIZE) {
        let tx = begin(caller).await?;
        for mut row in db::find_in(&tx, R::Table::find(), R::ID, some).await? {
            change(&mut row);
            db::update(&tx, &row).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}
