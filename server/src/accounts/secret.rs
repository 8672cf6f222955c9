use crate::{
    error::{Error, Result},
    feed::sha256,
};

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

pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(Error::internal)?;
    Ok(hex::encode(bytes))
}
