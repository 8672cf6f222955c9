//! Parses the six kinds of run policy from their documents.

use super::{formatter::Formatter, read_reply, trigger};
use crate::{
    condition::{Condition, ParseContext},
    diagnostic::Diagnostics,
    field::Field,
    guard::Hold,
    source::{Fields, Node, read_list},
    template::TextTemplate,
    vocabulary::PolicyType,
};

#[derive(Clone, Debug)]
pub(crate) enum Rule {
    IntentGuard {
        intent: Intent,
        reply: Option<TextTemplate>,
    },
    Routing {
        routes: Vec<Route>,
        fallback: Vec<String>,
        reply: Option<TextTemplate>,
    },
    /// Each agent needs all those before it to have succeeded.
    Sequencing(Vec<String>),
    Playbook(Vec<Stage>),
    AgentApproval(Box<Approval>),
    OutputFormatter(Formatter),
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(crate) enum Intent {
    Block,
    Allow,
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub triggers: Condition,
    pub agents: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub name: String,
    pub agents: Vec<String>,
    pub instructions: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Approval {
    pub agents: Vec<String>,
    pub approve_when: Option<Condition>,
    pub reason: Option<TextTemplate>,
    pub hold: Hold,
}

impl Rule {
    /// Parses a definition into its trigger condition and its rule.
    pub fn read(
        kind: PolicyType,
        definition: &Node,
        parse_context: ParseContext<'_>,
    ) -> Result<(Condition, Self), Diagnostics> {
        let fields = definition.fields()?;
        let own_keys: &[&str] = match kind {
            PolicyType::IntentGuard => &["action", "reply"],
            PolicyType::Routing => &["routes", "fallback", "reply"],
            PolicyType::Sequencing => &["order"],
            PolicyType::Playbook => &["steps"],
            PolicyType::AgentApproval => {
                &["agents", "approve_when", "reason", "deadline", "role", "group", "quorum", "allow_self"]
            }
            _ => Formatter::KEYS,
        };
        fields.allow(&[&["triggers"], own_keys].concat())?;
        let place = if kind == PolicyType::OutputFormatter { "answer" } else { "request" };
        Diagnostics::both(
            trigger::read(fields.get("triggers"), place, parse_context),
            Self::read_terms(kind, definition, &fields, parse_context),
        )
    }

    fn read_terms(
        kind: PolicyType,
        definition: &Node,
        fields: &Fields<'_>,
        parse_context: ParseContext<'_>,
    ) -> Result<Self, Diagnostics> {
        Ok(match kind {
            PolicyType::IntentGuard => Self::IntentGuard {
                intent: fields.required("action")?.word("action")?,
                reply: fields.optional("reply", read_reply)?,
            },
            PolicyType::Routing => Self::Routing {
                routes: read_list(fields.required("routes")?, "route", |node| {
                    read_route(node, parse_context)
                })?,
                fallback: fields.optional("fallback", read_agents)?.unwrap_or_default(),
                reply: fields.optional("reply", read_reply)?,
            },
            PolicyType::Sequencing => Self::Sequencing(read_order(fields.required("order")?)?),
            PolicyType::Playbook => Self::Playbook(read_list(fields.required("steps")?, "step", read_stage)?),
            PolicyType::AgentApproval => Self::AgentApproval(Box::new(Approval {
                agents: read_agents(fields.required("agents")?)?,
                approve_when: fields.optional("approve_when", |node| Condition::read(node, parse_context))?,
                reason: fields.optional("reason", read_reply)?,
                hold: Hold::read(fields)?,
            })),
            _ => Self::OutputFormatter(Formatter::read(definition, fields)?),
        })
    }

    /// The rule's own conditions, not including the policy's triggers.
    pub fn conditions(&self) -> Vec<&Condition> {
        match self {
            Self::Routing { routes, .. } => routes.iter().map(|route| &route.triggers).collect(),
            Self::AgentApproval(approval) => approval.approve_when.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn fields(&self) -> Vec<&Field> {
        let in_texts = match self {
            Self::IntentGuard { reply, .. } | Self::Routing { reply, .. } => {
                reply.iter().flat_map(TextTemplate::fields).collect()
            }
            Self::AgentApproval(approval) => approval.reason.iter().flat_map(TextTemplate::fields).collect(),
            Self::OutputFormatter(formatter) => formatter.fields(),
            Self::Sequencing(_) | Self::Playbook(_) => Vec::new(),
        };
        self.conditions().into_iter().flat_map(Condition::fields).chain(in_texts).collect()
    }

    /// The delegate agents that the rule names.
    pub fn agents(&self) -> Vec<&String> {
        match self {
            Self::Routing { routes, fallback, .. } => {
                routes.iter().flat_map(|route| &route.agents).chain(fallback).collect()
            }
            Self::Sequencing(order) => order.iter().collect(),
            Self::Playbook(stages) => stages.iter().flat_map(|stage| &stage.agents).collect(),
            Self::AgentApproval(approval) => approval.agents.iter().collect(),
            Self::IntentGuard { .. } | Self::OutputFormatter(_) => Vec::new(),
        }
    }
}

fn read_agents(node: &Node) -> Result<Vec<String>, Diagnostics> {
    read_list(node, "agent", |node| Ok(node.non_blank_text()?.to_owned()))
}

fn read_route(node: &Node, parse_context: ParseContext<'_>) -> Result<Route, Diagnostics> {
    let fields = node.fields()?;
    fields.allow(&["triggers", "agents"])?;
    let (triggers, agents) = Diagnostics::both(
        trigger::read(fields.get("triggers"), "request", parse_context),
        read_agents(fields.required("agents")?),
    )?;
    Ok(Route { triggers, agents })
}

fn read_order(node: &Node) -> Result<Vec<String>, Diagnostics> {
    let order = read_agents(node)?;
    let repeated = order.iter().enumerate().find(|(place, agent)| order[..*place].contains(agent));
    match repeated {
        Some((_, agent)) => {
            Err(node.at.error(format!("`{agent}` would have to succeed before itself")).into())
        }
        None if order.len() < 2 => Err(node.at.error("an order needs at least two agents").into()),
        None => Ok(order),
    }
}

fn read_stage(node: &Node) -> Result<Stage, Diagnostics> {
    let fields = node.fields()?;
    fields.allow(&["name", "agents", "instructions"])?;
    Ok(Stage {
        name: fields.required("name")?.non_blank_text()?.to_owned(),
        agents: read_agents(fields.required("agents")?)?,
        instructions: fields.optional("instructions", Node::text)?.map(str::to_owned),
    })
}
