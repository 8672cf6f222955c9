//! Accepts HTTP connections.

use std::{net::SocketAddr, pin::pin, time::Duration};

use axum::{Router, extract::ConnectInfo, serve::Listener};
use futures_util::future::BoxFuture;
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Serves until `stopping` is cancelled and the requests in flight have ended. A connection is closed if a request's
/// headers have not arrived within `header_timeout`, which axum's own server cannot do.
///
/// It is in this crate, and boxed, so that hyper's generic code is compiled here, for speed.
pub fn serve(
    mut listener: TcpListener,
    router: Router,
    header_timeout: Duration,
    stopping: CancellationToken,
) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let connections = TaskTracker::new();
        while let Some((stream, peer)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
            // A token of its own, so that connections do not contend for one list of waiters.
            connections.spawn(serve_one(
                stream,
                peer,
                router.clone(),
                header_timeout,
                stopping.child_token(),
            ));
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    })
}

async fn serve_one(
    stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    header_timeout: Duration,
    stopping: CancellationToken,
) {
    // Without this, small replies and socket messages wait on Nagle's algorithm.
    drop(stream.set_nodelay(true));
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(header_timeout);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
    // A connection's errors are its client's: a hang-up, a timeout or bad HTTP.
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        drop(connection.await);
    }
}
