//! The `[oidc]` of the config file.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use serde::Deserialize;
use url::Url;
use watchbill_entity::user::Role;

use super::{Config, HOUR, SECRET_PREFIX, duration};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Oidc {
    /// The issuer URL exactly as the provider spells it, including any trailing slash.
    pub issuer: String,
    pub client_id: String,
    /// The name of the secret that holds the client secret. A public client has none.
    pub client_secret: Option<String>,
    /// The provider's name on the sign-in button.
    pub label: String,
    pub scopes: Vec<String>,
    pub username_claim: String,
    pub groups_claim: String,
    /// Groups are read only at sign-in, so a person removed from a group keeps its rights for up to this long.
    #[serde(deserialize_with = "duration")]
    pub session_lifetime: Duration,
    /// A person gets the first of these roles that fits them.
    pub roles: Vec<OidcRole>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcRole {
    pub group: Option<String>,
    /// The part of a verified address after the `@`.
    pub domain: Option<String>,
    /// A verified address.
    pub email: Option<String>,
    pub role: Role,
    /// The subtree that the role is limited to: an id, or the names from a root down joined by `/`. `None` is the
    /// whole server.
    pub supervisor: Option<String>,
}

impl Default for Oidc {
    fn default() -> Self {
        Self {
            issuer: String::new(),
            client_id: String::new(),
            client_secret: None,
            label: "your company account".to_owned(),
            scopes: vec!["profile".to_owned(), "email".to_owned()],
            username_claim: "email".to_owned(),
            groups_claim: "groups".to_owned(),
            session_lifetime: HOUR * 12,
            roles: Vec::new(),
        }
    }
}

impl Oidc {
    pub(super) fn check(&self, config: &Config) -> anyhow::Result<()> {
        let issuer: Url =
            self.issuer.parse().map_err(|_| anyhow!("oidc.issuer must be the provider's address"))?;
        ensure!(
            issuer.scheme() == "https" || crate::outbound::is_loopback(&issuer),
            "oidc.issuer must be an https:// address"
        );
        ensure!(!self.client_id.is_empty(), "oidc.client_id is required");
        ensure!(
            self.client_secret.as_ref().is_none_or(|secret| config.secret(secret).is_some()),
            "oidc.client_secret must be the NAME of a {SECRET_PREFIX}NAME variable that is set"
        );
        ensure!(!self.roles.is_empty(), "oidc needs an [[oidc.roles]], or nobody could sign in");
        ensure!(
            self.roles.iter().all(|rule| rule.role != Role::Agent),
            "the role in [[oidc.roles]] must be VIEWER, OPERATOR or ADMIN"
        );
        ensure!(
            self.roles.iter().all(|rule| [&rule.group, &rule.domain, &rule.email]
                .into_iter()
                .flatten()
                .count()
                == 1),
            "each [[oidc.roles]] needs exactly one of group, domain and email"
        );
        Ok(())
    }
}
