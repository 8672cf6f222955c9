//! The `[prices]` of the config file, and the list prices that it starts from.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Deserializer, de};

const MAX_RATE: f64 = 1e9;
/// The rates in US dollars for a model with no price. They are about those of a provider's more expensive models, so
/// that a budget errs towards stopping.
const FALLBACK: Rates = Rates {
    input_per_million: 5.0,
    output_per_million: 25.0,
    cache_read_per_million: None,
    cache_write_per_million: None,
};

/// `scripts/update-prices` writes the file.
static BUILT_IN: LazyLock<Result<PriceList, String>> =
    LazyLock::new(|| PriceList::read(include_str!("list-prices.json")));

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    /// The currency of all money: costs, prices and budgets.
    pub currency: String,
    /// How many units of `currency` one US dollar buys.
    pub per_dollar: Option<f64>,
    /// The rates for models with no price, in `currency`.
    pub fallback: Option<Rates>,
    /// A price list, read from a file, that replaces the built-in one.
    #[serde(deserialize_with = "list_in_file")]
    pub file: Option<Arc<PriceList>>,
}

/// What a million tokens cost. A cache rate that is left out is the input rate.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    pub input_per_million: f64,
    pub output_per_million: f64,
    pub cache_read_per_million: Option<f64>,
    pub cache_write_per_million: Option<f64>,
}

/// Providers' list prices in US dollars.
#[derive(Debug, Deserialize)]
pub struct PriceList {
    pub source: String,
    pub models: HashMap<String, ListPrice>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListPrice {
    pub rates: Rates,
    #[serde(default)]
    pub tiers: Vec<Tier>,
    /// The most tokens that the model writes in one reply.
    pub output_limit: Option<u64>,
}

/// The rates for the whole of a call whose input has more than `above` tokens.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tier {
    pub above: u64,
    pub rates: Rates,
}

impl Default for Prices {
    fn default() -> Self {
        Self { currency: "USD".to_owned(), per_dollar: None, fallback: None, file: None }
    }
}

impl Prices {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let Self { currency, per_dollar, fallback, .. } = self;
        ensure!(
            currency.len() == 3 && currency.bytes().all(|letter| letter.is_ascii_uppercase()),
            "prices.currency must be a code of three capital letters, such as EUR, not `{currency}`"
        );
        if currency == "USD" {
            ensure!(
                per_dollar.is_none_or(|rate| rate == 1.0),
                "prices.per_dollar needs a prices.currency other than USD"
            );
        } else {
            ensure!(
                per_dollar.is_some_and(|rate| rate > 0.0 && rate <= MAX_RATE),
                "prices.per_dollar must say how many {currency} a US dollar buys, since list prices are in dollars"
            );
        }
        if let Some((field, rule)) = fallback.and_then(|rates| rates.fault()) {
            return Err(anyhow!("prices.fallback.{field} {rule}"));
        }
        Ok(())
    }

    pub fn list(&self) -> Result<&PriceList, &str> {
        self.file.as_deref().map_or_else(|| BUILT_IN.as_ref().map_err(String::as_str), Ok)
    }

    /// Converts an amount from US dollars to the server's currency.
    pub fn convert_dollars(&self, dollars: f64) -> f64 {
        dollars * self.per_dollar.unwrap_or(1.0)
    }

    /// Converts rates from US dollars to the server's currency.
    pub fn convert(&self, dollars: Rates) -> Rates {
        let convert = |rate| self.convert_dollars(rate);
        Rates {
            input_per_million: convert(dollars.input_per_million),
            output_per_million: convert(dollars.output_per_million),
            cache_read_per_million: dollars.cache_read_per_million.map(convert),
            cache_write_per_million: dollars.cache_write_per_million.map(convert),
        }
    }

    pub fn fallback_rates(&self) -> Rates {
        self.fallback.unwrap_or_else(|| self.convert(FALLBACK))
    }
}

impl Rates {
    /// The first field that is out of range, and the rule that it breaks.
    pub fn fault(&self) -> Option<(&'static str, String)> {
        let rates = [
            ("input_per_million", Some(self.input_per_million)),
            ("output_per_million", Some(self.output_per_million)),
            ("cache_read_per_million", self.cache_read_per_million),
            ("cache_write_per_million", self.cache_write_per_million),
        ];
        let (field, _) =
            rates.into_iter().find(|(_, rate)| rate.is_some_and(|rate| !(0.0..=MAX_RATE).contains(&rate)))?;
        Some((field, format!("must be between 0 and {MAX_RATE}")))
    }
}

impl PriceList {
    fn read(text: &str) -> Result<Self, String> {
        let list: Self = serde_json::from_str(text).map_err(|fault| fault.to_string())?;
        for (name, ListPrice { rates, tiers, .. }) in &list.models {
            let mut all = tiers.iter().map(|tier| &tier.rates).chain([rates]);
            if let Some((field, rule)) = all.find_map(Rates::fault) {
                return Err(format!("{field} of `{name}` {rule}"));
            }
        }
        Ok(list)
    }
}

fn list_in_file<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<PriceList>>, D::Error> {
    let path = PathBuf::deserialize(deserializer)?;
    let text = std::fs::read_to_string(&path).map_err(|fault| fault.to_string());
    match text.and_then(|text| PriceList::read(&text)) {
        Ok(list) => Ok(Some(Arc::new(list))),
        Err(fault) => Err(de::Error::custom(format!("cannot read prices from {}: {fault}", path.display()))),
    }
}
