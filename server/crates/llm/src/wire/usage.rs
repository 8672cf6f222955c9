//! Reads a reply's `usage`, as providers, routers and compatible servers spell it.

use serde_json::Value;

use crate::chat::Usage;

/// xAI's unit of cost.
const TICKS_PER_DOLLAR: f64 = 1e10;

/// The first of these JSON pointers that holds a number, in digits or as text.
fn number(usage: &Value, pointers: &[&str]) -> Option<f64> {
    let mut given = pointers.iter().filter_map(|pointer| usage.pointer(pointer));
    given.find_map(|value| {
        value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|number| *number > 0.0)
    })
}

/// A count that is missing, or does not fit a `u32`, is zero.
fn tokens(usage: &Value, pointers: &[&str]) -> i64 {
    number(usage, pointers).filter(|count| *count <= f64::from(u32::MAX)).map_or(0, |count| count as i64)
}

fn dollars(usage: &Value) -> Option<f64> {
    let charged = number(usage, &["/cost", "/cost/total_cost", "/estimated_cost"])
        .or_else(|| Some(number(usage, &["/cost_in_usd_ticks"])? / TICKS_PER_DOLLAR));
    // With the user's own key, OpenRouter's `cost` is only its fee.
    let upstream =
        number(usage, &["/cost_details/upstream_inference_cost"]).filter(|_| usage["is_byok"] == true);
    charged.into_iter().chain(upstream).reduce(|fee, upstream| fee + upstream).filter(|cost| cost.is_finite())
}

/// For chat completions and Responses, which many servers mix.
pub fn openai(usage: &Value) -> Usage {
    let input_tokens = tokens(usage, &["/prompt_tokens", "/input_tokens"]);
    let output_tokens = tokens(usage, &["/completion_tokens", "/output_tokens"]);
    let cached = [
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
        "/cache_read_input_tokens",
    ];
    let written = [
        "/prompt_tokens_details/cache_write_tokens",
        "/input_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_creation_tokens",
        "/cache_creation_input_tokens",
    ];
    let reasoning = [
        "/completion_tokens_details/reasoning_tokens",
        "/output_tokens_details/reasoning_tokens",
        "/reasoning_tokens",
    ];
    // Gemini and xAI count reasoning only in the total.
    let uncounted = (tokens(usage, &["/total_tokens"]) - input_tokens - output_tokens).max(0);
    Usage {
        input_tokens,
        output_tokens: output_tokens + uncounted,
        cached_input_tokens: tokens(usage, &cached),
        cache_write_tokens: tokens(usage, &written),
        reasoning_tokens: tokens(usage, &reasoning).max(if output_tokens > 0 { uncounted } else { 0 }),
        dollars: dollars(usage),
    }
}

pub fn anthropic(usage: &Value) -> Usage {
    // The top-level counts leave out what compacting the conversation took.
    let compactions =
        || usage["iterations"].as_array().into_iter().flatten().filter(|each| each["type"] == "compaction");
    let tokens = |usage, pointers: &[&str]| {
        compactions().chain([usage]).map(|part| tokens(part, pointers)).sum::<i64>()
    };
    let read = tokens(usage, &["/cache_read_input_tokens"]);
    let written = tokens(usage, &["/cache_creation_input_tokens"]);
    Usage {
        // Unlike OpenAI's, Anthropic's `input_tokens` excludes cached tokens.
        input_tokens: tokens(usage, &["/input_tokens"]) + read + written,
        output_tokens: tokens(usage, &["/output_tokens"]),
        cached_input_tokens: read,
        cache_write_tokens: written,
        reasoning_tokens: tokens(usage, &["/output_tokens_details/thinking_tokens"]),
        dollars: dollars(usage),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_gives_the_same_counts() {
        let wanted = Usage {
            input_tokens: 100,
            output_tokens: 30,
            cached_input_tokens: 60,
            reasoning_tokens: 20,
            ..Usage::default()
        };
        for given in [
            json!({"prompt_tokens": 100, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 20}}),
            json!({"input_tokens": 100, "output_tokens": 30, "input_tokens_details": {"cached_tokens": 60}, "output_tokens_details": {"reasoning_tokens": 20}}),
            json!({"prompt_tokens": 100.0, "completion_tokens": "30", "prompt_tokens_details": null, "prompt_cache_hit_tokens": 60, "reasoning_tokens": 20}),
            json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 130, "cached_tokens": 60}),
        ] {
            assert_eq!(openai(&given), wanted, "{given}");
        }
        let given = json!({"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 30, "output_tokens_details": {"thinking_tokens": 20}});
        assert_eq!(anthropic(&given), wanted);
    }

    #[test]
    fn a_cost_is_read_in_dollars() {
        for given in [
            json!({"cost": 0.5, "is_byok": false, "cost_details": {"upstream_inference_cost": 0.5}}),
            json!({"cost": 0.125, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.375}}),
            json!({"cost": {"total_cost": 0.5}}),
            json!({"cost_in_usd_ticks": 5_000_000_000_u64}),
        ] {
            assert_eq!(dollars(&given), Some(0.5), "{given}");
        }
        assert_eq!([json!({"cost": -1}), json!({"cost": "inf"})].map(|given| dollars(&given)), [None; 2]);
    }
}
