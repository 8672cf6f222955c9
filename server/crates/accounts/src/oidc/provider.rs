//! The authorization code flow, with PKCE. The provider is discovered afresh each time, so its keys may change.

use std::{io, time::Duration};

use anyhow::{Context, anyhow, ensure};
use futures_util::future::BoxFuture;
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim,
        CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use url::Url;
use watchbill_base::{app::App, config::Oidc, outbound::OutboundResponse};

const CALLBACK_PATH: &str = "/api/v1/oidc/callback";
const TIMEOUT: Duration = Duration::from_secs(15);

/// The state of a sign-in in progress. The browser keeps it while at the provider, so that any node can handle the
/// callback.
#[derive(Serialize, Deserialize)]
pub struct PendingSignIn {
    pub state: String,
    nonce: String,
    verifier: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OtherClaims(Map<String, Value>);

impl AdditionalClaims for OtherClaims {}

pub(super) struct Provider<'a> {
    app: &'a App,
    settings: &'a Oidc,
    client: CoreClient<
        EndpointSet,
        EndpointNotSet,
        EndpointNotSet,
        EndpointNotSet,
        EndpointMaybeSet,
        EndpointMaybeSet,
    >,
    algorithms: Vec<CoreJwsSigningAlgorithm>,
}

fn http(
    app: &App,
) -> impl Fn(HttpRequest) -> BoxFuture<'static, io::Result<HttpResponse>> + Send + Sync + use<> {
    let outbound = app.outbound.clone();
    move |request| {
        let outbound = outbound.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let url: Url = head.uri.to_string().parse().map_err(io::Error::other)?;
            let request = outbound.client(&url).await.map_err(io::Error::other)?.request(head.method, url);
            let answer =
                OutboundResponse::fetch(request.headers(head.headers).body(body).timeout(TIMEOUT)).await;
            let OutboundResponse { status, headers, body } =
                answer.map_err(|error| io::Error::other(error.cause))?;
            let mut response = HttpResponse::new(without_times(body).into());
            *response.status_mut() = status;
            *response.headers_mut() = headers;
            Ok(response)
        })
    }
}

/// Removes the times that sign-in does not use from a token or userinfo response. Some providers give them as text,
/// and the library would refuse the whole response.
fn without_times(body: String) -> String {
    let Ok(mut fields) = serde_json::from_str::<Map<String, Value>>(&body) else { return body };
    fields.retain(|name, _| name != "expires_in" && name != "updated_at");
    Value::from(fields).to_string()
}

/// A claim by its name, or else by a dotted path, as in `realm_access.roles`.
pub(super) fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, key| &value[key]))
}

impl<'a> Provider<'a> {
    pub async fn discover(app: &'a App, settings: &'a Oidc) -> anyhow::Result<Self> {
        let metadata =
            CoreProviderMetadata::discover_async(IssuerUrl::new(settings.issuer.clone())?, &http(app))
                .await?;
        let mut algorithms = metadata.id_token_signing_alg_values_supported().clone();
        algorithms.retain(|algorithm| *algorithm != CoreJwsSigningAlgorithm::None);
        let takes_basic = metadata
            .token_endpoint_auth_methods_supported()
            .is_none_or(|all| all.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let secret = settings
            .client_secret
            .as_ref()
            .and_then(|name| app.config.secret(name))
            .map(|secret| ClientSecret::new(secret.to_owned()));
        let client =
            CoreClient::from_provider_metadata(metadata, ClientId::new(settings.client_id.clone()), secret)
                .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
                .set_redirect_uri(RedirectUrl::new(app.config.site_url() + CALLBACK_PATH)?);
        Ok(Self { app, settings, client, algorithms })
    }

    pub fn begin(&self) -> (Url, PendingSignIn) {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let request = self.client.authorize_url(
            CoreAuthenticationFlow::AuthorizationCode,
            CsrfToken::new_random,
            Nonce::new_random,
        );
        let scopes = self.settings.scopes.iter().filter(|scope| *scope != "openid").cloned().map(Scope::new);
        let (url, state, nonce) = request.add_scopes(scopes).set_pkce_challenge(challenge).url();
        (
            url,
            PendingSignIn {
                state: state.into_secret(),
                nonce: nonce.secret().clone(),
                verifier: verifier.into_secret(),
            },
        )
    }

    /// The claims of the verified token, and those of the userinfo endpoint if the token lacks one that is needed.
    pub async fn claims(&self, attempt: PendingSignIn, code: String) -> anyhow::Result<Value> {
        let http = http(self.app);
        let exchange = self
            .client
            .exchange_code(AuthorizationCode::new(code))?
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        let tokens = exchange.request_async(&http).await?;
        // Parse the token again, as a type that keeps non-standard claims.
        let token: IdToken<
            OtherClaims,
            CoreGenderClaim,
            CoreJweContentEncryptionAlgorithm,
            CoreJwsSigningAlgorithm,
        > = tokens.id_token().context("the provider sent no ID token")?.to_string().parse()?;
        let (subject, mut claims) = {
            let now = self.app.clock.now();
            let verifier = self
                .client
                .id_token_verifier()
                .set_allowed_algs(self.algorithms.clone())
                .set_other_audience_verifier_fn(|_| true)
                .set_time_fn(move || now.into());
            let verified = token.claims(&verifier, &Nonce::new(attempt.nonce))?;
            // Zitadel adds its project as an audience. The token is still ours if it was issued to this client.
            let is_ours = verified.authorized_party().is_some_and(|party| **party == self.settings.client_id);
            ensure!(
                is_ours || verified.audiences().len() == 1,
                "the ID token has other audiences, and its `azp` is not this client"
            );
            (verified.subject().clone(), json!(verified))
        };

        let by_group = self.settings.roles.iter().any(|rule| rule.group.is_some());
        let by_address = self.settings.roles.iter().any(|rule| rule.group.is_none());
        let lacks = |name: &str| claim(&claims, name).is_null();
        let lacks_one = lacks(&self.settings.username_claim)
            || (by_group && lacks(&self.settings.groups_claim))
            || (by_address && lacks("email"));
        if lacks_one && self.client.user_info_url().is_some() {
            let request = self.client.user_info(tokens.access_token().clone(), Some(subject))?;
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request_async(&http).await.map_err(|fault| anyhow!(fault))?;
            let more = json!(more);
            // The endpoint vouches for the address that it gives, which need not be the token's.
            let is_other_address = claims["email"].is_string() && claims["email"] != more["email"];
            for (name, value) in more.as_object().into_iter().flatten() {
                if claims[name].is_null() && !(is_other_address && name == "email_verified") {
                    claims[name] = value.clone();
                }
            }
        }
        Ok(claims)
    }
}
