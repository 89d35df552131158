//! HTTP with kept connections, and a bound on the time and size of every answer.

use super::{MirrorError, read_bounded};
use anyhow::{Result, anyhow};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Error};

pub const CONNECTIONS: usize = 8;
/// In bytes a second. A body that comes more slowly than this is given up on.
const SLOWEST: u64 = 4 << 10;
const BUFFER_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    agent: OnceLock<Agent>,
    /// How long a server may be silent.
    timeout: Duration,
    bypass_caches: AtomicBool,
}

impl Client {
    pub fn new(timeout: Duration) -> Self {
        Self(Arc::new(Shared {
            agent: OnceLock::new(),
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
        let mut request = self.agent().get(join(base, name));
        if self.0.bypass_caches.load(Ordering::Relaxed) {
            request = request.header("Cache-Control", "no-cache");
        }
        let allowed = self.0.timeout + Duration::from_secs(limit / SLOWEST);
        let response = request
            .config()
            .timeout_recv_body(Some(allowed))
            .build()
            .call();
        let body = response
            .and_then(|response| Ok(read_bounded(response.into_body().into_reader(), limit)?));
        match body {
            Ok(bytes) => Ok(Some(bytes)),
            Err(Error::StatusCode(404 | 410)) => Ok(None),
            Err(error) => {
                let message = format!("cannot get {name}: {}", explain(&error));
                Err(if is_transient(&error) {
                    MirrorError::Transient(message)
                } else {
                    MirrorError::Lasting(message)
                })
            }
        }
    }

    /// Whether the server gives any answer at all.
    pub fn answers(&self, base: &str, name: &str) -> bool {
        let request = self.agent().get(join(base, name)).config().max_redirects(0);
        matches!(request.build().call(), Ok(_) | Err(Error::StatusCode(_)))
    }

    pub fn put(&self, base: &str, name: &str, body: &[u8]) -> Result<()> {
        let timeout = Some(self.0.timeout);
        let request = self
            .agent()
            .put(join(base, name))
            .config()
            .timeout_send_body(timeout)
            .max_redirects(0)
            .build();
        let status = request
            .send(body)
            .map_err(|error| anyhow!(explain(&error)))?
            .status();
        anyhow::ensure!(status.is_success(), "the server answered {status}");
        Ok(())
    }

    /// The CA store is read only when a connection needs it.
    fn agent(&self) -> &Agent {
        self.0.agent.get_or_init(|| {
            #[allow(
                deprecated,
                reason = "ring lacks post-quantum key exchange, but is small, and TLS guards nothing here"
            )]
            let crypto = Arc::new(rustls::crypto::ring::default_provider());
            let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
            let timeout = Some(self.0.timeout);
            let config = Agent::config_builder()
                .tls_config(tls.unversioned_rustls_crypto_provider(crypto).build())
                .user_agent(concat!("imprint-fetch/", env!("CARGO_PKG_VERSION")))
                .max_redirects(5)
                .max_idle_connections_per_host(CONNECTIONS)
                .input_buffer_size(BUFFER_BYTES)
                .output_buffer_size(BUFFER_BYTES / 2)
                .max_response_header_size(BUFFER_BYTES / 2)
                .timeout_connect(timeout)
                .timeout_recv_response(timeout)
                .timeout_per_read(timeout)
                .timeout_per_write(timeout);
            config.build().new_agent()
        })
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

fn is_transient(error: &Error) -> bool {
    match error {
        // A bucket that may not be listed answers 403 for what it lacks.
        Error::StatusCode(status) => matches!(status, 403 | 408 | 429 | 500..),
        Error::Io(cause) => matches!(
            cause.kind(),
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
        ),
        _ => false,
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::StatusCode(status) => format!("the server answered {status}"),
        Error::Timeout(_) => "the server is too slow: timed out".to_owned(),
        Error::Io(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
            "the answer was cut short".to_owned()
        }
        Error::Io(cause) => cause.to_string(),
        Error::BadUri(_) => "the address is not an HTTP URL".to_owned(),
        other => other.to_string(),
    }
}
