//! What a policy does when its condition is true.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value, json};

use crate::{
    diagnostic::{Diagnostic, Diagnostics},
    eval_input::Scope,
    field::Field,
    guard::Hold,
    run::RunDecision,
    source::{Fields, Node},
    template::TextTemplate,
    text::clip,
    vocabulary::{InterventionType, PolicyType, RestartMode, Severity, TargetType},
};

const MAX_TEXT_CHARS: usize = 4_000;

pub const MAX_PRIORITY: u32 = 100;
pub const MAX_CAPACITY: u32 = 1_000;
pub const MAX_STAGGER_SECONDS: u32 = 3_600;

/// The actions that only notify someone and change nothing.
const NOTIFYING_ACTIONS: [&str; 3] = ["alert", "escalate", "notify"];

const INTERVENTIONS: [(&str, InterventionType); 20] = [
    ("pause_agent", InterventionType::AgentPause),
    ("resume_agent", InterventionType::AgentResume),
    ("quarantine_agent", InterventionType::AgentQuarantine),
    ("release_agent", InterventionType::AgentRelease),
    ("restart_agent", InterventionType::AgentRestart),
    ("terminate_agent", InterventionType::AgentTerminate),
    ("steer_agent", InterventionType::AgentSteer),
    ("pause_team", InterventionType::TeamPause),
    ("resume_team", InterventionType::TeamResume),
    ("quarantine_team", InterventionType::TeamQuarantine),
    ("release_team", InterventionType::TeamRelease),
    ("restart_team", InterventionType::TeamRestart),
    ("terminate_team", InterventionType::TeamTerminate),
    ("reassign_task", InterventionType::TaskReassign),
    ("cancel_task", InterventionType::TaskCancel),
    ("reprioritize_task", InterventionType::TaskReprioritize),
    ("reallocate_capacity", InterventionType::CapacityReallocate),
    ("disable_policy", InterventionType::PolicyDisable),
    ("enable_policy", InterventionType::PolicyEnable),
    ("rollback_policy", InterventionType::PolicyRollback),
];

/// An action with its placeholders filled.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub effect: Effect,
    /// The id or name of what to act on. `None` means the event's own agent, or that agent's team or tasks.
    pub target: Option<String>,
    pub reason: String,
    /// Set when the target or instance names a missing field. Such an action must not be taken.
    pub unresolved: bool,
    /// `reason` with [marks](crate::content) around what was filled from content.
    pub marked_reason: String,
    /// The steering message, marked in the same way as `marked_reason`.
    pub marked_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect<Text = String> {
    Alert {
        name: Option<Text>,
        severity: Severity,
        /// `None` lets the kind of condition decide: see `Policy::is_level_triggered`.
        auto_resolve: Option<bool>,
    },
    Escalate {
        severity: Severity,
    },
    Notify {
        severity: Severity,
    },
    Intervene {
        kind: InterventionType,
        approval_required: bool,
        instance: Option<Text>,
        message: Option<Text>,
        /// The intervention's remaining `action_details`.
        details: Map<String, Value>,
    },
    Deny,
    RequireApproval(Hold),
    /// The decision of a run policy.
    Rule(RunDecision),
}

impl From<RunDecision> for Action {
    fn from(run_decision: RunDecision) -> Self {
        Self {
            effect: Effect::Rule(run_decision),
            target: None,
            reason: String::new(),
            unresolved: false,
            marked_reason: String::new(),
            marked_message: None,
        }
    }
}

impl Action {
    /// Whether an action with no explicit target is taken once for the whole team, rather than once per member.
    pub fn concerns_team(&self, policy_type: PolicyType) -> bool {
        match &self.effect {
            Effect::Intervene { kind: InterventionType::CapacityReallocate, details, .. } => {
                details.is_empty()
            }
            Effect::Intervene { kind, .. } => kind.target_type() == TargetType::Team,
            _ => policy_type == PolicyType::Coordination,
        }
    }

    /// The action's `type`, as documents spell it.
    pub fn name(&self) -> &'static str {
        match &self.effect {
            Effect::Alert { .. } => "alert",
            Effect::Escalate { .. } => "escalate",
            Effect::Notify { .. } => "notify",
            Effect::Deny => "deny",
            Effect::Rule(run_decision) => run_decision.name(),
            Effect::RequireApproval(_) => "require_approval",
            Effect::Intervene { kind, .. } => {
                INTERVENTIONS.iter().find(|(_, known)| known == kind).map_or("", |(name, _)| name)
            }
        }
    }
}

impl Serialize for Action {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", self.name())?;
        let mut texts = vec![("target", self.target.as_ref()), ("reason", Some(&self.reason))];
        match &self.effect {
            Effect::Alert { name, severity, .. } => {
                map.serialize_entry("severity", severity)?;
                texts.push(("name", name.as_ref()));
            }
            Effect::Escalate { severity } | Effect::Notify { severity } => {
                map.serialize_entry("severity", severity)?
            }
            Effect::Intervene { approval_required, instance, message, details, .. } => {
                details.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
                map.serialize_entry("approval_required", approval_required)?;
                texts.extend([("instance", instance.as_ref()), ("message", message.as_ref())]);
            }
            Effect::RequireApproval(Hold { demand, deadline }) => {
                if *demand != Default::default() {
                    map.serialize_entry("approvers", demand)?;
                }
                if let Some(deadline) = deadline {
                    map.serialize_entry("deadline", &humantime::format_duration(*deadline).to_string())?;
                }
            }
            Effect::Deny => {}
            Effect::Rule(run_decision) => {
                texts.clear();
                json!(run_decision)
                    .as_object()
                    .into_iter()
                    .flatten()
                    .try_for_each(|(key, value)| map.serialize_entry(key, value))?;
            }
        }
        for (key, text) in texts.into_iter().filter(|(_, text)| text.is_some()) {
            map.serialize_entry(key, &text)?;
        }
        if self.unresolved {
            map.serialize_entry("unresolved", &true)?;
        }
        map.end()
    }
}

/// An action as written in the document, with its placeholders not yet filled.
#[derive(Clone, Debug)]
pub(crate) struct ActionTemplate {
    pub effect: Effect<TextTemplate>,
    target: Option<TextTemplate>,
    reason: Option<TextTemplate>,
}

impl ActionTemplate {
    pub fn read(node: &Node, policy_type: PolicyType) -> Result<Self, Diagnostics> {
        let fields = node.fields()?;
        let type_node = fields.required("type")?;
        let name = type_node.text()?.to_ascii_lowercase();
        let allowed: Vec<&str> = if policy_type == PolicyType::Guard {
            vec!["deny", "require_approval"]
        } else {
            INTERVENTIONS.iter().map(|(name, _)| *name).chain(NOTIFYING_ACTIONS).collect()
        };
        if !allowed.contains(&name.as_str()) {
            let error = type_node.at.error(format!("`{name}` is not an action of {policy_type} policies"));
            return Err(error.suggest_among(&name, &allowed).into());
        }

        let text = |key| fields.optional(key, TextTemplate::read);
        let severity = |usual| {
            fields.optional("severity", |node| node.word("severity")).map(|given| given.unwrap_or(usual))
        };
        let effect = match INTERVENTIONS.iter().find(|(known, _)| *known == name) {
            Some((_, kind)) => read_intervention(&fields, *kind)?,
            None if name == "alert" => {
                fields.allow(&[
                    "type",
                    "target",
                    "name",
                    "severity",
                    "summary",
                    "reason",
                    "message",
                    "auto_resolve",
                ])?;
                let auto_resolve = fields.optional("auto_resolve", Node::flag)?;
                Effect::Alert { name: text("name")?, severity: severity(Severity::Warning)?, auto_resolve }
            }
            None if name == "escalate" || name == "notify" => {
                fields.allow(&["type", "target", "severity", "summary", "reason", "message"])?;
                match name.as_str() {
                    "escalate" => Effect::Escalate { severity: severity(Severity::Error)? },
                    _ => Effect::Notify { severity: severity(Severity::Warning)? },
                }
            }
            None if name == "deny" => fields.allow(&["type", "reason"]).map(|()| Effect::Deny)?,
            None => {
                fields.allow(&Hold::KEYS)?;
                Effect::RequireApproval(Hold::read(&fields)?)
            }
        };
        let reason =
            if NOTIFYING_ACTIONS.contains(&name.as_str()) { read_summary(&fields)? } else { text("reason")? };
        if name == "steer_agent" && reason.is_none() && text("message")?.is_none() {
            return Err(node.at.error("`steer_agent` needs a `message` or a `reason` to send").into());
        }
        Ok(Self { effect, target: text("target")?, reason })
    }

    pub fn fields(&self) -> Vec<&Field> {
        let own = match &self.effect {
            Effect::Alert { name, .. } => [name, &None],
            Effect::Intervene { instance, message, .. } => [instance, message],
            _ => [&None, &None],
        };
        own.into_iter().chain([&self.target, &self.reason]).flatten().flat_map(TextTemplate::fields).collect()
    }

    pub fn fill(&self, scope: Scope<'_>, policy_name: &str) -> Action {
        let display = |text: &TextTemplate| clip(&text.fill_for_display(scope), MAX_TEXT_CHARS).into_owned();
        let missing =
            |text: &Option<TextTemplate>| text.as_ref().is_some_and(|text| text.fill(scope).is_none());
        let mut unresolved = missing(&self.target);
        let effect = match &self.effect {
            Effect::Alert { name, severity, auto_resolve } => Effect::Alert {
                name: name.as_ref().map(display),
                severity: *severity,
                auto_resolve: *auto_resolve,
            },
            Effect::Escalate { severity } => Effect::Escalate { severity: *severity },
            Effect::Notify { severity } => Effect::Notify { severity: *severity },
            Effect::Intervene { kind, approval_required, instance, message, details } => {
                unresolved |= missing(instance);
                Effect::Intervene {
                    kind: *kind,
                    approval_required: *approval_required,
                    instance: instance.as_ref().map(display),
                    message: message.as_ref().map(display),
                    details: details.clone(),
                }
            }
            Effect::Deny => Effect::Deny,
            Effect::Rule(run_decision) => Effect::Rule(run_decision.clone()),
            Effect::RequireApproval(hold) => Effect::RequireApproval(hold.clone()),
        };
        let marked = |text: &TextTemplate| clip(&text.fill_marked(scope), MAX_TEXT_CHARS).into_owned();
        let usual = || format!("Policy {policy_name} matched");
        Action {
            effect,
            target: self.target.as_ref().map(display),
            reason: self.reason.as_ref().map_or_else(usual, display),
            unresolved,
            marked_reason: self.reason.as_ref().map_or_else(usual, marked),
            marked_message: match &self.effect {
                Effect::Intervene { message, .. } => message.as_ref().map(marked),
                _ => None,
            },
        }
    }
}

fn read_intervention(
    fields: &Fields<'_>,
    kind: InterventionType,
) -> Result<Effect<TextTemplate>, Diagnostics> {
    let mut keys = vec!["type", "target", "reason", "approval_required"];
    match kind {
        InterventionType::AgentSteer => keys.extend(["instance", "message"]),
        InterventionType::AgentRestart | InterventionType::AgentTerminate => keys.push("instance"),
        InterventionType::TaskReassign => keys.push("agent"),
        InterventionType::TaskReprioritize => keys.push("priority"),
        InterventionType::CapacityReallocate => keys.push("capacity"),
        InterventionType::PolicyRollback => keys.push("version"),
        _ if kind.target_type() == TargetType::Team => {
            keys.extend(["restart_mode", "stagger_seconds", "rollback_plan"])
        }
        _ => {}
    }
    fields.allow(&keys)?;
    match kind {
        InterventionType::TaskReprioritize => drop(fields.required("priority")?),
        _ if kind.target_type() == TargetType::Policy => drop(fields.required("target")?),
        _ => {}
    }
    Ok(Effect::Intervene {
        kind,
        approval_required: fields.optional("approval_required", Node::flag)?.unwrap_or(kind.is_destructive()),
        instance: fields.optional("instance", TextTemplate::read)?,
        message: fields.optional("message", TextTemplate::read)?,
        details: read_details(fields)?,
    })
}

fn read_details(fields: &Fields<'_>) -> Result<Map<String, Value>, Diagnostic> {
    let count =
        |key, least, most: u32| fields.optional(key, |node| node.count(least..=most.into()).map(Value::from));
    let text = |key| fields.optional(key, |node| node.text().map(Value::from));
    let mode = fields.optional("restart_mode", |node| node.word::<RestartMode>("`restart_mode`"))?;
    let details = [
        ("restart_mode", mode.map(|mode| json!(mode))),
        ("stagger_seconds", count("stagger_seconds", 0, MAX_STAGGER_SECONDS)?),
        ("rollback_plan", text("rollback_plan")?),
        ("agent", text("agent")?),
        ("priority", count("priority", 0, MAX_PRIORITY)?),
        ("capacity", count("capacity", 0, MAX_CAPACITY)?),
        ("version", count("version", 1, i32::MAX.unsigned_abs())?),
    ];
    Ok(details.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect())
}

/// Reads the text of an alert, escalation or notification. Any one of three keys is accepted, since alerts have a
/// summary and other actions a reason or message.
fn read_summary(fields: &Fields<'_>) -> Result<Option<TextTemplate>, Diagnostic> {
    let mut given = ["summary", "reason", "message"].into_iter().filter_map(|key| fields.get(key));
    match (given.next(), given.next()) {
        (_, Some(second)) => Err(second.at.error("give it only one of `summary`, `reason` and `message`")),
        (only, None) => only.map(TextTemplate::read).transpose(),
    }
}
