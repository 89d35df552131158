//! `imprint serve`: a mirror, a collector of check-ins and the status page in one process.

mod access;
mod collector;
mod routes;

use super::alerts;
use super::checkins::listing_credential;
use access::Access;
use anyhow::Result;
use collector::Collector;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use imprint_publish::keys::Keyring;
use imprint_publish::mirror::Mirror;
use imprint_site::settings::CheckinSettings;
use imprint_site::settings::Settings;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a client may take over a request, or keep an idle connection.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const WATCH_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);
const MAX_WORKING_THREADS: usize = 32;

/// The settings of a server.
pub struct Options {
    pub site: PathBuf,
    pub settings: CheckinSettings,
    pub checkins: PathBuf,
    pub password: Option<String>,
}

struct Server {
    collector: Collector,
    access: Access,
    credential: String,
    settings: Mutex<Arc<CheckinSettings>>,
    site: PathBuf,
    checkins: PathBuf,
}

/// Calls `ready` once the stored reports are read, and returns only on an error.
pub fn serve(
    listener: TcpListener,
    mirror: Mirror,
    keys: Keyring,
    options: Options,
    ready: impl FnOnce(),
) -> Result<()> {
    let access = match options.password {
        Some(password) => Access::Password(password),
        None if listener.local_addr()?.ip().is_loopback() => Access::Local,
        None => Access::Nobody,
    };
    let server = Arc::new(Server {
        access,
        credential: listing_credential(&keys.status_key()?),
        collector: Collector::open(mirror, keys, options.checkins.clone())?,
        settings: Mutex::new(Arc::new(options.settings)),
        site: options.site,
        checkins: options.checkins,
    });
    server.collector.follow_mirror()?;
    // The usual soft limit would allow only a thousand hosts at a time. Failing to raise it is no
    // reason to stop.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    );
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(MAX_WORKING_THREADS)
        .build()?;
    let router = routes::router(server.clone());
    std::thread::spawn(move || server.watch());
    ready();
    runtime.block_on(accept(listener, router))
}

/// Accepts connections. `axum::serve` would wait for ever on a client that sends nothing.
async fn accept(listener: TcpListener, router: axum::Router) -> Result<()> {
    listener.set_nonblocking(true)?;
    let mut listener = tokio::net::TcpListener::from_std(listener)?;
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT);
    loop {
        let (socket, _) = axum::serve::Listener::accept(&mut listener).await;
        if socket.set_nodelay(true).is_ok() {
            tokio::spawn(http.serve_connection(
                TokioIo::new(socket),
                TowerToHyperService::new(router.clone()),
            ));
        }
    }
}

impl Server {
    fn settings(&self) -> Arc<CheckinSettings> {
        self.settings.lock().clone()
    }

    /// Follows the mirror and `imprint.yml`, and sends alerts. An error in one does not stop the
    /// others.
    fn watch(&self) {
        loop {
            let started = Instant::now();
            let results = [
                self.collector.follow_mirror(),
                self.reload_settings(),
                self.alert(),
            ];
            let errors: Vec<anyhow::Error> = results.into_iter().filter_map(Result::err).collect();
            errors
                .iter()
                .for_each(|why| anstream::eprintln!("warning: {why:#}"));
            // Pausing 20 times as long as the work took leaves the processor to the requests.
            let rest = (20 * started.elapsed()).clamp(WATCH_EVERY, RETRY_AFTER);
            std::thread::sleep(if errors.is_empty() { rest } else { RETRY_AFTER });
        }
    }

    fn reload_settings(&self) -> Result<()> {
        let settings = Arc::new(Settings::read(&self.site)?.checkin);
        *self.settings.lock() = settings;
        Ok(())
    }

    fn alert(&self) -> Result<()> {
        let settings = self.settings();
        let Some(command) = settings
            .notify
            .as_ref()
            .filter(|_| self.collector.has_release())
        else {
            return Ok(());
        };
        self.collector.with_status(&settings, |status| {
            alerts::notify(status, command, &self.site, &self.checkins)
        })
    }
}
