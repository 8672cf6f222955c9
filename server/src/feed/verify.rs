//! Checking the feed's chain from its first entry to its head.

use std::{fmt, str::FromStr};

use sea_orm::{ColumnTrait, ConnectionTrait, DbErr, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::Serialize;
use watchbill_entity::{
    feed_entry::{self, Column},
    feed_head,
};

use super::{chain, sha256};

const ENTRIES_PER_READ: u64 = 500;

/// A place in the chain, written `CURSOR:HASH`. Kept elsewhere, it shows a chain that was rewritten whole.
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
pub struct Verdict {
    /// How many entries hold, up to any fault.
    pub entries: i64,
    /// How many of those have had their payload erased.
    pub erased: u64,
    /// `None` where there is a fault.
    pub head: Option<String>,
    pub fault: Option<String>,
}

/// `db` must stand still. `kept` is a head from an earlier check, which the chain must pass through.
pub async fn verify(db: &impl ConnectionTrait, kept: Option<&Head>) -> Result<Verdict, DbErr> {
    let (mut reached, mut erased) = (Head::default(), 0);
    let fault = match walk(db, kept, &mut reached, &mut erased).await? {
        Some(fault) => Some(fault),
        None => {
            let stored = feed_head::Entity::find()
                .one(db)
                .await?
                .map(|head| Head { cursor: head.seq, hash: head.hash });
            let end = stored.iter().chain(kept).map(|head| head.cursor).max().unwrap_or(0);
            if end > reached.cursor {
                Some(format!("entries {} to {end} have been removed", reached.cursor + 1))
            } else {
                (stored.as_ref() != Some(&reached))
                    .then(|| format!("the stored head is not that of the last entry, {}", reached.cursor))
            }
        }
    };
    Ok(Verdict { entries: reached.cursor, erased, head: fault.is_none().then(|| reached.to_string()), fault })
}

async fn walk(
    db: &impl ConnectionTrait,
    kept: Option<&Head>,
    reached: &mut Head,
    erased: &mut u64,
) -> Result<Option<String>, DbErr> {
    let (mut after, mut at_once) = (i64::MIN, ENTRIES_PER_READ);
    loop {
        let next = feed_entry::Entity::find().filter(Column::Seq.gt(after)).order_by_asc(Column::Seq);
        let entries = match next.limit(at_once).all(db).await {
            Ok(entries) if entries.is_empty() => return Ok(None),
            Ok(entries) => entries,
            Err(DbErr::Type(_)) if at_once == 1 => {
                return Ok(Some(format!("entry {} has been edited", reached.cursor + 1)));
            }
            // One of them no longer reads as an entry, so they are taken singly.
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
            *erased += u64::from(entry.payload.is_none());
            (after, *reached) = (entry.seq, Head { cursor: entry.seq, hash: entry.hash });
        }
    }
}

fn fault_of(entry: &feed_entry::Model, before: &Head, kept: Option<&Head>) -> Option<String> {
    let (cursor, expected) = (entry.seq, before.cursor + 1);
    if cursor > expected {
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
