//! One evaluation by a supervisor: it checks its teams, then its agents, then its tasks, and records its own
//! heartbeat.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, sea_query::Expr};
use serde_json::json;
use watchbill_base::{
    db::{self, Lock, Tx},
    error::{Kind, Result},
    feed::Actor,
};
use watchbill_entity::{
    JsonText, SupervisorId, TeamId, Timestamp,
    agent::{self, AgentStatus},
    supervisor::{self, Column},
    task, team,
};
use watchbill_pipeline::Uptime;
use watchbill_policy::{
    Digest,
    vitals::{Coherence, Member},
};
use watchbill_supervision::{alerts, tasks};

use super::{Monitor, stalls};

/// How many agents are swept in one request. Kept small, so that events in the same batch are not delayed.
const SWEEP_CHUNK_SIZE: usize = 100;
/// The weight of the latest evaluation in the error rate's moving average.
const ERROR_WEIGHT: f64 = 0.1;
/// After this long without a stall, earlier restarts no longer count.
const RESET_RESTARTS_AFTER: Duration = Duration::from_secs(3_600);

impl Monitor {
    async fn begin(&self) -> Result<Tx> {
        self.app.begin(Actor::system(), Lock::Shared).await
    }

    pub(super) async fn claim_and_evaluate(
        self,
        seen: supervisor::Model,
        covered: Vec<SupervisorId>,
        due: Timestamp,
    ) -> Result<()> {
        let turn = async {
            let tx = self.begin().await?;
            let unclaimed =
                seen.swept_at.map_or_else(|| Column::SweptAt.is_null(), |last| Column::SweptAt.eq(last));
            let claim = supervisor::Entity::update_many().col_expr(Column::SweptAt, Expr::value(tx.now));
            let is_ours =
                claim.filter(Column::Id.eq(seen.id)).filter(unclaimed).exec(&tx).await?.rows_affected == 1;
            tx.commit().await?;
            if is_ours { self.evaluate_with(seen.id, &covered, due).await } else { Ok(()) }
        };
        turn.await.inspect_err(|error| {
            // While the database is unavailable, agents' events are refused too. Restart the uptime, so that neither
            // agents nor supervisors are blamed for the silence.
            if error.kind == Kind::Unavailable {
                self.state().uptime = Uptime::from(self.app.clock.now());
            }
        })
    }

    pub(super) async fn evaluate_with(
        &self,
        id: SupervisorId,
        covered: &[SupervisorId],
        due: Timestamp,
    ) -> Result<()> {
        let mut fault = None;
        for other in covered {
            // Only record the error: whatever stalled the covered supervisor must not fail this one too.
            fault = self
                .sweep_supervisor(*other)
                .await
                .err()
                .map(|error| format!("Covering for a supervisor below: {error}"))
                .or(fault);
        }
        let turn = async {
            self.sweep_supervisor(id).await?;
            self.record_evaluation(id, due, true, fault).await
        };
        let Err(error) = turn.await else { return Ok(()) };
        self.record_evaluation(id, due, false, Some(error.message.clone())).await?;
        Err(error)
    }

    async fn sweep_supervisor(&self, id: SupervisorId) -> Result<()> {
        let db = &self.app.db;
        let own = watchbill_fleet::agents::in_service().filter(agent::Column::SupervisorId.eq(id));
        // A team's coherence is worked out from its members' rows.
        let members =
            own.clone().filter(agent::Column::TeamId.is_not_null()).select_only().column(agent::Column::Id);
        self.pipeline.save_agents(&self.app, &members.into_tuple().all(db).await?).await?;
        let agents = own.order_by_asc(agent::Column::Id).all(db).await?;
        let held = tasks::held_by(db, &agents.iter().map(|agent| agent.id).collect::<Vec<_>>()).await?;
        for team in team::Entity::find().filter(team::Column::SupervisorId.eq(id)).all(db).await? {
            let coherence = coherence(team.id, &agents, &held);
            if coherence != *team.coherence {
                let tx = self.begin().await?;
                let change = team::Entity::update_many()
                    .col_expr(team::Column::Coherence, Expr::value(JsonText(coherence)));
                change.filter(team::Column::Id.eq(team.id)).exec(&tx).await?;
                tx.commit().await?;
            }
        }
        let names: Vec<String> = agents.into_iter().map(|agent| agent.name).collect();
        for some in names.chunks(SWEEP_CHUNK_SIZE) {
            let uptime = self.state().uptime;
            self.pipeline.sweep(&self.app, some, uptime).await?;
        }
        let tx = self.begin().await?;
        tasks::sweep(&tx, id).await?;
        tx.commit().await
    }

    async fn record_evaluation(
        &self,
        id: SupervisorId,
        due: Timestamp,
        is_heartbeat: bool,
        fault: Option<String>,
    ) -> Result<()> {
        let tx = self.begin().await?;
        let supervisor: supervisor::Model = db::lock(&tx, id).await?;
        let mut pulse = supervisor.pulse;
        let rate =
            ERROR_WEIGHT * f64::from(u8::from(fault.is_some())) + (1.0 - ERROR_WEIGHT) * pulse.error_rate;
        // Rounded down, so that the rate eventually reaches zero.
        pulse.error_rate = (rate * 1e3).floor() / 1e3;
        pulse.last_error = fault;
        pulse.lag_ms = tx.now.since(due).as_millis().try_into().unwrap_or(u32::MAX);
        let mut change = supervisor::Entity::update_many().filter(Column::Id.eq(id));
        // A terminated root still watches its agents but records no heartbeat, so its stall alert stays open.
        if is_heartbeat && supervisor.status != supervisor::SupervisorStatus::Terminated {
            change = change.col_expr(Column::LastHeartbeat, Expr::value(tx.now));
            if tx.now.since(supervisor.updated_at) >= RESET_RESTARTS_AFTER {
                pulse.restarts = 0;
            }
            alerts::recover(&tx, &tx.actor, id.untyped(), stalls::ALERT).await?;
        }
        change.col_expr(Column::Pulse, Expr::value(pulse)).exec(&tx).await?;
        tx.commit().await
    }
}

fn coherence(team_id: TeamId, agents: &[agent::Model], held: &[task::Model]) -> Coherence {
    let at_work = agents.iter().filter(|agent| {
        agent.team_id == Some(team_id) && matches!(agent.status, AgentStatus::Running | AgentStatus::Degraded)
    });
    let members = at_work.map(|agent| {
        let own = held.iter().filter(|task| task.agent_id == Some(agent.id));
        let tasks = own
            .map(|task| (Digest::of(&json!([task.description, task.payload])).short(), task.title.as_str()));
        Member { name: &agent.name, vitals: &agent.watch.vitals, tasks: tasks.collect() }
    });
    Coherence::of(&members.collect::<Vec<_>>())
}
