//! The end of a failure that was announced, so that a receiver's incident does not stay open for ever.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_entity::{
    Id, Timestamp,
    alert_group::Severity,
    intervention::{self, InterventionStatus},
    notice::{self, Column, Happening, Notice},
};

use super::follow_up;
use crate::{
    db::{self, Tx},
    error::Result,
};

/// Tells those who heard of failed interventions on these targets, begun since then, why they no longer matter.
pub async fn settle_interventions(
    tx: &Tx,
    targets: &[Id],
    since: Option<Timestamp>,
    why: &str,
) -> Result<()> {
    let failed = intervention::Entity::find()
        .filter(intervention::Column::Status.eq(InterventionStatus::Failed))
        .filter(db::during(intervention::Column::CreatedAt, since, None));
    let failed = db::find_in(tx, failed, intervention::Column::TargetId, targets).await?;
    let ids: Vec<Id> = failed.iter().map(|failed| failed.id).collect();
    let mut told = db::find_in(tx, notice::Entity::find(), Column::SubjectId, &ids).await?;
    let settled: Vec<Id> = told.iter().filter(|told| told.is_follow_up).map(|told| told.subject_id).collect();
    told.retain(|told| !settled.contains(&told.subject_id));
    told.sort_by_key(|notice| notice.subject_id);
    told.dedup_by_key(|notice| notice.subject_id);
    for failure in told {
        let (happening, detail) = (Happening::InterventionSettled, Some(why.to_owned()));
        follow_up(tx, Notice { happening, detail, severity: Severity::Info, ..failure.body.0 }).await?;
    }
    Ok(())
}
