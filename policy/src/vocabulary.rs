//! The closed sets of words that events and policies use. Each is read in any letter case.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};
use strum::{Display, EnumString, VariantNames};

macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $case:literal, $($variant:ident),+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumString, VariantNames)]
        #[serde(rename_all = $case)]
        #[strum(serialize_all = $case, ascii_case_insensitive)]
        pub enum $name { $($variant),+ }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = String::deserialize(deserializer)?;
                Self::from_str(&word).map_err(|_| de::Error::unknown_variant(&word, Self::VARIANTS))
            }
        }
    };
}

words! {
    /// What an event reports.
    EventKind, "snake_case", Heartbeat, Metric, ToolCall, ModelCall, Task, Alert, Message, SignOff
}

words! {
    /// How bad an alert is.
    Severity, "SCREAMING_SNAKE_CASE", Info, Warning, Error, Critical
}

words! {
    /// The answer to a check.
    Verdict, "snake_case", Allow, Deny, Pending
}

words! {
    /// What a guard does about a call that it cannot decide.
    OnUnknown, "snake_case", Hold, Deny, Ignore
}

words! {
    /// The least role that may approve a call.
    ApproverRole, "SCREAMING_SNAKE_CASE", Operator, Admin
}

words! {
    /// A kind of sensitive text that a mask can find anywhere.
    Sensitive, "snake_case", CardNumber, Email, Secret
}

words! {
    /// What a policy is for.
    PolicyType, "SCREAMING_SNAKE_CASE", Intervention, Coordination, Escalation, Learning, Guard
}

words! {
    /// What can be done to an agent.
    InterventionType, "SCREAMING_SNAKE_CASE",
    AgentPause, AgentResume, AgentQuarantine, AgentRelease, AgentRestart, AgentTerminate, AgentSteer
}

impl InterventionType {
    /// Whether it loses work that cannot be brought back.
    pub fn is_destructive(self) -> bool {
        matches!(self, Self::AgentRestart | Self::AgentTerminate)
    }
}
