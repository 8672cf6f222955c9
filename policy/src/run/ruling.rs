//! What a policy over runs says at one moment of a run.

use serde::Serialize;
use serde_json::Value;

use super::rule::{Approval, Intent, Route, Rule, Stage};
use crate::{guard::Hold, situation::Scope, template::TextTemplate, truth::Truth};

const BLOCKED: &str = "I cannot help with that request.";
const NO_ROUTE: &str = "No agent here handles that kind of request.";

#[derive(Clone, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(untagged)]
#[strum(serialize_all = "snake_case")]
pub enum Ruling {
    /// It applies, and is content.
    Allow,
    /// The run ends, and the caller gets `reply`.
    Block {
        reply: String,
    },
    /// Only these agents are eligible.
    Route {
        agents: Vec<String>,
    },
    /// No route leads to an agent, so these are eligible.
    Fallback {
        agents: Vec<String>,
    },
    /// No route leads to an agent, and the run ends.
    Stop {
        reply: String,
    },
    /// What the supervisor's model is told beforehand, so that it need not learn by violations.
    Instruct {
        text: String,
    },
    /// The dispatch takes this step of a playbook.
    Step {
        step: String,
    },
    /// A violation. The reason says what to do instead.
    Refuse {
        reason: String,
    },
    /// By its own rule, with nobody asked.
    Approve,
    RequireApproval {
        #[serde(skip)]
        hold: Hold,
        reason: String,
    },
    Format {
        text: String,
    },
    Redact {
        text: String,
    },
}

impl Ruling {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

fn names(list: &Value) -> Option<Vec<&str>> {
    Some(list.as_array()?.iter().filter_map(Value::as_str).collect())
}

fn filled(text: Option<&TextTemplate>, usual: &str, scope: Scope<'_>) -> String {
    text.map_or_else(|| usual.to_owned(), |text| text.fill_for_display(scope))
}

impl Rule {
    /// The context tells the moment: it has an `answer`, or a `dispatch`, or only the request.
    /// A rule that cannot tell whether it applies restricts as if it did, and grants nothing.
    pub(crate) fn rule(&self, applies: Truth, scope: Scope<'_>) -> Option<Ruling> {
        let context = scope.situation.context;
        let (agent, answer) = (context["dispatch"]["agent"].as_str(), context["answer"]["text"].as_str());
        let is_request = agent.is_none() && answer.is_none();
        let succeeded = names(&context["run"]["succeeded"]).unwrap_or_default();
        match self {
            Self::IntentGuard { intent: Intent::Allow, .. } if applies == Truth::True => Some(Ruling::Allow),
            Self::IntentGuard { intent: Intent::Block, .. } if applies == Truth::False => None,
            Self::IntentGuard { reply, .. } => {
                Some(Ruling::Block { reply: filled(reply.as_ref(), BLOCKED, scope) })
            }
            _ if applies == Truth::False => None,
            Self::Routing { routes, fallback, reply } => Some(
                route(routes, fallback, scope)
                    .unwrap_or_else(|| Ruling::Stop { reply: filled(reply.as_ref(), NO_ROUTE, scope) }),
            ),
            Self::Sequencing(order) if is_request => Some(Ruling::Instruct {
                text: format!(
                    "Each of these agents may start only once those before it have succeeded: {}.",
                    order.join(", ")
                ),
            }),
            Self::Sequencing(order) => sequence(order, agent?, &succeeded),
            Self::Playbook(stages) if is_request => Some(Ruling::Instruct { text: describe(stages) }),
            Self::Playbook(stages) => {
                Some(follow(stages, agent, &names(&context["run"]["succeeded_here"]).unwrap_or(succeeded)))
            }
            Self::AgentApproval(approval) => approve(approval, agent?, scope),
            Self::OutputFormatter(formatter) => match answer {
                Some(answer) => Some(formatter.apply(answer, scope)),
                None => formatter.instruction().filter(|_| applies == Truth::True),
            },
        }
    }
}

fn route(routes: &[Route], fallback: &[String], scope: Scope<'_>) -> Option<Ruling> {
    let available = names(&scope.situation.context["run"]["delegates"]);
    let usable = |wanted: &mut dyn Iterator<Item = &String>| {
        let mut agents: Vec<String> = Vec::new();
        for agent in wanted.filter(|agent| available.as_ref().is_none_or(|all| all.contains(&agent.as_str())))
        {
            agents.extend((!agents.contains(agent)).then(|| agent.clone()));
        }
        (!agents.is_empty()).then_some(agents)
    };
    let taken = routes.iter().filter(|route| route.triggers.decide(scope) == Truth::True);
    let routed = usable(&mut taken.flat_map(|route| &route.agents)).map(|agents| Ruling::Route { agents });
    routed.or_else(|| usable(&mut fallback.iter()).map(|agents| Ruling::Fallback { agents }))
}

fn sequence(order: &[String], agent: &str, succeeded: &[&str]) -> Option<Ruling> {
    let place = order.iter().position(|each| each == agent).filter(|place| *place > 0)?;
    let missing: Vec<&str> =
        order[..place].iter().map(String::as_str).filter(|each| !succeeded.contains(each)).collect();
    Some(match missing.as_slice() {
        [] => Ruling::Allow,
        _ => Ruling::Refuse {
            reason: format!("{} must succeed before {agent} may start.", missing.join(" and ")),
        },
    })
}

fn describe(stages: &[Stage]) -> String {
    let line = |(place, stage): (usize, &Stage)| {
        let instructions = stage.instructions.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        format!("\n{}. {} (by {}){instructions}", place + 1, stage.name, stage.agents.join(" or "))
    };
    format!(
        "Take these steps in order before you answer:{}",
        stages.iter().enumerate().map(line).collect::<String>()
    )
}

/// `agent` is `None` for the answer.
fn follow(stages: &[Stage], agent: Option<&str>, succeeded: &[&str]) -> Ruling {
    let may_take = |stage: &Stage, agent: &str| stage.agents.iter().any(|each| each == agent);
    let done = succeeded.iter().fold(0, |done, agent| {
        done + usize::from(stages.get(done).is_some_and(|stage| may_take(stage, agent)))
    });
    match stages.get(done) {
        None => Ruling::Allow,
        Some(stage) if agent.is_some_and(|agent| may_take(stage, agent)) => {
            Ruling::Step { step: stage.name.clone() }
        }
        Some(stage) => Ruling::Refuse {
            reason: format!(
                "The step \"{}\" comes first. Delegate it to {}.",
                stage.name,
                stage.agents.join(" or ")
            ),
        },
    }
}

fn approve(approval: &Approval, agent: &str, scope: Scope<'_>) -> Option<Ruling> {
    approval.agents.iter().find(|each| *each == agent)?;
    if approval.approve_when.as_ref().is_some_and(|rule| rule.decide(scope) == Truth::True) {
        return Some(Ruling::Approve);
    }
    let reason = filled(approval.reason.as_ref(), &format!("Work for {agent} needs approval."), scope);
    Some(Ruling::RequireApproval { hold: approval.hold.clone(), reason })
}
