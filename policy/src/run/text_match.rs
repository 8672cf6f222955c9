//! Finds words in text however they are cased, spaced or encoded.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// Normalizes text for matching: lower case, no accents, and Latin letters in place of their look-alikes.
pub fn fold_for_matching(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for c in text.nfkd().default_case_fold().nfkd().filter(|c| !is_accent(*c)) {
        if c.is_ascii() {
            folded.push(c);
        } else {
            let mut bytes = [0; 4];
            let look_alike = unicode_security::skeleton(c.encode_utf8(&mut bytes));
            folded.extend(look_alike.filter(|c| !is_accent(*c)).flat_map(char::to_lowercase));
        }
    }
    folded
}

/// Applies NFKC, removes invisible characters, and collapses whitespace to single spaces.
pub(super) fn normalize_visible(text: &str) -> String {
    let visible: String = text.chars().filter(|c| !is_invisible(*c)).nfkc().collect();
    visible.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}')
}

/// Unicode's default-ignorable code points.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() && !is_invisible(c)
}

/// Whether a word may start or end next to `c`. That includes every letter of scripts written without spaces, such
/// as Thai and Chinese.
fn breaks_words(c: char) -> bool {
    !is_letter(c) || matches!(c, '\u{e00}'..='\u{11ff}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..)
}

/// A keyword, which matches whole words with any spacing. One that ends in `*` matches the start of a word.
#[derive(Clone, Debug)]
pub(super) struct Keyword {
    chars: Vec<char>,
    is_prefix: bool,
}

impl Keyword {
    /// Returns `None` if `text` has nothing to search for, such as only spaces and dashes.
    pub fn new(text: &str) -> Option<Self> {
        let stem = text.trim_end().strip_suffix('*');
        let is_gap = |c: char| c.is_whitespace() || is_invisible(c) || matches!(c, '-' | '_' | '\'');
        let chars: Vec<char> =
            fold_for_matching(stem.unwrap_or(text)).chars().filter(|c| !is_gap(*c)).collect();
        (!chars.is_empty()).then_some(Self { chars, is_prefix: stem.is_some() })
    }

    /// Whether the keyword occurs in `text`, which must already have been through [`fold_for_matching`].
    pub fn is_in(&self, text: &[char]) -> bool {
        let is_edge = |at: usize| match (at.checked_sub(1).and_then(|before| text.get(before)), text.get(at))
        {
            (Some(before), Some(after)) => breaks_words(*before) || breaks_words(*after),
            _ => true,
        };
        // A symbol is significant only if the keyword contains it. Any other symbol is skipped like a space.
        let counts = |at: &usize| is_letter(text[*at]) || self.chars.contains(&text[*at]);
        let kept: Vec<usize> = (0..text.len()).filter(counts).collect();
        kept.windows(self.chars.len()).any(|places| {
            places.iter().map(|at| &text[*at]).eq(&self.chars)
                && places.first().is_some_and(|start| is_edge(*start))
                && places.last().is_some_and(|last| self.is_prefix || is_edge(last + 1))
        })
    }
}
