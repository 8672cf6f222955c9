//! Turns a GUARD's evaluation into a denial or a hold, and defines who must approve a held call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    action::Effect,
    diagnostic::Diagnostic,
    document::{Evaluation, Policy},
    source::{Fields, Node},
    text::{check_name, clip},
    truth::Truth,
    vocabulary::{ApproverRole, OnUnknown},
};

const LONGEST_DEADLINE: Duration = Duration::from_secs(30 * 24 * 3600);
const LARGEST_QUORUM: u64 = 20;
const MAX_NEXT_APPROVERS: usize = 5;
const MAX_GROUP_CHARS: usize = 255;
const MAX_CAUSE_CHARS: usize = 500;

/// Who must say yes to a held call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    pub role: ApproverRole,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// How many different people must approve.
    pub quorum: u32,
    /// Whether the person behind the request may approve it.
    pub allow_self: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub then: Vec<NextApprovers>,
}

/// A group that is told of a call, and may approve it too, once it has waited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextApprovers {
    pub after_seconds: u64,
    pub group: String,
}

impl Demand {
    /// The groups whose members may approve after this long a wait. `None` is anybody with the role.
    pub fn groups(&self, waited_seconds: u64) -> Option<Vec<&String>> {
        let next = self.then.iter().filter(|next| next.after_seconds <= waited_seconds);
        Some([self.group.as_ref()?].into_iter().chain(next.map(|next| &next.group)).collect())
    }
}

impl Default for Demand {
    fn default() -> Self {
        Self { role: ApproverRole::Operator, group: None, quorum: 1, allow_self: true, then: Vec::new() }
    }
}

/// The terms of a `require_approval`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hold {
    pub demand: Demand,
    /// `None` uses the server's default.
    pub deadline: Option<Duration>,
}

impl Hold {
    pub(crate) const KEYS: [&str; 8] =
        ["type", "reason", "deadline", "role", "group", "quorum", "allow_self", "then"];

    pub(crate) fn read(fields: &Fields<'_>) -> Result<Self, Diagnostic> {
        let deadline = |node: &Node| node.duration_within(Duration::from_secs(1)..=LONGEST_DEADLINE);
        let deadline = fields.optional("deadline", deadline)?;
        let demand = Demand {
            role: fields.optional("role", |node| node.word("role"))?.unwrap_or(ApproverRole::Operator),
            group: fields.optional("group", read_group)?,
            quorum: fields.optional("quorum", |node| node.count(1..=LARGEST_QUORUM))?.unwrap_or(1),
            allow_self: fields.optional("allow_self", Node::flag)?.unwrap_or(true),
            then: fields.optional("then", |node| read_next_approvers(node, deadline))?.unwrap_or_default(),
        };
        Ok(Self { demand, deadline })
    }
}

fn read_next_approvers(node: &Node, deadline: Option<Duration>) -> Result<Vec<NextApprovers>, Diagnostic> {
    let deadline =
        deadline.ok_or_else(|| node.at.error("`then` needs a `deadline` that leaves these groups time"))?;
    if node.list()?.len() > MAX_NEXT_APPROVERS {
        return Err(node.at.error(format!("at most {MAX_NEXT_APPROVERS} groups can follow")));
    }
    let read = |item: &Node| {
        let fields = item.fields()?;
        if let Some(fault) =
            fields.allow(&["after", "group"]).err().and_then(|faults| faults.0.into_iter().next())
        {
            return Err(fault);
        }
        let after = fields.required("after")?;
        let after_seconds = after.duration_within(Duration::from_secs(1)..=LONGEST_DEADLINE)?.as_secs();
        if after_seconds >= deadline.as_secs() {
            return Err(after.at.error("`after` must be shorter than the `deadline`"));
        }
        Ok(NextApprovers { after_seconds, group: read_group(fields.required("group")?)? })
    };
    node.list()?.iter().map(read).collect()
}

fn read_group(node: &Node) -> Result<String, Diagnostic> {
    check_name(node.text()?, MAX_GROUP_CHARS).map_err(|rule| node.at.error(format!("the group {rule}")))?;
    Ok(node.text()?.to_lowercase())
}

/// A guard's objection to a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    Deny { reason: String },
    Hold { reason: String, holds: Vec<Hold> },
}

impl Policy {
    /// The denial or hold that this guard calls for, given its evaluation of a call. Deny beats hold.
    pub fn objection(&self, evaluation: &Evaluation) -> Option<Objection> {
        self.objection_with(evaluation, |action| &action.reason)
    }

    /// Like [`Self::objection`], with [marks](crate::content) around the content that the reason quotes.
    pub fn marked_objection(&self, evaluation: &Evaluation) -> Option<Objection> {
        self.objection_with(evaluation, |action| &action.marked_reason)
    }

    fn objection_with(
        &self,
        evaluation: &Evaluation,
        reason: fn(&crate::Action) -> &String,
    ) -> Option<Objection> {
        let holds = || self.holds().cloned().collect();
        match (evaluation.result, self.on_unknown) {
            (Truth::False, _) | (Truth::Unknown, OnUnknown::Ignore) => None,
            (Truth::True, _) => {
                Some(match evaluation.actions.iter().find(|each| each.effect == Effect::Deny) {
                    Some(deny) => Objection::Deny { reason: reason(deny).clone() },
                    None => Objection::Hold {
                        reason: reason(evaluation.actions.first()?).clone(),
                        holds: holds(),
                    },
                })
            }
            (Truth::Unknown, OnUnknown::Deny) => {
                Some(Objection::Deny { reason: self.unknown_reason(evaluation) })
            }
            (Truth::Unknown, OnUnknown::Hold) if self.judges_model_requests => {
                Some(Objection::Deny { reason: self.unknown_reason(evaluation) })
            }
            (Truth::Unknown, OnUnknown::Hold) => {
                let mut holds: Vec<Hold> = holds();
                if self.denies() {
                    let demand = Demand { role: ApproverRole::Admin, ..Demand::default() };
                    holds.push(Hold { demand, deadline: None });
                }
                Some(Objection::Hold { reason: self.unknown_reason(evaluation), holds })
            }
        }
    }

    /// Whether one of its actions is `deny`.
    pub fn denies(&self) -> bool {
        self.actions.iter().any(|action| matches!(action.effect, Effect::Deny))
    }

    fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.actions.iter().filter_map(|action| match &action.effect {
            Effect::RequireApproval(hold) => Some(hold),
            _ => None,
        })
    }

    /// The reason given for an unknown result. Viewers can see reasons, so it quotes no content.
    fn unknown_reason(&self, evaluation: &Evaluation) -> String {
        let mut trace = evaluation.trace.clone();
        trace.hide_content_values();
        format!(
            "Policy {} could not decide: {}",
            self.name,
            clip(&trace.evidence().join("; "), MAX_CAUSE_CHARS)
        )
    }
}
