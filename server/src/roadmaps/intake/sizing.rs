//! From a request's wording to its pieces, by fixed rules.

use std::sync::LazyLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;
use watchbill_entity::planning::Effort;

use super::words::Words;

const TITLE_CHARS: usize = 100;

const ABBREVIATIONS: &str =
    "dr mr mrs ms mx prof st sr jr sgt capt rev hon mt vs e.g i.e cf approx dept u.s u.k";

type Pattern = LazyLock<Option<Regex>>;

static ITEM: Pattern =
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
    /// Whether it must wait for the piece before it.
    pub follows: bool,
}

/// A request in pieces.
pub struct Split {
    pub pieces: Vec<Piece>,
    /// What is said of all of them, outside a list.
    pub shared: String,
    /// How they were told apart.
    pub how: &'static str,
}

/// A list's outermost items, each with what is indented under it, and the other lines.
fn list(request: &str) -> (Vec<Piece>, String) {
    let (mut items, mut others, mut item_indent) = (Vec::<Piece>::new(), String::new(), None);
    for line in request.lines().filter(|line| !line.trim().is_empty()) {
        let (indent, item) =
            (line.len() - line.trim_start().len(), ITEM.as_ref().and_then(|item| item.captures(line)));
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
    let (pieces, shared) = list(request);
    if pieces.len() > 1 {
        let how = match pieces.iter().any(|piece| piece.follows) {
            true => "It is a numbered list, so each step waits for the one before.",
            false => "It is a list of separate things.",
        };
        return Split { pieces, shared, how };
    }
    let steps: Vec<&str> = THEN.as_ref().map_or_else(Vec::new, |then| then.split(request).collect());
    let opening = request.unicode_words().next().unwrap_or_default().to_lowercase();
    let is_conditional = opening == "when"
        || steps
            .first()
            .is_some_and(|first| first.unicode_words().any(|word| word.eq_ignore_ascii_case("if")));
    let (steps, how) =
        match steps.len() > 1 && !is_conditional && steps.iter().all(|step| Words::of(step).len() > 0) {
            true => (steps, "It names steps in order, so each waits for the one before."),
            false => (vec![request], "It asks for one thing."),
        };
    let pieces = steps.into_iter().map(|step| Piece { text: step.trim().to_owned(), follows: true });
    Split { pieces: pieces.collect(), shared: String::new(), how }
}

/// What a text says must come first, each with the whole clause that says so.
pub fn conditions(text: &str) -> Vec<(&str, &str)> {
    let found = CONDITION.iter().flat_map(|condition| condition.captures_iter(text));
    found.filter_map(|it| Some((it.name("what")?.as_str(), it.get(0)?.as_str()))).collect()
}

/// Unicode's rules end a sentence at any full stop that a capital follows.
fn ends_in_abbreviation(text: &str) -> bool {
    let Some(word) = text.split_whitespace().next_back().and_then(|word| word.strip_suffix('.')) else {
        return false;
    };
    let word = word.trim_start_matches('(').to_lowercase();
    !text.ends_with('\n') && ABBREVIATIONS.split(' ').any(|known| known == word)
}

/// The first sentence, on one line.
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
    let words = Words::of(text);
    let mentions = |cues: &str| words.shared_with(&Words::of(cues)) > 0;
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
