//! Estimates tokens from bytes, before a provider has counted them. It errs high, since a budget rests on it.

/// A run of base64 this long is an image, a file or a signature, which is not counted by its characters.
const SHORTEST_ATTACHMENT: usize = 2_000;
/// About what a large image takes.
const LEAST_ATTACHMENT_TOKENS: usize = 1_600;
const ATTACHMENT_BYTES_PER_TOKEN: usize = 50;

/// Three letters make a token, or two bytes of other scripts, or one and a half digits or signs.
const SIXTHS_OF_A_TOKEN: [u8; 256] = {
    let (mut sixths, mut byte) = ([3; 256], 0_u8);
    while byte < 128 {
        sixths[byte as usize] = if byte.is_ascii_alphabetic() || byte == b' ' { 2 } else { 4 };
        byte += 1;
    }
    sixths
};

pub(crate) fn tokens(text: &str) -> u64 {
    let sixths = |run: &[u8]| match run.len() {
        SHORTEST_ATTACHMENT.. if run.iter().any(u8::is_ascii_digit) => {
            6 * (run.len() / ATTACHMENT_BYTES_PER_TOKEN).max(LEAST_ATTACHMENT_TOKENS)
        }
        _ => run.iter().map(|byte| usize::from(SIXTHS_OF_A_TOKEN[usize::from(*byte)])).sum(),
    };
    let runs =
        text.as_bytes().split_inclusive(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte));
    runs.map(sixths).sum::<usize>().div_ceil(6) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_not_counted_by_its_characters() {
        assert_eq!([tokens("Hello there"), tokens("123456"), tokens("你好")], [4, 4, 3]);
        assert_eq!([tokens(&"iVBORw0K".repeat(1_000)), tokens(&"x".repeat(9_000))], [1_600, 3_000]);
    }
}
