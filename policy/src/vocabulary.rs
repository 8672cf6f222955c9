//! The enums that events and policies use. Each is parsed case-insensitively.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};
use strum::{Display, EnumString, VariantNames};

macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $case:literal, $($variant:ident),+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Display, EnumString, VariantNames, strum::IntoStaticStr)]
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
    EventKind, "snake_case", Heartbeat, Metric, ToolCall, ModelCall, Task, Alert, Message, SignOff, Tick, Escalation
}

impl EventKind {
    /// Whether only the server writes this kind. Agents may not send it, and windows never count it.
    pub fn is_internal(self) -> bool {
        matches!(self, Self::Tick | Self::Escalation)
    }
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
    /// Who said a message.
    Role, "snake_case", User, Assistant
}

words! {
    /// Whether a conversation did what it was for.
    Outcome, "SCREAMING_SNAKE_CASE", Succeeded, Failed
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
    PolicyType, "SCREAMING_SNAKE_CASE", Intervention, Coordination, Escalation, Learning, Guard,
    IntentGuard, Routing, Sequencing, Playbook, AgentApproval, OutputFormatter
}

impl PolicyType {
    /// Whether policies of this type govern runs, and so judge no events.
    pub fn is_run_policy(self) -> bool {
        !matches!(
            self,
            Self::Intervention | Self::Coordination | Self::Escalation | Self::Learning | Self::Guard
        )
    }

    /// Whether policies of this type can read the given top-level key of the context.
    pub(crate) fn can_read(self, part: &str) -> bool {
        match part {
            "variables" | "supervisor" => true,
            "request" => self.is_run_policy(),
            "dispatch" => matches!(self, Self::Sequencing | Self::AgentApproval),
            "run" => matches!(self, Self::Sequencing | Self::AgentApproval | Self::OutputFormatter),
            "answer" => self == Self::OutputFormatter,
            _ => !self.is_run_policy(),
        }
    }
}

words! {
    /// What an intervention is aimed at.
    TargetType, "SCREAMING_SNAKE_CASE", Agent, Team, Policy, Task
}

words! {
    /// How an action on a team reaches its members.
    RestartMode, "snake_case", AllAtOnce, Staggered
}

words! {
    /// What can be done to an agent, a team, a task or a policy.
    InterventionType, "SCREAMING_SNAKE_CASE",
    AgentPause, AgentResume, AgentQuarantine, AgentRelease, AgentRestart, AgentTerminate, AgentSteer,
    TeamPause, TeamResume, TeamQuarantine, TeamRelease, TeamRestart, TeamTerminate,
    TaskReassign, TaskCancel, TaskReprioritize, CapacityReallocate, PolicyDisable, PolicyEnable, PolicyRollback
}

impl InterventionType {
    /// Whether the intervention loses work that cannot be brought back.
    pub fn is_destructive(self) -> bool {
        matches!(
            self.for_member().unwrap_or(self),
            Self::AgentRestart | Self::AgentTerminate | Self::TaskCancel
        )
    }

    /// What an action on a team does to each member.
    pub fn for_member(self) -> Option<Self> {
        Some(match self {
            Self::TeamPause => Self::AgentPause,
            Self::TeamResume => Self::AgentResume,
            Self::TeamQuarantine => Self::AgentQuarantine,
            Self::TeamRelease => Self::AgentRelease,
            Self::TeamRestart => Self::AgentRestart,
            Self::TeamTerminate => Self::AgentTerminate,
            _ => return None,
        })
    }

    /// The kind of target that the intervention acts on. Capacity may also be reallocated within a team.
    pub fn target_type(self) -> TargetType {
        match self {
            _ if self.for_member().is_some() => TargetType::Team,
            Self::TaskReassign | Self::TaskCancel | Self::TaskReprioritize => TargetType::Task,
            Self::PolicyDisable | Self::PolicyEnable | Self::PolicyRollback => TargetType::Policy,
            _ => TargetType::Agent,
        }
    }

    /// The intervention that undoes this one, if there is one.
    pub fn reverse(self) -> Option<Self> {
        let pairs = [
            (Self::AgentPause, Self::AgentResume),
            (Self::AgentQuarantine, Self::AgentRelease),
            (Self::TeamPause, Self::TeamResume),
            (Self::TeamQuarantine, Self::TeamRelease),
            (Self::PolicyDisable, Self::PolicyEnable),
        ];
        match self {
            Self::TaskReprioritize | Self::CapacityReallocate | Self::PolicyRollback => Some(self),
            _ => pairs
                .into_iter()
                .flat_map(|(a, b)| [(a, b), (b, a)])
                .find(|pair| pair.0 == self)
                .map(|pair| pair.1),
        }
    }
}
