//! Charges a batch's events to the budgets of their agents.

use std::collections::{BTreeSet, HashMap, HashSet};

use watchbill_base::{api::grouped, config::Config, db::Tx, error::Result, feed::Actor};
use watchbill_entity::{
    AgentId, AnyId, BudgetId, Id, Timestamp, agent,
    budget::{self, BudgetMeasure},
    estimate::Estimate,
    supervisor, team,
};
use watchbill_fleet::supervisors::Settings;
use watchbill_policy::{Alert, CostSource, Record, Usage};

use super::{
    BudgetState, PriceBook, alerting,
    charge::Charge,
    describe,
    locking::{self, BudgetLocking, Unlocked},
    period, shares,
    spending::SpendingDelta,
    state,
};
use crate::alerts::{self, NewAlert, Source};

/// Bounds the size of a budget's row, even if an agent reports a new model name with every event.
const MAX_UNPRICED_MODELS: usize = 50;

/// An agent being charged, with its supervisor and that supervisor's settings.
#[derive(Clone, Copy)]
pub struct Spender<'a> {
    pub agent: &'a agent::Model,
    pub supervisor: &'a supervisor::Model,
    pub settings: &'a Settings,
    pub team: Option<&'a team::Model>,
    /// That of the call.
    pub conversation: Option<&'a str>,
}

impl Spender<'_> {
    pub(super) fn targets(&self) -> impl Iterator<Item = AnyId> {
        let above = self.supervisor.lineage().map(Id::untyped);
        [self.agent.id.untyped()].into_iter().chain(self.agent.team_id.map(Id::untyped)).chain(above)
    }

    pub(super) async fn alert(&self, tx: &Tx, alert: NewAlert) -> Result<()> {
        alerts::raise(tx, &Actor::system(), Source::Agent(self.agent), self.settings, alert).await.map(drop)
    }
}

/// The budgets that one transaction charges. Two checks cannot both spend a budget's last call.
pub struct Ledger {
    /// A share is under its agent's id, or else under an id that stands for its conversation.
    pub(super) by_target: HashMap<AnyId, Vec<budget::Model>>,
    caps: Vec<budget::Model>,
    /// The agents whose shares have been read, each with the ids that stand for those of its conversations.
    with_shares: HashMap<AgentId, HashMap<String, AnyId>>,
    unlocked: Option<Unlocked>,
    /// Loaded on first use.
    prices: Option<PriceBook>,
    spending_delta: SpendingDelta,
    pub(super) changed: HashSet<BudgetId>,
    /// The alerts about unpriced models that the latest charges have raised.
    unpriced: Vec<Alert>,
}

impl Ledger {
    pub async fn open(tx: &Tx, spenders: &[Spender<'_>], locking: BudgetLocking) -> Result<Self> {
        let targets: BTreeSet<AnyId> = spenders.iter().flat_map(Spender::targets).collect();
        let (budgets, unlocked) = locking::read(tx, &Vec::from_iter(targets), locking).await?;

        let (caps, budgets) =
            budgets.into_iter().map(|budget| period::current(budget, tx.now)).partition(shares::is_cap);
        let mut ledger = Self {
            by_target: grouped(budgets, |budget| budget.target_id),
            caps,
            with_shares: HashMap::new(),
            unlocked,
            prices: None,
            spending_delta: SpendingDelta::default(),
            changed: HashSet::new(),
            unpriced: Vec::new(),
        };
        ledger.read_shares(tx, spenders).await.map(|()| ledger)
    }

    pub fn has_caps(&self) -> bool {
        !self.caps.is_empty()
    }

    /// Reads the shares of these agents and conversations that it lacks. A check must have its own read before it is judged.
    pub async fn read_shares(&mut self, tx: &Tx, spenders: &[Spender<'_>]) -> Result<()> {
        let (mut keys, mut unspent) = (Vec::new(), Vec::new());
        for &Spender { agent, supervisor, conversation, .. } in
            spenders.iter().filter(|_| !self.caps.is_empty())
        {
            let is_new_agent = !self.with_shares.contains_key(&agent.id);
            let known = self.with_shares.entry(agent.id).or_default();
            let new_conversation = conversation.filter(|name| !known.contains_key(*name));
            let key = new_conversation.map(|name| *known.entry(name.to_owned()).or_insert_with(Id::generate));
            for cap in self.caps.iter().filter(|cap| supervisor.is_within(Some(cap.supervisor_id))) {
                let key = if cap.each == Some(budget::BudgetEach::Agent) {
                    is_new_agent.then(|| agent.id.untyped())
                } else {
                    key
                };
                if let Some((key, share)) =
                    key.and_then(|key| Some((key, shares::unspent(cap, agent, conversation, tx.now)?)))
                {
                    keys.push(key);
                    unspent.push(share);
                }
            }
        }
        if !unspent.is_empty() {
            for (key, share) in keys.into_iter().zip(Box::pin(shares::load(tx, unspent, tx.now)).await?) {
                self.by_target.entry(key).or_default().push(share);
            }
        }
        Ok(())
    }

    /// The keys in `by_target` of all that binds this call.
    pub(super) fn keys<'a>(&self, spender: &'a Spender<'_>) -> impl Iterator<Item = AnyId> + 'a {
        let of_conversation =
            spender.conversation.and_then(|name| self.with_shares.get(&spender.agent.id)?.get(name).copied());
        spender.targets().chain(of_conversation)
    }

    /// The reason to deny the agent's calls, if any budget that applies to it is exhausted.
    pub fn refusal(&self, config: &Config, spender: Spender<'_>) -> Option<String> {
        exhausted_reason(
            config,
            self.keys(&spender).filter_map(|target| self.by_target.get(&target)).flatten(),
        )
    }

    /// See [`PriceBook::price`].
    pub async fn price(&mut self, tx: &Tx, usage: Option<&mut Usage>) -> Result<CostSource> {
        let Some(usage) = usage.filter(|usage| usage.cost.is_none()) else { return Ok(CostSource::Reported) };
        Ok(self.prices(tx).await?.price(usage))
    }

    pub(super) async fn prices(&mut self, tx: &Tx) -> Result<&PriceBook> {
        let prices = match self.prices.take() {
            Some(prices) => prices,
            None => PriceBook::load(tx, &tx.config).await?,
        };
        Ok(self.prices.insert(prices))
    }

    pub async fn charge(&mut self, tx: &Tx, spender: Spender<'_>, record: &Record) -> Result<()> {
        self.apply(tx, spender, record, record.received_at.into(), None).await
    }

    /// Replaces the charge for an earlier report of the same call with the charge for `record`. `usage` and
    /// `received_at` are those of the earlier report.
    pub async fn replace(
        &mut self,
        tx: &Tx,
        spender: Spender<'_>,
        (usage, source): (Option<&Usage>, CostSource),
        received_at: Timestamp,
        record: &Record,
    ) -> Result<()> {
        let mut old = usage.map(|usage| Charge::of_usage(usage, source)).unwrap_or_default();
        // If the model has been given a price since, the earlier estimate was repriced, so subtract the repriced
        // amount.
        if let Some(usage) = usage.filter(|_| source == CostSource::Estimated) {
            let mut usage = Usage { cost: None, ..usage.clone() };
            if self.price(tx, Some(&mut usage)).await? == CostSource::Priced {
                old = Charge::of_usage(&usage, CostSource::Priced);
            }
        }
        self.apply(tx, spender, record, received_at, Some(old)).await
    }

    async fn apply(
        &mut self,
        tx: &Tx,
        spender: Spender<'_>,
        record: &Record,
        received_at: Timestamp,
        old: Option<Charge>,
    ) -> Result<()> {
        let new = Charge::of(record);
        if !new.has_usage && (!new.is_call || (self.by_target.is_empty() && self.caps.is_empty())) {
            return Ok(());
        }
        self.read_shares(tx, &[spender]).await?;
        let changes = || old.iter().map(|old| (old, -1.0)).chain([(&new, 1.0)]);
        if new.has_usage {
            let replaced = old.as_ref().filter(|old| old.has_usage);
            self.spending_delta.add(received_at, spender, record.event.labels.as_ref(), &new, replaced);
        }
        for target in self.keys(&spender) {
            for budget in self.by_target.get_mut(&target).into_iter().flatten() {
                let before = state(budget);
                let measure = budget.measure;
                let units = new.units(measure) - old.as_ref().map_or(0, |old| old.units(measure));
                // A charge made before this period began, or before the budget existed, must not be refunded to it.
                let is_settled = old.is_some() && received_at < budget.period_start.max(budget.created_at);
                let units = if is_settled { units.max(0) } else { units };
                budget.spent_units = budget.spent_units.saturating_add(units).max(0);
                let mut is_changed = units != 0;
                if measure == BudgetMeasure::Money && !is_settled {
                    for (charge, times) in changes() {
                        is_changed |= charge.estimate.is_some() || charge.uncounted.is_some();
                        let alert = record_unpriced_use(tx, budget, charge, times);
                        // Each of a cap's shares would say the same.
                        if let Some(alert) = alert.filter(|_| budget.conversation.is_none()) {
                            self.unpriced.push(alert.as_event());
                            spender.alert(tx, alert).await?;
                        }
                    }
                }
                self.changed.extend(is_changed.then_some(budget.id));
                alerting::sync_alerts(tx, budget, before, Some(spender)).await?;
            }
        }
        Ok(())
    }

    /// Takes the budget alerts that policies have not yet evaluated, to be evaluated as this agent's. Alerts of a
    /// team's or supervisor's budget are taken only if `is_spending`.
    pub fn take_alerts(&mut self, tx: &Tx, spender: Spender<'_>, is_spending: bool) -> Vec<Alert> {
        let mut alerts = std::mem::take(&mut self.unpriced);
        let conversations =
            self.with_shares.get(&spender.agent.id).into_iter().flat_map(|keys| keys.values().copied());
        let targets = spender.targets().filter(|target| is_spending || *target == spender.agent.id.untyped());
        for target in targets.chain(conversations) {
            for budget in self.by_target.get_mut(&target).into_iter().flatten() {
                if std::mem::take(&mut budget.has_news) {
                    self.changed.insert(budget.id);
                    alerts.extend(alerting::state_alert(tx, budget).as_ref().map(NewAlert::as_event));
                }
            }
        }
        alerts
    }

    pub async fn save(self, tx: &Tx) -> Result<()> {
        let changed =
            self.by_target.into_values().flatten().filter(|budget| self.changed.contains(&budget.id));
        let (shares, budgets) = changed.partition(|budget| budget.cap_id.is_some());
        shares::save(tx, shares).await?;
        locking::write(tx, budgets, self.unlocked).await?;
        self.spending_delta.save(tx).await
    }
}

fn exhausted_reason<'a>(config: &Config, budgets: impl Iterator<Item = &'a budget::Model>) -> Option<String> {
    let last_to_end =
        budgets.filter(|each| state(each) == BudgetState::Exhausted).max_by_key(|each| period::end(each));
    last_to_end.map(|budget| format!("The {} is used up{}.", describe(budget, config), period::until(budget)))
}

/// Records on the budget that the charge used a model with no price. Returns an alert the first time in a period for
/// each model.
fn record_unpriced_use(tx: &Tx, budget: &mut budget::Model, charge: &Charge, times: f64) -> Option<NewAlert> {
    let model = charge.estimate.as_ref().map(|(model, _)| model).or(charge.uncounted.as_ref())?;
    let is_full = budget.unpriced.len().max(budget.estimates.len()) >= MAX_UNPRICED_MODELS;
    let is_listed = budget.unpriced.contains_key(model) || budget.estimates.contains_key(model);
    let model = if is_full && !is_listed { "(others)" } else { model.as_str() };
    let named = describe(budget, &tx.config);
    let summary = match &charge.estimate {
        Some((_, estimate)) => {
            let is_first = !budget.estimates.contains_key(model);
            let total: &mut Estimate = budget.estimates.entry(model.to_owned()).or_default();
            total.add(estimate, times);
            match total.tokens() as u64 {
                0 => budget.unpriced.remove(model),
                tokens => budget.unpriced.insert(model.to_owned(), tokens),
            };
            is_first.then(|| {
                format!("The model {model} has no price, so the {named} counts it at the fallback rate.")
            })
        }
        None if times < 0.0 || budget.unpriced.contains_key(model) => None,
        None => {
            budget.unpriced.insert(model.to_owned(), 0);
            Some(format!(
                "A call of the model {model} gave no tokens and no cost, so the {named} cannot count it."
            ))
        }
    };
    summary.map(|summary| alerting::unpriced_alert(tx, budget, model, summary))
}
