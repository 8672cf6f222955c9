//! Ends alerts: on recovery, on expiry, or when a person resolves the group.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter,
    sea_query::{Expr, IntoCondition},
};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::Caller,
    db::{self, Tx},
    error::Result,
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AlertGroupId, AnyId, BudgetId, FiringId, Id, JsonText, Timestamp, alert_group,
    firing::{self, Column},
    notice::Happening,
};
use watchbill_fleet::{notify, supervisors::Settings};
use watchbill_policy::Alert;

use super::{ReportMeta, begin_edit, firing_for, lock, silences, still_firing};

/// A job that resolves a flapping group if it has had no alert since it recovered.
#[derive(Serialize, Deserialize)]
pub struct ResolveIfQuiet {
    id: AlertGroupId,
    /// The group's count when it recovered. A different count means that it has fired again, and this job is stale.
    alert_count: i64,
}

impl Job for ResolveIfQuiet {
    const KIND: JobKind = JobKind::SettleAlertGroup;
}

/// A job that ends a firing at its `ends_at`, unless a repeat has extended it.
#[derive(Serialize, Deserialize)]
pub struct ExpireFiring {
    id: FiringId,
    /// Compared with the firing's `review_at`, to detect that another job has replaced this one.
    due: Timestamp,
}

impl Job for ExpireFiring {
    const KIND: JobKind = JobKind::LapseFiring;
}

/// Ensures that an expiry job is due no later than the firing's `ends_at`, if it has one. The caller stores the
/// firing.
pub(super) async fn schedule_expiry(tx: &Tx, firing: &mut firing::Model) -> Result<()> {
    let Some(due) = firing.ends_at.filter(|end| firing.review_at.is_none_or(|review| review > *end)) else {
        return Ok(());
    };
    firing.review_at = Some(due);
    jobs::enqueue(tx, ExpireFiring { id: firing.id, due }, due).await
}

pub async fn expire_firing(tx: &Tx, job: ExpireFiring) -> Result<()> {
    // Its group may have been resolved and pruned.
    let Some(firing) = firing::Entity::find_by_id(job.id).one(tx).await? else { return Ok(()) };
    if lock(tx, firing.group_id).await?.is_none() {
        return Ok(());
    }
    let mut firing: firing::Model = db::get(tx, job.id).await?;
    if firing.review_at.take() != Some(job.due) {
        return Ok(());
    }
    let has_lapsed = firing.recovered_at.is_none() && firing.ends_at.is_some_and(|end| end <= tx.now);
    if firing.recovered_at.is_none() && !has_lapsed {
        schedule_expiry(tx, &mut firing).await?;
    }
    db::update(tx, &firing).await?;
    if has_lapsed { end(tx, &tx.actor, vec![firing]).await } else { Ok(()) }
}

/// Ends the subject's firings of this name that the server or a policy raised. Reported firings are left alone.
pub async fn recover(tx: &Tx, actor: &Actor, subject_id: AnyId, name: &str) -> Result<()> {
    end(tx, actor, firing_for(subject_id, name).filter(Column::ReportedAt.is_null()).all(tx).await?).await
}

/// Ends the server-raised firings with this name and exactly these labels, whatever their subject.
pub async fn recover_labelled(tx: &Tx, name: &str, labels: &BTreeMap<String, String>) -> Result<()> {
    let raised = still_firing().filter(Column::Name.eq(name)).filter(Column::ReportedAt.is_null());
    let labelled = raised.filter(Column::Labels.eq(JsonText(labels.clone())));
    end(tx, &Actor::system(), labelled.all(tx).await?).await
}

/// Ends every server-raised firing whose labels contain this id.
pub async fn recover_labelled_with_id(tx: &Tx, id: BudgetId) -> Result<()> {
    let raised = still_firing().filter(Column::ReportedAt.is_null());
    end(tx, &Actor::system(), raised.filter(Column::Labels.contains(id.to_string())).all(tx).await?).await
}

/// Ends the subject's firings that match a reported recovery by name and labels, and were reported no later than it.
pub(super) async fn apply_reported_recovery(
    tx: &Tx,
    actor: &Actor,
    subject_id: AnyId,
    alert: &Alert,
    meta: ReportMeta,
) -> Result<()> {
    let mut ended =
        firing_for(subject_id, &alert.name).filter(Column::ReportedAt.lte(meta.at)).all(tx).await?;
    ended.retain(|firing| match meta.is_relayed {
        true => *firing.labels == alert.labels,
        false => silences::has_labels(firing, &alert.labels),
    });
    end(tx, actor, ended).await
}

/// Marks the firings as recovered. A group with none left active is resolved, unless it is flapping: then it must
/// first stay quiet for the correlation window.
pub(super) async fn end(tx: &Tx, actor: &Actor, ended: Vec<firing::Model>) -> Result<()> {
    for group_id in ended.iter().map(|firing| firing.group_id).collect::<BTreeSet<_>>() {
        let Some(mut group) = lock(tx, group_id).await? else { continue };
        let own = ended.iter().filter(|firing| firing.group_id == group_id).map(|firing| firing.id);
        end_firings(tx, Column::Id.is_in(own)).await?;
        if still_firing().filter(Column::GroupId.eq(group_id)).one(tx).await?.is_some() {
            // The remaining firings may all be silenced, which would silence the group.
            if group.silenced_until.is_none() {
                silences::review_group(tx, group).await?;
            }
            continue;
        }
        group.recovered_at = Some(tx.now);
        if group.flapping {
            let quiet_for = Settings::of(tx, group.supervisor_id).await?.correlation_window();
            jobs::enqueue(
                tx,
                ResolveIfQuiet { id: group_id, alert_count: group.alert_count },
                tx.now + quiet_for,
            )
            .await?;
            db::update(tx, &group).await?;
        } else {
            close(tx, actor, group).await?;
        }
    }
    Ok(())
}

pub async fn resolve_if_quiet(tx: &Tx, job: ResolveIfQuiet) -> Result<()> {
    match lock(tx, job.id).await?.filter(|group| group.alert_count == job.alert_count) {
        Some(group) => close(tx, &tx.actor, group).await.map(drop),
        None => Ok(()),
    }
}

pub async fn resolve(caller: &Caller, id: AlertGroupId) -> Result<alert_group::Model> {
    let (tx, group) = begin_edit(caller, id).await?;
    end_firings(&tx, Column::GroupId.eq(id)).await?;
    let group = close(&tx, &tx.actor, group).await?;
    tx.commit().await.map(|()| group)
}

async fn end_firings(tx: &Tx, which: impl IntoCondition) -> Result<()> {
    let ending = firing::Entity::update_many().col_expr(Column::RecoveredAt, Expr::value(tx.now));
    Ok(ending.filter(Column::RecoveredAt.is_null()).filter(which).exec(tx).await.map(drop)?)
}

async fn close(tx: &Tx, actor: &Actor, group: alert_group::Model) -> Result<alert_group::Model> {
    let resolved_by = Some(actor.label.clone());
    let group = alert_group::Model {
        resolved_at: Some(tx.now),
        resolved_by,
        joinable: false,
        escalates_at: None,
        ..group
    };
    db::update(tx, &group).await?;
    tx.record_as(actor, "resolved", &group);
    notify::follow_up(tx, notify::about_alert(&tx.config, Happening::AlertResolved, &group)).await?;
    let why = format!("The alert {} is resolved.", group.name);
    let targets: Vec<AnyId> =
        group.affected_agents.iter().map(|id| id.untyped()).chain(group.team_id.map(Id::untyped)).collect();
    notify::resolve_failure_notices(tx, &targets, Some(group.created_at), &why).await?;
    Ok(group)
}
