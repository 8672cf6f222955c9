//! Adds each charge to its day's row of `costs`, whether or not a budget limits it.

use std::collections::{BTreeMap, HashMap};

use sea_orm::{
    ColumnTrait, EntityTrait, FromQueryResult, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
};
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

        fn can_refund(row: &cost::Model, refund: &cost::Model) -> bool {
            [row.$first + refund.$first $(, row.$column + refund.$column)*]
                .into_iter()
                .all(|left| round_money(-left) == 0.0)
        }
    };
    (@sql $column:ident) => {
        concat!(stringify!($column), " = costs.", stringify!($column), " + excluded.", stringify!($column))
    };
}

sums!(cost, tokens, unpriced_tokens, estimated_cost, fresh_input, cache_read, cache_write, output);

type Labels = BTreeMap<String, String>;

/// Bounds the search for the row of an earlier charge, where an agent has very many sets of labels in a day.
const MAX_ROWS_SEARCHED: u64 = 1_000;

/// A row that has its agent's labels so far, with the conversation and the event's own labels, which come on top.
struct Pending {
    row: cost::Model,
    /// Takes back the charge for an earlier report of the same call.
    refund: Option<cost::Model>,
    conversation: Option<String>,
    own_labels: Labels,
}

/// What one transaction adds to the costs.
#[derive(Default)]
pub(super) struct SpendingDelta(Vec<Pending>);

impl SpendingDelta {
    /// `replaced` is what an earlier report of the same call was charged.
    pub fn add(
        &mut self,
        at: Timestamp,
        spender: Spender<'_>,
        labels: Option<&Labels>,
        charge: &Charge,
        replaced: Option<&Charge>,
    ) {
        let row = row_of(at, spender, charge, 1.0);
        if replaced.is_some_and(|replaced| row_of(at, spender, replaced, 1.0) == row) {
            return;
        }
        self.0.push(Pending {
            row,
            refund: replaced.map(|replaced| row_of(at, spender, replaced, -1.0)),
            conversation: spender.conversation.map(str::to_owned),
            own_labels: labels.cloned().unwrap_or_default(),
        });
    }

    /// Call it once the transaction has written its conversations, whose labels it reads.
    pub async fn save(self, tx: &Tx) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let labelled = self.labels_of_conversations(tx).await?;
        let (mut charges, mut corrections) = (Vec::new(), Vec::new());
        for Pending { mut row, refund, conversation, own_labels } in self.0 {
            let inherited = conversation.and_then(|name| labelled.get(&(name, row.agent_id)));
            row.labels.extend(inherited.cloned().into_iter().flatten().chain(own_labels));
            match refund {
                Some(refund) => corrections.push([cost::Model { labels: row.labels.clone(), ..refund }, row]),
                None => charges.push(row),
            }
        }
        store(tx, charges).await?;
        for mut rows in corrections {
            if let Some(charged) = Box::pin(row_charged(tx, &rows[0])).await? {
                for row in &mut rows {
                    (row.labels, row.team_id) = (charged.labels.clone(), charged.team_id);
                    row.team_name.clone_from(&charged.team_name);
                }
            }
            store(tx, rows.into()).await?;
        }
        Ok(())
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

fn row_of(at: Timestamp, spender: Spender<'_>, charge: &Charge, times: f64) -> cost::Model {
    let mut estimate = Estimate::default();
    charge.estimate.iter().for_each(|(_, own)| estimate.add(own, times));
    cost::Model {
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
    }
}

fn variant_of(row: &cost::Model) -> String {
    Digest::of(&json!((&row.model_name, row.team_id, &row.labels.0))).to_string()
}

async fn store(tx: &Tx, charges: Vec<cost::Model>) -> Result<()> {
    let mut sums = BTreeMap::<_, cost::Model>::new();
    for row in charges {
        let key = (row.day, row.agent_id, row.model_name.clone(), row.team_id, row.labels.0.clone());
        sums.entry(key).and_modify(|sum| add_to(sum, &row)).or_insert(row);
    }
    let rows =
        sums.into_values().map(|row| cost::Model { variant: variant_of(&row), ..row }.into_active_model());
    Ok(bulk::insert_all_with(tx, rows.collect(), ADD_TO_STORED).await?)
}

/// The stored row to take a refund from. The labels or the team may have changed since the charge, so this is the
/// most similar row that holds enough.
async fn row_charged(tx: &Tx, refund: &cost::Model) -> Result<Option<cost::Model>> {
    use cost::{Column, Entity};
    let same = Entity::find_by_id((refund.day, refund.agent_id, variant_of(refund))).one(tx).await?;
    if let Some(same) = same.filter(|same| can_refund(same, refund)) {
        return Ok(Some(same));
    }
    let others = Entity::find()
        .filter(Column::Day.eq(refund.day))
        .filter(Column::AgentId.eq(refund.agent_id))
        .filter(refund.model_name.as_ref().map_or(Column::ModelName.is_null(), |it| Column::ModelName.eq(it)))
        .order_by_desc(Column::Tokens)
        .limit(MAX_ROWS_SEARCHED);
    let missing = |own: &Labels, other: &Labels| {
        own.iter().filter(|(key, value)| other.get(*key) != Some(value)).count()
    };
    let distance = |row: &cost::Model| {
        (
            missing(&row.labels, &refund.labels),
            missing(&refund.labels, &row.labels),
            row.team_id != refund.team_id,
        )
    };
    Ok(others.all(tx).await?.into_iter().filter(|row| can_refund(row, refund)).min_by_key(distance))
}

/// Rounds to nine decimal places and clamps at zero, to remove the error left by adding and subtracting floats.
pub(super) fn round_money(money: f64) -> f64 {
    if money > 0.0 { (money * 1e9).round() / 1e9 } else { 0.0 }
}
