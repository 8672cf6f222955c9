//! The HTTP client for requests that the server makes. It follows no redirect and reaches no link-local address,
//! which is where cloud machines serve their credentials. It honours the proxy variables, except for loopback.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use chrono::DateTime;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{
    ClientBuilder, Method, StatusCode,
    dns::{Addrs, Name, Resolve, Resolving},
    header::HeaderMap,
};
use serde_json::Value;
use url::{Host, Url};
use watchbill_entity::Timestamp;

const MAX_RESPONSE_BYTES: usize = 8 << 20;
/// EC2's metadata service, whose IPv6 address is not in the link-local range.
const METADATA_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

const LINK_LOCAL_NAME: &str = "its name resolves to a link-local address";
/// Behind a proxy there may be no name server, so a lookup there is not waited for long.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The proxy that `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` choose for `url`.
fn proxy_for(url: &Url) -> Option<Url> {
    let proxy = PROXIES.intercept(&url.as_str().parse().ok()?).filter(|_| !is_loopback(url))?;
    proxy.uri().to_string().parse().ok()
}

/// A proxy resolves names itself, which bypasses `CheckedResolver`, so the name is also looked up here.
async fn check_proxied_name(url: &Url) -> Result<(), String> {
    let Some(name) = url.domain() else { return Ok(()) };
    match tokio::time::timeout(PROXIED_LOOKUP_TIMEOUT, tokio::net::lookup_host((name, 0))).await {
        Ok(Ok(found)) => found
            .filter(|address| is_link_local(address.ip()))
            .try_for_each(|_| Err(LINK_LOCAL_NAME.to_owned())),
        _ => Ok(()),
    }
}

/// Whether the address is link-local, in any of the forms in which IPv6 can carry an IPv4 address.
pub fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            let carries_v4 =
                matches!(address.segments(), [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, ..]);
            let carried = Ipv4Addr::from_bits(address.to_bits() as u32);
            address.is_unicast_link_local()
                || address == METADATA_V6
                || (carries_v4 && carried.is_link_local())
        }
    }
}

/// Rejects a URL that is not HTTP(S), or whose host is a link-local address; a host name is checked later, when it
/// is resolved. The error completes a sentence that starts with the URL's field.
pub fn check_url(url: &Url) -> Result<(), &'static str> {
    match url.host().filter(|_| matches!(url.scheme(), "http" | "https")) {
        None => Err("must be an http:// or https:// address"),
        Some(Host::Ipv4(address)) if is_link_local(address.into()) => Err("must not be link-local"),
        Some(Host::Ipv6(address)) if is_link_local(address.into()) => Err("must not be link-local"),
        Some(_) => Ok(()),
    }
}

struct CheckedResolver;

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|address| !is_link_local(address.ip())).collect();
            if allowed.is_empty() {
                return Err(LINK_LOCAL_NAME.into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

/// Returns a client builder with TLS set up for `url`, and with redirects off.
pub fn client_for(url: &Url) -> ClientBuilder {
    #[expect(
        deprecated,
        reason = "sqlx brings ring already, and a second provider would double the C code built"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // This fails only if a provider is installed already.
    drop(provider.install_default());
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    // Slim images have no certificate store, and plain HTTP needs none.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}

/// One client for each scheme, direct and through a proxy, made when it is first needed.
#[derive(Clone, Default)]
pub struct Outbound(Arc<[OnceLock<Result<reqwest::Client, String>>; 4]>);

pub struct OutboundResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

/// Why a request got no usable response.
pub struct NetworkError {
    pub cause: String,
    /// Whether the other end may have got the request.
    pub was_sent: bool,
}

impl From<reqwest::Error> for NetworkError {
    fn from(error: reqwest::Error) -> Self {
        Self { was_sent: !error.is_connect() && !error.is_builder(), cause: cause(error) }
    }
}

impl Outbound {
    /// Posts JSON. The error says why there was no answer, and never holds the address, which may be a secret.
    pub async fn post(
        &self,
        url: Url,
        headers: &[(&str, String)],
        body: String,
        timeout: Duration,
    ) -> Result<OutboundResponse, String> {
        self.send(Method::POST, url, headers, Some(body), timeout).await.map_err(|error| error.cause)
    }

    pub async fn client(&self, url: &Url) -> Result<&reqwest::Client, String> {
        check_url(url).map_err(|rule| format!("the address {rule}"))?;
        let proxy = proxy_for(url);
        if proxy.is_some() {
            check_proxied_name(url).await?;
        }
        let client = self.0[usize::from(url.scheme() == "https") + 2 * usize::from(proxy.is_some())]
            .get_or_init(|| {
                let builder = match &proxy {
                    Some(proxy) => client_for(if proxy.scheme() == "https" { proxy } else { url }),
                    None => client_for(url).no_proxy().dns_resolver(CheckedResolver),
                };
                builder.user_agent(concat!("watchbill/", env!("CARGO_PKG_VERSION"))).build().map_err(cause)
            });
        client.as_ref().map_err(String::clone)
    }

    pub async fn send(
        &self,
        method: Method,
        url: Url,
        headers: &[(&str, String)],
        json: Option<String>,
        timeout: Duration,
    ) -> Result<OutboundResponse, NetworkError> {
        let client = self.client(&url).await.map_err(|cause| NetworkError { cause, was_sent: false })?;
        let mut request = client.request(method, url).timeout(timeout);
        if let Some(json) = json {
            request = request.header("content-type", "application/json").body(json);
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        OutboundResponse::fetch(request).await
    }
}

impl OutboundResponse {
    /// Sends the request, and reads a body of up to `MAX_RESPONSE_BYTES`.
    pub async fn fetch(request: reqwest::RequestBuilder) -> Result<Self, NetworkError> {
        let mut response = request.send().await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_RESPONSE_BYTES {
                return Err(NetworkError {
                    cause: format!("the answer is over {MAX_RESPONSE_BYTES} bytes"),
                    was_sent: true,
                });
            }
        }
        let body = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Self { status: response.status(), headers: response.headers().clone(), body })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    /// The body; null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// How long the other end asks to wait before a retry, from `retry-after-ms` or `Retry-After`.
    pub fn retry_after(&self, now: Timestamp) -> Option<Duration> {
        let span = |name, unit: f64| {
            Duration::try_from_secs_f64(self.header(name)?.parse::<f64>().ok()? * unit).ok()
        };
        let until = || DateTime::parse_from_rfc2822(self.header("retry-after")?).ok();
        span("retry-after-ms", 0.001)
            .or_else(|| span("retry-after", 1.0))
            .or_else(|| Some(Timestamp::from(until()?.to_utc()).since(now)))
    }
}

fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it timed out".to_owned();
    }
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}
