//! Finds credentials, by their own form or by the words beside them.
//!
//! These rules are on by default, and approvers see masked calls. So they leave ordinary words and code alone, and never
//! hide a character that would make a shell run another command.

use std::{ops::Range, sync::LazyLock};

use regex::{Regex, RegexSet};

/// Matches the end of the name of a setting that holds a credential.
const NAME: &str = concat!(
    r"(?i-u:pass(?:word|wd|phrase)|secret|(?:api|secret|access|private|account)[_-]?key",
    r"|(?:access|refresh|auth|api|bot|session|bearer)[_-]?token)",
);
const SHELL_SYNTAX: [char; 9] = [';', '|', '&', '<', '>', '(', ')', '`', '$'];

/// Tells a credential from other text that a rule's pattern matches.
type CredentialCheck = fn(&str) -> bool;

/// Each pattern with its check. The credential is the pattern's first capture group, or the whole match if it has
/// none.
fn rules() -> Vec<(String, CredentialCheck)> {
    let (any, bare): (CredentialCheck, _) = (|_| true, r#"[^\s"'&;,\\]"#);
    let private_key = concat!(
        r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----",
        r"(?:(?:\s|\\[nr])*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info|Version): [A-Za-z0-9,.-]+))*",
        r"(?:(?:(?:\s|\\[nr])*[A-Za-z0-9+/=]+){0,2}(?:\s|\\[nr])*-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----)?",
    );
    let known_prefix = concat!(
        r"gh[oprsu]_[A-Za-z0-9]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*",
        r"|(?:github_pat_|glpat-|xox[abeprs]-|xapp-|AIza|ya29\.|GOCSPX-|pypi-AgE|shp(?:at|ss)_|do[opr]_v1_)[A-Za-z0-9_-]{16,}",
        r"|whsec_[A-Za-z0-9+/=]{16,}|SG\.[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_-]{16,}|npm_[A-Za-z0-9]{36}",
    );
    // Short prefixes such as `sk-` also end ordinary words, so they must follow a word boundary or an escape
    // sequence.
    let short_prefix = concat!(
        r"(?:(?-u:\b)|_|\\[nrt]|%[0-9A-Fa-f]{2})",
        r"((?:[sr]k[-_]|hf_|gsk_|xai-|pplx-|wb[a-z]_)[A-Za-z0-9_-]{16,})",
    );
    vec![
        (private_key.to_owned(), any),
        (known_prefix.to_owned(), any),
        (short_prefix.to_owned(), looks_random),
        (r"(?i-u:bearer) +[A-Za-z0-9._~+/=-]{16,}".to_owned(), any),
        (r#"(?i-u:authorization)["']?: *["']?(?i-u:basic|token) +([A-Za-z0-9._~+/=-]{8,})"#.to_owned(), any),
        (r#"://[^\s/:@"']*:([^\s/"']+)@"#.to_owned(), is_no_port),
        (r"://([A-Za-z0-9]{24,})@".to_owned(), any),
        (r"hooks\.slack\.com/(?:services|workflows|triggers)/([A-Za-z0-9/]{16,})".to_owned(), any),
        (
            r"[?&](?i-u:token|key|sig|(?:x-amz-|x-goog-)?signature)=([A-Za-z0-9%._~+/=-]{16,})".to_owned(),
            looks_random,
        ),
        (format!(r"[?&;][A-Za-z_]*{NAME}=({bare}{{4,}})"), any),
        (
            format!(
                r#"(?:PASSWORD|PASSWD|SECRET|_PWD|_TOKEN|(?:API|SECRET|ACCESS)_KEY)=["']?({bare}{{4,}})"#
            ),
            any,
        ),
        (format!(r#"{NAME}\\?["']? *[:=] *\\?["']([^\s"'\\]{{4,}})\\?["']"#), any),
        (format!(r"{NAME}(?: *[:=] *| )({bare}{{6,}})"), has_letters_and_digits),
        (format!(r#"--(?:{NAME}|token)[= ]["']?({bare}{{4,}})"#), |found| !found.starts_with('-')),
        (format!(r#"curl [^\n]*?(?:-u|--user)[ =]?["']?[^\s:]+:({bare}+)"#), |found| {
            !found.starts_with("//")
        }),
    ]
}

struct Compiled {
    /// All the patterns as one set. Most text has no credential, and needs only this one scan.
    any: RegexSet,
    each: Vec<(Regex, CredentialCheck)>,
    name: Regex,
}

static COMPILED: LazyLock<Result<Compiled, regex::Error>> = LazyLock::new(|| {
    let rules = rules();
    Ok(Compiled {
        any: RegexSet::new(rules.iter().map(|(pattern, _)| pattern))?,
        each: rules
            .iter()
            .map(|(pattern, test)| Ok((Regex::new(pattern)?, *test)))
            .collect::<Result<_, _>>()?,
        name: Regex::new(&format!("(?:{NAME}|^(?i-u:authorization|cookie))$"))?,
    })
});

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let Some(compiled) = COMPILED.as_ref().ok().filter(|compiled| compiled.any.is_match(text)) else {
        return Vec::new();
    };
    let mut spans = Vec::new();
    for (regex, is_credential) in &compiled.each {
        for found in regex.captures_iter(text).filter_map(|groups| groups.iter().flatten().last()) {
            if !is_reference(found.as_str()) && is_credential(found.as_str()) {
                spans.extend(between_shell_syntax(found.as_str(), found.start()));
            }
        }
    }
    spans
}

/// Whether the text under this key of a JSON object is a credential, whatever it looks like.
pub(super) fn is_named(key: &str, text: &str) -> bool {
    !text.is_empty() && COMPILED.iter().any(|compiled| compiled.name.is_match(key))
}

fn between_shell_syntax(text: &str, mut start: usize) -> impl Iterator<Item = Range<usize>> {
    text.split(SHELL_SYNTAX).map(move |part| {
        let span = start..start + part.len();
        start = span.end + 1;
        span
    })
}

/// Whether `text` is a variable, template or placeholder, which refers to a credential without being one.
fn is_reference(text: &str) -> bool {
    text.starts_with(['$', '{', '<', '[', '*'])
}

/// Rules out URLs such as `http://host:80?to=a@b`, where a port and a query follow the colon rather than a password.
fn is_no_port(text: &str) -> bool {
    !text.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['?', '#'])
}

fn has_letters_and_digits(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
        && text.contains(|c: char| c.is_ascii_alphabetic())
        && !text.contains(['(', '['])
}

/// Tells a token from an identifier in code, which is short words joined by dashes or underscores.
fn looks_random(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) || text.split(['-', '_']).any(|word| word.len() >= 16)
}
