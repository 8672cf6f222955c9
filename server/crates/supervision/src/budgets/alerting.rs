//! Raises and ends a budget's alerts as its state changes. The alerts expire at the end of the budget's period.

use std::{collections::BTreeMap, time::Duration};

use watchbill_base::{
    db::{self, Tx},
    error::Result,
    feed::Actor,
    jobs::BudgetDeleted,
};
use watchbill_entity::{
    Id,
    alert_group::Severity,
    budget::{self, BudgetTarget},
    team,
};
use watchbill_fleet::{agents, supervisors::Settings};

use super::{BudgetState, Spender, describe, period, state};
use crate::alerts::{self, NewAlert, Source};

const WARNING: &str = "budget_warning";
const EXHAUSTED: &str = "budget_exhausted";
const UNPRICED: &str = "unpriced_model";
/// Nothing tells when a conversation has ended.
const CONVERSATION_ALERTS_LAST: Duration = Duration::from_secs(3600);

/// The labels that distinguish one budget's alerts from another's.
fn labels(budget: &budget::Model, model: Option<&str>) -> BTreeMap<String, String> {
    let model = model.map(|model| ("model".to_owned(), model.to_owned()));
    let cap = budget.cap_id.map(|id| ("cap".to_owned(), id.to_string()));
    [("budget".to_owned(), budget.id.to_string())].into_iter().chain(model).chain(cap).collect()
}

fn scope_to_budget(tx: &Tx, budget: &budget::Model, model: Option<&str>, alert: NewAlert) -> NewAlert {
    let end = period::end(budget);
    let end = if budget.conversation.is_some() { end.min(tx.now + CONVERSATION_ALERTS_LAST) } else { end };
    NewAlert {
        labels: labels(budget, model),
        conversation: budget.conversation.clone(),
        ends_at: Some(end),
        ..alert
    }
}

/// The warning or exhaustion alert for the budget's current state, if any.
pub(super) fn state_alert(tx: &Tx, budget: &budget::Model) -> Option<NewAlert> {
    let (name, severity, news) = match state(budget) {
        BudgetState::Within => return None,
        BudgetState::Warning => (WARNING, Severity::Warning, format!("is {}% spent", budget.warn_at_percent)),
        BudgetState::Exhausted => {
            (EXHAUSTED, Severity::Error, "is used up, and checks are denied".to_owned())
        }
    };
    let summary = format!("The {} {news}.", describe(budget, &tx.config));
    Some(scope_to_budget(tx, budget, None, NewAlert::new(name, severity, summary).expects_recovery()))
}

/// A budget can refuse a large model call long before it has reached its warning.
pub(super) fn refusal_alert(tx: &Tx, budget: &budget::Model) -> NewAlert {
    let summary = format!(
        "The {} has too little left for a model call, which was refused.",
        describe(budget, &tx.config)
    );
    scope_to_budget(tx, budget, None, NewAlert::new(WARNING, Severity::Warning, summary).expects_recovery())
}

pub(super) fn unpriced_alert(tx: &Tx, budget: &budget::Model, model: &str, summary: String) -> NewAlert {
    scope_to_budget(tx, budget, Some(model), NewAlert::new(UNPRICED, Severity::Warning, summary))
}

/// Raises and ends alerts if the budget's state has changed from `before`. A new alert's subject is `spender` if
/// given, or else the budget's target. The caller stores the budget.
pub(super) async fn sync_alerts(
    tx: &Tx,
    budget: &mut budget::Model,
    before: BudgetState,
    spender: Option<Spender<'_>>,
) -> Result<()> {
    let now = state(budget);
    if now == before {
        return Ok(());
    }
    for (name, of) in [(WARNING, BudgetState::Warning), (EXHAUSTED, BudgetState::Exhausted)] {
        if now < of && of <= before {
            alerts::recover_labelled(tx, name, &labels(budget, None)).await?;
        }
    }
    budget.has_news = now > before;
    let Some(alert) = state_alert(tx, budget) else { return Ok(()) };
    if budget.has_news {
        tx.record(if now == BudgetState::Exhausted { "exhausted" } else { "warned" }, &*budget);
    }
    match spender {
        Some(spender) => spender.alert(tx, alert).await,
        None => raise_about_target(tx, budget, alert).await,
    }
}

async fn raise_about_target(tx: &Tx, budget: &budget::Model, alert: NewAlert) -> Result<()> {
    let id = budget.agent_id.map_or(budget.target_id, Id::untyped);
    let (agent, team);
    let source = match budget.target_type {
        BudgetTarget::Agent => {
            agent = agents::lock(tx, id.typed()).await?;
            Source::Agent(&agent)
        }
        BudgetTarget::Team => {
            team = db::get::<team::Model>(tx, id.typed()).await?;
            Source::Team(&team)
        }
        BudgetTarget::Supervisor => Source::Other { subject_id: id, supervisor_id: id.typed() },
    };
    let settings = Settings::of(tx, budget.supervisor_id).await?;
    alerts::raise(tx, &Actor::system(), source, &settings, alert).await.map(drop)
}

pub(super) async fn end_unpriced(tx: &Tx, budget: &budget::Model, model: &str) -> Result<()> {
    alerts::recover_labelled(tx, UNPRICED, &labels(budget, Some(model))).await
}

pub async fn end_alerts(tx: &Tx, BudgetDeleted { id }: BudgetDeleted) -> Result<()> {
    alerts::recover_labelled_with_id(tx, id).await
}
