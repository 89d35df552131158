//! Puts the archives of the lock into the mirror, each once for the fleet, and lists them in
//! catalogues.

use super::Job;
use super::deliver::open_sealed;
use crate::lock::{Locked, Share, index};
use crate::pack::PIECE_BYTES;
use crate::render::Bytes;
use anyhow::{Context, Result, ensure};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::memo::Memo;
use imprint_format::catalogue::{Archive, Catalogue};
use imprint_format::compress::Framing;
use imprint_format::pack::Pack;
use imprint_format::seal::{Kind, Sealed};
use imprint_format::{Digest, PackId};
use sha2::{Digest as _, Sha256};
use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

const DOWNLOADS_AT_ONCE: usize = 6;
const CACHED_CATALOGUES: usize = 256;

/// The pieces of a catalogue or of an archive, in order, each with the way to get it.
pub type Pieces = Vec<(PackId, Sealed)>;

/// Where a build finds archives that the previous release lacks.
///
/// Threads of the pool wait for these calls, so they must not use rayon.
pub trait ArchiveSources: Sync {
    /// The catalogues of other releases on the mirror. What they say is checked before it is used.
    fn other_catalogues(&self) -> Vec<Pieces>;
    /// Opens `path` in the repository at `url`.
    fn download(&self, url: &str, path: &str) -> Result<Box<dyn Read>>;
}

/// By their SHA-256.
type KnownArchives = HashMap<String, Pieces>;

/// All hosts of a build share one.
pub(super) struct ArchiveWriter<'a> {
    job: &'a Job<'a>,
    sources: &'a dyn ArchiveSources,
    in_previous_release: OnceLock<KnownArchives>,
    in_other_releases: OnceLock<KnownArchives>,
    archives: Memo<String, Result<Pieces, Diagnostic>>,
    catalogues: Memo<Digest, Result<Arc<Bytes>, Diagnostic>>,
}

/// Reads a published catalogue.
pub fn open_catalogue(
    read: &super::ReadObject<'_>,
    fleet: &str,
    pieces: &[(PackId, Sealed)],
) -> Result<Catalogue> {
    let mut json = Vec::new();
    for (id, sealed) in pieces {
        json.extend(open_sealed(read, fleet, *id, sealed)?.piece()?);
    }
    serde_json::from_slice(&json).context("a catalogue is malformed")
}

impl<'a> ArchiveWriter<'a> {
    pub(super) fn new(job: &'a Job<'a>, sources: &'a dyn ArchiveSources) -> Self {
        Self {
            job,
            sources,
            in_previous_release: OnceLock::new(),
            in_other_releases: OnceLock::new(),
            archives: Memo::default(),
            catalogues: Memo::bounded(CACHED_CATALOGUES),
        }
    }

    /// The share's catalogue as JSON, once all its archives are written.
    pub(super) fn catalogue(&self, share: &Share) -> Result<Arc<Bytes>, Diagnostic> {
        self.catalogues.get_or_make(&share.digest, || {
            self.fetch_all(share);
            let archive = |package: &Arc<Locked>| {
                let (name, version, architecture) = package.id();
                Ok(Archive {
                    name: name.to_owned(),
                    architecture: architecture.to_owned(),
                    version: version.to_owned(),
                    file: share.kind.file_name(name, version, architecture),
                    sha256: package.sha256.clone(),
                    pieces: self.archive(share, package)?,
                })
            };
            let archives = share.packages.iter().map(archive);
            let catalogue = Catalogue {
                kind: share.kind,
                index: index::files(share.kind, &share.packages),
                archives: archives.collect::<Result<_, Diagnostic>>()?,
            };
            let json = serde_json::to_vec(&catalogue);
            Ok(Bytes::new(
                json.map_err(|why| Diagnostic::error(why.to_string()))?,
            ))
        })
    }

    /// Fills the cache, several archives at a time, and stops at the first that cannot be had.
    fn fetch_all(&self, share: &Share) {
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(package) = share.packages.get(next.fetch_add(1, Ordering::Relaxed)) {
                if self.archive(share, package).is_err() {
                    next.store(share.packages.len(), Ordering::Relaxed);
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..DOWNLOADS_AT_ONCE {
                // Without the thread, the caller gets the archives one by one.
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
        });
    }

    fn archive(&self, share: &Share, package: &Locked) -> Result<Pieces, Diagnostic> {
        self.archives.get_or_make(&package.sha256, || {
            if let Some(pieces) = self.take_from_mirror(package) {
                return Ok(pieces);
            }
            let (name, version, _) = package.id();
            let mut problem = Diagnostic::error(format!("cannot get the package {name} {version}"));
            for (id, path) in &package.from {
                let url = share.repositories.get(id).map_or("", |it| &it.url);
                match self.download(package, url, path) {
                    Ok(pieces) => return Ok(pieces),
                    Err(why) => problem = problem.note(format!("{path} in {url}: {why:#}")),
                }
            }
            Err(problem.in_file(crate::lock::FILE_NAME).help(format!(
                "if the repository has moved on, run `imprint lock --update {name}`"
            )))
        })
    }

    fn take_from_mirror(&self, package: &Locked) -> Option<Pieces> {
        let previous = self.in_previous_release.get_or_init(|| {
            let records = self.job.previous.values();
            self.list(records.flat_map(|record| &record.catalogues))
        });
        let published = previous.get(&package.sha256);
        // A full build writes everything, so that it can repair a mirror.
        if published.is_some() && !self.job.full {
            return published.cloned();
        }
        let copy = |pieces: &Pieces| {
            let read = |(id, sealed): &(PackId, Sealed)| {
                let read = |link: &_| self.job.objects.read(link);
                let pack = open_sealed(&read, self.job.sealer.fleet(), *id, sealed)?;
                Ok(pack.piece()?.to_vec())
            };
            self.store(package, pieces.iter().map(read)).ok()
        };
        published.and_then(copy).or_else(|| {
            let list = || self.list(self.sources.other_catalogues().iter());
            copy(
                self.in_other_releases
                    .get_or_init(list)
                    .get(&package.sha256)?,
            )
        })
    }

    /// Passes over a catalogue that cannot be read, since upstream may still have its archives.
    fn list<'p>(&self, catalogues: impl Iterator<Item = &'p Pieces>) -> KnownArchives {
        let mut seen = HashSet::new();
        let read = |link: &_| self.job.objects.read(link);
        catalogues
            .filter(|pieces| seen.insert(Vec::from_iter(pieces.iter().map(|it| it.0))))
            .filter_map(|pieces| open_catalogue(&read, self.job.sealer.fleet(), pieces).ok())
            .flat_map(|catalogue| catalogue.archives)
            .map(|archive| (archive.sha256, archive.pieces))
            .collect()
    }

    fn download(&self, package: &Locked, url: &str, path: &str) -> Result<Pieces> {
        let body = self.sources.download(url, path)?;
        let mut body = body.take(package.size.saturating_add(1));
        let next_piece = || {
            let mut piece = Vec::new();
            match body.by_ref().take(PIECE_BYTES).read_to_end(&mut piece) {
                Ok(0) => None,
                Ok(_) => Some(Ok(piece)),
                Err(why) => Some(Err(why.into())),
            }
        };
        self.store(package, std::iter::from_fn(next_piece))
    }

    /// Seals and writes the pieces, and fails unless they are the archive that the lock names.
    fn store(
        &self,
        package: &Locked,
        pieces: impl Iterator<Item = Result<Vec<u8>>>,
    ) -> Result<Pieces> {
        let mut hasher = Sha256::new();
        let mut size = 0;
        let mut stored = Pieces::new();
        for piece in pieces {
            let piece = piece?;
            hasher.update(&piece);
            size += piece.len() as u64;
            let pack = Pack::new_piece(&piece);
            // Archives are compressed already. Stored, they also seal to the same bytes under any
            // version of zstd, which a second signer relies on.
            let frame = Framing::Stored.frame(pack.tar());
            let (sealed, object) = self.job.sealer.seal_shared(Kind::Pack, frame);
            self.job.objects.write(object)?;
            stored.push((pack.id(), sealed));
        }
        ensure!(
            size == package.size && const_hex::encode(hasher.finalize()) == package.sha256,
            "it does not have the size and sha256 that the lock states"
        );
        Ok(stored)
    }
}
