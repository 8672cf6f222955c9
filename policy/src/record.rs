//! Records: an event together with the rest of its context, so that it can be judged again at any time.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    context::Surroundings,
    digest::Digest,
    event::{Event, Usage},
    state::Counters,
    vocabulary::{EventKind, Verdict},
};

/// An event that is older than this when received is late, and starts no intervention.
const MAX_AGE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Record {
    /// The record's sequence number within its agent, starting at 1.
    pub number: u64,
    pub received_at: DateTime<Utc>,
    pub event: Event,
    pub facts: Facts,
    pub surroundings: Arc<Surroundings>,
}

/// The metadata that the server derives for an event and stores beside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    #[serde(default, skip_serializing_if = "CallPhase::is_report")]
    pub part: CallPhase,
    /// The agent's state once it had observed the event.
    #[serde(rename = "agent")]
    pub counters: Counters,
    /// The digest of the tool and its raw arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Digest>,
    /// The paths at which the event holds placeholders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<String>,
    /// For each window `where` that reads a masked value, whether the event passed it before masking.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub passed: BTreeMap<Digest, bool>,
    /// Where `usage.cost` came from.
    #[serde(default, skip_serializing_if = "CostSource::is_reported")]
    pub cost_source: CostSource,
    /// Whether the event is an alert that the server raised itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own_alert: bool,
    /// Whether its agent's messages and results were being kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_captured: bool,
    /// For a merge, the usage that the first report was counted with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_usage: Option<Box<Usage>>,
    /// `conversation.risk` as policies read it. A later model would give another figure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<f64>,
}

impl Facts {
    pub(crate) fn is_new_call(&self, event: &Event) -> bool {
        event.kind == EventKind::ToolCall && self.happened(event) && self.part.replaced().is_none()
    }

    fn happened(&self, event: &Event) -> bool {
        match self.part {
            CallPhase::Admission => false,
            CallPhase::Check => event.verdict == Some(Verdict::Allow),
            _ => !event.kind.is_internal(),
        }
    }
}

/// Where a cost came from, most reliable first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CostSource {
    /// The sender reported the cost.
    #[default]
    Reported,
    /// Its tokens at its model's price.
    Priced,
    /// Computed from the tokens at the fallback rate.
    Estimated,
}

impl CostSource {
    fn is_reported(&self) -> bool {
        *self == Self::Reported
    }
}

/// Which phase of a tool call a record represents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallPhase {
    /// An ordinary event, including a call that was reported without being checked.
    #[default]
    Report,
    Check,
    /// A held call being let through. No policy judges this record, but windows count the call from here on.
    Release,
    /// The outcome of an allowed call. It replaces the call's earlier record in windows.
    Result(AllowedCall),
    /// A reported call with the details that a second report added. It replaces the call's earlier record in
    /// windows.
    Merge(AllowedCall),
    /// A model call that the proxy has been asked to make. Windows count it only once it is reported.
    Admission,
}

/// Identifies the record in which a call was allowed or first reported.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllowedCall {
    pub number: u64,
    pub at: DateTime<Utc>,
}

/// The point at which a record is evaluated. Nothing else about the record decides which policies judge it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EvaluationPoint {
    Event(EventKind),
    Check,
    Release,
    /// An alert that the server has raised itself.
    OwnAlert,
    /// A model call, before the proxy makes it.
    Admission,
}

impl CallPhase {
    fn is_report(&self) -> bool {
        *self == Self::Report
    }

    /// The earlier record of the same call, which this one replaces.
    pub fn replaced(self) -> Option<AllowedCall> {
        match self {
            Self::Result(call) | Self::Merge(call) => Some(call),
            Self::Report | Self::Check | Self::Release | Self::Admission => None,
        }
    }
}

impl Record {
    /// When the event happened, capped at its receipt time. Otherwise a sender with a fast clock could keep a call
    /// out of the next check's window.
    pub fn at(&self) -> DateTime<Utc> {
        self.event.at.map_or(self.received_at, |at| at.min(self.received_at))
    }

    pub fn evaluation_point(&self) -> EvaluationPoint {
        match self.facts.part {
            _ if self.facts.is_own_alert => EvaluationPoint::OwnAlert,
            CallPhase::Check => EvaluationPoint::Check,
            CallPhase::Admission => EvaluationPoint::Admission,
            CallPhase::Release => EvaluationPoint::Release,
            CallPhase::Report | CallPhase::Result(_) | CallPhase::Merge(_) => {
                EvaluationPoint::Event(self.event.kind)
            }
        }
    }

    /// The event's conversation. Events without one share the empty name.
    pub fn conversation(&self) -> &str {
        self.event.conversation.as_deref().unwrap_or_default()
    }

    pub fn is_late(&self) -> bool {
        (self.received_at - self.at()).to_std().is_ok_and(|age| age > MAX_AGE)
    }

    /// Whether the record is a new tool call, as opposed to a call that was not allowed or a later report about one.
    pub fn is_new_call(&self) -> bool {
        self.facts.is_new_call(&self.event)
    }

    pub(crate) fn happened(&self) -> bool {
        self.facts.happened(&self.event)
    }
}
