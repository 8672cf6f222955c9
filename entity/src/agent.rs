//! The supervised agents.

use std::collections::BTreeMap;

use watchbill_policy::{
    AgentState, EventKind,
    vitals::{Coherence, Vitals},
};

use crate::prelude::*;

stored_enum! {
/// What an agent is doing, or what has been done to it.
AgentStatus {
/// Registered, and not yet heard from.
Spawning,
/// Its last instance signed off in good order.
Idle,
/// Reporting.
Running,
/// It has missed two heartbeats.
Degraded,
/// It has missed three heartbeats, or its last instance signed off with a failure.
Failed,
/// Held until it is resumed.
Paused,
/// Held until it is released.
Quarantined,
/// Ended by an intervention, so that only a restart brings it back, or else retired.
Terminated,
}
}

impl AgentStatus {
    /// An agent with one of these loses its tasks.
    pub const OUT_OF_SERVICE: [Self; 3] = [Self::Failed, Self::Quarantined, Self::Terminated];
    /// An agent with one of these may be given tasks.
    pub const HEALTHY: [Self; 3] = [Self::Spawning, Self::Idle, Self::Running];
}

stored_enum! {
    /// What an agent's work costs, from least to most. Tasks go to the cheapest first.
    #[derive(Default)]
    CostTier {
        /// It runs on your own machines.
        Local,
        /// It is paid for, however much it does.
        Subscription,
        /// It is paid for by use.
        #[default]
        Metered,
    }
}

/// What monitoring carries from one sweep to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    pub vitals: Vitals,
    pub assessment: Option<Assessment>,
    /// Its team's coherence as of its last tick.
    pub team: Coherence,
    /// The policies that matched its last tick, each with when a tick last gave it its turn.
    pub matches: BTreeMap<PolicyId, Timestamp>,
    /// The alerts that resolve once their policy has stayed false.
    pub raised: Vec<Raised>,
    /// Whether spans have ever told of it.
    pub traced: bool,
    /// When it last reported a model call's tokens itself.
    pub usage_reported_at: Option<Timestamp>,
    /// When it last reported a message itself, and that was captured.
    pub message_reported_at: Option<Timestamp>,
    /// A keyed digest of its last captured message, and whether that came through the model proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_message: Option<(watchbill_policy::Digest, bool)>,
    /// Set once it has used the model proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Box<ProxyUse>>,
    /// The latest time that any node has given one of its events or checks.
    pub received_at: Option<Timestamp>,
}

/// What the model proxy remembers of an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProxyUse {
    /// The requests and the tokens that count towards its limits a minute, and when that was so.
    pub recent: Option<(Timestamp, f64, f64)>,
    /// The input and output tokens of its latest calls, with their times. It may report the same calls itself.
    pub calls: Vec<(Timestamp, u64, u64)>,
}

/// What a model was last asked about its trajectory. With no `alignment`, the answer is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub asked_at: Timestamp,
    pub alignment: Option<f64>,
    pub suggestion: Option<String>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Raised {
    pub policy_id: PolicyId,
    pub name: String,
    pub trigger: EventKind,
    pub calm_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "agents")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AgentId,
    pub name: String,
    pub description: Option<String>,
    pub supervisor_id: SupervisorId,
    pub team_id: Option<TeamId>,
    pub team_role: Option<crate::team::TeamRole>,
    pub labels: JsonText<BTreeMap<String, String>>,
    pub capabilities: JsonText<Vec<String>>,
    /// How many tasks it may hold at once.
    pub capacity: i32,
    pub cost_tier: CostTier,
    /// Always [`Model::derived_status`]; stored so that lists can filter by it.
    pub status: AgentStatus,
    /// What its events say, underneath any hold.
    #[serde(skip)]
    pub reported_status: AgentStatus,
    #[serde(skip)]
    pub paused: bool,
    #[serde(skip)]
    pub quarantined: bool,
    /// The subtree of whoever imposed the quarantine; `None` is the whole server.
    #[serde(skip)]
    pub quarantine_authority: Option<SupervisorId>,
    #[serde(skip)]
    pub terminated: bool,
    #[serde(flatten)]
    pub state: JsonText<AgentState>,
    #[serde(skip)]
    pub watch: JsonText<Watch>,
    /// Runs ahead of `event_count` by the events that the server has written itself.
    #[serde(skip)]
    pub last_event_number: i64,
    /// The fleet token that first reported it.
    #[serde(skip)]
    pub registered_by: Option<TokenId>,
    /// Whether the first fleet token to report for it becomes its `registered_by`.
    #[serde(skip)]
    pub awaits_token: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retired_at: Option<Timestamp>,
    /// A deleted agent is also retired. Its row stays for its history, under another name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Timestamp>,
    pub last_seen_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// Goes up with every write, which is how a copy in memory is proved current.
    #[serde(skip)]
    pub version: i64,
}

impl Model {
    /// The time for what it sends at `now`. That never goes backward, whatever a node's clock says.
    pub fn receipt_time(&self, now: Timestamp) -> Timestamp {
        self.watch.received_at.max(self.last_seen_at).map_or(now, |latest| latest.max(now))
    }

    pub fn is_held(&self) -> bool {
        self.paused || self.quarantined || self.terminated || self.retired_at.is_some()
    }

    /// The strongest hold, or else what its events say.
    pub fn derived_status(&self) -> AgentStatus {
        if self.terminated || self.retired_at.is_some() {
            AgentStatus::Terminated
        } else if self.quarantined {
            AgentStatus::Quarantined
        } else if self.paused {
            AgentStatus::Paused
        } else {
            self.reported_status
        }
    }
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
