//! Digests by which a conversation is recognised from the messages that each request repeats.
//!
//! They leave out what clients change between requests: white space, the form of a message, the system prompt, and the
//! content of results.

use sha2::{Digest, Sha256};

use crate::DENIAL_START;

/// A reply with this much text, or a call id this long, is taken to be unlike any other.
const DISTINCT_TEXT_BYTES: usize = 200;
const DISTINCT_ID_BYTES: usize = 20;

/// A digest of content. It has no key, so do not store it as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint(pub u128);

/// The place in a conversation just after one of the model's replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Of that turn alone, so it holds where a client drops older turns.
    pub turn: Fingerprint,
    /// Of all the turns up to it.
    pub history: Fingerprint,
}

/// One side of a turn.
#[derive(Clone, Default)]
pub(crate) struct Side {
    text: Vec<u8>,
    ids: Vec<String>,
}

impl Side {
    pub fn add_text(&mut self, text: &str) {
        let own = text.split('\n').filter(|line| !line.starts_with(DENIAL_START));
        self.text.extend(own.flat_map(str::bytes).filter(|byte| !byte.is_ascii_whitespace()));
    }

    pub fn add_id(&mut self, id: &str) {
        self.ids.push(id.to_owned());
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let mut ids = Vec::from_iter(self.ids.iter().map(String::as_bytes));
        ids.sort_unstable();
        of([&self.text[..]].into_iter().chain(ids))
    }

    /// Where the conversation stands if this is the reply to `input`.
    pub fn position(&self, before: Option<Position>, input: Fingerprint) -> Position {
        let is_distinct =
            self.text.len() >= DISTINCT_TEXT_BYTES || self.ids.iter().any(|id| id.len() >= DISTINCT_ID_BYTES);
        let own = self.fingerprint();
        let turn = if is_distinct { own } else { both(input, own) };
        Position { turn, history: both(both(before.map(|it| it.history).unwrap_or_default(), input), own) }
    }
}

pub(crate) fn both(first: Fingerprint, second: Fingerprint) -> Fingerprint {
    of([&first.0.to_le_bytes()[..], &second.0.to_le_bytes()])
}

fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Fingerprint {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    Fingerprint(hasher.finalize().iter().fold(0, |digest, byte| digest << 8 | u128::from(*byte)))
}
