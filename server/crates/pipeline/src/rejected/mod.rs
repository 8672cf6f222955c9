//! Counts input that could not be taken, with its cause. Exporters and hooks seldom show the errors that they get.

pub mod graphql;

use std::time::Duration;

use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{Expr, ExprTrait, OnConflict},
};
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    bulk,
    db::{self, Lock},
    error::{Error, Kind, Result},
    feed::{Actor, sha256},
    validate,
};
pub use watchbill_entity::rejected_input::InputKind;
use watchbill_entity::rejected_input::{Column, Entity, Model};
use watchbill_policy::{Mask, content};

const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
/// Keeps one sender from filling the table. Its oldest causes make way.
const CAUSES_PER_SENDER: usize = 20;

/// Counts each cause once. A failure to do so is only logged, since the sender is told the cause as well.
pub async fn record(caller: &Caller, kind: InputKind, causes: &[String]) {
    let now = caller.app.clock.now();
    let source = caller.principal_key();
    let mut rows: Vec<Model> = Vec::new();
    for cause in causes {
        let cause = without_quoted_values(cause);
        let digest = sha256(&format!("{source} {kind} {}", cause.replace(|c: char| c.is_ascii_digit(), "")));
        let is_full = rows.len() == CAUSES_PER_SENDER - 1;
        let (digest, cause) =
            match is_full && rows.iter().all(|row| row.digest != digest) || rows.len() == CAUSES_PER_SENDER {
                true => (sha256(&format!("{source} {kind}")), "other causes".to_owned()),
                false => (digest, cause),
            };
        match rows.iter_mut().find(|row| row.digest == digest) {
            Some(row) => row.count += 1,
            None => rows.push(Model {
                digest,
                source: source.clone(),
                sender: caller.actor.label.clone(),
                supervisor_id: caller.scope,
                kind,
                cause,
                count: 1,
                first_at: now,
                last_at: now,
            }),
        }
    }
    if !rows.is_empty()
        && let Err(error) = store(caller, rows).await
    {
        tracing::warn!(%error, "rejected input could not be counted");
    }
}

/// Counts a whole request, if it was refused for what it held.
pub async fn record_refusal(caller: &Caller, kind: InputKind, error: Option<&Error>) {
    let Some(error) = error else { return };
    let is_about_input = matches!(error.kind, Kind::Invalid | Kind::TooLarge | Kind::Forbidden);
    if is_about_input && caller.require(Permission::ActAsAgent).is_ok() {
        let cause = format!("a whole request: {error}");
        record(caller, kind, &[cause]).await;
    }
}

/// Parsers quote the text that they refuse. It is of no known agent yet, so no supervisor's masks could be applied.
fn without_quoted_values(cause: &str) -> String {
    let cause = cause.replace("\\\\", "").replace("\\\"", "");
    let parts = cause.split('"').enumerate().map(|(place, part)| if place % 2 == 0 { part } else { "…" });
    validate::storable_text(&Vec::from_iter(parts).join("\""))
}

async fn store(caller: &Caller, mut rows: Vec<Model>) -> Result<()> {
    let mask = Mask::inherited([]).map_err(Error::internal)?;
    for row in &mut rows {
        let mut cause = Value::from(&*row.cause);
        mask.apply_at("cause", &mut cause, &caller.app.digest_key);
        row.cause = content::mark(cause.as_str().unwrap_or_default());
    }
    let tx = caller.app.begin(Actor::system(), Lock::Grouped).await?;
    tx.lock_name("rejected inputs").await?;
    Entity::delete_many().filter(Column::LastAt.lt(tx.now - RETENTION)).exec(&tx).await?;
    let sum = Expr::col((Entity, Column::Count)).add(Expr::col(("excluded", Column::Count)));
    let add = OnConflict::column(Column::Digest)
        .value(Column::Count, sum)
        .update_columns([Column::Cause, Column::LastAt, Column::SupervisorId])
        .to_owned();
    bulk::insert_all_or(&tx, rows.into_iter().map(IntoActiveModel::into_active_model).collect(), add).await?;
    let own = Entity::find().filter(Column::Source.eq(caller.principal_key())).order_by_desc(Column::LastAt);
    let digests: Vec<String> = own.select_only().column(Column::Digest).into_tuple().all(&tx).await?;
    db::delete_in(
        &tx,
        Entity::delete_many(),
        Column::Digest,
        digests.get(CAUSES_PER_SENDER..).unwrap_or_default(),
    )
    .await?;
    tx.commit().await
}

pub async fn list(caller: &Caller) -> Result<Vec<Model>> {
    let subtree = caller.subtree(Permission::Read, None).await?;
    let recent = Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .filter(Column::LastAt.gte(caller.app.clock.now() - RETENTION));
    let newest = recent.order_by_desc(Column::LastAt).order_by_asc(Column::Cause);
    Ok(newest.limit(graphql::MAX_LISTED).all(&caller.app.db).await?)
}
