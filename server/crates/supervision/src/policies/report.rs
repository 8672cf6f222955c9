//! GraphQL types for backtest reports and for the proposals that include them.

use async_graphql::{ComplexObject, Context, Result, SimpleObject};
use serde_json::{Value, json};
use watchbill_base::api::{Long, caller, object};
use watchbill_entity::{
    ApprovalId, PolicyId, ProposalId, Timestamp,
    conversation::ConversationOutcome,
    proposal::{self, ProposalStatus},
};
use watchbill_macros::boxed_resolvers;
use watchbill_policy::backtest;

use super::graphql::Truth;

fn convert_all<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

object! {
    /// What a policy would have done. It replays what agents did, not how they would have reacted.
    BacktestReport from report: backtest::Report {
        /// How many events were replayed.
        events: Long = Long(report.events),
        /// How many of those the policy judges.
        judged: Long = Long(report.judged),
        /// How many it matched, before cooldowns.
        matched: Long = Long(report.matched),
        /// How many it could not decide.
        unknown: Long = Long(report.unknown),
        /// Of the unknown, those for which it reads a value that was stored masked.
        masked: Long = Long(report.masked),
        /// Of those that a guard judged, the calls that were only reported. Live, it could not stop those.
        unchecked: Long = Long(report.unchecked),
        /// The actions that it would have taken, after cooldowns.
        actions: Vec<ActionCount> =
            report.actions.into_iter().map(|(action, count)| ActionCount { action, count: Long(count) }).collect(),
        /// The actions that a cooldown, a late event or a missing target would have stopped.
        suppressed: Long = Long(report.suppressed),
        /// How many questions people would have faced.
        approvals: Long = Long(report.approvals),
        /// How many agents it would have matched or held.
        agents_touched: Long = Long(report.agents_touched),
        /// The hundred of them with the most matches.
        agents: Vec<TouchedAgent> = convert_all(report.agents),
        /// The width of each bucket of the histogram.
        bucket_seconds: Long = Long(report.bucket_seconds),
        /// Counts over time, by `at`, with no bucket left out.
        histogram: Vec<BacktestBucket> = convert_all(report.histogram),
        /// Its first ten matches and first three unknowns.
        samples: Vec<BacktestSample> = convert_all(report.samples),
        /// Each field that its condition reads.
        fields: Vec<FieldUse> = convert_all(report.fields),
        /// Those that no event had. They may be misspelt.
        never_present: Vec<String>,
        /// Against the saved policy of the same name, if there is one and it is not the one tested.
        differences: Option<BacktestDifferences> = report.differences.map(Into::into),
        /// How many failed and successful conversations it would have touched. Null in reports from before they were kept.
        conversations: Option<OutcomeCounts> = report.conversations.map(|counts| (counts, report.touched_conversations.unwrap_or_default()).into()),
        /// What a backtest cannot tell.
        note: String,
    }
}

object! {
    /// The conversations that a policy has seen, and those in which it matched, by their outcome.
    OutcomeCounts from tally: (backtest::ConversationCounts, Vec<backtest::TouchedConversation>) {
        /// How many failed.
        failed: Long = Long(tally.0.failed),
        /// How many succeeded.
        succeeded: Long = Long(tally.0.succeeded),
        /// How many of the failed have a match.
        failed_matched: Long = Long(tally.0.failed_matched),
        /// How many of the successful have a match.
        succeeded_matched: Long = Long(tally.0.succeeded_matched),
        /// The first hundred with a match, of each outcome and of none.
        touched: Vec<TouchedConversation> = convert_all(tally.1),
    }
}

object! {
    /// A conversation in which a policy matched.
    TouchedConversation from touched: backtest::TouchedConversation {
        /// Its agent's name.
        agent: String,
        /// The agent's name for it.
        name: String = touched.id,
        /// How it ended.
        outcome: Option<ConversationOutcome> = touched.outcome.map(Into::into),
        /// How many of its events matched.
        matched: Long = Long(touched.matched),
    }
}

/// How often an action would have been taken.
#[derive(SimpleObject)]
pub struct ActionCount {
    /// Its `type`.
    action: String,
    /// How often.
    count: Long,
}

object! {
    /// An agent that a policy would have touched.
    TouchedAgent from touched: backtest::AgentMatches {
        /// Its name.
        agent: String,
        /// How many of its events matched.
        matched: Long = Long(touched.matched),
    }
}

object! {
    /// A backtest's counts for one stretch of time.
    BacktestBucket from bucket: backtest::Bucket {
        /// When it begins.
        start: Timestamp = bucket.start.into(),
        /// How many events were judged.
        judged: Long = Long(bucket.judged),
        /// How many matched.
        matched: Long = Long(bucket.matched),
        /// How many could not be decided.
        unknown: Long = Long(bucket.unknown),
    }
}

object! {
    /// One event, and what the policy made of it.
    BacktestSample from sample: backtest::Sample {
        /// Its place among its agent's events.
        number: Long = Long(sample.number),
        /// Whether it is from an imported conversation, so that `number` is its place there.
        in_chat_log: bool,
        /// The event, with long parts cut short.
        event: Value = json!(sample.event),
        /// The result.
        result: Truth = sample.result.into(),
        /// For a difference, the saved policy's result.
        before: Option<Truth> = sample.before.map(Into::into),
        /// The actions that it calls for.
        actions: Vec<Value>,
        /// Each condition, the values it saw, and its result.
        trace: Value = json!(sample.trace),
    }
}

object! {
    /// A field that a condition reads.
    FieldUse from used: backtest::FieldUse {
        /// Its path.
        field: String,
        /// How many of the events lacked it.
        absent: Long = Long(used.absent),
    }
}

object! {
    /// The events on which two versions come to another result, or call for other actions.
    BacktestDifferences from differences: backtest::Differences {
        /// How many there are.
        total: Long = Long(differences.total),
        /// Those that only the draft matches.
        newly_matched: Long = Long(differences.newly_matched),
        /// Those that only the saved policy matches.
        no_longer_matched: Long = Long(differences.no_longer_matched),
        /// The first ten.
        samples: Vec<BacktestSample> = convert_all(differences.samples),
    }
}

object! {
    /// A change to a policy, put forward with a backtest by a person or by the policy itself.
    #[graphql(complex)]
    Proposal from proposal: proposal::Model {
        /// Its id.
        id: ProposalId,
        /// Null until a new policy has been saved.
        policy_id: Option<PolicyId>,
        /// The policy's name.
        policy_name: String,
        /// The version that it changes; null for a new policy.
        base_version: Option<i32>,
        /// The version that it became. Rolling that back reverses it.
        version: Option<i32>,
        /// The whole document, as it would be.
        source: String,
        /// What changes, and why.
        summary: String,
        #[graphql(skip)]
        report: backtest::Report = proposal.backtest.0,
        /// Where it stands.
        status: ProposalStatus,
        /// Null if it was applied automatically.
        approval_id: Option<ApprovalId>,
        /// Who put it forward.
        created_by: String,
        /// When they did.
        created_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Proposal {
    /// Its backtest over the week before it was made. Viewers get no samples.
    async fn backtest(&self, ctx: &Context<'_>) -> BacktestReport {
        let mut report = self.report.clone();
        if !caller(ctx).reads_content() {
            report.samples.clear();
            report.differences.iter_mut().for_each(|differences| differences.samples.clear());
        }
        report.into()
    }

    /// The document of the version that it changes.
    async fn base_source(&self, ctx: &Context<'_>) -> Result<Option<String>> {
        let Some((policy_id, version)) = self.policy_id.zip(self.base_version) else { return Ok(None) };
        Ok(Some(super::source_at(&caller(ctx).app.db, policy_id, version).await?))
    }
}
