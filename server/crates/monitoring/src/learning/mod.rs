//! Improving policies: from how their interventions turned out, and from what people decide.

mod adjust;
mod drafts;
pub mod graphql;
mod verify;

use std::time::Duration;

pub use adjust::adjust;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
pub use verify::verify;
use watchbill_base::{
    app::App,
    auth::{Caller, Permission, Subtree},
    db::Lock,
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    PolicyId, SupervisorId,
    assignment::{self, Selector},
    intervention, policy, proposal,
};
use watchbill_policy::backtest::{Backtest, Report};
use watchbill_supervision::policies::{self, Draft, assignments, proposals::ProposedChange};

use crate::replay::{Backtests, EventRange};

const BACKTEST_SPAN: Duration = Duration::from_secs(7 * 24 * 3600);

/// Backtests a proposed change over the agents that its policy is assigned to. Without assignments it uses the
/// subtree of the policy's owner, or of `home` for a new policy.
async fn backtest(
    app: &App,
    backtests: &Backtests,
    draft: &Draft,
    base: Option<&policy::Model>,
    home: Option<SupervisorId>,
) -> Result<Report> {
    let mut parts = Vec::new();
    let mut in_force = None;
    if let Some(base) = base {
        let assigned =
            assignments::in_force().filter(assignment::Column::PolicyId.eq(base.id)).all(&app.db).await?;
        parts.extend(assigned.into_iter().map(|each| (Subtree(Some(each.supervisor_id)), each.selector.0)));
        in_force = Some(policies::compile_stored(&base.source)?);
    }
    if parts.is_empty() {
        parts.push((Subtree(base.map_or(home, |base| base.supervisor_id)), Selector::default()));
    }
    let range = EventRange { parts, from: Some(app.clock.now() - BACKTEST_SPAN), to: None };
    backtests.run(Backtest::new(draft.policy.clone(), in_force), range).await?.finish().await
}

/// Backtests a document, and asks an admin to adopt it.
pub async fn propose(
    caller: &Caller,
    backtests: &Backtests,
    source: String,
    home: Option<SupervisorId>,
    reason: String,
) -> Result<proposal::Model> {
    caller.require(Permission::Operate)?;
    backtests.admit(caller)?;
    let summary = caller.app.config.limits.optional_text("reason", Some(reason))?;
    let summary = summary.ok_or_else(|| Error::invalid("reason", "must say why"))?;
    let draft = Draft::read(&caller.app.config.limits, source)?;
    let home = caller.scope_to_grant(&caller.app.db, home).await?;
    let base = match policies::named(&caller.app.db, &draft.policy.name).await? {
        Some(base) => Some(policies::get(caller, base.id).await?),
        None => None,
    };
    base.iter().try_for_each(|base| draft.check_follows(base))?;
    let backtest = backtest(&caller.app, backtests, &draft, base.as_ref(), home).await?;

    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    if let Some(base) = &base {
        caller.require_policy_version(&tx, base).await?;
    }
    let proposal = ProposedChange { draft, base, home, summary, backtest }.ask(&tx).await?;
    tx.commit().await.map(|()| proposal)
}

/// The policy's interventions that have been verified, latest first.
pub async fn outcomes(
    caller: &Caller,
    policy_id: PolicyId,
    page: PageRequest,
) -> Result<Page<intervention::Model>> {
    use intervention::Column::{Id, PolicyId, SupervisorId, VerifiedAt};
    let verified = intervention::Entity::find()
        .filter(PolicyId.eq(policies::get(caller, policy_id).await?.id))
        .filter(VerifiedAt.is_not_null())
        .filter(Subtree(caller.scope).holds(SupervisorId));
    page.fetch(&caller.app, verified, (VerifiedAt, Id), Order::Descending, |each| {
        (each.verified_at.unwrap_or(each.created_at), each.id)
    })
    .await
}
