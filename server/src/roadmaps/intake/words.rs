//! How alike two texts are, by their words.

use std::collections::BTreeSet;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

const FILLER: &str = "a an the and or but of to in on at by for from with into as is are be been was were it its this that \
    these those we our us i my me you your they their there should would could can must will shall need needs want like \
    please let lets let's so do does have has some all also just";

/// A text's telling words, stemmed.
#[derive(Default)]
pub struct Words(BTreeSet<String>);

impl Words {
    pub fn of(text: &str) -> Self {
        let stemmer = Stemmer::create(Algorithm::English);
        let text = text.to_lowercase().replace('’', "'").replace('_', " ");
        let telling = text.unicode_words().filter(|word| !FILLER.split(' ').any(|filler| filler == *word));
        Self(telling.map(|word| stemmer.stem(word).into_owned()).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn shared_with(&self, other: &Self) -> usize {
        self.0.intersection(&other.0).count()
    }

    /// Whether it has a number or a lone letter that the other lacks, as in "shard 2" or "region b".
    fn has_own_label(&self, other: &Self) -> bool {
        self.0.difference(&other.0).any(|word| word.contains(char::is_numeric) || word.chars().count() == 1)
    }

    /// The Dice coefficient: 0 with no word in common, 1 with all. Texts about two numbered things are not alike.
    pub fn likeness(&self, other: &Self) -> f64 {
        if self.has_own_label(other) && other.has_own_label(self) {
            return 0.0;
        }
        (2 * self.shared_with(other)) as f64 / (self.len() + other.len()).max(1) as f64
    }
}
