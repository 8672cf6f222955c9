//! What a model's reply means for its step: what it cost, and whether the work can go on.

use watchbill_base::{app::App, error::Result};
use watchbill_entity::{run::EndReason, run_step::Model as Step};
use watchbill_llm::{Reply, StopReason, Usage};
use watchbill_supervision::budgets::PriceBook;

/// The result of each call in a reply that is not whole. Arguments that were cut can still be valid JSON.
pub const NOT_WHOLE: &str =
    "Not run: your reply was cut short or malformed. Make the call again, in a shorter reply.";

pub async fn charge(app: &App, step: &mut Step, used: Usage, answered_by: Option<String>) -> Result<()> {
    step.input_tokens = used.input_tokens;
    step.output_tokens = used.output_tokens;
    step.cached_input_tokens = used.cached_input_tokens;
    step.cache_write_tokens = used.cache_write_tokens;
    step.reasoning_tokens = used.reasoning_tokens;
    let prices = PriceBook::load(&app.db, &app.config).await?;
    // The name that was asked for may be a deployment's or a router's, which has no price.
    let has_price = |name: &Option<String>| name.as_ref().is_some_and(|name| prices.find(name, 0).is_some());
    if !has_price(&step.model_name) && has_price(&answered_by) {
        step.model_name = answered_by;
    }
    match used.dollars {
        Some(dollars) => {
            step.cost = Some(app.config.prices.convert_dollars(dollars));
            step.is_cost_reported = true;
        }
        None => prices.price_step(step),
    }
    Ok(())
}

/// How the work ends, if this reply ends it. A reply that was cut in a call does not, since the model can try again.
pub fn ending(model: &str, reply: &Reply) -> Option<(EndReason, String)> {
    let reason = match reply.stop {
        StopReason::Refused | StopReason::Filtered => EndReason::ModelRefused,
        StopReason::ContextFull => EndReason::ReplyCut,
        StopReason::OutputLimit | StopReason::Interrupted(_) if reply.calls.is_empty() => EndReason::ReplyCut,
        _ => return None,
    };
    Some((reason, format!("The model {model} {}.", reply.stop.fault()?)))
}
