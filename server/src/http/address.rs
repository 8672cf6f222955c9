//! Determines a request's client IP address, honouring `X-Forwarded-For` from trusted proxies.

use std::net::{IpAddr, SocketAddr};

use axum::{
    extract::{ConnectInfo, FromRequestParts},
    http::request::Parts,
};
use watchbill_base::error::{Error, Result};

use super::Services;

/// The TCP peer's address or, behind trusted proxies, the rightmost `X-Forwarded-For` entry that is not a trusted
/// proxy.
pub struct ClientAddress(pub IpAddr);

impl FromRequestParts<Services> for ClientAddress {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>();
        let mut address = peer.ok_or_else(|| Error::internal("a request has no peer"))?.ip().to_canonical();
        let lines = parts.headers.get_all("x-forwarded-for").iter().rev();
        // Each proxy appends its own peer's address, so read from the right. Entries before the first untrusted
        // address come from the client and could be forged.
        let mut hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim);
        while services.app.config.trusted_proxies.iter().any(|proxy| proxy.contains(&address))
            && let Some(hop) = hops.next()
            && let Ok(hop) = hop.parse().or_else(|_| hop.parse::<SocketAddr>().map(|hop| hop.ip()))
        {
            address = hop.to_canonical();
        }
        Ok(Self(address))
    }
}
