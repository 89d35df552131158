//! A host's bundle, with a way to open those of its packs that differ.

use super::locked::{self, Versions};
use super::waits::{self, Waits};
use crate::assemble::{Assembler, Host};
use crate::compiler::{ReadObject, open_catalogue, open_pack};
use crate::lock::Share;
use crate::pack::{PackSink, PendingPack};
use crate::record::{HostRecord, catalogues_of};
use crate::render::Bytes;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::memo::Memo;
use imprint_format::bundle::{Bundle, Deliveries, OpenBundle};
use imprint_format::catalogue::Catalogue;
use imprint_format::entry::{Entry, Script};
use imprint_format::pack::Pack;
use imprint_format::seal::Sealer;
use imprint_format::{Digest, PackId};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

/// What all hosts of a comparison share.
pub(super) struct Packs {
    ids: Memo<Digest, Result<PackId, Diagnostic>>,
    opened: Memo<PackId, Result<Arc<Opened>, Diagnostic>>,
    catalogues: Memo<Vec<PackId>, Result<Arc<Catalogue>, Diagnostic>>,
    /// By the digests of the old and the new text.
    pub diffs: Memo<(Digest, Digest), Arc<str>>,
}

impl Default for Packs {
    fn default() -> Self {
        Self {
            ids: Memo::bounded(100_000),
            opened: Memo::bounded(256),
            catalogues: Memo::bounded(256),
            diffs: Memo::bounded(1024),
        }
    }
}

pub(super) struct Opened {
    pub entries: Vec<(Entry, Vec<u8>)>,
    pub scripts: Vec<(Script, Vec<u8>)>,
}

pub(super) struct View<'a> {
    pub bundle: Bundle,
    pub waits: Waits,
    pub locked: Versions,
    pub packs: &'a Packs,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Pending(HashMap<PackId, Arc<PendingPack>>),
    Mirror(&'a ReadObject<'a>, Deliveries),
}

struct Collector<'a> {
    packs: &'a Packs,
    pending: Mutex<HashMap<PackId, Arc<PendingPack>>>,
}

impl PackSink for Collector<'_> {
    /// A catalogue names the pieces of its archives, and `diff` fetches none.
    fn catalogue(&self, _: &Share) -> Result<Option<Arc<Bytes>>, Diagnostic> {
        Ok(None)
    }

    fn add(&self, pack: &Arc<PendingPack>) -> Result<PackId, Diagnostic> {
        let make = || Ok(pack.make()?.id());
        let id = pack
            .identity
            .map_or_else(make, |identity| self.packs.ids.get_or_make(&identity, make))?;
        self.pending.lock().insert(id, pack.clone());
        Ok(id)
    }
}

impl<'a> View<'a> {
    pub(crate) fn of_site(
        assembler: &Assembler,
        host: &Host,
        packs: &'a Packs,
    ) -> Result<Self, Diagnostic> {
        let collector = Collector {
            packs,
            pending: Mutex::default(),
        };
        let fleet = assembler
            .site()
            .settings
            .name
            .as_deref()
            .unwrap_or_default();
        let bundle = assembler.bundle(fleet, host, &collector)?;
        Ok(Self {
            bundle,
            locked: locked::of_host(host),
            waits: waits::of_host(
                host,
                assembler
                    .site()
                    .settings
                    .checkin
                    .overdue
                    .map(|it| it.seconds()),
            ),
            packs,
            origin: Origin::Pending(collector.pending.into_inner()),
        })
    }

    pub(crate) fn of_release(
        record: &HostRecord,
        read: &'a ReadObject<'a>,
        sealer: &Sealer,
        packs: &'a Packs,
    ) -> Result<Self, Diagnostic> {
        let opened = read(&record.bundle).and_then(|object| record.open(sealer, object));
        let OpenBundle {
            bundle, deliveries, ..
        } = opened.map_err(unreadable)?;
        let open = |pieces: &crate::Pieces| {
            let ids: Vec<PackId> = pieces.iter().map(|it| it.0).collect();
            packs.catalogues.get_or_race(&ids, || {
                open_catalogue(read, &bundle.fleet, pieces)
                    .map(Arc::new)
                    .map_err(unreadable)
            })
        };
        let catalogues = catalogues_of(&bundle, &deliveries);
        let catalogues = catalogues.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            locked: locked::of_catalogues(&catalogues),
            waits: waits::of_bundle(&bundle),
            bundle,
            packs,
            origin: Origin::Mirror(read, deliveries),
        })
    }

    /// The same host before it had anything.
    pub(crate) fn emptied(&self) -> Self {
        Self {
            bundle: Bundle {
                scopes: Vec::new(),
                ..self.bundle.clone()
            },
            waits: Waits::new(),
            locked: None,
            packs: self.packs,
            origin: Origin::Pending(HashMap::new()),
        }
    }

    /// The bundle without what needs keys, and without the fleet's name, which only keys change.
    pub(super) fn comparable(&self) -> Bundle {
        let mut bundle = self.bundle.clone();
        bundle.fleet.clear();
        let maintenance = bundle.settings.maintenance.iter_mut();
        for pool in maintenance.flat_map(|it| &mut it.pools) {
            pool.hosts.clear();
        }
        for scope in &mut bundle.scopes {
            scope.content = None;
            scope.waits.clear();
            let catalogue = std::mem::take(&mut scope.catalogue);
            scope.pieces.retain(|piece| !catalogue.contains(piece));
        }
        bundle
    }

    pub(crate) fn listing_packs(&self) -> impl Iterator<Item = &PackId> {
        self.bundle.scopes.iter().flat_map(|scope| &scope.packs)
    }

    pub(super) fn open(&self, id: &PackId) -> Result<Arc<Opened>, Diagnostic> {
        let missing = || Diagnostic::error(format!("the bundle lacks pack {}", id.short()));
        let pack = || -> Result<Pack, Diagnostic> {
            match &self.origin {
                Origin::Pending(pending) => pending.get(id).ok_or_else(missing)?.make(),
                Origin::Mirror(read, deliveries) => open_pack(
                    *read,
                    &self.bundle.fleet,
                    *id,
                    deliveries.get(id).ok_or_else(missing)?,
                )
                .map_err(unreadable),
            }
        };
        self.packs.opened.get_or_make(id, || {
            let pack = pack()?;
            let contents = pack.contents().map_err(|why| unreadable(why.into()))?;
            Ok(Arc::new(Opened {
                entries: contents
                    .entries
                    .into_iter()
                    .map(|(entry, bytes)| (entry, bytes.to_vec()))
                    .collect(),
                scripts: contents
                    .scripts
                    .into_iter()
                    .map(|(script, bytes)| (script, bytes.to_vec()))
                    .collect(),
            }))
        })
    }
}

fn unreadable(why: anyhow::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read the release: {why:#}"))
}
