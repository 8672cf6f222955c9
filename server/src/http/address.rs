//! The address that a request comes from.

use std::net::{IpAddr, SocketAddr};

use axum::{
    extract::{ConnectInfo, FromRequestParts},
    http::request::Parts,
};

use super::Services;
use crate::error::{Error, Result};

/// The peer's address or, behind trusted proxies, the last one that they were given.
pub struct ClientAddress(pub IpAddr);

impl FromRequestParts<Services> for ClientAddress {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>();
        let mut address = peer.ok_or_else(|| Error::internal("a request has no peer"))?.ip().to_canonical();
        let lines = parts.headers.get_all("x-forwarded-for").iter().rev();
        // Each proxy adds its own peer at the end, and anything before that is the client's word.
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
