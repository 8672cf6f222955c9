//! The stored models of risk, parsed once for each training.

use std::sync::Arc;

use parking_lot::Mutex;
use sea_orm::{ConnectionTrait, EntityTrait, QuerySelect};
use serde::de::DeserializeOwned;
use watchbill_base::{
    blocking,
    error::{Error, Result},
};
use watchbill_entity::{
    Timestamp,
    risk_model::{Column, Entity},
};
use watchbill_risk::{Accuracy, Model};

#[derive(Clone, Default)]
pub struct RiskModels(Arc<Mutex<Arc<TrainedModels>>>);

/// Each is `None` while it is silent.
#[derive(Default)]
pub struct TrainedModels {
    pub trained_at: Option<Timestamp>,
    pub whole: Option<Model>,
    pub before_call: Option<Arc<Model>>,
}

/// How good the models are, without their weights.
#[derive(Clone, Default)]
pub struct RiskSummary {
    pub trained_at: Option<Timestamp>,
    pub rests_until: Option<Timestamp>,
    pub whole: Accuracy,
    pub before_call: Accuracy,
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    blocking::if_large(json.len(), || serde_json::from_str(json)).map_err(Error::internal)
}

impl RiskSummary {
    pub async fn read(db: &impl ConnectionTrait) -> Result<Self> {
        let columns = [Column::TrainedAt, Column::RestsUntil, Column::Accuracy, Column::BeforeCallAccuracy];
        let stored: Option<(Timestamp, Timestamp, String, String)> =
            Entity::find().select_only().columns(columns).into_tuple().one(db).await?;
        let Some((trained_at, rests_until, whole, before_call)) = stored else { return Ok(Self::default()) };
        Ok(Self {
            trained_at: Some(trained_at),
            rests_until: Some(rests_until),
            whole: parse(&whole)?,
            before_call: parse(&before_call)?,
        })
    }
}

impl RiskModels {
    pub async fn current(&self, db: &impl ConnectionTrait) -> Result<Arc<TrainedModels>> {
        let trained_at: Option<Timestamp> =
            Entity::find().select_only().column(Column::TrainedAt).into_tuple().one(db).await?;
        let cached = self.0.lock().clone();
        if cached.trained_at == trained_at {
            return Ok(cached);
        }
        let unless_silent = |accuracy: &str, weights: &str| -> Result<Option<Model>> {
            parse::<Accuracy>(accuracy)?.reason_for_silence().is_none().then(|| parse(weights)).transpose()
        };
        let models = Arc::new(match Entity::find().one(db).await? {
            Some(row) => TrainedModels {
                trained_at: Some(row.trained_at),
                whole: unless_silent(&row.accuracy, &row.weights)?,
                before_call: unless_silent(&row.before_call_accuracy, &row.before_call_weights)?
                    .map(Arc::new),
            },
            None => TrainedModels::default(),
        });
        *self.0.lock() = models.clone();
        Ok(models)
    }
}
