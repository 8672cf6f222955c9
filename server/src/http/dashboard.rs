//! Serves the static files of the dashboard and GraphiQL. They hold no data, so they need no authentication.

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use rust_embed::{Embed, EmbeddedFile};
use sha2::{Digest, Sha256};
use tower_http::compression::CompressionLayer;
use watchbill_base::error::Error;

#[derive(Embed)]
#[cfg_attr(debug_assertions, folder = "../web/dist-debug")]
#[cfg_attr(not(debug_assertions), folder = "../web/dist")]
#[allow_missing = true]
struct Files;

pub fn files() -> Router {
    Router::new().fallback(file).layer(CompressionLayer::new())
}

async fn file(method: Method, uri: Uri, headers: HeaderMap) -> Response {
    let path = uri.path().trim_start_matches('/');
    if matches!(method, Method::GET | Method::HEAD) && !path.starts_with("api/") {
        if let Some(file) = Files::get(path).filter(|_| !path.ends_with(".html")) {
            return asset(path, file, &headers);
        }
        // The dashboard does its routing in the browser, so every page is served from index.html.
        if path.is_empty() || wants_html(&headers) {
            return page("index.html", "'self'");
        }
    }
    Error::not_found(format!("there is no route {method} {}", uri.path())).into_response()
}

pub fn wants_html(headers: &HeaderMap) -> bool {
    headers
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains("text/html"))
}

pub fn explorer() -> Response {
    // GraphiQL's editor injects styles from script, so it needs 'unsafe-inline'.
    page("explorer/index.html", "'self' 'unsafe-inline'")
}

fn asset(path: &str, file: EmbeddedFile, headers: &HeaderMap) -> Response {
    let tag = format!("W/\"{}\"", hex::encode(file.metadata.sha256_hash()));
    // Trunk puts a content hash in the names of top-level files, so those can be cached for ever. GraphiQL's files,
    // in a subfolder, have fixed names and must be revalidated.
    let cache = if path.contains('/') { "no-cache" } else { "public, max-age=31536000, immutable" };
    let unchanged = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let about = [
        (header::CONTENT_TYPE, file.metadata.mimetype().to_owned()),
        (header::ETAG, tag),
        (header::CACHE_CONTROL, cache.to_owned()),
    ];
    if unchanged {
        (StatusCode::NOT_MODIFIED, about).into_response()
    } else {
        (about, file.data).into_response()
    }
}

fn page(name: &str, styles: &str) -> Response {
    let Some(file) = Files::get(name) else {
        return (StatusCode::SERVICE_UNAVAILABLE, include_str!("no-dashboard.txt")).into_response();
    };
    let policy = format!(
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'{}; style-src {styles}; connect-src 'self'; \
         img-src 'self' data:; font-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
        inline_script_hashes(&String::from_utf8_lossy(&file.data)),
    );
    (
        [
            (header::CONTENT_TYPE, "text/html; charset=utf-8".to_owned()),
            (header::CONTENT_SECURITY_POLICY, policy),
        ],
        file.data,
    )
        .into_response()
}

/// Returns the content security policy hashes of the page's inline scripts, so that Trunk's inline loader may run
/// and no other inline script can.
fn inline_script_hashes(html: &str) -> String {
    let scripts =
        html.split("<script").skip(1).filter_map(|rest| rest.split_once('>')?.1.split("</script>").next());
    scripts
        .filter(|script| !script.is_empty())
        .map(|script| format!(" 'sha256-{}'", STANDARD.encode(Sha256::digest(script))))
        .collect()
}
