use std::{
    hint::black_box,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Context;
use serde_json::{Value, json};
use watchbill_policy::{Limits, Policy, PolicyIndex, Truth};

const LEAST_TIME: Duration = Duration::from_secs(2);

pub fn measure(workload: &Path) -> anyhow::Result<Value> {
    let workload: Value = serde_json::from_slice(&std::fs::read(workload)?)?;
    let list = |key: &str| workload[key].as_array().with_context(|| format!("the workload has no {key}"));
    let policies =
        list("policies")?.iter().map(|policy| Policy::parse(&policy.to_string(), Limits::default()));
    let (policies, requests) = (policies.collect::<Result<Vec<_>, _>>()?, list("requests")?);
    let index = PolicyIndex::new(policies.iter().enumerate());
    let denying = |request: &Value| {
        let mut places = index.candidates(request);
        places.retain(|place| policies[*place].decide(request) != Truth::False);
        places
    };
    let (started, mut judged) = (Instant::now(), 0);
    while started.elapsed() < LEAST_TIME {
        requests.iter().for_each(|request| drop(black_box(denying(black_box(request)))));
        judged += requests.len();
    }
    let micros = started.elapsed().as_secs_f64() * 1e6 / judged as f64;
    Ok(json!({"micros": micros, "answers": Vec::from_iter(requests.iter().map(denying))}))
}
