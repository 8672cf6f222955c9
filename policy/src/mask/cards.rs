//! Finds payment card numbers.

use std::{
    ops::{Range, RangeInclusive},
    sync::LazyLock,
};

use regex::Regex;

static DIGIT_RUN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[0-9](?:[ -]?[0-9]){12,}").ok());

/// The first four digits of each network's numbers, and how long those numbers are.
const NETWORKS: &[(RangeInclusive<u32>, &[usize])] = &[
    (2200..=2205, &[16, 17, 18, 19]),             // Mir, BORICA
    (2221..=2720, &[16]),                         // Mastercard
    (3000..=3059, &[14, 15, 16, 17, 18, 19]),     // Diners Club
    (3400..=3499, &[15]),                         // American Express
    (3528..=3589, &[16, 17, 18, 19]),             // JCB
    (3600..=3699, &[14, 15, 16, 17, 18, 19]),     // Diners Club
    (3700..=3799, &[15]),                         // American Express
    (3800..=3999, &[14, 15, 16, 17, 18, 19]),     // Diners Club
    (4000..=4999, &[13, 16, 19]),                 // Visa
    (5000..=5099, &[13, 14, 15, 16, 17, 18, 19]), // Maestro, Elo, Verve
    (5100..=5599, &[16]),                         // Mastercard
    (5600..=6999, &[13, 14, 15, 16, 17, 18, 19]), // Maestro, Discover, UnionPay, RuPay
    (8100..=8299, &[16, 17, 18, 19]),             // UnionPay, RuPay
    (9792..=9792, &[16]),                         // Troy
];

/// The runs of digits that hold a card number.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let runs = DIGIT_RUN.iter().flat_map(|regex| regex.find_iter(text));
    runs.filter(|run| holds_card(run.as_str())).map(|run| run.range()).collect()
}

/// Tries each span of adjacent digit groups, since an expiry date or a security code may follow the card number.
fn holds_card(run: &str) -> bool {
    let groups: Vec<&str> = run.split([' ', '-']).collect();
    (0..groups.len()).any(|first| {
        let mut digits = String::new();
        groups[first..].iter().take(19).any(|group| {
            digits += group;
            is_issued(&digits) && passes_luhn(&digits)
        })
    })
}

/// Whether the prefix and length belong to a card network. One number in ten passes the Luhn check by chance, so
/// this is what rules out timestamps and ids.
fn is_issued(digits: &str) -> bool {
    digits.get(..4).and_then(|start| start.parse().ok()).is_some_and(|start| {
        NETWORKS.iter().any(|(starts, lengths)| starts.contains(&start) && lengths.contains(&digits.len()))
    })
}

fn passes_luhn(digits: &str) -> bool {
    let weigh = |(place, digit): (usize, u8)| {
        let weighted = u32::from(digit - b'0') << (place % 2);
        weighted / 10 + weighted % 10
    };
    digits.bytes().rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}
