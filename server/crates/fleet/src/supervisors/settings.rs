//! A supervisor's `config`: what may be set, and what holds once inheritance is applied.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use sea_orm::{ConnectionTrait, EntityTrait};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use watchbill_base::{
    api::Batched,
    app::App,
    db,
    error::{Error, Result},
    jobs::{Job, JobKind},
};
use watchbill_entity::{
    SupervisorId, kind,
    supervisor::{self, Capture},
};

const DEPTH: &str = "max_hierarchy_depth";
const LEARNING_RATE: &str = "policy_learning_rate";

/// Each key with its least and greatest value. All but the learning rate are whole numbers.
const RANGES: [(&str, f64, f64); 10] = [
    ("heartbeat_interval_seconds", 10.0, 300.0),
    ("policy_evaluation_interval_seconds", 1.0, 60.0),
    ("alert_correlation_window_seconds", 60.0, 3600.0),
    (DEPTH, 1.0, 10.0),
    ("intervention_timeout_seconds", 60.0, 3600.0),
    (LEARNING_RATE, 0.01, 0.5),
    ("max_concurrent_interventions", 1.0, 100.0),
    ("escalation_timeout_seconds", 10.0, 86_400.0),
    ("model_requests_per_minute", 1.0, 1e9),
    ("model_tokens_per_minute", 1.0, 1e9),
];

/// A job that tells features to read a subtree's settings again.
#[derive(Serialize, Deserialize)]
pub struct SettingsChanged {
    pub supervisor_id: SupervisorId,
}

impl Job for SettingsChanged {
    const KIND: JobKind = JobKind::SettingsChanged;
}

/// The settings that hold for a supervisor: its own, else its ancestors', else the defaults.
#[derive(Clone, Debug, Serialize, async_graphql::SimpleObject)]
#[graphql(name = "EffectiveConfig")]
pub struct Settings {
    /// How often agents are expected to report. Three missed in a row fail an agent.
    pub heartbeat_interval_seconds: u32,
    /// How often its agents, teams and tasks are looked over.
    pub policy_evaluation_interval_seconds: u32,
    /// How soon after the last one an alert must come to join its group.
    pub alert_correlation_window_seconds: u32,
    /// How many levels the tree may have, the root included. A child can only lower it.
    pub max_hierarchy_depth: u32,
    /// How long a command may go unanswered.
    pub intervention_timeout_seconds: u32,
    /// The weight of a new outcome in a policy's effectiveness.
    pub policy_learning_rate: f64,
    /// How many of its interventions may execute at once.
    pub max_concurrent_interventions: u32,
    /// How long an alert group stays with it unacknowledged before going up a level.
    pub escalation_timeout_seconds: u32,
    /// How many requests each agent may make through the model proxy in a minute. Null is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_requests_per_minute: Option<u32>,
    /// How many tokens each may use there in a minute. Null is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_tokens_per_minute: Option<u32>,
    /// What is kept of its agents' conversations.
    pub capture: Capture,
}

impl Settings {
    /// `find` gives the supervisor's ancestors by id.
    pub fn inherit<'a>(
        supervisor: &'a supervisor::Model,
        find: impl Fn(SupervisorId) -> Option<&'a supervisor::Model>,
    ) -> Self {
        let nearest_first = || {
            supervisor
                .lineage()
                .rev()
                .filter_map(|id| if id == supervisor.id { Some(supervisor) } else { find(id) })
        };
        let set =
            |key: &'static str| nearest_first().filter_map(move |owner| owner.config.get(key)?.as_f64());
        let whole = |key, default| set(key).next().map_or(default, |value| value as u32);
        let least = |key| set(key).map(|value| value as u32).min();
        Self {
            heartbeat_interval_seconds: whole("heartbeat_interval_seconds", 30),
            policy_evaluation_interval_seconds: whole("policy_evaluation_interval_seconds", 10),
            alert_correlation_window_seconds: whole("alert_correlation_window_seconds", 300),
            max_hierarchy_depth: least(DEPTH).unwrap_or(5),
            intervention_timeout_seconds: whole("intervention_timeout_seconds", 300),
            policy_learning_rate: set(LEARNING_RATE).next().unwrap_or(0.1),
            max_concurrent_interventions: whole("max_concurrent_interventions", 10),
            escalation_timeout_seconds: whole("escalation_timeout_seconds", 900),
            model_requests_per_minute: least("model_requests_per_minute"),
            model_tokens_per_minute: least("model_tokens_per_minute"),
            capture: nearest_first().find_map(|owner| owner.capture).unwrap_or_default(),
        }
    }

    pub async fn of(db: &impl ConnectionTrait, id: SupervisorId) -> Result<Self> {
        let mut settings = Self::of_each(db, &[id]).await?;
        settings.remove(&id).ok_or_else(|| Error::not_found(format!("no supervisor has the id {id}")))
    }

    async fn of_each(db: &impl ConnectionTrait, ids: &[SupervisorId]) -> Result<HashMap<SupervisorId, Self>> {
        let supervisors = db::find_in(db, supervisor::Entity::find(), supervisor::Column::Id, ids).await?;
        let above: Vec<SupervisorId> =
            supervisors.iter().flat_map(|supervisor| supervisor.lineage().rev().skip(1)).collect();
        let above = db::find_in(db, supervisor::Entity::find(), supervisor::Column::Id, &above).await?;
        let above: HashMap<SupervisorId, _> = above.iter().map(|ancestor| (ancestor.id, ancestor)).collect();
        Ok(supervisors
            .iter()
            .map(|each| (each.id, Self::inherit(each, |id| above.get(&id).copied())))
            .collect())
    }

    pub fn instance_lifetime(&self) -> Duration {
        self.heartbeat_interval() * 3
    }

    pub fn heartbeat_interval(&self) -> Duration {
        Duration::from_secs(self.heartbeat_interval_seconds.into())
    }

    pub fn evaluation_interval(&self) -> Duration {
        Duration::from_secs(self.policy_evaluation_interval_seconds.into())
    }

    pub fn escalation_timeout(&self) -> Duration {
        Duration::from_secs(self.escalation_timeout_seconds.into())
    }

    pub fn correlation_window(&self) -> Duration {
        Duration::from_secs(self.alert_correlation_window_seconds.into())
    }

    pub fn intervention_timeout(&self) -> Duration {
        Duration::from_secs(self.intervention_timeout_seconds.into())
    }
}

impl Batched for Settings {
    type Kind = kind::Supervisor;

    async fn load(app: &App, ids: &[SupervisorId]) -> Result<HashMap<SupervisorId, Self>> {
        Self::of_each(&app.db, ids).await
    }
}

/// Checks a `config` and gives each key its full name. A null value is left unset.
pub fn check_config(config: Value) -> Result<BTreeMap<String, Number>> {
    let given = match config {
        Value::Null => Default::default(),
        Value::Object(given) => given,
        _ => return Err(Error::invalid("config", "must be an object")),
    };
    let mut checked = BTreeMap::new();
    for (key, value) in given {
        let field = format!("config.{key}");
        if key == "capture" {
            return Err(Error::invalid(&field, "stands beside `config`, and not inside it"));
        }
        let known =
            RANGES.iter().find(|(name, ..)| *name == key || name.strip_suffix("_seconds") == Some(&key));
        let &(name, least, greatest) = known.ok_or_else(|| {
            Error::invalid(
                &field,
                format!("is not a setting; they are {}", RANGES.map(|(name, ..)| name).join(", ")),
            )
        })?;
        if value.is_null() {
            continue;
        }
        let whole = name != LEARNING_RATE;
        let number = value
            .as_f64()
            .filter(|number| (least..=greatest).contains(number) && (!whole || number.fract() == 0.0));
        let number = number
            .and_then(|number| if whole { Some((number as u32).into()) } else { Number::from_f64(number) });
        let wanted = if whole { "a whole number" } else { "a number" };
        let number = number.ok_or_else(|| {
            Error::invalid(&field, format!("must be {wanted} between {least} and {greatest}"))
        })?;
        if checked.insert(name.to_owned(), number).is_some() {
            return Err(Error::invalid(&field, "is given twice, with and without `_seconds`"));
        }
    }
    Ok(checked)
}
