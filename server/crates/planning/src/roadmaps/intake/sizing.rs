//! Splits a request into pieces, and derives each one's title, effort and priority from its wording by fixed rules.

use std::sync::LazyLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;
use watchbill_entity::planning::Effort;

use super::words::WordSet;

const TITLE_CHARS: usize = 100;

const ABBREVIATIONS: &str =
    "dr mr mrs ms mx prof st sr jr sgt capt rev hon mt vs e.g i.e cf approx dept u.s u.k";

type Pattern = LazyLock<Option<Regex>>;

static LIST_ITEM: Pattern =
    LazyLock::new(|| Regex::new(r"^\s*(?:(?<number>\d{1,3}[.)])|[-*•])\s+(?:\[ \]\s+)?(?<text>\S.*)").ok());
static THEN: Pattern = LazyLock::new(|| {
    Regex::new(
        r"(?i)(?:(?:[,;.]\s+(?:and\s+)?|\s+and\s+)(?:then|after that|afterwards|finally)|\s+then),?\s+",
    )
    .ok()
});
static CONDITION: Pattern = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:after|once|depends on|blocked by)\s+(?<what>[^,;:\n]+?)(?:\s+(?:is|are|has been)\s+(?:done|complete|completed|finished|merged))?\s*(?:[,;:\n]|\.\s|\.?$)").ok()
});

pub struct Piece {
    pub text: String,
    /// Whether this piece depends on the one before it.
    pub follows: bool,
}

/// A request, split into the pieces that become tasks.
pub struct Split {
    pub pieces: Vec<Piece>,
    /// The text outside the list, which applies to every piece.
    pub shared: String,
    /// The priority that the request gives to all of its pieces, in words outside them.
    pub priority: Option<i32>,
    /// A note for the user on how the request was split.
    pub how: &'static str,
}

/// Returns a list's top-level items, each with the lines indented under it, and separately the lines outside the
/// list.
fn parse_list(request: &str) -> (Vec<Piece>, String) {
    let mut items = Vec::<Piece>::new();
    let mut others = String::new();
    let mut item_indent = None;
    for line in request.lines().filter(|line| !line.trim().is_empty()) {
        let indent = line.len() - line.trim_start().len();
        let item = LIST_ITEM.as_ref().and_then(|item| item.captures(line));
        match (items.last_mut().filter(|_| item_indent.is_some_and(|outer| indent > outer)), item) {
            (Some(last), item) => {
                last.text = format!("{}{}{}", last.text, if item.is_some() { '\n' } else { ' ' }, line.trim())
            }
            (None, Some(item)) => {
                items.push(Piece { text: item["text"].to_owned(), follows: item.name("number").is_some() });
                item_indent = Some(indent);
            }
            (None, None) => (others, item_indent) = (format!("{others}{line}\n"), None),
        }
    }
    (items, others)
}

pub fn split(request: &str) -> Split {
    let (pieces, shared) = parse_list(request);
    if pieces.len() > 1 {
        let how = match pieces.iter().any(|piece| piece.follows) {
            true => "It is a numbered list, so each step waits for the one before.",
            false => "It is a list of separate things.",
        };
        return Split { pieces, priority: priority(&shared), shared, how };
    }
    let steps: Vec<&str> = THEN.as_ref().map_or_else(Vec::new, |then| then.split(request).collect());
    let opening = request.unicode_words().next().unwrap_or_default().to_lowercase();
    let is_conditional = opening == "when"
        || steps
            .first()
            .is_some_and(|first| first.unicode_words().any(|word| word.eq_ignore_ascii_case("if")));
    let (steps, how) =
        match steps.len() > 1 && !is_conditional && steps.iter().all(|step| WordSet::of(step).len() > 0) {
            true => (steps, "It names steps in order, so each waits for the one before."),
            false => (vec![request], "It asks for one thing."),
        };
    let closing: String =
        steps.last().into_iter().flat_map(|last| last.unicode_sentences().skip(1)).collect();
    let pieces = steps.into_iter().map(|step| Piece { text: step.trim().to_owned(), follows: true });
    Split { pieces: pieces.collect(), shared: String::new(), priority: priority(&closing), how }
}

/// Finds clauses such as "after X" or "blocked by X". Returns each X with its whole clause.
pub fn conditions(text: &str) -> Vec<(&str, &str)> {
    let found = CONDITION.iter().flat_map(|condition| condition.captures_iter(text));
    found.filter_map(|it| Some((it.name("what")?.as_str(), it.get(0)?.as_str()))).collect()
}

/// Unicode's rules end a sentence at any full stop before a capital, so abbreviations such as "Dr." must be
/// recognised separately.
fn ends_in_abbreviation(text: &str) -> bool {
    let Some(word) = text.split_whitespace().next_back().and_then(|word| word.strip_suffix('.')) else {
        return false;
    };
    let word = word.trim_start_matches('(').to_lowercase();
    !text.ends_with('\n') && ABBREVIATIONS.split(' ').any(|known| known == word)
}

/// Makes a one-line title from the text's first sentence.
pub fn title(text: &str) -> String {
    let mut sentence = String::new();
    for part in text.unicode_sentences().filter(|part| !part.trim().is_empty()) {
        sentence += part;
        if !ends_in_abbreviation(part) {
            break;
        }
    }
    let mut words = sentence
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .peekable();
    words.next_if(|word| ["please", "first"].contains(&word.to_lowercase().trim_end_matches(',')));
    let line = words.collect::<Vec<_>>().join(" ");
    let mut letters = line.trim_end_matches(['.', ':', ',', ';']).chars();
    let line: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    watchbill_policy::clip(&line, TITLE_CHARS).into_owned()
}

pub fn effort(text: &str) -> Effort {
    let words = WordSet::of(text);
    let mentions = |cues: &str| words.shared_with(&WordSet::of(cues)) > 0;
    if mentions("rewrite rearchitect replatform overhaul") {
        Effort::Xl
    } else if mentions("migrate redesign refactor integrate") || words.len() > 80 {
        Effort::L
    } else if mentions("typo rename bump spelling") {
        Effort::Xs
    } else if words.len() > 12 || mentions("build implement design investigate") {
        Effort::M
    } else {
        Effort::S
    }
}

pub fn priority(text: &str) -> Option<i32> {
    let text = text.to_lowercase();
    let says = |cues: &[&str]| cues.iter().any(|cue| text.contains(cue));
    if says(&[
        "not urgent",
        "non-urgent",
        "non urgent",
        "n't urgent",
        "no rush",
        "low priority",
        "nice to have",
    ]) {
        Some(25)
    } else {
        says(&["urgent", "asap", "high priority"]).then_some(80)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(request: &str) -> Vec<(String, bool)> {
        split(request).pieces.into_iter().map(|piece| (piece.text, piece.follows)).collect()
    }

    #[test]
    fn only_numbered_items_and_named_steps_wait_for_each_other() {
        assert_eq!(pieces("- Cut\n- Sew"), [("Cut".into(), false), ("Sew".into(), false)]);
        assert_eq!(
            pieces("1. Cut\n   it short\n2) Sew"),
            [("Cut it short".into(), true), ("Sew".into(), true)]
        );
        assert_eq!(pieces("Cut, then sew"), [("Cut".into(), true), ("sew".into(), true)]);
        assert_eq!(pieces("If it tears, then sew").len(), 1);
    }

    #[test]
    fn a_title_is_the_first_sentence() {
        assert_eq!(title("please, ask Dr. Smith. He knows."), "Ask Dr. Smith");
    }

    #[test]
    fn a_denied_urgency_lowers_the_priority() {
        assert_eq!(["URGENT", "it isn't urgent", "soon"].map(priority), [Some(80), Some(25), None]);
    }
}
