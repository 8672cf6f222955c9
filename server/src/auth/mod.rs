//! Who is calling, and what they may do. Every edge gets a [`Caller`] from [`authenticate`], and
//! every operation asks that caller for permission.

mod caller;
mod credential;
mod subtree;

pub use caller::{Caller, Permission, RunOrigin};
pub use credential::{Credential, authenticate};
pub use subtree::Subtree;
