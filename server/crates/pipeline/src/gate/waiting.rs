//! The checks that wait on this node for a person. A decision wakes its check at once. One task looks for all else that
//! can end a wait, so that a waiting check costs no query of its own.

use std::{collections::HashSet, convert::Infallible, time::Duration};

use parking_lot::Mutex;
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, QueryTrait,
    sea_query::{Expr, ExprTrait},
};
use tokio::sync::{broadcast, oneshot};
use watchbill_base::{app::App, bulk::MAX_LIST, db, error::Result};
use watchbill_entity::{
    ApprovalId, Timestamp,
    agent::{self, AgentStatus},
    approval::{self, ApprovalStatus, Column},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A held call's approval, and the revision that the call was last judged at.
pub(super) type Held = (ApprovalId, i64);

#[derive(Default)]
pub(crate) struct WaitingChecks(Mutex<Vec<(Held, oneshot::Sender<()>)>>);

impl WaitingChecks {
    /// Waits until a held call should be judged again. Returns false at the deadline or on shutdown.
    pub(super) async fn wait_for_change(
        &self,
        app: &App,
        held: Held,
        deadline: Timestamp,
        hints: &mut broadcast::Receiver<ApprovalId>,
    ) -> Result<bool> {
        if app.clock.now() >= deadline {
            return Ok(false);
        }
        let (tell, told) = oneshot::channel();
        self.0.lock().push((held, tell));
        tokio::select! {
            () = db::wait_for_wake(hints, held.0) => Ok(true),
            _ = told => Ok(true),
            () = app.clock.sleep_until(deadline) => Ok(!changed(app, &[held]).await?.is_empty()),
            () = app.stopping.cancelled() => Ok(false),
        }
    }

    pub async fn watch(&self, app: &App) -> Infallible {
        let mut looked_at = app.clock.now();
        loop {
            app.clock.sleep_until(Ord::min(looked_at, app.clock.now()) + POLL_INTERVAL).await;
            looked_at = app.clock.now();
            let held = {
                let mut waiting = self.0.lock();
                waiting.retain(|(_, tell)| !tell.is_closed());
                Vec::from_iter(waiting.iter().map(|(held, _)| *held))
            };
            // A failure is logged where it arises, and the next round tries again.
            let changed = changed(app, &held).await.unwrap_or_default();
            // Dropping its sender wakes a check.
            self.0.lock().retain(|(held, _)| !changed.contains(held));
        }
    }
}

/// Those whose approval has ended, whose policies have changed, or whose agent may no longer act.
async fn changed(app: &App, held: &[Held]) -> Result<HashSet<Held>> {
    if held.is_empty() {
        return Ok(HashSet::new());
    }
    let is_stopped = agent::Entity::find()
        .filter(Expr::col((agent::Entity, agent::Column::Id)).equals((approval::Entity, Column::SubjectId)))
        .filter(agent::Column::Status.is_in([
            AgentStatus::Paused,
            AgentStatus::Quarantined,
            AgentStatus::Terminated,
        ]));
    let has_ended = Condition::any()
        .add(Column::Status.ne(ApprovalStatus::Pending))
        .add(Column::ExpiresAt.lte(app.clock.now()))
        .add(Expr::exists(is_stopped.into_query()));
    let ending = approval::Entity::find().select_only().column(Column::Id).filter(has_ended);
    let mut ended: HashSet<ApprovalId> = HashSet::new();
    for some in held.chunks(MAX_LIST) {
        let listed = ending.clone().filter(Column::Id.is_in(some.iter().map(|(id, _)| *id)));
        ended.extend(listed.into_tuple::<ApprovalId>().all(app.db.reserved()).await?);
    }
    let revision = db::revision(app.db.reserved()).await?;
    Ok(held.iter().copied().filter(|(id, judged_at)| *judged_at != revision || ended.contains(id)).collect())
}
