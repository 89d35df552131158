//! What the server answers.

use super::Server;
use super::access::is_same;
use crate::checkins::{CREDENTIAL_HEADER, LISTING_TYPE, Listing};
use crate::inbox::Rejection;
use crate::status::FleetStatus;
use crate::{metrics, page};
use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use imprint_format::checkin::MAX_REPORT_BYTES;
use imprint_format::head::HEAD_PATH;
use imprint_format::id::MAX_OBJECT_BYTES;
use imprint_format::{Digest, Link, Locator};
use imprint_publish::mirror::{CACHE_BRIEFLY, CACHE_FOREVER};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

const BINARY: &str = "application/octet-stream";
const NO_CACHE: &str = "no-store";

type Shared = State<Arc<Server>>;

pub(crate) fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route(
            "/head",
            get(|server| mirror_file(server, HEAD_PATH.to_owned(), CACHE_BRIEFLY)),
        )
        .route("/objects/{folder}/{name}", get(object))
        .route("/checkins/", get(listing))
        .route("/checkins/{name}", get(newest_report).put(take_report))
        .route(
            "/",
            status_route("text/html; charset=utf-8", |status| {
                page::render(status, page::PageKind::Live)
            }),
        )
        .route(
            "/status.json",
            status_route("application/json", |status| {
                Ok(serde_json::to_string(status)?)
            }),
        )
        .route(
            "/metrics",
            status_route("text/plain; version=0.0.4", |status| {
                Ok(metrics::prometheus(status))
            }),
        )
        .layer(DefaultBodyLimit::max(MAX_REPORT_BYTES as usize))
        .with_state(server)
}

async fn object(server: Shared, Path((folder, name)): Path<(String, String)>) -> Response {
    // The path is rebuilt from the parsed hash, so a request cannot reach another file.
    match format!("{folder}{name}").parse::<Digest>() {
        Ok(hash) => mirror_file(server, Link { hash, size: 0 }.path(), CACHE_FOREVER).await,
        Err(_) => not_found(),
    }
}

async fn mirror_file(State(server): Shared, path: String, cache: &'static str) -> Response {
    blocking(move || {
        let stored = server.collector.mirror.read(&path, MAX_OBJECT_BYTES)?;
        Ok(stored.map_or_else(not_found, |stored| found(BINARY, cache, stored.bytes)))
    })
    .await
}

async fn newest_report(State(server): Shared, Path(name): Path<String>) -> Response {
    let report = name
        .parse()
        .ok()
        .and_then(|name| server.collector.newest(&name));
    report.map_or_else(not_found, |report| {
        // A waiting peer tells the report's age from this, whatever its host's clock says.
        let stored = UNIX_EPOCH + Duration::from_secs(report.time());
        let modified = [(header::LAST_MODIFIED, httpdate::fmt_http_date(stored))];
        (
            modified,
            found(BINARY, NO_CACHE, report.envelope.sealed.clone()),
        )
            .into_response()
    })
}

async fn take_report(
    State(server): Shared,
    Path(name): Path<String>,
    request: Request,
) -> Response {
    let Ok(body) =
        tokio::time::timeout(super::CLIENT_TIMEOUT, Bytes::from_request(request, &())).await
    else {
        return StatusCode::REQUEST_TIMEOUT.into_response();
    };
    let too_large = |why: &BytesRejection| why.status() == StatusCode::PAYLOAD_TOO_LARGE;
    blocking(move || {
        let taken = match (name.parse::<Locator>(), body) {
            (Ok(name), Ok(sealed)) => server.collector.accept(name, sealed.into())?,
            (_, Err(why)) if too_large(&why) => {
                Err(server.collector.reject(Rejection::Oversized)?)
            }
            (_, Err(why)) => return Ok(why.into_response()),
            (Err(_), _) => Err(server.collector.reject(Rejection::Unknown)?),
        };
        let answer = match taken {
            Ok(()) => (StatusCode::NO_CONTENT, ""),
            Err(Rejection::Forged) => {
                (StatusCode::FORBIDDEN, "the host did not sign this report\n")
            }
            Err(Rejection::Replayed) => (
                StatusCode::CONFLICT,
                "a report as new as this one is here already\n",
            ),
            Err(Rejection::Oversized) => {
                (StatusCode::PAYLOAD_TOO_LARGE, "the report is too large\n")
            }
            Err(Rejection::Unknown) => (StatusCode::NOT_FOUND, "the release has no such host\n"),
        };
        Ok(answer.into_response())
    })
    .await
}

async fn listing(State(server): Shared, headers: HeaderMap) -> Response {
    if !headers
        .get(CREDENTIAL_HEADER)
        .is_some_and(|given| is_same(given.as_bytes(), server.credential.as_bytes()))
    {
        return StatusCode::FORBIDDEN.into_response();
    }
    blocking(move || {
        let inbox = server.collector.inbox();
        let listing = Listing {
            ignored: inbox.ignored,
            reports: inbox.all().map(|it| &it.envelope).collect(),
        };
        Ok(found(LISTING_TYPE, NO_CACHE, serde_json::to_vec(&listing)?))
    })
    .await
}

fn status_route(
    kind: &'static str,
    render: fn(&FleetStatus<'_>) -> Result<String>,
) -> MethodRouter<Arc<Server>> {
    get(async move |State(server): Shared, headers: HeaderMap| {
        if let Some(refusal) = server.access.refusal(&headers) {
            return refusal;
        }
        blocking(move || {
            server.collector.follow_mirror()?;
            Ok(found(
                kind,
                NO_CACHE,
                server
                    .collector
                    .with_status(&server.settings(), render)?
                    .into_bytes(),
            ))
        })
        .await
    })
}

fn found(kind: &'static str, cache: &'static str, body: Vec<u8>) -> Response {
    (
        [
            (header::CONTENT_TYPE, kind),
            (header::CACHE_CONTROL, cache),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ],
        body,
    )
        .into_response()
}

fn not_found() -> Response {
    (StatusCode::NOT_FOUND, [(header::CACHE_CONTROL, NO_CACHE)]).into_response()
}

/// For work that reads, writes or verifies. An error goes to the log and not to the caller.
async fn blocking(work: impl FnOnce() -> Result<Response> + Send + 'static) -> Response {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|why| Err(why.into()))
        .unwrap_or_else(|why| {
            anstream::eprintln!("error: {why:#}");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        })
}
