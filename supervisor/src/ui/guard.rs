//! The checks that every request to the page passes, and the headers that every answer carries.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::sign_in::{SignIn, same};
use super::{html, view};

pub const COOKIE: &str = "heimdall";

const SAFE_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, browsers would send `Origin: null` with the page's own forms.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub async fn guard(State(sign_in): State<Arc<SignIn>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&sign_in, &request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    for (name, value) in SAFE_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn refusal(sign_in: &SignIn, request: &Request) -> Option<Response> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    // Any other name is a foreign site's, pointed at this machine.
    let host = text(header::HOST).unwrap_or_default();
    let (name, port) = host.split_once(':').unwrap_or((host, "80"));
    if !matches!(name, "127.0.0.1" | "localhost") || port != sign_in.port.to_string() {
        return Some((StatusCode::FORBIDDEN, "This page answers only to 127.0.0.1 and localhost.\n").into_response());
    }
    let reading = matches!(*request.method(), Method::GET | Method::HEAD);
    if !text(header::ORIGIN).map_or(reading, |origin| origin.strip_prefix("http://") == Some(host)) {
        return Some((StatusCode::FORBIDDEN, "This page takes no requests from other sites.\n").into_response());
    }
    let path = request.uri().path();
    let public = reading && (matches!(path, "/" | "/sign-in") || path.starts_with("/assets/"));
    let at_home = path.get(..sign_in.home.len()).is_some_and(|front| same(&sign_in.home, front));
    (!(public || at_home && has_cookie(sign_in, request.headers())))
        .then(|| (StatusCode::UNAUTHORIZED, html(view::signed_out(None))).into_response())
}

fn has_cookie(sign_in: &SignIn, headers: &HeaderMap) -> bool {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies.any(|(name, value)| name == COOKIE && same(&sign_in.cookie, value))
}
