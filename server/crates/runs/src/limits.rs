//! Enforces a run's limits, which are shared by all of its nested dispatches.

use watchbill_entity::{
    run::EndReason,
    run_setup::RunLimits,
    run_step::{Model as Step, StepKind},
};

use super::flow::{Flow, Stop};

pub fn counts_toward_limits(step: &Step) -> bool {
    matches!(step.kind, StepKind::Model | StepKind::Tool | StepKind::Dispatch)
}

pub fn out_of_time(limits: &RunLimits) -> Stop {
    Stop::ended(
        EndReason::TimeLimit,
        format!("It reached its limit of {} seconds (max_seconds).", limits.max_seconds),
    )
}

/// Fails if `step`, nested in `depth` dispatches, would exceed a limit given the `earlier` steps.
pub fn check<'a>(
    limits: &RunLimits,
    earlier: impl Iterator<Item = &'a Step>,
    step: &Step,
    depth: usize,
) -> Flow<()> {
    let mut steps = 0;
    let mut repeats = 0;
    let mut tokens = 0;
    let mut cost = 0.0;
    for earlier in earlier.filter(|earlier| counts_toward_limits(earlier)) {
        steps += 1;
        repeats += u32::from(
            step.digest.is_some() && (&earlier.digest, &earlier.agent) == (&step.digest, &step.agent),
        );
        tokens += earlier.input_tokens + earlier.output_tokens;
        cost += earlier.cost.unwrap_or_default();
    }
    let RunLimits { max_steps, max_depth, max_tokens, max_repeats, .. } = *limits;
    let (reason, limit) = if repeats >= max_repeats {
        (EndReason::Repeated, format!("{max_repeats} identical calls by {} (max_repeats)", step.agent))
    } else if steps >= max_steps {
        (EndReason::StepLimit, format!("{max_steps} steps (max_steps)"))
    } else if step.kind == StepKind::Dispatch && depth >= max_depth as usize {
        (EndReason::DepthLimit, format!("{max_depth} dispatches inside one another (max_depth)"))
    } else if tokens >= max_tokens.into() {
        (EndReason::TokenLimit, format!("{max_tokens} tokens (max_tokens)"))
    } else if let Some(max_cost) = limits.max_cost.filter(|max_cost| cost >= *max_cost) {
        (EndReason::CostLimit, format!("{max_cost} in cost (max_cost)"))
    } else {
        return Ok(());
    };
    Err(Stop::ended(reason, format!("It reached its limit of {limit}.")))
}
