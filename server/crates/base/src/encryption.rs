//! Encrypts the unmasked values that unfinished work still needs, so that no table holds them as text.

use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    rand::{SystemRandom, generate},
};
use serde::{Serialize, de::DeserializeOwned};
use watchbill_policy::DigestKey;

use crate::error::{Error, Result};

fn cipher(key: &DigestKey) -> Result<LessSafeKey> {
    let key = UnboundKey::new(&CHACHA20_POLY1305, &key.derive("encryption"));
    key.map(LessSafeKey::new).map_err(Error::internal)
}

pub fn encrypt(key: &DigestKey, value: &impl Serialize) -> Result<String> {
    let nonce: [u8; NONCE_LEN] = generate(&SystemRandom::new()).map_err(Error::internal)?.expose();
    let mut bytes = serde_json::to_vec(value).map_err(Error::internal)?;
    cipher(key)?
        .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
        .map_err(Error::internal)?;
    Ok(hex::encode(nonce) + &hex::encode(bytes))
}

/// Returns `None` if the value cannot be decrypted, as when the key has changed since it was stored.
pub fn decrypt<T: DeserializeOwned>(key: &DigestKey, stored: &str) -> Option<T> {
    let mut bytes = hex::decode(stored).ok()?;
    let (nonce, encrypted) = bytes.split_at_mut_checked(NONCE_LEN)?;
    let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
    serde_json::from_slice(cipher(key).ok()?.open_in_place(nonce, Aad::empty(), encrypted).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_decrypts_and_only_what_is_unchanged() {
        let key = DigestKey::new("one");
        let stored = encrypt(&key, &"secret").unwrap();
        assert_eq!(decrypt::<String>(&key, &stored).unwrap(), "secret");
        assert_ne!(encrypt(&key, &"secret").unwrap(), stored);
        assert_eq!(decrypt::<String>(&DigestKey::new("two"), &stored), None);
        for damaged in [&stored[..stored.len() - 2], "00", "not hex"] {
            assert_eq!(decrypt::<String>(&key, damaged), None);
        }
    }
}
