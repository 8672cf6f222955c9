//! Keeps daily usage totals for the server's own model calls.

use sea_orm::{
    IntoActiveModel,
    sea_query::{Expr, ExprTrait, OnConflict},
};
use watchbill_base::{app::App, bulk, db::Lock, error::Result, feed::Actor};
use watchbill_entity::{
    Id,
    model_usage::{self, Column},
};

use super::chat::Usage;

pub async fn count(app: &App, model: &str, purpose: &str, answered: bool, used: Usage) -> Result<()> {
    let tx = app.begin(Actor::system(), Lock::Grouped).await?;
    let call = model_usage::Model {
        id: Id::generate(),
        model: model.to_owned(),
        purpose: purpose.to_owned(),
        day: tx.now.midnight(),
        calls: 1,
        failures: (!answered).into(),
        input_tokens: used.input_tokens,
        output_tokens: used.output_tokens,
    };
    let sums = [Column::Calls, Column::Failures, Column::InputTokens, Column::OutputTokens].map(|column| {
        (column, Expr::col((model_usage::Entity, column)).add(Expr::col(("excluded", column))))
    });
    let add = OnConflict::columns([Column::Model, Column::Purpose, Column::Day]).values(sums).to_owned();
    bulk::insert_all_or(&tx, vec![call.into_active_model()], add).await?;
    tx.commit().await
}
