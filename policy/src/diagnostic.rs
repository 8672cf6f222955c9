//! Errors and warnings about a document, each with its position and an optional suggestion.

use std::fmt;

use serde::Serialize;

/// A place in a document. Both numbers start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    pub fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { line: self.line, column: self.column, message: message.into(), suggestion: None }
    }
}

/// One thing wrong with a document, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
pub struct Diagnostic {
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub suggestion: Option<String>,
}

impl Diagnostic {
    pub(crate) fn suggest(self, suggestion: impl Into<String>) -> Self {
        Self { suggestion: Some(suggestion.into()), ..self }
    }

    /// Suggests the known word nearest to `found`, or lists them all when none is near.
    pub(crate) fn suggest_among(self, found: &str, known: &[&str]) -> Self {
        let found = found.to_lowercase();
        let distance = |word: &str| strsim::damerau_levenshtein(&found, &word.to_lowercase());
        let nearest = known.iter().min_by_key(|word| distance(word));
        match nearest.filter(|word| distance(word) <= word.len().div_ceil(3)) {
            Some(word) => self.suggest(format!("did you mean `{word}`?")),
            None => self.suggest(format!("expected one of: {}", known.join(", "))),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.message)?;
        self.suggestion.as_ref().map_or(Ok(()), |suggestion| write!(f, " ({suggestion})"))
    }
}

/// Every problem found in a document, in source order. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    /// Collects every value, or else every failure, so that the author learns of all mistakes at once.
    pub(crate) fn gather<T, E: Into<Self>>(
        results: impl IntoIterator<Item = Result<T, E>>,
    ) -> Result<Vec<T>, Self> {
        let mut values = Vec::new();
        let mut found = Vec::new();
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) => found.extend(error.into().0),
            }
        }
        found.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        if found.is_empty() { Ok(values) } else { Err(Self(found)) }
    }

    /// Both values, or the failures of both.
    pub(crate) fn both<A, B>(a: Result<A, Self>, b: Result<B, Self>) -> Result<(A, B), Self> {
        match (a, b) {
            (Ok(a), Ok(b)) => Ok((a, b)),
            (Err(Self(mut first)), Err(Self(second))) => {
                first.extend(second);
                first.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
                Err(Self(first))
            }
            (Err(error), _) | (_, Err(error)) => Err(error),
        }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
    }
}
