//! Turns tokens into money: by the user's price, or else the list price, or else the fallback rate.

use std::{collections::HashMap, sync::Arc};

use sea_orm::{ConnectionTrait, EntityTrait};
use serde_json::Number;
use watchbill_entity::{estimate::Estimate, price, run_step};
use watchbill_policy::{CostSource, Usage};

use crate::{
    config::{Config, ListPrice, Rates},
    error::{Error, Result},
};

/// In these, `0` stands for any digit.
const DATE_SUFFIXES: [&str; 4] = ["-0000-00-00", "-00000000", "@00000000", "-0000"];
/// A model's name is its sender's to choose, so only so many prefixes are tried.
const MAX_PREFIXES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Cost {
    amount: f64,
    /// Whether it is at the fallback rate.
    estimated: bool,
}

/// The price that a model has.
pub struct Found<'a> {
    /// The name that it is kept under.
    pub name: &'a str,
    pub rates: Rates,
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

    /// With the built-in list alone, for where there is no server.
    pub fn built_in() -> Self {
        Self { own: HashMap::new(), config: Arc::default() }
    }

    /// Gives the usage a cost, if it has tokens and none, and says where its cost is from.
    pub fn price(&self, usage: &mut Usage) -> CostSource {
        let Some(cost) = self.cost(usage).filter(|_| usage.cost.is_none()) else {
            return CostSource::Reported;
        };
        usage.cost = Number::from_f64(cost.amount);
        if cost.estimated { CostSource::Estimated } else { CostSource::Priced }
    }

    /// What the usage's tokens cost, whatever `cost` it gives. `None` if it counts none.
    fn cost(&self, usage: &Usage) -> Option<Cost> {
        usage.tokens()?;
        let found =
            usage.model.as_deref().and_then(|model| self.find(model, usage.input_tokens.unwrap_or(0)));
        let rates = found.as_ref().map_or_else(|| self.config.prices.fallback_rates(), |found| found.rates);
        Some(Cost { amount: amount(&rates, &by_rate(usage)), estimated: found.is_none() })
    }

    /// Sets the cost of a run's model call.
    pub fn price_step(&self, step: &mut run_step::Model) {
        let cost = step.usage().and_then(|usage| self.cost(&usage));
        step.cost = cost.map(|cost| cost.amount);
        step.is_estimated = cost.is_some_and(|cost| cost.estimated);
    }

    /// The price of a call with this much input.
    pub fn find(&self, model: &str, input_tokens: u64) -> Option<Found<'_>> {
        let (prices, names) = (&self.config.prices, names_of(model));
        let list = &prices.list().ok()?.models;
        let listed = names.iter().find_map(|name| list.get_key_value(*name));
        if let Some(own) = names.iter().find_map(|name| self.own.get(*name)) {
            let listed = listed.map(|(_, listed)| listed);
            return Some(Found {
                name: &own.model_name,
                rates: own_rates(own, listed),
                is_own: true,
                listed,
            });
        }
        let (name, listed) = listed?;
        let tier = listed.tiers.iter().filter(|tier| input_tokens > tier.above).max_by_key(|tier| tier.above);
        let rates = prices.convert(tier.map_or(listed.rates, |tier| tier.rates));
        Some(Found { name, rates, is_own: false, listed: Some(listed) })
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

/// The usage's tokens by the rate that each is charged at. Reasoning is charged as output.
pub(super) fn by_rate(usage: &Usage) -> Estimate {
    let count = |tokens: Option<u64>| tokens.unwrap_or(0) as f64;
    Estimate {
        fresh_input: usage.input_tokens.unwrap_or(0).saturating_sub(usage.cache_tokens()) as f64,
        cache_read: count(usage.cached_input_tokens),
        cache_write: count(usage.cache_write_tokens),
        output: count(usage.output_tokens),
        cost: 0.0,
    }
}

/// Rounded to twelve places, so that it reads as the decimal that it is.
pub(super) fn amount(rates: &Rates, tokens: &Estimate) -> f64 {
    let input = rates.input_per_million;
    let millionths = tokens.fresh_input * input
        + tokens.cache_read * rates.cache_read_per_million.unwrap_or(input)
        + tokens.cache_write * rates.cache_write_per_million.unwrap_or(input)
        + tokens.output * rates.output_per_million;
    (millionths * 1e6).round() / 1e12
}

/// The names that a price for this model may have, closest first.
fn names_of(model: &str) -> Vec<&str> {
    let unprefixed = model.match_indices(['/', ':']).take(MAX_PREFIXES).map(|(at, _)| &model[at + 1..]);
    [model].into_iter().chain(unprefixed).flat_map(|name| [Some(name), undated(name)]).flatten().collect()
}

fn undated(name: &str) -> Option<&str> {
    DATE_SUFFIXES.iter().find_map(|form| {
        let (stem, suffix) = name.split_at_checked(name.len().checked_sub(form.len())?)?;
        let fits =
            |(found, wanted): (u8, u8)| if wanted == b'0' { found.is_ascii_digit() } else { found == wanted };
        suffix.bytes().zip(form.bytes()).all(fits).then_some(stem)
    })
}
