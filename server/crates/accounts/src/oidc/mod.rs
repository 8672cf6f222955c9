//! Signing in through OpenID Connect. The provider says who someone is, and the config file what their groups may do.

mod provider;
mod roles;

use std::collections::BTreeSet;

pub use provider::PendingSignIn;
use provider::{Provider, claim};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use serde_json::{Value, json};
use url::Url;
use watchbill_base::{
    app::App,
    config::Oidc,
    db::{self, Lock, Tx},
    error::Error,
    feed::Actor,
};
use watchbill_entity::{JsonText, SupervisorId, supervisor, user};

use super::{
    sessions::{self, SignedIn},
    users,
};

/// Why a sign-in was refused, as a code. The sign-in page holds the text for each code, so that a crafted link
/// cannot show its own message there.
#[derive(Clone, Copy)]
pub struct SignInRefusal(pub &'static str);

impl SignInRefusal {
    pub const STALE: Self = Self("stale");
    const DECLINED: Self = Self("declined");
    const MISCONFIGURED: Self = Self("misconfigured");
    const TOO_MANY_GROUPS: Self = Self("too_many_groups");
    const PROVIDER: Self = Self("provider");
    const NO_ROLE: Self = Self("no_role");
    const NO_USERNAME: Self = Self("no_username");
    const TAKEN: Self = Self("taken");
    const DISABLED: Self = Self("disabled");
    const NO_SUBTREE: Self = Self("no_subtree");

    /// The refusal for a callback that has the provider's `error` in place of a code.
    pub fn from_provider(error: &str, description: &str) -> Self {
        let refusal = match error {
            "server_error" | "temporarily_unavailable" => Self::PROVIDER,
            _ if ["invalid_", "unauthorized_", "unsupported_"].iter().any(|kind| error.starts_with(kind)) => {
                Self::MISCONFIGURED
            }
            _ => Self::DECLINED,
        };
        refusal.log_cause(watchbill_base::validate::storable_text(&format!(
            "the provider answered `{error}`: {description}"
        )))
    }

    fn log_cause(self, cause: impl std::fmt::Display) -> Self {
        tracing::warn!(code = self.0, cause = ?format!("{cause:#}"), "a sign-in through OpenID Connect was refused");
        self
    }
}

impl<E: Into<Error>> From<E> for SignInRefusal {
    fn from(error: E) -> Self {
        Self("failed").log_cause(error.into())
    }
}

async fn provider<'a>(app: &'a App, settings: &'a Oidc) -> Result<Provider<'a>, SignInRefusal> {
    Provider::discover(app, settings).await.map_err(|cause| SignInRefusal::PROVIDER.log_cause(cause))
}

pub async fn begin(app: &App, settings: &Oidc) -> Result<(Url, PendingSignIn), SignInRefusal> {
    Ok(provider(app, settings).await?.begin())
}

pub async fn finish(
    app: &App,
    settings: &Oidc,
    attempt: PendingSignIn,
    code: String,
) -> Result<SignedIn, SignInRefusal> {
    let claims = provider(app, settings)
        .await?
        .claims(attempt, code)
        .await
        .map_err(|cause| SignInRefusal::PROVIDER.log_cause(cause))?;
    let identity = json!([settings.issuer, claims["sub"]]).to_string();
    let groups = roles::groups(settings, &claims);
    let rule = roles::first_fitting(settings, &claims);
    // Nothing is known of their groups, so this says nothing against the sessions and tokens that they have.
    if rule.is_none() && roles::has_too_many_groups(settings, &claims) {
        return Err(SignInRefusal::TOO_MANY_GROUPS.log_cause(format_args!(
            "{identity} is in too many groups for the provider to send; have it send only the groups assigned to this application"
        )));
    }

    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    tx.lock_name(&identity).await?;
    let known =
        user::Entity::find().filter(user::Column::Identity.eq(&identity)).lock_exclusive().one(&tx).await?;
    let Some(rule) = rule else {
        if let Some(user) = known {
            sessions::end_all(&tx, user.id, None).await?;
            let user = user::Model { refused_by_provider: true, ..user };
            db::update(&tx, &user).await?;
            tx.commit().await?;
            withdraw_consent(app, &user).await?;
        }
        return Err(SignInRefusal::NO_ROLE.log_cause(format_args!(
            "no [[oidc.roles]] fits {identity}, who has the groups {groups:?} and the address {} (verified: {})",
            claims["email"], claims["email_verified"]
        )));
    };
    let supervisor_id = match &rule.supervisor {
        Some(place) => Some(find_supervisor(&tx, place).await?),
        None => None,
    };
    let usable =
        groups.iter().filter_map(|group| app.config.limits.name("group", group.trim().to_lowercase()).ok());
    let groups = JsonText(Vec::from_iter(BTreeSet::from_iter(usable)));

    let before = known.clone();
    let user = match known {
        Some(user) if user.disabled => return Err(SignInRefusal::DISABLED),
        Some(user)
            if !user.refused_by_provider
                && (user.role, user.supervisor_id, &user.groups) == (rule.role, supervisor_id, &groups) =>
        {
            user
        }
        Some(user) => {
            let user = user::Model {
                role: rule.role,
                supervisor_id,
                groups,
                refused_by_provider: false,
                updated_at: tx.now,
                ..user
            };
            db::update(&tx, &user).await?;
            sessions::end_all(&tx, user.id, None).await?;
            tx.record("updated", &user);
            user
        }
        None => {
            let new = users::new(&tx, username(app, settings, &claims)?, rule.role);
            let inserted =
                users::insert(&tx, user::Model { identity: Some(identity), supervisor_id, groups, ..new })
                    .await;
            // A matching username proves nothing, so the sign-in is refused rather than linked to the existing
            // account.
            inserted.map_err(|error| {
                if error.is_refusal() { SignInRefusal::TAKEN.log_cause(error) } else { error.into() }
            })?
        }
    };
    let narrowed = before.filter(|before| crate::consent::is_narrowed(before, &user));
    let signed_in = sessions::start(tx, user, settings.session_lifetime).await?;
    if let Some(user) = narrowed {
        withdraw_consent(app, &user).await?;
    }
    Ok(signed_in)
}

/// It has a transaction of its own, so that an ordinary sign-in need not take the exclusive lock.
async fn withdraw_consent(app: &App, user: &user::Model) -> watchbill_base::error::Result<()> {
    let tx = app.begin(Actor::system(), Lock::Exclusive).await?;
    crate::consent::withdraw_users(&tx, user).await?;
    tx.commit().await
}

fn username(app: &App, settings: &Oidc, claims: &Value) -> Result<String, SignInRefusal> {
    let name = &settings.username_claim;
    let is_unverified = name == "email" && claims["email_verified"] == false;
    let given = claim(claims, name).as_str().filter(|_| !is_unverified);
    let given = given.ok_or_else(|| {
        SignInRefusal::NO_USERNAME.log_cause(format_args!("the claim `{name}` is missing or unverified"))
    })?;
    users::check_username(app, given).map_err(|fault| SignInRefusal::NO_USERNAME.log_cause(fault))
}

async fn find_supervisor(tx: &Tx, place: &str) -> Result<SupervisorId, SignInRefusal> {
    use supervisor::Column;
    let standing = || supervisor::Entity::find().filter(Column::DeletedAt.is_null());
    let missing = || {
        SignInRefusal::NO_SUBTREE
            .log_cause(format_args!("[[oidc.roles]] names the supervisor `{place}`, and there is none"))
    };
    if let Ok(id) = place.parse::<SupervisorId>() {
        return Ok(standing().filter(Column::Id.eq(id)).one(tx).await?.ok_or_else(missing)?.id);
    }
    let mut found = None;
    for name in place.split('/') {
        let siblings = standing().filter(
            found.map_or_else(|| Column::ParentId.is_null(), |id: SupervisorId| Column::ParentId.eq(id)),
        );
        found = Some(siblings.filter(Column::Name.eq(name)).one(tx).await?.ok_or_else(missing)?.id);
    }
    found.ok_or_else(missing)
}
