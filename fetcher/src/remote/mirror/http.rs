//! HTTP with kept connections, and a bound on the time and size of every answer.

use super::{MirrorError, read_bounded};
use crate::os::names;
use anyhow::{Result, ensure};
use imprint_http::ureq::config::Config;
use imprint_http::ureq::http::{Response, StatusCode, Uri, header};
use imprint_http::ureq::tls::RootCerts;
use imprint_http::ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use imprint_http::ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use imprint_http::ureq::{self, Agent, Body};
use imprint_http::{Error, Get, Proxies, Settings, describe_status, tls_config};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub const CONNECTIONS: usize = 8;
/// In bytes a second. A body that comes more slowly than this is given up on.
const SLOWEST: u64 = 4 << 10;
const BUFFER_BYTES: usize = 32 << 10;
/// As many as ureq has room for.
const MAX_ADDRESSES: usize = 16;

#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    http: imprint_http::Client,
    /// How long a server may be silent.
    timeout: Duration,
    bypass_caches: AtomicBool,
}

impl Client {
    /// With the proxies and the CA store that this process's environment names.
    pub fn new(timeout: Duration) -> Self {
        Self::with(timeout, Proxies::from_env(), RootCerts::PlatformVerifier)
    }

    pub fn with(timeout: Duration, proxies: Proxies, roots: RootCerts) -> Self {
        let make_agent = move |settings: Settings| {
            let timeout = Some(timeout);
            let config = settings
                .tls_config(tls_config(roots.clone()))
                .user_agent(concat!("imprint-fetch/", env!("CARGO_PKG_VERSION")))
                .max_idle_connections_per_host(CONNECTIONS)
                .input_buffer_size(BUFFER_BYTES)
                .output_buffer_size(BUFFER_BYTES / 2)
                .max_response_header_size(BUFFER_BYTES / 2)
                .timeout_resolve(timeout)
                .timeout_connect(timeout)
                .timeout_send_body(timeout)
                .timeout_recv_response(timeout)
                .timeout_per_read(timeout)
                .timeout_per_write(timeout);
            Agent::with_parts(config.build(), DefaultConnector::new(), HostResolver)
        };
        Self(Arc::new(Shared {
            http: imprint_http::Client::new(proxies, make_agent),
            timeout,
            bypass_caches: AtomicBool::new(false),
        }))
    }

    /// Asks caches on the way not to repeat what they gave before.
    pub fn bypass_caches(&self) {
        self.0.bypass_caches.store(true, Ordering::Relaxed);
    }

    /// Returns `None` if the server does not have it.
    pub fn get(&self, base: &str, name: &str, limit: u64) -> Result<Option<Vec<u8>>, MirrorError> {
        read_body(name, self.request(base, name, limit)?, limit)
    }

    /// Like [`Self::get`], for a report that may well not be there, so that a 403 means just that.
    pub fn get_checkin(
        &self,
        base: &str,
        name: &str,
        limit: u64,
    ) -> Result<Option<StoredCheckin>, MirrorError> {
        let response = self.request(base, name, limit)?;
        if response.status() == StatusCode::FORBIDDEN {
            return Ok(None);
        }
        let date =
            |name| httpdate::parse_http_date(response.headers().get(name)?.to_str().ok()?).ok();
        let age = date(header::DATE)
            .zip(date(header::LAST_MODIFIED))
            .map(|(now, stored)| now.duration_since(stored).unwrap_or_default().as_secs());
        Ok(read_body(name, response, limit)?.map(|sealed| StoredCheckin { sealed, age }))
    }

    fn request(&self, base: &str, name: &str, limit: u64) -> Result<Response<Body>, MirrorError> {
        let bypass_caches = self.0.bypass_caches.load(Ordering::Relaxed);
        let no_cache = bypass_caches.then_some(("Cache-Control", "no-cache"));
        let options = Get {
            headers: no_cache.as_slice(),
            body_timeout: Some(self.0.timeout + Duration::from_secs(limit / SLOWEST)),
        };
        let response = self.0.http.get(&join(base, name), options);
        response.map_err(|error| failed_to_get(name, error))
    }

    /// Whether the server gives any answer at all.
    pub fn answers(&self, base: &str, name: &str) -> bool {
        self.0.http.is_answered(&join(base, name))
    }

    pub fn put(&self, base: &str, name: &str, body: &[u8]) -> Result<()> {
        let response = self.0.http.put(&join(base, name), body)?;
        ensure!(response.status().is_success(), describe_status(&response));
        Ok(())
    }
}

/// A peer's report, not yet verified.
pub struct StoredCheckin {
    pub sealed: Vec<u8>,
    /// How many seconds the server has had it, by its own clock, if it says.
    pub age: Option<u64>,
}

fn read_body(
    name: &str,
    response: Response<Body>,
    limit: u64,
) -> Result<Option<Vec<u8>>, MirrorError> {
    let message = || format!("cannot get {name}: {}", describe_status(&response));
    match response.status().as_u16() {
        200..300 => read_bounded(response.into_body().into_reader(), limit)
            .map(Some)
            .map_err(|error| failed_to_get(name, error.into())),
        404 | 410 => Ok(None),
        // A bucket that may not be listed answers 403 for what it lacks.
        403 | 408 | 429 | 500.. => Err(MirrorError::Transient(message())),
        _ => Err(MirrorError::Lasting(message())),
    }
}

fn failed_to_get(name: &str, error: Error) -> MirrorError {
    let message = format!("cannot get {name}: {error}");
    if error.is_cut_off() {
        MirrorError::Transient(message)
    } else {
        MirrorError::Lasting(message)
    }
}

/// Sends all of ureq's lookups, a proxy's name included, through [`names`].
#[derive(Debug)]
struct HostResolver;

impl Resolver for HostResolver {
    fn resolve(
        &self,
        url: &Uri,
        _: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let host = url.host().ok_or(ureq::Error::HostNotFound)?;
        let is_https = url.scheme_str() == Some("https");
        let port = url.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let found = match format!("{host}:{port}").parse() {
            Ok(address) => vec![address],
            Err(_) => look_up_within(host, port, *timeout.after)
                .map_err(|error| io::Error::other(format!("cannot look up {host}: {error}")))?,
        };
        let mut addresses = self.empty();
        for address in found.into_iter().take(MAX_ADDRESSES) {
            addresses.push(address);
        }
        Ok(addresses)
    }
}

/// A lookup cannot be interrupted, so one that takes too long is left behind.
fn look_up_within(host: &str, port: u16, limit: Duration) -> io::Result<Vec<SocketAddr>> {
    let (sender, answer) = mpsc::channel();
    let name = host.to_owned();
    std::thread::Builder::new().spawn(move || sender.send(names::look_up(&name, port)))?;
    let answer = answer.recv_timeout(limit);
    match answer.map_err(|_| io::ErrorKind::TimedOut)?? {
        found if found.is_empty() => Err(io::Error::other("the name is not known")),
        found => Ok(found),
    }
}

/// A query, such as a bucket's access signature, goes with every request.
fn join(base: &str, name: &str) -> String {
    let (path, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    format!("{}/{name}{query}", path.trim_end_matches('/'))
}

/// `url` as it may be shown: without its user, password and query.
pub fn without_credentials(url: &str) -> String {
    let url = url.split('?').next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!(
        "{scheme}://{}{path}",
        authority.rsplit('@').next().unwrap_or_default()
    )
}
