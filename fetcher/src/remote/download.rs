//! Filling the store with the packs that a generation needs.

use super::Remote;
use super::mirror::MirrorError;
use super::mirror::http::CONNECTIONS;
use crate::os::{output, parallel};
use crate::state::generation::Generation;
use crate::state::stamps::Stamps;
use crate::state::store::{PackKind, Store};
use anyhow::{Context, Result};
use imprint_format::PackId;
use imprint_format::bundle::{Deliveries, Patch, PatchBody};
use imprint_format::pack::Pack;
use imprint_format::seal::{Kind, Sealed};
use std::collections::BTreeMap;

/// Each piece takes several megabytes while it is worked on.
const PIECES_AT_ONCE: usize = 4;
/// A patch that came in the bundle needs only the processor.
const PATCHES_AT_ONCE: usize = 2;
/// A connection for fewer would cost more in its handshake and memory than it saves.
const REQUESTS_PER_CONNECTION: usize = 4;

/// Gets packs from the mirrors.
pub struct Download<'a> {
    pub remote: &'a Remote,
    pub store: &'a Store<'a>,
    /// Of the newest bundle, which knows best where a pack is.
    pub deliveries: &'a Deliveries,
}

impl Download<'_> {
    /// Gets what is missing or damaged. A pack whose stamp is unchanged is not read.
    pub fn generation(&self, generation: &Generation, stamps: &Stamps) -> Result<(), MirrorError> {
        let mut pieces = BTreeMap::new();
        let mut packs = BTreeMap::new();
        for stored in &generation.scopes {
            for (ids, needed) in [
                (&stored.scope.pieces, &mut pieces),
                (&stored.scope.packs, &mut packs),
            ] {
                for id in ids {
                    if !self.is_stored(*id, stamps)? {
                        needed.insert(*id, stored.packs.get(id));
                    }
                }
            }
        }
        // A pack is listed with the digests of its big files, so their pieces come first.
        for (needed, kind, threads) in [
            (pieces, PackKind::Piece, PIECES_AT_ONCE),
            (packs, PackKind::Listing, CONNECTIONS),
        ] {
            let needed: Vec<_> = needed.into_iter().collect();
            let requests = needed
                .iter()
                .filter(|(id, _)| !self.has_inline_patch(id))
                .count();
            parallel::try_each(
                &needed,
                requests
                    .div_ceil(REQUESTS_PER_CONNECTION)
                    .clamp(PATCHES_AT_ONCE, threads),
                |(id, remembered)| {
                    let (pack, frame) = self.pack(*id, *remembered)?;
                    let added = self
                        .store
                        .add(pack, frame, kind)
                        .with_context(|| format!("pack {}", id.short()));
                    added.map_err(MirrorError::from)
                },
            )?;
        }
        Ok(())
    }

    /// Reads every generation's packs, and gets the damaged ones again if the mirror still has them.
    pub fn repair_store(&self) -> Result<()> {
        let machine = self.store.machine;
        for number in Generation::numbers(machine)? {
            let generation = Generation::load(machine, number).map_err(MirrorError::from);
            if let Err(error) = generation.and_then(|it| self.generation(&it, &Stamps::default())) {
                output::warning(format!("cannot repair generation {number}: {error}"));
            }
        }
        Ok(machine.disk.sync()?)
    }

    /// A pack, and its frame if it came whole.
    pub fn pack(
        &self,
        id: PackId,
        remembered: Option<&Sealed>,
    ) -> Result<(Pack, Option<Vec<u8>>), MirrorError> {
        let delivery = self.deliveries.get(&id);
        if let Some(Ok(pack)) = delivery
            .and_then(|it| it.patch.as_ref())
            .map(|patch| self.patched(id, patch))
        {
            return Ok((pack, None));
        }
        let sealed = delivery.map(|delivery| &delivery.whole).or(remembered);
        let frame = self.open(
            sealed.with_context(|| format!("no bundle has pack {}", id.short()))?,
            Kind::Pack,
        )?;
        Ok((Pack::decompress(id, &frame)?, Some(frame)))
    }

    fn patched(&self, id: PackId, patch: &Patch) -> Result<Pack, MirrorError> {
        let old = self.store.pack(patch.from)?;
        Ok(match &patch.body {
            PatchBody::Inline(bytes) => old.patched(id, bytes)?,
            PatchBody::Object(sealed) => old.patched(id, &self.open(sealed, Kind::Patch)?)?,
        })
    }

    fn has_inline_patch(&self, id: &PackId) -> bool {
        match self
            .deliveries
            .get(id)
            .and_then(|delivery| delivery.patch.as_ref())
        {
            Some(Patch {
                from,
                body: PatchBody::Inline(_),
            }) => self
                .store
                .machine
                .disk
                .has(&self.store.pack_path(*from))
                .unwrap_or(false),
            _ => false,
        }
    }

    fn open(&self, sealed: &Sealed, kind: Kind) -> Result<Vec<u8>, MirrorError> {
        Ok(sealed.key.open(
            kind,
            self.remote.token.fleet(),
            self.remote.mirrors.object(&sealed.link)?,
        )?)
    }

    fn is_stored(&self, id: PackId, stamps: &Stamps) -> Result<bool> {
        let path = self.store.pack_path(id);
        let Some(stat) = self.store.machine.disk.stat(&path)? else {
            return Ok(false);
        };
        if stamps.is_pack_unchanged(id, &stat) || self.store.is_known_whole(id) {
            return Ok(true);
        }
        if self.store.pack(id).is_err() {
            output::warning(format!("{path} is damaged; getting it again"));
            return Ok(false);
        }
        self.store.note_whole(id);
        self.store.machine.disk.include_in_sync(&path)?;
        Ok(true)
    }
}
