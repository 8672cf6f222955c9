//! A supervisor's cycle: its schedule, who runs it now, and what the last one found.

use async_graphql::SimpleObject;

use crate::prelude::*;

settings! {
    /// When a supervisor's cycle runs, and how long its question stands.
    CycleSettings, "CycleSettingsInput" {
        /// A cron expression of five fields, such as `0 7 * * MON-FRI`. With none, it runs on demand only.
        schedule: Option<String>,
        /// The schedule's IANA time zone. The default is UTC.
        time_zone: Option<String>,
        /// How long the ranked set can be approved for: 1 to 720.
        decision_hours: u32 = 24,
    }
}

stored_enum! {
    /// What goes into a rank.
    #[graphql(name = "RankFactor")]
    Factor { Readiness, Value, Effort, Staleness, Signals }
}

/// One part of an item's points.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SimpleObject)]
#[graphql(name = "RankReason")]
pub struct Reason {
    /// What it is about.
    pub factor: Factor,
    /// What it adds.
    pub points: i32,
    /// Why, in a few words.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranked {
    pub id: TaskId,
    pub revision: String,
    pub is_new: bool,
    pub reasons: Vec<Reason>,
}

/// A sensor that failed or did not run, or another reason why a digest may be incomplete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SimpleObject)]
pub struct Degraded {
    /// The sensor's name, or `cycle` or `server`.
    pub name: String,
    /// What went wrong.
    pub cause: String,
}

/// What one sensor gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SimpleObject)]
pub struct SensorTally {
    /// Its name.
    pub name: String,
    /// How many of its candidates were new.
    pub new: u32,
    /// How many were surfaced, tracked or rejected already.
    pub suppressed: u32,
    /// Whether a dry run read its last report instead of running it.
    pub from_last_report: bool,
}

/// What a cycle leaves behind. The rest of a digest is read from the present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub id: CycleId,
    pub at: Timestamp,
    pub by: String,
    pub fingerprint: String,
    pub ranked: Vec<Ranked>,
    pub sensors: Vec<SensorTally>,
    pub degraded: Vec<Degraded>,
    pub approval_id: Option<ApprovalId>,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "cycles")]
pub struct Model {
    /// The supervisor's id.
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SupervisorId,
    pub settings: JsonText<CycleSettings>,
    pub next_at: Option<Timestamp>,
    /// Names the cycle that is running. Only that one may write.
    #[serde(skip)]
    pub turn: Option<CycleId>,
    #[serde(skip)]
    pub running_until: Option<Timestamp>,
    #[serde(skip)]
    pub outcome: Option<JsonText<Outcome>>,
    /// Why the latest cycle failed, if it did.
    pub failure: Option<String>,
    /// The sensor that failed it by writing.
    pub culprit: Option<String>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
