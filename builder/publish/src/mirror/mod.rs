//! The places that a mirror can be: a folder, a bucket, or (to read only) a web server.

mod bucket;
mod folder;
mod lease;
mod location;
mod spool;
mod web;

pub use bucket::{CACHE_BRIEFLY, CACHE_FOR_GOOD};
pub use location::Location;
pub(crate) use spool::Spool;
pub use web::Web;

use anyhow::{Context, Result, anyhow};
use imprint_format::{Link, Object};
use rayon::prelude::*;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const OBJECTS_FOLDER: &str = "objects";
const REQUESTS_AT_ONCE: usize = 32;
const LOCK_RETRY: Duration = Duration::from_millis(200);

/// A file as it was read.
#[derive(Clone, Debug)]
pub struct Stored {
    pub bytes: Vec<u8>,
    /// What a bucket wants to be shown before it replaces the file.
    version: Option<object_store::UpdateVersion>,
}

/// A file below `objects/`.
pub(crate) struct Listed {
    pub path: String,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Amount {
    pub objects: usize,
    pub bytes: u64,
}

impl FromIterator<u64> for Amount {
    fn from_iter<I: IntoIterator<Item = u64>>(sizes: I) -> Self {
        sizes.into_iter().fold(Self::default(), |sum, size| Self {
            objects: sum.objects + 1,
            bytes: sum.bytes + size,
        })
    }
}

/// Publishers skip objects that a mirror has, so nobody may remove any while one of them is at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Publish,
    Collect,
}

/// Held until it is dropped.
pub trait Lock: Sync {
    /// Fails if others may have stopped honouring the lock.
    fn confirm(&self) -> Result<()>;
}

trait Reader: Send + Sync {
    /// Reads at most one byte more than `limit`, so that the caller can tell.
    fn read(&self, path: &str, limit: u64) -> Result<Option<Stored>>;

    fn writer(&self) -> Option<&dyn Writer>;
}

pub(crate) trait Writer: Sync {
    /// `None` while somebody holds a lock for the other purpose.
    fn try_lock(&self, purpose: Purpose) -> Result<Option<Box<dyn Lock>>>;

    /// Adds the objects that are missing. All of them are durable when it returns, and the spool may be empty.
    fn add(&self, spool: &Spool) -> Result<Amount>;

    /// Replaces a file if it is still as `expected`, and says whether it was.
    fn swap(&self, path: &str, expected: Option<&Stored>, bytes: Vec<u8>) -> Result<bool>;

    fn list_objects(&self) -> Result<Vec<Listed>>;

    fn remove(&self, path: &str) -> Result<()>;
}

pub struct Mirror {
    location: Location,
    reader: Box<dyn Reader>,
}

impl Mirror {
    /// Neither makes nor contacts anything yet.
    pub fn open(location: Location) -> Result<Self> {
        let reader: Box<dyn Reader> = match &location {
            Location::Folder(path) => Box::new(folder::Folder::new(path.clone())),
            Location::Web(url) => Box::new(Web::new(url.clone())),
            Location::Bucket(url) => {
                Box::new(bucket::Bucket::open(url).with_context(|| format!("cannot use {url}"))?)
            }
        };
        Ok(Self { location, reader })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn read(&self, path: &str, limit: u64) -> Result<Option<Stored>> {
        self.reader
            .read(path, limit)
            .with_context(|| format!("cannot read {path} from {}", self.location))
    }

    pub fn object(&self, link: &Link) -> Result<Object> {
        let stored = self.read(&link.path(), link.size)?;
        let stored = stored.ok_or_else(|| anyhow!("{} has no {}", self.location, link.path()))?;
        Ok(link.verify(stored.bytes)?)
    }

    pub(crate) fn writer(&self) -> Result<&dyn Writer> {
        let why = || {
            anyhow!(
                "{} can only be read; name the folder or bucket that it serves",
                self.location
            )
        };
        self.reader.writer().ok_or_else(why)
    }

    pub fn lock(&self, purpose: Purpose) -> Result<Box<dyn Lock>> {
        let (other, patience) = match purpose {
            Purpose::Publish => ("`imprint gc`", Duration::from_secs(600)),
            Purpose::Collect => ("a build or rollout", Duration::from_secs(150)),
        };
        let (writer, started) = (self.writer()?, Instant::now());
        let mut announced = false;
        while started.elapsed() < patience {
            if let Some(lock) = writer
                .try_lock(purpose)
                .with_context(|| format!("cannot write to {}", self.location))?
            {
                return Ok(lock);
            }
            if !std::mem::replace(&mut announced, true) {
                anstream::eprintln!("waiting for {other} to finish with {}", self.location);
            }
            // Uneven, or two that keep giving way to each other would never stop.
            std::thread::sleep(LOCK_RETRY + LOCK_RETRY * (getrandom::u32()? % 100) / 20);
        }
        Err(anyhow!(
            "{other} is still using {}; try again when it has finished",
            self.location
        ))
    }

    /// Even in a folder this is mostly waiting, for the disk to free each file's blocks.
    pub(crate) fn remove_all(&self, files: &[Listed], lock: &dyn Lock) -> Result<()> {
        let writer = self.writer()?;
        each_request(files, |file| {
            lock.confirm().and_then(|()| writer.remove(&file.path))
        })
        .map(drop)
    }

    /// Does `work` for every item, with as many threads as suit this kind of place.
    pub fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        match self.location {
            Location::Folder(_) => items.par_iter().map(&work).collect(),
            _ => each_request(items, work),
        }
    }
}

/// For work that mostly waits.
fn each_request<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    static POOL: LazyLock<Result<rayon::ThreadPool, rayon::ThreadPoolBuildError>> =
        LazyLock::new(|| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(REQUESTS_AT_ONCE)
                .build()
        });
    POOL.as_ref()?
        .install(|| items.par_iter().with_max_len(1).map(&work).collect())
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with just a C compiler"
)]
fn choose_tls_provider() {
    // This fails only when one was chosen before.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
