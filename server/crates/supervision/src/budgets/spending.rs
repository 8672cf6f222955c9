//! Adds each charge to its day's row of `costs`, whether or not a budget limits it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sea_orm::{EntityTrait, FromQueryResult, IntoActiveModel, QueryFilter, QuerySelect};
use serde_json::json;
use watchbill_base::{bulk, db, db::Tx, error::Result};
use watchbill_entity::{AgentId, JsonText, Timestamp, conversation, cost, estimate::Estimate};
use watchbill_policy::Digest;

use super::{Spender, charge::Charge};

const SUMS: [&str; 8] = [
    "cost",
    "tokens",
    "unpriced_tokens",
    "estimated_cost",
    "fresh_input",
    "cache_read",
    "cache_write",
    "output",
];

type Labels = BTreeMap<String, String>;

/// A row that has its agent's labels so far, with the conversation and the event's own labels, which come on top.
struct Pending {
    row: cost::Model,
    conversation: Option<String>,
    own_labels: Labels,
}

/// What one transaction adds to the costs.
#[derive(Default)]
pub(super) struct SpendingDelta(Vec<Pending>);

impl SpendingDelta {
    /// Adds the charge multiplied by `times`. Pass -1 to subtract it.
    pub fn add(
        &mut self,
        at: Timestamp,
        spender: Spender<'_>,
        labels: Option<&Labels>,
        charge: &Charge,
        times: f64,
    ) {
        let mut estimate = Estimate::default();
        charge.estimate.iter().for_each(|(_, own)| estimate.add(own, times));
        let row = cost::Model {
            day: at.midnight().as_micros(),
            agent_id: spender.agent.id,
            variant: String::new(),
            model_name: charge.model.clone(),
            team_id: spender.team.map(|team| team.id),
            team_name: spender.team.map(|team| team.name.clone()),
            labels: spender.agent.labels.clone(),
            cost: charge.cost * times,
            tokens: charge.tokens as f64 * times,
            unpriced_tokens: estimate.tokens(),
            estimated_cost: estimate.cost,
            fresh_input: estimate.fresh_input,
            cache_read: estimate.cache_read,
            cache_write: estimate.cache_write,
            output: estimate.output,
        };
        let conversation = spender.conversation.map(str::to_owned);
        self.0.push(Pending { row, conversation, own_labels: labels.cloned().unwrap_or_default() });
    }

    /// Call it once the transaction has written its conversations, whose labels it reads.
    pub async fn save(self, tx: &Tx) -> Result<()> {
        use conversation::Column::{AgentId as Agent, Labels as Labelled, Name};
        let names = BTreeSet::from_iter(self.0.iter().filter_map(|pending| pending.conversation.as_ref()));
        let agents = BTreeSet::from_iter(self.0.iter().map(|pending| pending.row.agent_id));
        #[derive(FromQueryResult)]
        struct Found {
            name: String,
            agent_id: AgentId,
            labels: JsonText<Labels>,
        }
        let labelled = conversation::Entity::find()
            .select_only()
            .columns([Name, Agent, Labelled])
            .filter(sea_orm::ColumnTrait::ne(&Labelled, "{}"));
        let found: Vec<Found> = db::find_in_as(tx, labelled, Name, &Vec::from_iter(names)).await?;
        let found = found.into_iter().filter(|it| agents.contains(&it.agent_id));
        let found: HashMap<_, _> = found.map(|it| ((it.name, it.agent_id), it.labels.0)).collect();

        let mut rows = BTreeMap::<_, cost::Model>::new();
        for Pending { mut row, conversation, own_labels } in self.0 {
            row.labels.extend(
                conversation.and_then(|name| found.get(&(name, row.agent_id))).cloned().unwrap_or_default(),
            );
            row.labels.extend(own_labels);
            row.variant = Digest::of(&json!([row.model_name, row.team_id, row.labels])).to_string();
            rows.entry((row.day, row.agent_id, row.variant.clone()))
                .and_modify(|sum| add_to(sum, &row))
                .or_insert(row);
        }
        if rows.is_empty() {
            return Ok(());
        }
        let sums = SUMS.map(|column| format!("{column} = costs.{column} + excluded.{column}")).join(", ");
        let rows = rows.into_values().map(IntoActiveModel::into_active_model).collect();
        Ok(bulk::insert_all_with(
            tx,
            rows,
            &format!("ON CONFLICT (day, agent_id, variant) DO UPDATE SET {sums}"),
        )
        .await?)
    }
}

fn add_to(sum: &mut cost::Model, more: &cost::Model) {
    sum.cost += more.cost;
    sum.tokens += more.tokens;
    sum.unpriced_tokens += more.unpriced_tokens;
    sum.estimated_cost += more.estimated_cost;
    sum.fresh_input += more.fresh_input;
    sum.cache_read += more.cache_read;
    sum.cache_write += more.cache_write;
    sum.output += more.output;
}

/// Rounds to nine decimal places and clamps at zero, to remove the error left by adding and subtracting floats.
pub(super) fn round_money(money: f64) -> f64 {
    if money > 0.0 { (money * 1e9).round() / 1e9 } else { 0.0 }
}
