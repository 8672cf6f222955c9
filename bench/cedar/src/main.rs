//! Cedar's side of `watchbill-bench evaluate`. Requests are built before the clock starts.

use std::{
    error::Error,
    hint::black_box,
    time::{Duration, Instant},
};

use cedar_policy::{Authorizer, Context, Decision, Entities, PolicySet, Request};
use serde_json::{Value, json};

const LEAST_TIME: Duration = Duration::from_secs(2);

fn main() -> Result<(), Box<dyn Error>> {
    let workload: Value =
        serde_json::from_slice(&std::fs::read(std::env::args().nth(1).ok_or("no workload")?)?)?;
    let policies: PolicySet = workload["policies"].as_str().ok_or("no policies")?.parse()?;
    let mut requests = Vec::new();
    for request in workload["requests"].as_array().ok_or("no requests")? {
        let (agent, tool) = (format!("Agent::{}", request["agent"]), &request["tool"]);
        let (action, resource) = (format!("Action::{}", tool["name"]), r#"Gate::"gate""#);
        let context = Context::from_json_value(tool["args"].clone(), None)?;
        requests.push(Request::new(agent.parse()?, action.parse()?, resource.parse()?, context, None)?);
    }
    let (authorizer, entities) = (Authorizer::new(), Entities::empty());
    let judge = |request| authorizer.is_authorized(request, &policies, &entities);

    let (started, mut judged) = (Instant::now(), 0);
    while started.elapsed() < LEAST_TIME {
        requests.iter().for_each(|request| drop(black_box(judge(black_box(request)))));
        judged += requests.len();
    }
    let micros = started.elapsed().as_secs_f64() * 1e6 / judged as f64;

    let mut answers = Vec::new();
    for response in requests.iter().map(judge) {
        let reasons = response.diagnostics().reason().filter(|_| response.decision() == Decision::Deny);
        let places = reasons.map(|id| id.to_string().trim_start_matches("policy").parse::<usize>());
        let mut places = places.collect::<Result<Vec<_>, _>>()?;
        places.sort_unstable();
        answers.push(places);
    }
    println!("{}", json!({"micros": micros, "answers": answers}));
    Ok(())
}
