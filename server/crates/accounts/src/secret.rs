//! Random secrets for tokens, sessions and sign-in links.

use watchbill_base::{error::Result, feed::sha256, secrets::random_hex};

/// A new random secret. With 256 bits to guess, a fast hash is enough to store it.
pub(super) struct Secret {
    pub text: String,
    pub hash: String,
}

impl Secret {
    /// `prefix` tells people and secret scanners what kind it is.
    pub fn generate(prefix: &str) -> Result<Self> {
        let text = format!("{prefix}_{}", random_hex::<32>()?);
        Ok(Self { hash: sha256(&text), text })
    }
}
