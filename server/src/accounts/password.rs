use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use tokio::sync::Semaphore;

use crate::error::{Error, Result};

const LENGTH: std::ops::RangeInclusive<usize> = 12..=1024;

/// Each hash takes 19 MiB, so a flood of sign-ins must queue.
static HASHING: Semaphore = Semaphore::const_new(2);

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let permit = HASHING.acquire().await.map_err(Error::internal)?;
    let work = move || {
        let _held_even_if_the_caller_leaves = permit;
        work()
    };
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}

pub(super) async fn hash(password: String) -> Result<String> {
    if !LENGTH.contains(&password.chars().count()) {
        return Err(Error::invalid(
            "password",
            format!("must be {} to {} characters long", LENGTH.start(), LENGTH.end()),
        ));
    }
    let hashed = off_thread(move || Argon2::default().hash_password(password.as_bytes())).await?;
    Ok(hashed.map_err(Error::internal)?.to_string())
}

/// With no stored hash it does the same work, so that timing does not tell which usernames exist.
pub(super) async fn verify(password: String, stored: Option<String>) -> Result<bool> {
    off_thread(move || match stored.and_then(|stored| PasswordHash::new(&stored).ok()) {
        Some(stored) => Argon2::default().verify_password(password.as_bytes(), &stored).is_ok(),
        None => {
            std::hint::black_box(Argon2::default().hash_password(password.as_bytes()).is_ok());
            false
        }
    })
    .await
}
