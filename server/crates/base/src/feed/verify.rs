//! Verifies the feed's hash chain, from its first unpruned entry to its head.

use std::{fmt, str::FromStr};

use sea_orm::{ColumnTrait, ConnectionTrait, DbErr, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::Serialize;
use watchbill_entity::{
    feed_entry::{self, Column, Topic},
    feed_head,
};

use super::{PRUNED, RESTORED, chain, sha256};

const ENTRIES_PER_READ: u64 = 500;

/// A position in the chain, written `CURSOR:HASH`. A copy saved outside the database reveals a chain that was
/// rewritten in full.
#[derive(Clone, Default, PartialEq)]
pub struct Head {
    cursor: i64,
    hash: String,
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.cursor, self.hash)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let head = text.trim().split_once(':').and_then(|(cursor, hash)| {
            Some(Self { cursor: cursor.parse().ok()?, hash: hash.to_lowercase() })
        });
        let is_whole = |head: &Self| {
            *head == Self::default()
                || (head.cursor > 0 && hex::decode(&head.hash).is_ok_and(|hash| hash.len() == 32))
        };
        head.filter(is_whole).ok_or("expected CURSOR:HASH, as `watchbill audit verify` prints it")
    }
}

#[derive(Serialize)]
pub struct VerifyReport {
    /// How many entries verified before any fault.
    pub entries: i64,
    /// The cursor up to which the feed has been pruned.
    pub pruned: i64,
    /// How many of the verified entries have had their payload erased.
    pub erased: u64,
    /// `None` where there is a fault.
    pub head: Option<String>,
    pub fault: Option<String>,
}

/// Verifies the chain. `db` must be a snapshot. `kept` is a head saved from an earlier check, which the chain must
/// pass through.
pub async fn verify(db: &impl ConnectionTrait, kept: Option<&Head>) -> Result<VerifyReport, DbErr> {
    let ends = feed_head::Entity::find().one(db).await?;
    let start = ends
        .as_ref()
        .map(|ends| Head { cursor: ends.pruned_seq, hash: ends.pruned_hash.clone() })
        .unwrap_or_default();
    let mut progress = WalkProgress { reached: start.clone(), entries: 0, erased: 0, pruned_through: 0 };
    let fault = walk(db, kept, &mut progress).await?;
    let WalkProgress { reached, entries, erased, pruned_through } = progress;
    let stored = ends.map(|head| Head { cursor: head.seq, hash: head.hash });
    let end = stored.iter().chain(kept).map(|head| head.cursor).max().unwrap_or(0);
    let fault = fault.or_else(|| {
        if end > reached.cursor {
            Some(format!("entries {} to {end} have been removed", reached.cursor + 1))
        } else if stored.as_ref() != Some(&reached) {
            Some(format!("the stored head is not that of the last entry, {}", reached.cursor))
        } else if start.cursor > pruned_through {
            Some(format!("entries {} to {} have been removed, and no entry tells of their pruning", pruned_through + 1, start.cursor))
        } else {
            let is_lost = |kept: &&Head| (1..=start.cursor).contains(&kept.cursor) && **kept != start;
            kept.filter(is_lost).map(|kept| format!("it has been pruned up to entry {}, so the head kept at {} proves nothing; give a later one", start.cursor, kept.cursor))
        }
    });
    let head = fault.is_none().then(|| reached.to_string());
    Ok(VerifyReport { entries, pruned: start.cursor, erased, head, fault })
}

struct WalkProgress {
    reached: Head,
    entries: i64,
    erased: u64,
    /// The highest cursor that a `pruned` entry says was removed.
    pruned_through: i64,
}

async fn walk(
    db: &impl ConnectionTrait,
    kept: Option<&Head>,
    WalkProgress { reached, entries: count, erased, pruned_through }: &mut WalkProgress,
) -> Result<Option<String>, DbErr> {
    let mut after = i64::MIN;
    let mut at_once = ENTRIES_PER_READ;
    loop {
        let next = feed_entry::Entity::find().filter(Column::Seq.gt(after)).order_by_asc(Column::Seq);
        let entries = match next.limit(at_once).all(db).await {
            Ok(entries) if entries.is_empty() => return Ok(None),
            Ok(entries) => entries,
            Err(DbErr::Type(_)) if at_once == 1 => {
                return Ok(Some(format!("entry {} has been edited", reached.cursor + 1)));
            }
            // An entry in this page cannot be decoded. Read one at a time to find out which.
            Err(DbErr::Type(_)) => {
                at_once = 1;
                continue;
            }
            Err(error) => return Err(error),
        };
        for entry in entries {
            if let Some(fault) = fault_of(&entry, reached, kept) {
                return Ok(Some(fault));
            }
            if let Some(payload) =
                entry.payload.as_ref().filter(|_| entry.topic == Topic::Data && entry.action == PRUNED)
            {
                let through = serde_json::from_str::<serde_json::Value>(payload)
                    .ok()
                    .and_then(|json| json["through"].as_i64());
                *pruned_through = through.unwrap_or(0).max(*pruned_through);
            }
            *count += 1;
            *erased += u64::from(entry.payload.is_none());
            after = entry.seq;
            *reached = Head { cursor: entry.seq, hash: entry.hash };
        }
    }
}

fn fault_of(entry: &feed_entry::Model, before: &Head, kept: Option<&Head>) -> Option<String> {
    let cursor = entry.seq;
    let expected = before.cursor + 1;
    let is_restored = entry.topic == Topic::Data && entry.action == RESTORED;
    if is_restored && let Some(kept) = kept.filter(|kept| (expected..cursor).contains(&kept.cursor)) {
        Some(format!(
            "entries {expected} to {} are not in the copy that the database was restored from",
            kept.cursor
        ))
    } else if cursor > expected && !is_restored {
        Some(format!("entries {expected} to {} have been removed", cursor - 1))
    } else if cursor < expected || entry.hash != chain(&before.hash, entry) {
        Some(format!("entry {cursor} has been edited"))
    } else if entry.payload.as_ref().is_some_and(|payload| sha256(payload) != entry.payload_digest) {
        Some(format!("the payload of entry {cursor} has been edited"))
    } else {
        let differs = kept.is_some_and(|kept| kept.cursor == cursor && kept.hash != entry.hash);
        differs.then(|| format!("the chain up to entry {cursor} is not the one whose head was kept"))
    }
}
