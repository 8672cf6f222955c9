//! Loads the interventions that bear on others, for many at once.

use std::collections::HashMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use watchbill_base::{
    api::{Batched, grouped},
    app::App,
    db,
    error::Result,
};
use watchbill_entity::{
    AnyId, InterventionId, intervention,
    intervention::{Column, InterventionStatus},
    kind,
};

/// There is one for each intervention that has been reverted, or is being.
#[derive(Clone)]
pub(super) struct Reversal;

impl Batched for Reversal {
    type Kind = kind::Intervention;

    async fn load(app: &App, ids: &[InterventionId]) -> Result<HashMap<InterventionId, Self>> {
        let standing = Column::Status.is_not_in([InterventionStatus::Rejected, InterventionStatus::Failed]);
        let found =
            db::find_in(&app.db, intervention::Entity::find().filter(standing), Column::RevertsId, ids)
                .await?;
        Ok(found.into_iter().filter_map(|reversal| Some((reversal.reverts_id?, Self))).collect())
    }
}

/// The open interventions on one target, oldest first.
#[derive(Clone)]
pub(super) struct OpenOnTarget(pub Vec<intervention::Model>);

impl Batched for OpenOnTarget {
    type Kind = kind::Any;

    async fn load(app: &App, ids: &[AnyId]) -> Result<HashMap<AnyId, Self>> {
        let open = intervention::Entity::find().filter(Column::Status.is_in(InterventionStatus::OPEN));
        let open = db::find_in(&app.db, open.order_by_asc(Column::Id), Column::TargetId, ids).await?;
        Ok(grouped(open, |it| it.target_id).into_iter().map(|(id, open)| (id, Self(open))).collect())
    }
}
