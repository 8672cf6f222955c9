//! Who is calling, and what they may do. Every edge gets a [`Caller`] from [`authenticate`], and
//! every operation asks that caller for permission.

mod caller;
mod credential;
pub mod graphql;
mod password;
mod secret;
pub mod sessions;
mod subtree;
mod throttle;
pub mod tokens;
pub mod users;

pub use caller::{Caller, Permission};
pub use credential::{Credential, authenticate};
pub use secret::random_hex;
pub use subtree::Subtree;
pub use throttle::SignInThrottle;
