//! Storage for the built-in note tools. Notes outlast a run, and each belongs to one user under one supervisor.

use std::{cmp::Reverse, collections::BTreeSet};

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, sea_query::Condition,
};
use serde_json::{Value, json};
use watchbill_base::{
    app::App,
    db::{self, Lock},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    RunStepId,
    note::{self, Column},
};
use watchbill_fleet::supervisors::masking::SecretMasker;
use watchbill_policy::fold_for_matching;

use super::CallContext;

const MAX_TERMS: usize = 20;
/// How many of the latest notes that contain any search term are ranked.
const CANDIDATES: u64 = 1_000;
const RESULTS: usize = 10;

fn owned_by_user(context: CallContext<'_>) -> Condition {
    Condition::all().add(Column::Owner.eq(context.owner)).add(Column::SupervisorId.eq(context.supervisor_id))
}

fn words(text: &str) -> Vec<String> {
    fold_for_matching(text)
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

pub async fn save(
    app: &App,
    context: CallContext<'_>,
    collection: Option<&str>,
    text: &str,
) -> Result<Value> {
    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    let mut text = tx.config.limits.required_text("text", text.to_owned())?;
    SecretMasker::under(app, &tx, context.supervisor_id).await?.mask_text(&mut text);
    let note = note::Model {
        // The note shares the tool call's id, so that erasing the conversation can find it.
        id: context.call_id,
        supervisor_id: context.supervisor_id,
        owner: context.owner.to_owned(),
        collection: tx.config.limits.name("collection", collection.unwrap_or("notes").to_lowercase())?,
        folded: words(&text).join(" "),
        text,
        created_at: tx.now,
    };
    db::insert(&tx, &note).await?;
    tx.commit().await.map(|()| json!({"saved": note.id}))
}

pub async fn search(
    app: &App,
    context: CallContext<'_>,
    collection: Option<&str>,
    query: &str,
) -> Result<Value> {
    let terms: BTreeSet<String> = words(query).into_iter().take(MAX_TERMS).collect();
    let any_term = terms.iter().map(|term| Column::Folded.contains(term)).reduce(sea_orm::ExprTrait::or);
    let collection =
        collection.map(|name| app.config.limits.name("collection", name.to_lowercase())).transpose()?;
    let candidates = note::Entity::find()
        .filter(owned_by_user(context).add_option(any_term))
        .apply_if(collection, |query, name| query.filter(Column::Collection.eq(name)));
    let mut notes = candidates.order_by_desc(Column::Id).limit(CANDIDATES).all(&app.db).await?;
    // Rare terms weigh more than common ones.
    let weight = |term: &String| {
        CANDIDATES as usize / notes.iter().filter(|note| note.folded.contains(term)).count().max(1)
    };
    let weights: Vec<_> = terms.iter().map(|term| (term, weight(term))).collect();
    notes.sort_by_cached_key(|note| {
        Reverse(
            weights
                .iter()
                .filter(|(term, _)| note.folded.contains(*term))
                .map(|(_, weight)| weight)
                .sum::<usize>(),
        )
    });
    let shown = |note: &note::Model| json!({"id": note.id, "saved_at": note.created_at, "collection": note.collection, "text": note.text});
    Ok(json!({"notes": notes.iter().take(RESULTS).map(shown).collect::<Value>()}))
}

pub async fn delete(app: &App, context: CallContext<'_>, id: &str) -> Result<Value> {
    let unknown = || Error::not_found("this user has no note with that id");
    let id: RunStepId = id.parse().map_err(|_| unknown())?;
    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    let deleted =
        note::Entity::delete_many().filter(owned_by_user(context).add(Column::Id.eq(id))).exec(&tx).await?;
    if deleted.rows_affected == 0 {
        Err(unknown())
    } else {
        tx.commit().await.map(|()| json!({"deleted": id}))
    }
}
