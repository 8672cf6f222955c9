//! The jobs that learn from conversations' outcomes, and score those that have none.

use std::time::Duration;

use sea_orm::{
    ActiveValue::Set,
    ColumnTrait, Condition, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    Select,
    sea_query::{Expr, ExprTrait, SelectStatement},
};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    app::App,
    blocking, bulk,
    db::{Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AgentId, Timestamp, agent,
    conversation::{self, Column, ConversationOutcome},
    risk_model,
};
use watchbill_pipeline::{
    Pipeline,
    conversations::{RiskSummary, read},
};
use watchbill_policy::conversation::{MAX_EVENTS, Step};
use watchbill_risk::{Examples, MAX_OUTCOMES, Moment};

/// Lets outcomes that come together be learned from together.
const LEARNING_DELAY: Duration = Duration::from_secs(5);
/// Training rests this many times as long as it took, so that it uses little of a core however often outcomes come.
const REST_FACTOR: u32 = 20;
/// Holds training to about 50 MB, however long the conversations are.
const MAX_TERMS: usize = 1_500_000;
const SCORING_INTERVAL: Duration = Duration::from_secs(15);
/// Only this many of the latest conversations are scored, and so many of those in a round.
const LATEST_SCORED: u64 = 10_000;
const SCORED_PER_ROUND: u64 = 500;

#[derive(Serialize, Deserialize)]
pub struct LearnRisk {}

impl Job for LearnRisk {
    const KIND: JobKind = JobKind::LearnRisk;
}

/// It queues itself again for as long as there is a model.
#[derive(Serialize, Deserialize)]
pub struct ScoreConversations {}

impl Job for ScoreConversations {
    const KIND: JobKind = JobKind::ScoreConversations;
}

/// Call when an outcome, or what it was learned from, has changed.
pub(crate) async fn learn_soon(tx: &Tx) -> Result<()> {
    let rests_until = RiskSummary::read(tx).await?.rests_until;
    jobs::enqueue_once(tx, LearnRisk {}, Ord::max(rests_until.unwrap_or(tx.now), tx.now + LEARNING_DELAY))
        .await
}

pub(super) async fn steps(app: &App, row: &conversation::Model) -> Result<Vec<Step>> {
    if row.totals().is_past_limits() {
        Ok(Vec::new())
    } else {
        read::steps(&app.db, row, MAX_EVENTS as usize).await
    }
}

pub async fn learn(app: App, _: LearnRisk) -> Result<()> {
    let began = app.clock.monotonic();
    let marked = latest_marked().columns([Column::Name, Column::AgentId, Column::Outcome]);
    let marked: Vec<(String, AgentId, ConversationOutcome)> = marked.into_tuple().all(&app.db).await?;
    let (weights, accuracy) = train(&app, &marked, Moment::End).await?;
    let (before_call_weights, before_call_accuracy) = train(&app, &marked, Moment::BeforeCall).await?;

    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    tx.lock_name("risk_model").await?;
    // Nodes know a model by this time, so two must never share it.
    let previous = RiskSummary::read(&tx).await?.trained_at;
    let trained_at =
        previous.map_or(tx.now, |previous| Ord::max(tx.now, previous + Duration::from_micros(1)));
    let rests_until = tx.now + (app.clock.monotonic() - began) * REST_FACTOR;
    let model = risk_model::Model {
        id: 1,
        trained_at,
        rests_until,
        accuracy,
        before_call_accuracy,
        weights,
        before_call_weights,
    };
    risk_model::Entity::delete_many().exec(&tx).await?;
    bulk::insert_all(&tx, vec![model.into_active_model()]).await?;
    jobs::enqueue_once(&tx, ScoreConversations {}, tx.now).await?;
    tx.commit().await
}

/// Returns the model and its accuracy, as JSON.
async fn train(
    app: &App,
    marked: &[(String, AgentId, ConversationOutcome)],
    moment: Moment,
) -> Result<(String, String)> {
    let mut examples = Examples::new(moment);
    for (name, agent_id, outcome) in marked {
        let Some(row) = read::find(&app.db, *agent_id, name).await? else { continue };
        let steps = steps(app, &row).await?;
        if !steps.is_empty() {
            blocking::run(|| examples.add(&steps, (*outcome).into()));
        }
        if examples.terms() > MAX_TERMS {
            break;
        }
    }
    let training = tokio::task::spawn_blocking(|| {
        let (model, accuracy) = examples.train().map_err(Error::internal)?;
        Ok((serde_json::to_string(&model).map_err(Error::internal)?, serde_json::json!(accuracy).to_string()))
    });
    training.await.map_err(Error::internal)?
}

pub async fn score(app: App, pipeline: Pipeline, _: ScoreConversations) -> Result<()> {
    let models = pipeline.risk_models.current(&app.db).await?;
    let Some((model, trained_at)) = models.whole.as_ref().zip(models.trained_at) else { return Ok(()) };
    let mut scored = Vec::new();
    for row in out_of_date(&app, trained_at).await? {
        let steps = steps(&app, &row).await?;
        scored.push((row, (!steps.is_empty()).then(|| blocking::run(|| model.score(&steps).risk))));
    }
    scored.sort_by_key(|(row, _)| row.key());
    for some in scored.chunks(100) {
        let tx = app.begin(Actor::system(), Lock::Grouped).await?;
        for (row, risk) in some {
            let change = conversation::ActiveModel {
                risk: Set(*risk),
                scored_number: Set(Some(row.last_number)),
                scored_by: Set(Some(trained_at)),
                ..Default::default()
            };
            let this = conversation::Entity::update_many()
                .filter(Column::Name.eq(&row.name))
                .filter(Column::AgentId.eq(row.agent_id));
            this.set(change).exec(&tx).await?;
        }
        tx.commit().await?;
    }
    let tx = app.begin(Actor::system(), Lock::Grouped).await?;
    jobs::enqueue_once(&tx, ScoreConversations {}, tx.now + SCORING_INTERVAL).await?;
    tx.commit().await
}

fn latest_marked() -> Select<conversation::Entity> {
    let marked = conversation::Entity::find().filter(Column::OutcomeAt.is_not_null());
    marked.order_by_desc(Column::OutcomeAt).limit(MAX_OUTCOMES as u64).select_only()
}

/// Those whose own supervisor has an agent with an outcome. The model would only guess at other kinds of work.
fn agents_like_those_learned_from() -> SelectStatement {
    let agents = |column: agent::Column| agent::Entity::find().select_only().column(column);
    let marked = latest_marked().column(Column::AgentId).into_query();
    let supervisors = agents(agent::Column::SupervisorId).filter(agent::Column::Id.in_subquery(marked));
    agents(agent::Column::Id)
        .filter(agent::Column::SupervisorId.in_subquery(supervisors.into_query()))
        .into_query()
}

/// The latest conversations that have no outcome, and have grown or were scored by an earlier model.
async fn out_of_date(app: &App, trained_at: Timestamp) -> Result<Vec<conversation::Model>> {
    let latest = conversation::Entity::find().order_by_desc(Column::StartedAt);
    let oldest = latest.clone().select_only().column(Column::StartedAt).offset(LATEST_SCORED);
    let oldest: Option<Timestamp> = oldest.into_tuple().one(&app.db).await?;
    let has_changed = Condition::any()
        .add(Column::ScoredBy.is_null())
        .add(Column::ScoredBy.ne(trained_at))
        .add(Expr::col(Column::ScoredNumber).ne(Expr::col(Column::LastNumber)));
    let open = latest
        .filter(watchbill_base::db::in_time_range(Column::StartedAt, oldest, None))
        .filter(Column::Outcome.is_null())
        .filter(Column::AgentId.in_subquery(agents_like_those_learned_from()));
    Ok(open.filter(has_changed).limit(SCORED_PER_ROUND).all(&app.db).await?)
}
