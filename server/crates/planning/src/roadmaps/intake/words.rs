//! Measures how alike two texts are, by the words that they share.

use std::collections::BTreeSet;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

const STOP_WORDS: &str = "a an the and or but of to in on at by for from with into as is are be been was were it its this that \
    these those we our us i my me you your they their there should would could can must will shall need needs want like \
    please let lets let's so do does have has some all also just";

/// The stems of a text's words, without stop words.
#[derive(Default)]
pub struct WordSet(BTreeSet<String>);

impl WordSet {
    pub fn of(text: &str) -> Self {
        let stemmer = Stemmer::create(Algorithm::English);
        let text = text.to_lowercase().replace('’', "'").replace('_', " ");
        let telling =
            text.unicode_words().filter(|word| !STOP_WORDS.split(' ').any(|filler| filler == *word));
        Self(telling.map(|word| stemmer.stem(word).into_owned()).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn shared_with(&self, other: &Self) -> usize {
        self.0.intersection(&other.0).count()
    }

    /// Whether this text has a number or a single letter that the other lacks, as in "shard 2" or "region b".
    fn has_own_label(&self, other: &Self) -> bool {
        self.0.difference(&other.0).any(|word| word.contains(char::is_numeric) || word.chars().count() == 1)
    }

    /// The Dice coefficient: 0 with no word in common, 1 with all. It is also 0 if each text has a label that the
    /// other lacks, as "shard 1" and "shard 2" do.
    pub fn likeness(&self, other: &Self) -> f64 {
        if self.has_own_label(other) && other.has_own_label(self) {
            return 0.0;
        }
        (2 * self.shared_with(other)) as f64 / (self.len() + other.len()).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn likeness(one: &str, other: &str) -> f64 {
        WordSet::of(one).likeness(&WordSet::of(other))
    }

    #[test]
    fn word_order_endings_and_fillers_do_not_count_and_numbers_do() {
        assert_eq!(likeness("Scrub the decks", "please, the DECK needs scrubbing"), 1.0);
        assert_eq!(likeness("Migrate shard 1", "Migrate shard 2"), 0.0);
        assert_eq!(likeness("the", "a"), 0.0);
    }
}
