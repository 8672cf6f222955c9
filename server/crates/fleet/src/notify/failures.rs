//! Sends a resolution for a failed intervention that was notified, so that the receiver's incident does not stay
//! open for ever.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    AnyId, InterventionId, Timestamp,
    alert_group::Severity,
    intervention::{self, InterventionStatus},
    notice::{self, Column, Happening, Notice},
};

use super::follow_up;

/// Sends `why` as a resolution to the channels that were notified of failed interventions on these targets. With
/// `since`, only interventions created from that time on are included.
pub async fn resolve_failure_notices(
    tx: &Tx,
    targets: &[AnyId],
    since: Option<Timestamp>,
    why: &str,
) -> Result<()> {
    let failed = intervention::Entity::find()
        .filter(intervention::Column::Status.eq(InterventionStatus::Failed))
        .filter(db::in_time_range(intervention::Column::CreatedAt, since, None));
    let failed = db::find_in(tx, failed, intervention::Column::TargetId, targets).await?;
    let ids: Vec<InterventionId> = failed.iter().map(|failed| failed.id).collect();
    let mut told = db::find_in(tx, notice::Entity::find(), Column::SubjectId, &ids).await?;
    let settled: Vec<AnyId> =
        told.iter().filter(|told| told.is_follow_up).map(|told| told.subject_id).collect();
    told.retain(|told| !settled.contains(&told.subject_id));
    told.sort_by_key(|notice| notice.subject_id);
    told.dedup_by_key(|notice| notice.subject_id);
    for failure in told {
        let happening = Happening::InterventionSettled;
        let detail = Some(why.to_owned());
        follow_up(tx, Notice { happening, detail, severity: Severity::Info, ..failure.body.0 }).await?;
    }
    Ok(())
}
