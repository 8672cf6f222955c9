//! Accepts HTTP connections.

use std::net::SocketAddr;

use axum::{Router, serve::ListenerExt};
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Serves until `stopping` is cancelled and the requests in flight have ended. It is in this crate, and boxed, so that
/// hyper's generic code is compiled here, for speed.
pub fn serve(
    listener: TcpListener,
    router: Router,
    stopping: CancellationToken,
) -> BoxFuture<'static, std::io::Result<()>> {
    // Without this, small replies and socket messages wait on Nagle's algorithm.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let serving = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>());
    Box::pin(serving.with_graceful_shutdown(stopping.cancelled_owned()).into_future())
}
