//! The places that a mirror can be: a folder, a bucket, or (to read only) a web server.

mod bucket;
mod bucket_proxy;
mod folder;
mod lease;
mod location;
mod pace;
mod spool;
mod web;

pub use bucket::{CACHE_BRIEFLY, CACHE_FOREVER};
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

/// A file that was read from a mirror.
#[derive(Clone, Debug)]
pub struct StoredFile {
    pub bytes: Vec<u8>,
    /// The bucket's version of the file, for a conditional write.
    version: Option<object_store::UpdateVersion>,
    /// When a server says that it was written.
    pub modified: Option<u64>,
}

/// What came of asking for a file.
pub enum Lookup {
    Found(StoredFile),
    Missing,
    /// The server answered 403. A bucket that may not be listed does so for a missing file too.
    Forbidden(anyhow::Error),
}

impl Lookup {
    /// For a caller to whom a refusal is an error.
    fn into_file(self) -> Result<Option<StoredFile>> {
        match self {
            Self::Found(file) => Ok(Some(file)),
            Self::Missing => Ok(None),
            Self::Forbidden(why) => Err(why),
        }
    }
}

/// A file below `objects/`.
pub(crate) struct ObjectFile {
    pub path: String,
    pub size: u64,
}

/// A number of objects, and their size together.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct ObjectTotals {
    pub objects: usize,
    pub bytes: u64,
}

impl FromIterator<u64> for ObjectTotals {
    fn from_iter<I: IntoIterator<Item = u64>>(sizes: I) -> Self {
        sizes.into_iter().fold(Self::default(), |sum, size| Self {
            objects: sum.objects + 1,
            bytes: sum.bytes + size,
        })
    }
}

/// What a mirror is locked for. The two exclude each other, because a publisher skips the objects
/// that the mirror has, and `gc` could remove those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Publish,
    Gc,
}

/// A lock on a mirror, held until it is dropped.
pub trait Lock: Sync {
    /// Fails if others may have stopped honouring the lock.
    fn confirm(&self) -> Result<()>;
}

trait Reader: Send + Sync {
    /// Reads at most one byte more than `limit`, so that the caller can tell.
    fn read(&self, path: &str, limit: u64) -> Result<Lookup>;

    fn writer(&self) -> Option<&dyn Writer>;
}

pub(crate) trait Writer: Sync {
    /// `None` while somebody holds a lock for the other purpose.
    fn try_lock(&self, lock_kind: LockKind) -> Result<Option<Box<dyn Lock>>>;

    /// Adds the objects that are missing. All of them are durable when it returns, and the spool
    /// may be empty.
    fn add(&self, spool: &Spool) -> Result<ObjectTotals>;

    /// Replaces a file if it is still as `expected`, and says whether it was.
    fn compare_and_swap(
        &self,
        path: &str,
        expected: Option<&StoredFile>,
        bytes: Vec<u8>,
    ) -> Result<bool>;

    fn list_objects(&self) -> Result<Vec<ObjectFile>>;

    fn remove(&self, path: &str) -> Result<()>;
}

/// Reads and writes a mirror, wherever it is.
pub struct Mirror {
    location: Location,
    reader: Box<dyn Reader>,
}

impl Mirror {
    /// Prepares to use `location`, without creating or contacting anything.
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

    /// Where the mirror is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Reads a file, or one byte more than `limit` of it. `None` if it is missing.
    pub fn read(&self, path: &str, limit: u64) -> Result<Option<StoredFile>> {
        let file = self.reader.read(path, limit).and_then(Lookup::into_file);
        file.with_context(|| self.cannot_read(path))
    }

    /// Like [`Self::read`], but a refusal is not an error.
    pub fn look_up(&self, path: &str, limit: u64) -> Result<Lookup> {
        self.reader
            .read(path, limit)
            .with_context(|| self.cannot_read(path))
    }

    fn cannot_read(&self, path: &str) -> String {
        format!("cannot read {path} from {}", self.location)
    }

    /// Reads an object and verifies its hash.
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

    /// Takes the lock, waiting some minutes for a holder of the other kind.
    pub fn lock(&self, lock_kind: LockKind) -> Result<Box<dyn Lock>> {
        let (other, timeout) = match lock_kind {
            LockKind::Publish => ("`imprint gc`", Duration::from_secs(600)),
            LockKind::Gc => ("a build or rollout", Duration::from_secs(150)),
        };
        let writer = self.writer()?;
        let started = Instant::now();
        let mut announced = false;
        while started.elapsed() < timeout {
            if let Some(lock) = writer
                .try_lock(lock_kind)
                .with_context(|| format!("cannot write to {}", self.location))?
            {
                return Ok(lock);
            }
            if !std::mem::replace(&mut announced, true) {
                anstream::eprintln!("waiting for {other} to finish with {}", self.location);
            }
            // A random delay keeps two rivals from backing off in step for ever.
            std::thread::sleep(LOCK_RETRY + LOCK_RETRY * (getrandom::u32()? % 100) / 20);
        }
        Err(anyhow!(
            "{other} is still using {}; try again when it has finished",
            self.location
        ))
    }

    /// Removes files on many threads. Even in a folder that is mostly waiting, for the disk.
    pub(crate) fn remove_all(&self, files: &[ObjectFile], lock: &dyn Lock) -> Result<()> {
        let writer = self.writer()?;
        each_request(files, |file| {
            lock.confirm().and_then(|()| writer.remove(&file.path))
        })
        .map(drop)
    }

    /// Does `work` for every item, with as many threads as suit this kind of place.
    pub fn map_parallel<T: Sync, R: Send>(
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

/// Maps on many more threads than there are processors, for work that mostly waits.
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
