//! Hashes and verifies passwords with Argon2, on blocking threads.

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use tokio::sync::Semaphore;
use watchbill_base::error::{Error, Result};

const LENGTH: std::ops::RangeInclusive<usize> = 12..=1024;

/// Limits concurrent hashing: each hash takes 19 MiB, so a flood of sign-ins must queue.
static HASHING: Semaphore = Semaphore::const_new(2);

async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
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
    let hashed = run_blocking(move || Argon2::default().hash_password(password.as_bytes())).await?;
    Ok(hashed.map_err(Error::internal)?.to_string())
}

/// Verifies a password. With no stored hash it still hashes once, so that timing does not reveal which usernames
/// exist.
pub(super) async fn verify(password: String, stored: Option<String>) -> Result<bool> {
    run_blocking(move || match stored.and_then(|stored| PasswordHash::new(&stored).ok()) {
        Some(stored) => Argon2::default().verify_password(password.as_bytes(), &stored).is_ok(),
        None => {
            std::hint::black_box(Argon2::default().hash_password(password.as_bytes()).is_ok());
            false
        }
    })
    .await
}
