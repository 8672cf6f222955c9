//! Users, their sessions, and API tokens.

mod consent;
pub mod graphql;
mod offboard;
pub mod oidc;
mod password;
pub mod reporting;
pub mod rotation;
mod secret;
pub mod sessions;
mod throttle;
pub mod tokens;
pub mod users;

pub use offboard::{Offboarded, offboard};
pub use throttle::SignInThrottle;
