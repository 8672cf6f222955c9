//! Erases what was said in a conversation, wherever it has been copied to. Who did what, and when, stays.
//!
//! Events go last, since the rest is found through them. So an erasure that was cut short can be asked for again.

mod derived;
mod find;
mod scrub;

use async_graphql::SimpleObject;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, sea_query::Expr};
use serde_json::json;
use watchbill_entity::{Id, feed_entry};

use self::find::Found;
use super::Deed;
use crate::{
    api::Long,
    auth::{Caller, Permission},
    db::{self, Lock, Record, Tx},
    error::{Error, Result},
};

const ROWS_AT_ONCE: usize = 50;

/// What an erasure found, and emptied.
#[derive(SimpleObject, serde::Serialize)]
pub struct Erasure {
    /// Events and checks, with the traces of their decisions.
    events: Long,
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
    caller: &Caller,
    conversation: String,
    agent: Option<String>,
) -> Result<Erasure> {
    caller.require(Permission::Administer)?;
    let conversation = caller.config.limits.name("conversation", conversation)?;
    let found = Found::of(caller, &conversation, agent.as_deref()).await?;
    found.require_ended(caller).await?;
    let count = |found: usize| Long(found as u64);
    let erasure = Erasure {
        events: count(found.events.len()),
        runs: count(found.runs.len()),
        approvals: count(found.approvals.len()),
        interventions: count(found.interventions.len()),
        alert_groups: count(found.groups.len()),
    };
    let tx = begin(caller).await?;
    let details = json!({"conversation": conversation, "agent": agent, "found": erasure});
    tx.record("erased", &Deed { id: Id::generate(), supervisor_id: caller.scope, details });
    // Before the approvals lose their edits, or an agent could come for its own arguments as approved.
    scrub::close_gates(&tx, &found.held_checks).await?;
    tx.commit().await?;

    // First, or a tick could copy a suggestion again.
    rewrite(caller, &found.agents, scrub::agent).await?;
    for digests in found.snapshots.chunks(ROWS_AT_ONCE) {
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
    for subjects in found.subjects().chunks(ROWS_AT_ONCE) {
        let tx = begin(caller).await?;
        let erase = feed_entry::Entity::update_many()
            .col_expr(feed_entry::Column::Payload, Expr::value(None::<String>));
        erase.filter(feed_entry::Column::SubjectId.is_in(subjects.iter().copied())).exec(&tx).await?;
        tx.commit().await?;
    }
    for spans in found.spans.chunks(ROWS_AT_ONCE) {
        let tx = begin(caller).await?;
        scrub::spans(&tx, spans).await?;
        tx.commit().await?;
    }
    for seqs in found.events.rchunks(ROWS_AT_ONCE) {
        let tx = begin(caller).await?;
        scrub::events(&tx, seqs).await?;
        tx.commit().await?;
    }
    if caller.db.drop_old_pages().await? {
        return Ok(erasure);
    }
    Err(Error::unavailable(
        "the conversation is erased from the tables, but a long read or a backup still holds its old pages; \
         ask again when that has ended",
    ))
}

/// It runs alone, so that nobody writes back a row that they read before.
async fn begin(caller: &Caller) -> Result<Tx> {
    caller.begin(Permission::Administer, Lock::Exclusive).await
}

async fn rewrite<R: Record>(caller: &Caller, ids: &[Id], change: fn(&mut R)) -> Result<()> {
    for some in ids.chunks(ROWS_AT_ONCE) {
        let tx = begin(caller).await?;
        for mut row in db::find_in(&tx, R::Table::find(), R::ID, some).await? {
            change(&mut row);
            db::update(&tx, &row).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}
