//! Chooses a person's role from what their provider says of them.

use serde_json::Value;
use watchbill_base::config::{Oidc, OidcRole};

use super::provider::claim;

const GOOGLE: &str = "https://accounts.google.com";

pub(super) fn groups<'a>(settings: &Oidc, claims: &'a Value) -> Vec<&'a str> {
    let groups = claim(claims, &settings.groups_claim);
    groups.as_array().into_iter().flatten().chain([groups]).filter_map(Value::as_str).collect()
}

/// Whether the provider has left the groups out for being too many, as Entra does past 200.
pub(super) fn has_too_many_groups(settings: &Oidc, claims: &Value) -> bool {
    let is_elsewhere =
        !claims["_claim_names"][&settings.groups_claim].is_null() || is_true(&claims["hasgroups"]);
    is_elsewhere && groups(settings, claims).is_empty()
}

pub(super) fn first_fitting<'a>(settings: &'a Oidc, claims: &Value) -> Option<&'a OidcRole> {
    let groups = groups(settings, claims);
    // Entra lets people choose their own `email`, and vouches for it only in `xms_edov`.
    let is_verified = is_true(&claims["email_verified"]) || is_true(&claims["xms_edov"]);
    let email = claims["email"].as_str().filter(|_| is_verified);
    let domain = email.and_then(|email| Some(email.rsplit_once('@')?.1));
    // A private Google account can have a company's address, and keeps it after its owner has left the company.
    let domain = domain.filter(|_| settings.issuer != GOOGLE || claims["hd"].is_string());
    let same = |wanted: &Option<String>, given: Option<&str>| {
        wanted.as_ref().zip(given).is_some_and(|(wanted, given)| wanted.eq_ignore_ascii_case(given))
    };
    settings.roles.iter().find(|rule| {
        rule.group.as_deref().is_some_and(|group| groups.contains(&group))
            || same(&rule.domain, domain)
            || same(&rule.email, email)
    })
}

fn is_true(claim: &Value) -> bool {
    claim == true || claim.as_str().is_some_and(|text| text == "1" || text.eq_ignore_ascii_case("true"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_private_google_account_is_not_in_the_domain_of_its_address() {
        let settings = json!({"issuer": GOOGLE, "roles": [{"domain": "example.com", "role": "VIEWER"}]});
        let settings = serde_json::from_value(settings).unwrap();
        let mut claims = json!({"email": "a@example.com", "email_verified": true});
        assert!(first_fitting(&settings, &claims).is_none());
        claims["hd"] = json!("example.com");
        assert!(first_fitting(&settings, &claims).is_some());
    }
}
