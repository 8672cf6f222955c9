//! One-sentence progress notices that a front end can show verbatim. They come from fixed templates, never from
//! model output.

use watchbill_entity::{
    run::EndReason,
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_policy::clip;

pub const STARTING: &str = "I am starting on your request.";
pub const RESUMING: &str = "I am carrying on with your request.";
const MAX_NAME_WORDS: usize = 8;
const MAX_NAME_CHARS: usize = 80;

/// Reduces a name to a few plain words, because names are user input and may contain markup.
fn plain_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<&str> = words.take(MAX_NAME_WORDS).collect();
    if words.is_empty() { "a helper".to_owned() } else { clip(&words.join(" "), MAX_NAME_CHARS).into_owned() }
}

pub fn of_step(step: &Step) -> Option<String> {
    use StepKind::*;
    let name = plain_name(&step.name);
    Some(match (step.kind, step.status) {
        (Model, StepStatus::Running) => match step.name.as_str() {
            "plan" => "I am making a plan.".to_owned(),
            "judge" => "I am checking this against the rules.".to_owned(),
            "score" => "I am checking the quality of the work.".to_owned(),
            "review" => "I am reviewing the answer.".to_owned(),
            _ if step.parent_id.is_some() => format!("I am waiting while {} works.", plain_name(&step.agent)),
            _ => "I am working out what to do next.".to_owned(),
        },
        (Dispatch, StepStatus::Running) => format!("I am asking {name} for help."),
        (Tool, StepStatus::Running) => format!("I am using the {name} tool."),
        (Task, StepStatus::Waiting) => format!("I am waiting for {name} to finish."),
        (Dispatch | Tool, StepStatus::Waiting) => {
            format!("I am waiting for a person to approve the use of {name}.")
        }
        (Question, StepStatus::Waiting) => format!("I am waiting for a person to review the {name}."),
        (Dispatch, StepStatus::Refused) => {
            format!("I am looking for another way, because {name} cannot take this task.")
        }
        (Dispatch, StepStatus::Failed | StepStatus::Blocked) => {
            format!("I am dealing with a setback: {name} could not do its part.")
        }
        (Tool, StepStatus::Failed | StepStatus::Blocked | StepStatus::Unknown) => {
            "I am dealing with a setback: a tool could not be used.".to_owned()
        }
        _ => return None,
    })
}

pub fn of_end(reason: EndReason) -> String {
    use EndReason::*;
    let because = match reason {
        Answered => return "I am done, and your answer is ready.".to_owned(),
        IntentBlocked => "this request is not allowed",
        NoRoute => "nobody here handles this kind of request",
        OutputBlocked => "the answer may not be shown",
        PolicyViolations => "the work could not be done within the rules",
        PlanRejected => "the plan was turned down",
        ApprovalExpired => "nobody approved the work in time",
        QualityRejected | IterationLimit => "the answer was not good enough",
        Denied => "the work is not allowed at present",
        StepLimit | DepthLimit | TokenLimit | CostLimit => "the work has reached its limit",
        TimeLimit => "the time is up",
        Repeated => "the work was going in circles",
        InvalidOutput | ModelFailed => "the model gave no usable reply",
        ModelRefused => "the model would not answer",
        ReplyCut => "the model's reply was cut short",
        AgentFailed => "a part of the work failed",
        NotSetUp => "something that the work needs is not set up",
        Cancelled => "the request was cancelled",
        InternalError => "something went wrong on the server",
    };
    format!("I am stopping, because {because}.")
}
