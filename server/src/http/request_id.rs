//! The id that ties a request's log lines to its response.

use axum::http::{HeaderMap, HeaderName, HeaderValue};

pub(super) const HEADER: HeaderName = HeaderName::from_static("x-request-id");
const MAX_BYTES: usize = 64;

/// The id that the client or its proxy gave, if it is safe to log, or else a new one.
pub(super) fn of(headers: &HeaderMap) -> HeaderValue {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let is_safe =
        |id: &&HeaderValue| (1..=MAX_BYTES).contains(&id.len()) && id.as_bytes().iter().all(is_plain);
    let generate = || HeaderValue::from(fastrand::u64(..));
    headers.get(HEADER).filter(is_safe).cloned().unwrap_or_else(generate)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id_for(given: &str) -> HeaderValue {
        of(&HeaderMap::from_iter([(HEADER, given.parse().unwrap())]))
    }

    #[test]
    fn a_plain_id_is_kept_and_any_other_is_replaced() {
        assert_eq!(id_for("req-1.a_B"), "req-1.a_B");
        for unsafe_id in ["", "a b", "\"}: forged", &"a".repeat(MAX_BYTES + 1)] {
            assert_ne!(id_for(unsafe_id), unsafe_id);
        }
    }
}
