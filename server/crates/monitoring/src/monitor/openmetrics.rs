//! The server's own metrics, as OpenMetrics text.

use std::fmt::Display;

use async_graphql::resolver_utils::EnumType;
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, Select};
use watchbill_base::{
    auth::{Caller, Permission},
    db::Db,
    error::{Error, Result},
};
use watchbill_entity::{
    agent::{self, AgentStatus},
    alert_group::{self, Severity},
    approval::{self, ApprovalKind, ApprovalStatus},
    intervention::{self, InterventionStatus},
    job,
    run::{self, RunStatus},
    supervisor::{self, SupervisorStatus},
    task::{self, TaskStatus},
};
use watchbill_fleet::supervisors;

type Gauges = Family<[(&'static str, String); 1], Gauge>;

/// Counts the rows that have each of `values` in a column, with a zero for a value that no row has.
async fn count_by<E: EntityTrait, V: Display>(
    db: &Db,
    rows: Select<E>,
    (label, column): (&'static str, E::Column),
    values: impl IntoIterator<Item = V>,
) -> Result<Gauges> {
    let gauges = Gauges::default();
    let words = Vec::from_iter(values.into_iter().map(|value| value.to_string()));
    let counts =
        rows.filter(column.is_in(&words)).select_only().column(column).column_as(column.count(), "count");
    let counts: Vec<(String, i64)> = counts.group_by(column).into_tuple().all(db).await?;
    for (word, count) in words.into_iter().map(|word| (word, 0)).chain(counts) {
        gauges.get_or_create(&[(label, word.to_lowercase())]).set(count);
    }
    Ok(gauges)
}

fn all_variants<V: EnumType>() -> Vec<V> {
    V::items().iter().map(|item| item.value).collect()
}

pub async fn openmetrics(caller: &Caller) -> Result<String> {
    caller.require(Permission::Read)?;
    let db = &caller.app.db;
    caller.require_scope(db, None).await?;
    let mut registry = Registry::with_prefix("watchbill");
    // A gauge, since Prometheus's older format has no info type.
    let build = Family::<[(&str, &str); 1], Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
    registry.register("build_info", "The running version", build);
    caller.app.meters.register(&mut registry);
    registry.register("database_reads", "Queries outside transactions", caller.app.db.reads.clone());

    let agents = count_by(
        db,
        watchbill_fleet::agents::in_service(),
        ("status", agent::Column::Status),
        all_variants::<AgentStatus>(),
    );
    registry.register("agents", "Agents", agents.await?);
    let by_status = ("status", supervisor::Column::Status);
    let supervisors = count_by(db, supervisors::existing(), by_status, all_variants::<SupervisorStatus>());
    registry.register("supervisors", "Supervisors", supervisors.await?);
    let pending = approval::Entity::find().filter(approval::Column::Status.eq(ApprovalStatus::Pending));
    let pending = count_by(db, pending, ("kind", approval::Column::Kind), all_variants::<ApprovalKind>());
    registry.register("approvals_pending", "Approvals that wait for a person", pending.await?);
    let open = alert_group::Entity::find().filter(alert_group::Column::ResolvedAt.is_null());
    let open = count_by(db, open, ("severity", alert_group::Column::Severity), all_variants::<Severity>());
    registry.register("alert_groups_open", "Alert groups that are not resolved", open.await?);

    let open = [InterventionStatus::Pending, InterventionStatus::Approved, InterventionStatus::Executing];
    let open = count_by(db, intervention::Entity::find(), ("status", intervention::Column::Status), open);
    registry.register("interventions_open", "Interventions that have not ended", open.await?);
    let open = [TaskStatus::Blocked, TaskStatus::Queued, TaskStatus::Running];
    let open = count_by(db, task::Entity::find(), ("status", task::Column::Status), open);
    registry.register("tasks_open", "Tasks that have not ended", open.await?);
    let open = count_by(
        db,
        run::Entity::find(),
        ("status", run::Column::Status),
        [RunStatus::Running, RunStatus::Waiting],
    );
    registry.register("runs_open", "Runs that have not ended", open.await?);

    let due = job::Entity::find().filter(job::Column::RunAt.lte(caller.app.clock.now())).count(db).await?;
    let jobs: Gauge = Gauge::default();
    jobs.set(due.cast_signed());
    registry.register("jobs_due", "Background jobs that are due and have not started", jobs);

    let mut text = String::new();
    encode(&mut text, &registry).map(|()| text).map_err(Error::internal)
}
