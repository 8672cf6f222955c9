//! Finds events by a policy's result, by matching text in the stored JSON. Quotes inside strings are escaped there,
//! so nothing that an agent sends can look like a finding.

use std::ops::RangeInclusive;

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, FromQueryResult, QueryFilter, QuerySelect, QueryTrait,
    sea_query::{Expr, ExprTrait, Func},
};
use watchbill_base::{
    app::App,
    error::{Error, Result},
};
use watchbill_entity::{AgentId, PolicyId, event::Column, snapshot};
use watchbill_policy::Truth;

use super::Events;

const EVENTS_PER_SLICE: usize = 50_000;

#[derive(Default, FromQueryResult)]
pub struct FindingCounts {
    pub judged: i64,
    pub matched: i64,
    pub matched_in_shadow: i64,
    pub undecided: i64,
}

impl Events {
    /// Keeps the events that the policy judged, whatever the result. Apply it before the filters below, to which an
    /// event that the policy never judged looks false.
    pub fn judged_by(self, policy_id: PolicyId) -> Self {
        // The leading `[` selects policy lists, which are JSON arrays; snapshots of surroundings are objects.
        let lists = snapshot::Entity::find().filter(snapshot::Column::Body.like(format!("[%{policy_id}%")));
        self.filter(
            Column::Judges.in_subquery(lists.select_only().column(snapshot::Column::Digest).into_query()),
        )
    }

    pub fn with_result(self, policy_id: PolicyId, result: Truth) -> Self {
        self.filter(has_result(policy_id, result))
    }

    pub fn without_result(self, policy_id: PolicyId, result: Truth) -> Self {
        self.filter(has_result(policy_id, result).not())
    }

    pub async fn count_findings(
        self,
        app: &App,
        policy_id: PolicyId,
        seqs: RangeInclusive<i64>,
    ) -> Result<FindingCounts> {
        let mut total = FindingCounts::default();
        let add = |counts: FindingCounts| {
            total.judged += counts.judged;
            total.matched += counts.matched;
            total.matched_in_shadow += counts.matched_in_shadow;
            total.undecided += counts.undecided;
        };
        self.in_slices(app, seqs, |slice| slice.count_slice(&app.db, policy_id), add).await?;
        Ok(total)
    }

    /// Calls `take` with each conversation's agent, name and count of matches, once for each slice that has a part of it.
    pub async fn count_by_conversation(
        self,
        app: &App,
        policy_id: PolicyId,
        seqs: RangeInclusive<i64>,
        mut take: impl FnMut(AgentId, &str, i64),
    ) -> Result<()> {
        let name = Expr::cust(match app.db.get_database_backend() {
            sea_orm::DbBackend::Postgres => "(body::json ->> 'conversation')",
            _ => "(body ->> 'conversation')",
        });
        let count = |slice: Self| {
            let counts = (slice.select.select_only().filter(name.clone().is_not_null()))
                .column(Column::AgentId)
                .expr_as(name.clone(), "name")
                .expr_as(Func::count(Expr::case(has_result(policy_id, Truth::True), 1)), "matched")
                .group_by(Column::AgentId)
                .group_by(name.clone());
            async { Ok(counts.into_tuple::<(AgentId, String, i64)>().all(&app.db).await?) }
        };
        let take_all = |rows: Vec<(AgentId, String, i64)>| {
            rows.iter().for_each(|(id, name, matched)| take(*id, name, *matched))
        };
        self.in_slices(app, seqs, count, take_all).await
    }

    /// Reads slices of `seqs`, each in its turn, so that other reads get in between and a hang-up ends the work.
    async fn in_slices<T, F: Future<Output = Result<T>>>(
        self,
        app: &App,
        seqs: RangeInclusive<i64>,
        read: impl Fn(Self) -> F,
        mut take: impl FnMut(T),
    ) -> Result<()> {
        let deadline = app.clock.monotonic() + app.config.limits.read_timeout;
        for from in seqs.clone().step_by(EVENTS_PER_SLICE) {
            let _turn = app.db.scan_turn().await?;
            if app.clock.monotonic() > deadline {
                return Err(Error::read_timed_out());
            }
            take(
                read(self.clone().seqs(from..Ord::min(from + EVENTS_PER_SLICE as i64, seqs.end() + 1)))
                    .await?,
            );
        }
        Ok(())
    }

    async fn count_slice(self, db: &impl ConnectionTrait, policy_id: PolicyId) -> Result<FindingCounts> {
        let count = |condition: Expr| Expr::from(Func::count(Expr::case(condition, 1)));
        let counts = (self.select.select_only())
            .expr_as(Expr::col(Column::Seq).count(), "judged")
            .expr_as(count(has_result(policy_id, Truth::True)), "matched")
            .expr_as(count(has_finding(policy_id, r#","result":"true","shadow":true"#)), "matched_in_shadow")
            .expr_as(count(has_result(policy_id, Truth::Unknown)), "undecided");
        Ok(counts.into_model().one(db).await?.unwrap_or_default())
    }
}

pub(super) fn has_result(policy_id: PolicyId, result: Truth) -> Expr {
    match result {
        Truth::False => has_finding(policy_id, "").not(),
        _ => has_finding(policy_id, &format!(r#","result":"{result}""#)),
    }
}

fn has_finding(policy_id: PolicyId, following_json: &str) -> Expr {
    Column::Decision.like(format!(r#"%{{"policy_id":"{policy_id}"{following_json}%"#))
}
