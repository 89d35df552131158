//! Compresses and seals packs, each shared one only once, and makes patches from the release
//! before.

use super::Job;
use super::archives::ArchiveWriter;
use crate::lock::Share;
use crate::pack::{PackSink, PendingPack};
use crate::render::Bytes;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::memo::Memo;
use imprint_format::bundle::{Deliveries, Delivery, OpenBundle, Patch, PatchBody};
use imprint_format::compress::{Framing, make_patch};
use imprint_format::pack::Pack;
use imprint_format::seal::{Kind, Sealed};
use imprint_format::{Digest, Link, Object, PackId};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};

/// A smaller pack is as quickly fetched whole.
const MIN_PATCHED_BYTES: u64 = 2 << 10;
/// A smaller patch is stored in the bundle itself, which saves a request.
const MAX_INLINE_PATCH_BYTES: usize = 2 << 10;
const CACHED_PACKS: usize = 100_000;

/// Seals and writes packs. All hosts of a build share one.
pub(crate) struct PackWriter<'a> {
    job: &'a Job<'a>,
    packs: Memo<Digest, Result<(PackId, Sealed), Diagnostic>>,
    patches: Memo<(PackId, PackId), Option<Patch>>,
    archives: Option<ArchiveWriter<'a>>,
    /// The first failure to write. It is not an error in the site, so it ends the build even with
    /// `--keep-going`.
    pub write_failure: OnceLock<anyhow::Error>,
}

/// Collects the packs of one host.
pub(crate) struct HostPacks<'a> {
    writer: &'a PackWriter<'a>,
    previous: Option<&'a OpenBundle>,
    deliveries: Mutex<Deliveries>,
}

impl<'a> PackWriter<'a> {
    pub(crate) fn new(job: &'a Job<'a>) -> Self {
        Self {
            job,
            packs: Memo::bounded(CACHED_PACKS),
            patches: Memo::bounded(CACHED_PACKS / 10),
            archives: job.archives.map(|it| ArchiveWriter::new(job, it)),
            write_failure: OnceLock::new(),
        }
    }

    pub(crate) fn host_packs(&'a self, previous: Option<&'a OpenBundle>) -> HostPacks<'a> {
        HostPacks {
            writer: self,
            previous,
            deliveries: Mutex::default(),
        }
    }

    pub(crate) fn write(&self, object: Object) {
        if let Err(failure) = self.job.objects.write(object) {
            let _ = self.write_failure.set(failure);
        }
    }

    fn seal(&self, kind: Kind, bytes: Vec<u8>) -> Sealed {
        let (sealed, object) = self.job.sealer.seal_shared(kind, bytes);
        self.write(object);
        sealed
    }
}

pub(crate) type ReadObject<'a> = dyn Fn(&Link) -> anyhow::Result<Object> + Sync + 'a;

/// Reads, decrypts and decompresses a published pack.
pub fn open_pack(
    read: &ReadObject<'_>,
    fleet: &str,
    id: PackId,
    delivery: &Delivery,
) -> anyhow::Result<Pack> {
    open_sealed(read, fleet, id, &delivery.whole)
}

pub(super) fn open_sealed(
    read: &ReadObject<'_>,
    fleet: &str,
    id: PackId,
    sealed: &Sealed,
) -> anyhow::Result<Pack> {
    let frame = sealed.key.open(Kind::Pack, fleet, read(&sealed.link)?)?;
    Ok(Pack::decompress(id, &frame)?)
}

impl HostPacks<'_> {
    pub(crate) fn into_deliveries(self) -> Deliveries {
        self.deliveries.into_inner()
    }

    fn store(&self, pack: &Pack, framing: Framing) -> (PackId, Sealed) {
        // A full build writes everything, so that it can repair a mirror.
        let published = self
            .previous
            .filter(|_| !self.writer.job.full)
            .and_then(|it| it.deliveries.get(&pack.id()));
        (
            pack.id(),
            published.map_or_else(
                || self.writer.seal(Kind::Pack, framing.frame(pack.tar())),
                |it| it.whole.clone(),
            ),
        )
    }

    /// A patch from the previous version of this pack. It only saves bytes, so any failure just
    /// means no patch.
    fn patch(
        &self,
        pack: &PendingPack,
        id: PackId,
        whole: &Sealed,
        made: Option<Pack>,
    ) -> Option<Patch> {
        let earlier = &self
            .previous
            .filter(|_| pack.framing == Framing::Compressed)
            .filter(|_| pack.slot != 0 && whole.link.size >= MIN_PATCHED_BYTES)?
            .deliveries;
        let (&from, delivery) = earlier
            .iter()
            .find(|(_, it)| it.slot == pack.slot)
            .filter(|_| !earlier.contains_key(&id))?;
        let PackWriter { job, patches, .. } = self.writer;
        let make = || {
            let old = job.old_pack(from, delivery).filter(has_no_secret)?;
            let frame = make_patch(old.tar(), made.or_else(|| pack.make().ok())?.tar());
            let body = match frame.len() {
                size if size as u64 > whole.link.size / 2 => return None,
                ..=MAX_INLINE_PATCH_BYTES => PatchBody::Inline(frame),
                _ => PatchBody::Object(self.writer.seal(Kind::Patch, frame)),
            };
            Some(Patch { from, body })
        };
        if pack.identity.is_some() {
            patches.get_or_make(&(from, id), make)
        } else {
            make()
        }
    }
}

/// A patch is compressed against the old pack, so its size would tell of a secret in that too.
fn has_no_secret(pack: &Pack) -> bool {
    pack.contents().is_ok_and(|contents| {
        !contents.entries.iter().any(|(entry, _)| entry.secret)
            && !contents.scripts.iter().any(|(script, _)| script.secret)
    })
}

impl PackSink for HostPacks<'_> {
    fn catalogue(&self, share: &Share) -> Result<Option<Arc<Bytes>>, Diagnostic> {
        let archives = self.writer.archives.as_ref();
        archives.map(|it| it.catalogue(share)).transpose()
    }

    fn add(&self, pack: &Arc<PendingPack>) -> Result<PackId, Diagnostic> {
        let mut made = None;
        let mut make = || Ok(self.store(made.insert(pack.make()?), pack.framing));
        let (id, whole) = match &pack.identity {
            Some(identity) => self.writer.packs.get_or_make(identity, make)?,
            None => make()?,
        };
        let delivery = Delivery {
            patch: self.patch(pack, id, &whole, made),
            whole,
            slot: pack.slot,
        };
        self.deliveries.lock().insert(id, delivery);
        Ok(id)
    }
}
