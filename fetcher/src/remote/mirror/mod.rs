//! Reading a mirror, whether it is a web server, a folder or an exported file.

mod archive;
mod error;
pub mod http;

pub use error::MirrorError;

use crate::os::output;
use anyhow::{Context, Result};
use imprint_format::{Link, Object};
use percent_encoding::percent_decode_str;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// Before each further round of tries.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(200),
    Duration::from_millis(800),
    Duration::from_secs(2),
    Duration::from_secs(4),
];
/// Only a stale head gets all of them, since a cache may take seconds to catch up.
const SHORT_PAUSES: usize = 2;

/// One place from which releases can be read.
pub enum Mirror {
    Web(String),
    Folder(PathBuf),
    Archive(archive::Archive),
}

/// The mirrors of a host, in the order to try them.
pub struct Mirrors {
    all: Vec<Mirror>,
    /// The one that last answered well.
    preferred: AtomicUsize,
    client: http::Client,
}

impl Mirror {
    /// `address` is a URL or a path, as a token has it.
    pub fn at(address: &str) -> Self {
        match address.split_once("://") {
            Some(("file", path)) => {
                Self::Folder(OsString::from_vec(percent_decode_str(path).collect()).into())
            }
            Some(_) => Self::Web(address.to_owned()),
            None => Self::Folder(address.into()),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Web(url) => http::without_credentials(url),
            Self::Folder(path) | Self::Archive(archive::Archive { path, .. }) => {
                path.display().to_string()
            }
        }
    }
}

impl Mirrors {
    pub fn new(addresses: &[String], client: http::Client) -> Self {
        Self {
            all: addresses
                .iter()
                .map(|address| Mirror::at(address))
                .collect(),
            preferred: AtomicUsize::new(0),
            client,
        }
    }

    pub fn from_archive(path: &Path, client: http::Client) -> Result<Self> {
        let archive = archive::Archive::open(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            all: vec![Mirror::Archive(archive)],
            preferred: AtomicUsize::new(0),
            client,
        })
    }

    /// Reads at most one byte more than `limit`, which is enough to tell that a file is too long.
    pub fn read(&self, mirror: &Mirror, name: &str, limit: u64) -> Result<Vec<u8>, MirrorError> {
        let found = match mirror {
            Mirror::Web(url) => self.client.get(url, name, limit)?,
            Mirror::Archive(archive) => archive.read(name, limit)?,
            Mirror::Folder(folder) => match File::open(folder.join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                file => Some(
                    file.and_then(|file| read_bounded(file, limit))
                        .context(format!("cannot read {name}"))?,
                ),
            },
        };
        found.ok_or_else(|| MirrorError::Transient(format!("{name} is missing")))
    }

    /// Whether the host is reading an exported file, and not its own mirrors.
    pub fn is_export(&self) -> bool {
        matches!(self.all[..], [Mirror::Archive(_)])
    }

    /// Whether the mirror that last answered well is a web server.
    pub fn last_answer_was_from_web(&self) -> bool {
        let last = self.all.get(self.preferred.load(Ordering::Relaxed));
        matches!(last, Some(Mirror::Web(_)))
    }

    /// A verified object, from whichever mirror has it.
    pub fn object(&self, link: &Link) -> Result<Object, MirrorError> {
        self.first(|mirror| self.object_from(mirror, link))
    }

    pub fn object_from(&self, mirror: &Mirror, link: &Link) -> Result<Object, MirrorError> {
        let bytes = self.read(mirror, &link.path(), link.size)?;
        link.verify(bytes)
            .map_err(|error| MirrorError::Transient(error.to_string()))
    }

    /// What `ask` gets from the first mirror with which it succeeds.
    pub fn first<T>(
        &self,
        ask: impl Fn(&Mirror) -> Result<T, MirrorError>,
    ) -> Result<T, MirrorError> {
        let mut failures = Vec::new();
        let mut is_transient = false;
        let mut is_stale = false;
        let order = self
            .all
            .iter()
            .enumerate()
            .cycle()
            .skip(self.preferred.load(Ordering::Relaxed));
        for (index, mirror) in order.take(self.all.len()) {
            match ask(mirror) {
                Ok(answer) => {
                    failures.iter().for_each(output::warning);
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(error) => {
                    is_stale |= matches!((&error, mirror), (MirrorError::Stale(_), Mirror::Web(_)));
                    is_transient |= matches!(
                        (&error, mirror),
                        (MirrorError::Transient(_), Mirror::Web(_))
                    );
                    failures.push(format!("mirror {}: {error:#}", mirror.name()));
                }
            }
        }
        Err(match failures.join("; ") {
            all if all.is_empty() => MirrorError::Lasting("the token names no mirror".to_owned()),
            all if is_stale => MirrorError::Stale(all),
            all if is_transient => MirrorError::Transient(all),
            all => MirrorError::Lasting(all),
        })
    }

    /// Repeats `attempt` after ever longer pauses, as long as its failure is transient.
    pub fn with_retries<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, MirrorError>,
    ) -> Result<T, MirrorError> {
        for (round, pause) in PAUSES.into_iter().enumerate() {
            match attempt() {
                Err(MirrorError::Stale(_)) => std::thread::sleep(pause),
                Err(MirrorError::Transient(_)) if round < SHORT_PAUSES => std::thread::sleep(pause),
                result => return result,
            }
            self.client.bypass_caches();
        }
        attempt()
    }
}

fn read_bounded(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(usize::try_from(limit).unwrap_or(0).saturating_add(1));
    source
        .take(limit.saturating_add(1))
        .read_to_end(&mut bytes)
        .map(|_| bytes)
}
