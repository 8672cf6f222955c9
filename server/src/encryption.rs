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

/// `None` if the key has changed since.
pub fn decrypt<T: DeserializeOwned>(key: &DigestKey, stored: &str) -> Option<T> {
    let mut bytes = hex::decode(stored).ok()?;
    let (nonce, encrypted) = bytes.split_at_mut_checked(NONCE_LEN)?;
    let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
    serde_json::from_slice(cipher(key).ok()?.open_in_place(nonce, Aad::empty(), encrypted).ok()?).ok()
}
