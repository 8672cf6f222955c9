//! Fixed-point sums for windows. With floats, a total would depend on where the running sum began.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

const DECIMALS: usize = 12;
const UNIT: i128 = 10_i128.pow(DECIMALS as u32);
/// The largest magnitude of one amount. It leaves room to add a million of them without overflow.
const LARGEST: f64 = 1e20;

/// A decimal number with twelve places.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amount(i128);

impl Amount {
    pub const ONE: Self = Self(UNIT);

    pub fn of(number: &Number) -> Self {
        if let Some(whole) = number.as_i128() {
            return Self(whole * UNIT);
        }
        // Convert through the float's shortest decimal form, so that 0.1 is exactly a tenth.
        let text = number.as_f64().unwrap_or_default().clamp(-LARGEST, LARGEST).to_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        Self(format!("{whole}{fraction:0<DECIMALS$.DECIMALS$}").parse().unwrap_or_default())
    }

    pub fn to_json(self) -> Value {
        let whole = (self.0 % UNIT == 0).then(|| Number::from_i128(self.0 / UNIT)).flatten();
        let nearest = || Number::from_f64(format!("{}e-{DECIMALS}", self.0).parse().ok()?);
        whole.or_else(nearest).map_or(Value::Null, Value::Number)
    }
}

/// A sum, and how many of its summands could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(i128, u32)", into = "(i128, u32)")]
#[repr(Rust, packed(4))]
pub(crate) struct Total {
    sum: i128,
    unknowns: u32,
}

impl Total {
    pub const UNKNOWN: Self = Self { sum: 0, unknowns: 1 };

    pub fn known(self) -> Option<Amount> {
        (self.unknowns == 0).then_some(Amount(self.sum))
    }
}

impl From<(i128, u32)> for Total {
    fn from((sum, unknowns): (i128, u32)) -> Self {
        Self { sum, unknowns }
    }
}

impl From<Total> for (i128, u32) {
    fn from(total: Total) -> Self {
        (total.sum, total.unknowns)
    }
}

impl From<Amount> for Total {
    fn from(amount: Amount) -> Self {
        Self { sum: amount.0, unknowns: 0 }
    }
}

// Running totals may wrap around: the difference between two of them is still correct.
impl Add for Total {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { sum: self.sum.wrapping_add(other.sum), unknowns: self.unknowns.wrapping_add(other.unknowns) }
    }
}

impl Sub for Total {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { sum: self.sum.wrapping_sub(other.sum), unknowns: self.unknowns.wrapping_sub(other.unknowns) }
    }
}
