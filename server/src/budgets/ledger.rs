//! Charges a batch's events to the budgets of their agents.

use std::collections::{BTreeSet, HashMap, HashSet};

use sea_orm::{EntityTrait, QueryOrder, QuerySelect, sea_query::LockType};
use watchbill_entity::{
    Id, agent,
    alert_group::Severity,
    budget::{self, BudgetMeasure, Column},
    price, supervisor,
};
use watchbill_policy::{Usage, clip};

use super::{BudgetState, describe, period, spending::Tally, state};
use crate::{
    alerts::{self, NewAlert, Source},
    api::grouped,
    app::App,
    db::{self, Tx},
    error::Result,
    feed::Actor,
    fleet::supervisors::Settings,
};

/// An agent that invents a model for each event must not grow a budget's row for ever.
const MAX_UNPRICED_MODELS: usize = 20;
const MAX_MODEL_CHARS: usize = 100;

/// An agent, and where it stands.
#[derive(Clone, Copy)]
pub struct Spender<'a> {
    pub agent: &'a agent::Model,
    pub supervisor: &'a supervisor::Model,
    pub settings: &'a Settings,
}

impl Spender<'_> {
    fn targets(&self) -> impl Iterator<Item = Id> {
        [self.agent.id].into_iter().chain(self.agent.team_id).chain(self.supervisor.lineage())
    }

    async fn alert(&self, tx: &Tx, name: &str, severity: Severity, summary: String) -> Result<()> {
        let alert = NewAlert::new(name, severity, summary);
        alerts::raise(tx, &Actor::system(), Source::Agent(self.agent), self.settings, alert).await.map(drop)
    }
}

/// Holds its budgets' locks until the transaction ends, so no two checks can take the last call.
pub struct Ledger {
    by_target: HashMap<Id, Vec<budget::Model>>,
    /// Read when they are first needed.
    prices: Option<HashMap<String, price::Model>>,
    tally: Tally,
    charged: HashSet<Id>,
}

impl Ledger {
    pub async fn open(tx: &Tx, spenders: &[Spender<'_>]) -> Result<Self> {
        let targets: BTreeSet<Id> = spenders.iter().flat_map(Spender::targets).collect();
        let locking = budget::Entity::find().order_by_asc(Column::Id).lock(LockType::NoKeyUpdate);
        let budgets = db::find_in(tx, locking, Column::TargetId, &Vec::from_iter(targets)).await?;

        let budgets = budgets.into_iter().map(|budget| period::current(budget, tx.now)).collect();
        Ok(Self {
            by_target: grouped(budgets, |budget| budget.target_id),
            prices: None,
            tally: Tally::default(),
            charged: HashSet::new(),
        })
    }

    /// Why the agent may make no call, if a budget of its is used up.
    pub fn refusal(&self, spender: Spender<'_>) -> Option<String> {
        used_up(spender.targets().filter_map(|target| self.by_target.get(&target)).flatten())
    }

    pub async fn charge(
        &mut self,
        tx: &Tx,
        spender: Spender<'_>,
        is_call: bool,
        usage: Option<&Usage>,
    ) -> Result<()> {
        if usage.is_none() && (!is_call || self.by_target.is_empty()) {
            return Ok(());
        }
        let tokens = usage.map_or(0, |usage| {
            usage.input_tokens.unwrap_or(0).saturating_add(usage.output_tokens.unwrap_or(0))
        });
        let mut cost = Some(0.0);
        if let Some(usage) = usage {
            cost = self.cost(tx, usage).await?;
            self.tally.add(tx.now, spender.agent.id, tokens, cost);
        }
        for target in spender.targets() {
            for budget in self.by_target.get_mut(&target).into_iter().flatten() {
                let before = state(budget);
                let units = match (budget.measure, cost) {
                    (BudgetMeasure::Calls, _) => is_call.into(),
                    (BudgetMeasure::Tokens, _) => tokens.try_into().unwrap_or(i64::MAX),
                    (BudgetMeasure::Money, Some(cost)) => {
                        (cost * budget.measure.units_per_one()).round() as i64
                    }
                    (BudgetMeasure::Money, None) => {
                        note_unpriced(
                            tx,
                            spender,
                            budget,
                            usage.and_then(|usage| usage.model.as_deref()),
                            tokens,
                        )
                        .await?;
                        self.charged.insert(budget.id);
                        0
                    }
                };
                if units > 0 {
                    budget.spent_units = budget.spent_units.saturating_add(units);
                    self.charged.insert(budget.id);
                }
                if state(budget) > before {
                    announce(tx, spender, budget).await?;
                }
            }
        }
        Ok(())
    }

    /// What the event says it cost, or else what the table makes of it.
    async fn cost(&mut self, tx: &Tx, usage: &Usage) -> Result<Option<f64>> {
        if let Some(cost) = &usage.cost {
            return Ok(cost.as_f64());
        }
        if self.prices.is_none() {
            let all = price::Entity::find().all(tx).await?;
            self.prices = Some(all.into_iter().map(|each| (each.model_name.clone(), each)).collect());
        }
        let price =
            self.prices.as_ref().zip(usage.model.as_ref()).and_then(|(prices, model)| prices.get(model));
        // Without counts, a priced model has no known cost either.
        let price = price.filter(|_| usage.input_tokens.or(usage.output_tokens).is_some());
        Ok(price.map(|price| price.of(usage.input_tokens.unwrap_or(0), usage.output_tokens.unwrap_or(0))))
    }

    pub async fn save(self, tx: &Tx) -> Result<()> {
        for budget in self.by_target.values().flatten().filter(|budget| self.charged.contains(&budget.id)) {
            db::update(tx, budget).await?;
        }
        self.tally.save(tx).await
    }
}

/// As [`Ledger::refusal`], with no lock.
pub async fn refusal(app: &App, spender: Spender<'_>) -> Result<Option<String>> {
    let budgets =
        db::find_in(&app.db, budget::Entity::find(), Column::TargetId, &Vec::from_iter(spender.targets()))
            .await?;
    let budgets: Vec<_> =
        budgets.into_iter().map(|budget| period::current(budget, app.clock.now())).collect();
    Ok(used_up(budgets.iter()))
}

fn used_up<'a>(budgets: impl Iterator<Item = &'a budget::Model>) -> Option<String> {
    let last_to_end =
        budgets.filter(|each| state(each) == BudgetState::Exhausted).max_by_key(|each| period::end(each));
    last_to_end.map(|budget| format!("The {} is used up until {}.", describe(budget), period::end(budget)))
}

async fn announce(tx: &Tx, spender: Spender<'_>, budget: &budget::Model) -> Result<()> {
    let (action, name, severity, news) = match state(budget) {
        BudgetState::Exhausted => {
            ("exhausted", "budget_exhausted", Severity::Error, "is used up, and checks are denied")
        }
        _ => ("warned", "budget_warning", Severity::Warning, "is 80% spent"),
    };
    tx.record(action, budget);
    spender.alert(tx, name, severity, format!("The {} {news}.", describe(budget))).await
}

async fn note_unpriced(
    tx: &Tx,
    spender: Spender<'_>,
    budget: &mut budget::Model,
    model: Option<&str>,
    tokens: u64,
) -> Result<()> {
    let mut model = clip(model.unwrap_or("(unnamed)"), MAX_MODEL_CHARS).into_owned();
    if budget.unpriced.len() >= MAX_UNPRICED_MODELS && !budget.unpriced.contains_key(&model) {
        "(others)".clone_into(&mut model);
    }
    if !budget.unpriced.contains_key(&model) {
        let summary =
            format!("The model {model} is unpriced, so the {} does not limit it.", describe(budget));
        spender.alert(tx, "unpriced_model", Severity::Warning, summary).await?;
    }
    let total = budget.unpriced.entry(model).or_default();
    *total = total.saturating_add(tokens);
    Ok(())
}
