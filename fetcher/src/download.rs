//! Filling the store with the packs that a generation needs.

use crate::mirror::http::CONNECTIONS;
use crate::parallel::{self, locked};
use crate::session::Host;
use crate::state::generation::Generation;
use crate::state::stamps::Stamps;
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
/// Fewer would not repay the handshake and the memory.
const REQUESTS_PER_CONNECTION: usize = 4;

pub struct Download<'a> {
    pub host: &'a Host<'a>,
    /// Of the newest bundle, which knows best where a pack is.
    pub deliveries: &'a Deliveries,
}

impl Download<'_> {
    /// Gets what is missing or damaged. A pack that `stamps` vouches for is not read.
    pub fn generation(&self, generation: &Generation, stamps: &Stamps) -> Result<()> {
        let (mut pieces, mut packs) = (BTreeMap::new(), BTreeMap::new());
        for share in &generation.shares {
            for (ids, needed) in [
                (&share.scope.pieces, &mut pieces),
                (&share.scope.packs, &mut packs),
            ] {
                for id in ids {
                    if !self.is_stored(*id, stamps)? {
                        needed.insert(*id, share.packs.get(id));
                    }
                }
            }
        }
        // A pack is listed with the digests of its big files, so their pieces come first.
        for (needed, is_piece, threads) in
            [(pieces, true, PIECES_AT_ONCE), (packs, false, CONNECTIONS)]
        {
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
                    self.host
                        .store
                        .add(pack, frame, is_piece)
                        .with_context(|| format!("pack {}", id.short()))
                },
            )?;
        }
        Ok(())
    }

    /// Reads every generation's packs, and gets the damaged ones again if the mirror still has them.
    pub fn mend_all(&self) -> Result<()> {
        for number in Generation::numbers(self.host.machine)? {
            let mended = Generation::load(self.host.machine, number)
                .and_then(|it| self.generation(&it, &Stamps::default()));
            crate::say::warn_if_failed(
                mended.with_context(|| format!("cannot mend generation {number}")),
            );
        }
        self.host.machine.disk.sync()
    }

    /// A pack, and its frame if it came whole.
    pub fn pack(&self, id: PackId, remembered: Option<&Sealed>) -> Result<(Pack, Option<Vec<u8>>)> {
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

    fn patched(&self, id: PackId, patch: &Patch) -> Result<Pack> {
        let old = self.host.store.pack(patch.from)?;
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
                .host
                .machine
                .disk
                .has(&self.host.store.pack_path(*from))
                .unwrap_or(false),
            _ => false,
        }
    }

    fn open(&self, sealed: &Sealed, kind: Kind) -> Result<Vec<u8>> {
        Ok(sealed.key.open(
            kind,
            self.host.token.fleet(),
            self.host.mirrors.object(&sealed.link)?,
        )?)
    }

    fn is_stored(&self, id: PackId, stamps: &Stamps) -> Result<bool> {
        let path = self.host.store.pack_path(id);
        let Some(stat) = self.host.machine.disk.stat(&path)? else {
            return Ok(false);
        };
        if stamps.vouches_for_pack(id, &stat) || locked(&self.host.store.checked).contains(&id) {
            return Ok(true);
        }
        if self.host.store.pack(id).is_err() {
            crate::say::warning(format!("{path} is damaged; getting it again"));
            return Ok(false);
        }
        locked(&self.host.store.checked).insert(id);
        self.host.machine.disk.include_in_sync(&path).map(|()| true)
    }
}
