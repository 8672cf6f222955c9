//! Users, their sessions, and API tokens.

pub mod graphql;
pub mod oidc;
mod password;
pub mod reporting;
mod secret;
pub mod sessions;
mod throttle;
pub mod tokens;
pub mod users;

pub use throttle::SignInThrottle;
