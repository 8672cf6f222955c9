//! Adds each charge to its day's row of `costs`, whether or not a budget limits it.

use std::collections::{BTreeMap, HashMap};

use sea_orm::{EntityTrait, FromQueryResult, IntoActiveModel, QuerySelect};
use serde_json::json;
use watchbill_base::{bulk, db::Tx, error::Result};
use watchbill_entity::{AgentId, JsonText, Timestamp, conversation, cost, estimate::Estimate};
use watchbill_policy::Digest;

use super::{Spender, charge::Charge};

/// Declares the columns that are summed: within a transaction by `add_to`, and into the stored row by `ADD_TO_STORED`.
macro_rules! sums {
    ($first:ident $(, $column:ident)*) => {
        const ADD_TO_STORED: &str = concat!(
            "ON CONFLICT (day, agent_id, variant) DO UPDATE SET ",
            sums!(@sql $first) $(, ", ", sums!(@sql $column))*
        );

        fn add_to(sum: &mut cost::Model, more: &cost::Model) {
            sum.$first += more.$first;
            $(sum.$column += more.$column;)*
        }
    };
    (@sql $column:ident) => {
        concat!(stringify!($column), " = costs.", stringify!($column), " + excluded.", stringify!($column))
    };
}

sums!(cost, tokens, unpriced_tokens, estimated_cost, fresh_input, cache_read, cache_write, output);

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
        if self.0.is_empty() {
            return Ok(());
        }
        let labelled = self.labels_of_conversations(tx).await?;
        let mut rows = BTreeMap::<_, cost::Model>::new();
        for Pending { mut row, conversation, own_labels } in self.0 {
            let inherited = conversation.and_then(|name| labelled.get(&(name, row.agent_id)));
            row.labels.extend(inherited.cloned().into_iter().flatten().chain(own_labels));
            let variant = (row.model_name.clone(), row.team_id, row.labels.0.clone());
            rows.entry((row.day, row.agent_id, variant)).and_modify(|sum| add_to(sum, &row)).or_insert(row);
        }
        let rows = rows.into_iter().map(|((.., variant), row)| {
            cost::Model { variant: Digest::of(&json!(variant)).to_string(), ..row }.into_active_model()
        });
        Ok(bulk::insert_all_with(tx, rows.collect(), ADD_TO_STORED).await?)
    }

    /// They come from the database, since an earlier batch or another node may have set them.
    async fn labels_of_conversations(&self, tx: &Tx) -> Result<HashMap<(String, AgentId), Labels>> {
        use conversation::Column;
        #[derive(FromQueryResult)]
        struct Found {
            name: String,
            agent_id: AgentId,
            labels: JsonText<Labels>,
        }
        let charged = self.0.iter().filter_map(|it| Some((it.conversation.as_ref()?, it.row.agent_id)));
        let keys = charged.map(|(name, agent_id)| (name.clone(), agent_id.to_string())).collect();
        let labels = conversation::Entity::find().select_only().columns([
            Column::Name,
            Column::AgentId,
            Column::Labels,
        ]);
        let found: Vec<Found> = bulk::find_pairs(tx, labels, [Column::Name, Column::AgentId], keys).await?;
        Ok(found.into_iter().map(|it| ((it.name, it.agent_id), it.labels.0)).collect())
    }
}

/// Rounds to nine decimal places and clamps at zero, to remove the error left by adding and subtracting floats.
pub(super) fn round_money(money: f64) -> f64 {
    if money > 0.0 { (money * 1e9).round() / 1e9 } else { 0.0 }
}
