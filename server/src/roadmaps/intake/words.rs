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

    /// The Dice coefficient: 0 with no word in common, 1 with all.
    pub fn likeness(&self, other: &Self) -> f64 {
        (2 * self.shared_with(other)) as f64 / (self.len() + other.len()).max(1) as f64
    }
}
