//! Turns tokens into money: by the user's price, or else the list price, or else the fallback rate.

use std::{collections::HashMap, sync::Arc};

use sea_orm::{ConnectionTrait, EntityTrait};
use serde_json::Number;
use watchbill_base::{
    config::{Config, ListPrice, Rates},
    error::{Error, Result},
};
use watchbill_entity::{estimate::Estimate, price, run_step};
use watchbill_policy::{CostSource, Usage};

/// Date suffixes that may follow a model's name. `0` stands for any digit.
const DATE_SUFFIXES: [&str; 4] = ["-0000-00-00", "-00000000", "@00000000", "-0000"];
/// The sender chooses the model's name, so this bounds how many provider prefixes are stripped from it.
const MAX_PREFIXES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Cost {
    amount: f64,
    /// Whether the amount was estimated at the fallback rate.
    estimated: bool,
}

/// The price that applies to a model.
pub struct ResolvedPrice<'a> {
    /// The name of the matching price, which may lack the model's prefix or date.
    pub name: &'a str,
    pub rates: Rates,
    /// Whether an admin set this price. Otherwise it is a list price.
    pub is_own: bool,
    pub listed: Option<&'a ListPrice>,
}

pub struct PriceBook {
    own: HashMap<String, price::Model>,
    config: Arc<Config>,
}

impl PriceBook {
    pub async fn load(db: &impl ConnectionTrait, config: &Arc<Config>) -> Result<Self> {
        config.prices.list().map_err(Error::internal)?;
        let own = price::Entity::find().all(db).await?.into_iter();
        Ok(Self { own: own.map(|price| (price.model_name.clone(), price)).collect(), config: config.clone() })
    }

    /// A price book with only the built-in list prices, for use without a server.
    pub fn built_in() -> Self {
        Self { own: HashMap::new(), config: Arc::default() }
    }

    /// Fills in the usage's cost if it has tokens but no cost, and returns where the cost came from.
    pub fn price(&self, usage: &mut Usage) -> CostSource {
        let Some(cost) = self.cost(usage).filter(|_| usage.cost.is_none()) else {
            return CostSource::Reported;
        };
        usage.cost = Number::from_f64(cost.amount);
        if cost.estimated { CostSource::Estimated } else { CostSource::Priced }
    }

    /// The cost of the usage's tokens, ignoring any `cost` that it reports. `None` if it has no token counts.
    fn cost(&self, usage: &Usage) -> Option<Cost> {
        usage.tokens()?;
        let found =
            usage.model.as_deref().and_then(|model| self.find(model, usage.input_tokens.unwrap_or(0)));
        let rates = found.as_ref().map_or_else(|| self.config.prices.fallback_rates(), |found| found.rates);
        Some(Cost { amount: amount(&rates, &tokens_by_rate(usage)), estimated: found.is_none() })
    }

    /// Sets the cost of a run's model call.
    pub fn price_step(&self, step: &mut run_step::Model) {
        let cost = step.usage().and_then(|usage| self.cost(&usage));
        step.cost = cost.map(|cost| cost.amount);
        step.is_estimated = cost.is_some_and(|cost| cost.estimated);
    }

    /// Finds a model's price, preferring an admin's to the list price. `input_tokens` selects the list price's tier.
    pub fn find(&self, model: &str, input_tokens: u64) -> Option<ResolvedPrice<'_>> {
        let prices = &self.config.prices;
        let names = candidate_names(model);
        let list = &prices.list().ok()?.models;
        let listed = names.iter().find_map(|name| list.get_key_value(*name));
        if let Some(own) = names.iter().find_map(|name| self.own.get(*name)) {
            let listed = listed.map(|(_, listed)| listed);
            return Some(ResolvedPrice {
                name: &own.model_name,
                rates: own_rates(own, listed),
                is_own: true,
                listed,
            });
        }
        let (name, listed) = listed?;
        let tier = listed.tiers.iter().filter(|tier| input_tokens > tier.above).max_by_key(|tier| tier.above);
        let rates = prices.convert(tier.map_or(listed.rates, |tier| tier.rates));
        Some(ResolvedPrice { name, rates, is_own: false, listed: Some(listed) })
    }
}

/// A cache rate that the user leaves out is the same share of the input rate as in the list price.
fn own_rates(own: &price::Model, listed: Option<&ListPrice>) -> Rates {
    let listed = listed.map(|listed| listed.rates).filter(|rates| rates.input_per_million > 0.0);
    let in_proportion = |rate: fn(Rates) -> Option<f64>| {
        listed.and_then(|listed| Some(rate(listed)? * (own.input_per_million / listed.input_per_million)))
    };
    Rates {
        input_per_million: own.input_per_million,
        output_per_million: own.output_per_million,
        cache_read_per_million: own.cache_read_per_million.or(in_proportion(|it| it.cache_read_per_million)),
        cache_write_per_million: own
            .cache_write_per_million
            .or(in_proportion(|it| it.cache_write_per_million)),
    }
}

/// Splits the usage's tokens by the rate that each is charged at. Reasoning is charged as output.
pub(super) fn tokens_by_rate(usage: &Usage) -> Estimate {
    let count = |tokens: Option<u64>| tokens.unwrap_or(0) as f64;
    Estimate {
        fresh_input: usage.input_tokens.unwrap_or(0).saturating_sub(usage.cache_tokens()) as f64,
        cache_read: count(usage.cached_input_tokens),
        cache_write: count(usage.cache_write_tokens),
        output: count(usage.output_tokens),
        cost: 0.0,
    }
}

/// The cost of `tokens` at `rates`, rounded to twelve decimal places to remove floating-point noise.
pub(super) fn amount(rates: &Rates, tokens: &Estimate) -> f64 {
    let input = rates.input_per_million;
    let millionths = tokens.fresh_input * input
        + tokens.cache_read * rates.cache_read_per_million.unwrap_or(input)
        + tokens.cache_write * rates.cache_write_per_million.unwrap_or(input)
        + tokens.output * rates.output_per_million;
    (millionths * 1e6).round() / 1e12
}

/// The names to look a model's price up by, most specific first: with and without provider prefixes and a date
/// suffix.
fn candidate_names(model: &str) -> Vec<&str> {
    let unprefixed = model.match_indices(['/', ':']).take(MAX_PREFIXES).map(|(at, _)| &model[at + 1..]);
    [model]
        .into_iter()
        .chain(unprefixed)
        .flat_map(|name| [Some(name), strip_date_suffix(name)])
        .flatten()
        .collect()
}

fn strip_date_suffix(name: &str) -> Option<&str> {
    DATE_SUFFIXES.iter().find_map(|form| {
        let (stem, suffix) = name.split_at_checked(name.len().checked_sub(form.len())?)?;
        let fits =
            |(found, wanted): (u8, u8)| if wanted == b'0' { found.is_ascii_digit() } else { found == wanted };
        suffix.bytes().zip(form.bytes()).all(fits).then_some(stem)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_tried_without_its_prefix_and_its_date_but_never_shortened_otherwise() {
        let names = ["openai/gpt-4o-2024-08-06", "openai/gpt-4o", "gpt-4o-2024-08-06", "gpt-4o"];
        assert_eq!(candidate_names(names[0]), names);
        assert_eq!(candidate_names("gpt-4o-mini"), ["gpt-4o-mini"]);
        assert_eq!(candidate_names("☃☃☃☃"), ["☃☃☃☃"]);
    }
}
