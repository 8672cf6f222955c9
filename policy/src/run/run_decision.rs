//! What a run policy decides at each point of a run: the request, a dispatch or the answer.

use serde::Serialize;
use serde_json::Value;

use super::rule::{Approval, Intent, Route, Rule, Stage};
use crate::{eval_input::Scope, guard::Hold, template::TextTemplate, truth::Truth};

const BLOCKED: &str = "I cannot help with that request.";
const NO_ROUTE: &str = "No agent here handles that kind of request.";

#[derive(Clone, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(untagged)]
#[strum(serialize_all = "snake_case")]
pub enum RunDecision {
    /// The policy applies and has no objection.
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
    /// Instructions given to the supervisor's model up front, so that it need not discover the rule by violating it.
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
    /// Approved by the policy's `approve_when`, without asking a person.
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

impl RunDecision {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

fn names(list: &Value) -> Option<Vec<&str>> {
    Some(list.as_array()?.iter().filter_map(Value::as_str).collect())
}

fn fill_or_default(text: Option<&TextTemplate>, usual: &str, scope: Scope<'_>) -> String {
    text.map_or_else(|| usual.to_owned(), |text| text.fill_for_display(scope))
}

impl Rule {
    /// Applies the rule at the point of the run that the context shows: an `answer`, a `dispatch`, or only the
    /// request. When `applies` is unknown, the rule restricts as if it applied, and grants nothing.
    pub(crate) fn rule(&self, applies: Truth, scope: Scope<'_>) -> Option<RunDecision> {
        let context = scope.eval_input.context;
        let agent = context.value("dispatch.agent").as_str();
        let answer = context.value("answer.text").as_str();
        let is_request = agent.is_none() && answer.is_none();
        let succeeded = names(context.value("run.succeeded")).unwrap_or_default();
        match self {
            Self::IntentGuard { intent: Intent::Allow, .. } if applies == Truth::True => {
                Some(RunDecision::Allow)
            }
            Self::IntentGuard { intent: Intent::Block, .. } if applies == Truth::False => None,
            Self::IntentGuard { reply, .. } => {
                Some(RunDecision::Block { reply: fill_or_default(reply.as_ref(), BLOCKED, scope) })
            }
            _ if applies == Truth::False => None,
            Self::Routing { routes, fallback, reply } => {
                Some(route(routes, fallback, scope).unwrap_or_else(|| RunDecision::Stop {
                    reply: fill_or_default(reply.as_ref(), NO_ROUTE, scope),
                }))
            }
            Self::Sequencing(order) if is_request => Some(RunDecision::Instruct {
                text: format!(
                    "Each of these agents may start only once those before it have succeeded: {}.",
                    order.join(", ")
                ),
            }),
            Self::Sequencing(order) => check_sequence(order, agent?, &succeeded),
            Self::Playbook(stages) if is_request => Some(RunDecision::Instruct { text: describe(stages) }),
            Self::Playbook(stages) => Some(check_playbook(
                stages,
                agent,
                &names(context.value("run.succeeded_here")).unwrap_or(succeeded),
            )),
            Self::AgentApproval(approval) => approve(approval, agent?, scope),
            Self::OutputFormatter(formatter) => match answer {
                Some(answer) => Some(formatter.apply(answer, scope)),
                None => formatter.instruction().filter(|_| applies == Truth::True),
            },
        }
    }
}

fn route(routes: &[Route], fallback: &[String], scope: Scope<'_>) -> Option<RunDecision> {
    let available = names(scope.eval_input.context.value("run.delegates"));
    let usable = |wanted: &mut dyn Iterator<Item = &String>| {
        let mut agents: Vec<String> = Vec::new();
        for agent in wanted.filter(|agent| available.as_ref().is_none_or(|all| all.contains(&agent.as_str())))
        {
            agents.extend((!agents.contains(agent)).then(|| agent.clone()));
        }
        (!agents.is_empty()).then_some(agents)
    };
    let taken = routes.iter().filter(|route| route.triggers.decide(scope) == Truth::True);
    let routed =
        usable(&mut taken.flat_map(|route| &route.agents)).map(|agents| RunDecision::Route { agents });
    routed.or_else(|| usable(&mut fallback.iter()).map(|agents| RunDecision::Fallback { agents }))
}

fn check_sequence(order: &[String], agent: &str, succeeded: &[&str]) -> Option<RunDecision> {
    let place = order.iter().position(|each| each == agent).filter(|place| *place > 0)?;
    let missing: Vec<&str> =
        order[..place].iter().map(String::as_str).filter(|each| !succeeded.contains(each)).collect();
    Some(match missing.as_slice() {
        [] => RunDecision::Allow,
        _ => RunDecision::Refuse {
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

/// Checks a dispatch to `agent` against the playbook's next step. `agent` is `None` when checking the final answer.
fn check_playbook(stages: &[Stage], agent: Option<&str>, succeeded: &[&str]) -> RunDecision {
    let may_take = |stage: &Stage, agent: &str| stage.agents.iter().any(|each| each == agent);
    let done = succeeded.iter().fold(0, |done, agent| {
        done + usize::from(stages.get(done).is_some_and(|stage| may_take(stage, agent)))
    });
    match stages.get(done) {
        None => RunDecision::Allow,
        Some(stage) if agent.is_some_and(|agent| may_take(stage, agent)) => {
            RunDecision::Step { step: stage.name.clone() }
        }
        Some(stage) => RunDecision::Refuse {
            reason: format!(
                "The step \"{}\" comes first. Delegate it to {}.",
                stage.name,
                stage.agents.join(" or ")
            ),
        },
    }
}

fn approve(approval: &Approval, agent: &str, scope: Scope<'_>) -> Option<RunDecision> {
    approval.agents.iter().find(|each| *each == agent)?;
    if approval.approve_when.as_ref().is_some_and(|rule| rule.decide(scope) == Truth::True) {
        return Some(RunDecision::Approve);
    }
    let reason =
        fill_or_default(approval.reason.as_ref(), &format!("Work for {agent} needs approval."), scope);
    Some(RunDecision::RequireApproval { hold: approval.hold.clone(), reason })
}
