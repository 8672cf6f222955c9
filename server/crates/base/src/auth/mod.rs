//! Who is calling, and what they may do. Every edge gets a [`Caller`] from [`authenticate`], and
//! every operation asks that caller for permission.

mod caller;
mod content;
mod credential;
mod preconditions;
mod recent;
mod subtree;
mod token_uses;

pub use caller::{Caller, Permission, RunOrigin};
pub use content::ContentReader;
pub use credential::{Credential, authenticate, revoked};
pub use preconditions::Preconditions;
pub use recent::RecentTokens;
pub use subtree::Subtree;
pub use token_uses::TokenUses;
