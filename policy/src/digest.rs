//! Digests of JSON values that do not depend on key order or on how a number is written.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use crate::event::Tool;

/// 128 bits, written as hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(value: &Value) -> Self {
        let mut hash = Sha256::new();
        write_canonical(value, &mut |bytes| hash.update(bytes));
        Self::shorten(hash.finalize().into())
    }

    /// A digest of this one together with `text`.
    pub fn and(self, text: &str) -> Self {
        Self::shorten(Sha256::new().chain_update(self.0).chain_update(text).finalize().into())
    }

    /// The first 32 bits, which are enough to tell a few dozen values apart.
    pub fn short(self) -> u32 {
        u32::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }

    /// The first 64 bits, which are enough to tell one agent's calls apart.
    pub fn half(self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }

    fn shorten(long: [u8; 32]) -> Self {
        Self(std::array::from_fn(|index| long[index]))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        hex::FromHex::from_hex(String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

/// An HMAC key, for digests that cannot be tested against guesses by someone who lacks the key.
#[derive(Clone)]
pub struct DigestKey(Hmac<Sha256>);

impl DigestKey {
    pub fn new(secret: &str) -> Self {
        let mut block = [0; 64];
        block[..32].copy_from_slice(&Sha256::digest(secret));
        Self(Hmac::new(&block.into()))
    }

    pub fn digest(&self, value: &Value) -> Digest {
        self.digest_all(&[value])
    }

    /// Derives a key for another purpose. It never equals a digest, since digests are half as long and their input
    /// starts with different bytes.
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        self.0.clone().chain_update(b"\xffkey for ").chain_update(purpose).finalize().into_bytes().into()
    }

    /// The digest of a tool's name and arguments. Absent arguments are treated as `{}`.
    pub fn call(&self, tool: &Tool) -> Digest {
        let none = Value::Object(Default::default());
        self.digest_all(&[&tool.name.as_str().into(), tool.args.as_ref().unwrap_or(&none)])
    }

    fn digest_all(&self, values: &[&Value]) -> Digest {
        let mut mac = self.0.clone();
        values.iter().for_each(|value| write_canonical(value, &mut |bytes| mac.update(bytes)));
        Digest::shorten(mac.finalize().into_bytes().into())
    }
}

/// Writes a canonical encoding: keys are sorted and `1.0` equals `1`, but otherwise distinct values never encode
/// alike.
fn write_canonical(value: &Value, write: &mut dyn FnMut(&[u8])) {
    fn tagged(tag: u8, length: usize, write: &mut dyn FnMut(&[u8])) {
        write(&[tag]);
        write(&(length as u64).to_le_bytes());
    }
    fn text(tag: u8, text: &str, write: &mut dyn FnMut(&[u8])) {
        tagged(tag, text.len(), write);
        write(text.as_bytes());
    }
    match value {
        Value::Null => write(b"0"),
        Value::Bool(flag) => write(if *flag { b"t" } else { b"f" }),
        Value::Number(number) => match (number.as_i128(), number.as_f64().unwrap_or_default()) {
            (Some(whole), _) => text(b'n', &whole.to_string(), write),
            (None, float) if float.fract() == 0.0 && float.abs() < 1e38 => {
                text(b'n', &(float as i128).to_string(), write);
            }
            (None, float) => text(b'n', &format!("{float:e}"), write),
        },
        Value::String(string) => text(b's', string, write),
        Value::Array(items) => {
            tagged(b'[', items.len(), write);
            items.iter().for_each(|item| write_canonical(item, write));
        }
        Value::Object(object) => {
            tagged(b'{', object.len(), write);
            let mut entries: Vec<_> = object.iter().collect();
            entries.sort_unstable_by_key(|(key, _)| *key);
            for (key, item) in entries {
                text(b's', key, write);
                write_canonical(item, write);
            }
        }
    }
}
