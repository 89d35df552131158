//! Splits a scope's files into packs, so that hosts share most packs and an edit changes few.
//!
//! Files are grouped by layer, with those that have values in them apart, and those that are
//! particular to the host apart again. A group that is too big is halved by the next bit of each
//! path's hash.

use crate::lock::Share;
use crate::render::{Body, Bytes, Chunk, Files, Item, ItemHeader, Listing};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::fingerprint::Fingerprint;
use imprint_data::memo::Memo;
use imprint_format::compress::Framing;
use imprint_format::pack::Pack;
use imprint_format::{Digest, PackId};
use imprint_site::layer::SiteFile;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A host handles a pack in one piece, so a small change is cheapest in a small pack.
const SMALL_PACK_BYTES: u64 = 256 << 10;
const LARGE_PACK_BYTES: u64 = 4 << 20;
/// Packs grow until a group has no more than about this many, which keeps the bundle short.
const PACKS_IN_A_GROUP: u64 = 64;
/// A bigger file travels in pieces.
const MAX_INLINE_BYTES: u64 = 1 << 20;
pub(crate) const PIECE_BYTES: u64 = 4 << 20;
/// A tar header, its padding, and a line of the index.
const BYTES_PER_ITEM: u64 = 1024;

/// A pack that has not been made yet.
pub(crate) struct PendingPack {
    /// The same from release to release, so that a patch can be made against the pack's earlier
    /// self.
    pub(crate) slot: u32,
    /// Equal identities give equal packs. What is particular to one host has none.
    pub identity: Option<Digest>,
    pub(crate) framing: Framing,
    content: PackContent,
}

enum PackContent {
    Items(Vec<Item>),
    Piece { body: Body, offset: u64 },
}

/// Receives packs, and decides whether each must be built and where it goes.
pub(crate) trait PackSink: Sync {
    /// The catalogue of `share` as JSON, or `None` if the sink has no use for archives.
    fn catalogue(&self, share: &Share) -> Result<Option<Arc<Bytes>>, Diagnostic>;

    fn add(&self, pack: &Arc<PendingPack>) -> Result<PackId, Diagnostic>;
}

#[derive(Default)]
pub(crate) struct Packed {
    pub packs: Vec<PackId>,
    pub pieces: Vec<PackId>,
}

pub(crate) struct Packer {
    /// By the address of a shared slice of items, which the entry keeps alive.
    shared: Memo<usize, Arc<Groups>>,
}

struct Groups {
    pending: Vec<Arc<PendingPack>>,
    /// The big files. Their entries cannot be written until their pieces have ids.
    big: Vec<Item>,
    _items: Option<Arc<[Item]>>,
}

impl Default for Packer {
    fn default() -> Self {
        Self {
            shared: Memo::bounded(256),
        }
    }
}

impl Packer {
    pub(crate) fn pack(&self, files: &Files, sink: &dyn PackSink) -> Result<Packed, Diagnostic> {
        let group_fixed = || {
            Arc::new(Groups {
                _items: Some(files.fixed.clone()),
                ..group("fixed", &files.fixed)
            })
        };
        let fixed = if files.shared {
            self.shared
                .get_or_make(&files.fixed.as_ptr().addr(), group_fixed)
        } else {
            group_fixed()
        };
        let varying = group("varying", &files.varying);
        let mut packed = Packed::default();
        let mut big = Vec::new();
        for item in fixed.big.iter().chain(&varying.big) {
            let pieces = pack_pieces(&item.body, framing_of([item]), sink)?;
            packed.pieces.extend(&pieces);
            big.push(with_pieces(item, pieces));
        }
        let pending = fixed.pending.iter().chain(&varying.pending);
        packed.packs = pending
            .chain(&group("big", &big).pending)
            .map(|pack| sink.add(pack))
            .collect::<Result<_, _>>()?;
        packed.pieces.sort_unstable();
        packed.pieces.dedup();
        Ok(packed)
    }
}

pub(crate) fn pack_file(
    file: &Arc<SiteFile>,
    sink: &dyn PackSink,
) -> Result<Vec<PackId>, Diagnostic> {
    pack_pieces(
        &Body {
            chunks: vec![Chunk::File(file.clone())],
            ..Body::default()
        },
        Framing::Compressed,
        sink,
    )
}

pub(crate) fn pack_bytes(
    bytes: Arc<Bytes>,
    sink: &dyn PackSink,
) -> Result<Vec<PackId>, Diagnostic> {
    let body = Body {
        chunks: vec![Chunk::Bytes(bytes)],
        ..Body::default()
    };
    pack_pieces(&body, Framing::Compressed, sink)
}

fn framing_of<'a>(items: impl IntoIterator<Item = &'a Item>) -> Framing {
    let is_secret = |item: &Item| match &item.header.listing {
        Listing::Entry(entry) => entry.secret,
        Listing::Script(script) => script.secret,
    };
    if items.into_iter().any(is_secret) {
        Framing::Stored
    } else {
        Framing::Compressed
    }
}

fn pack_pieces(
    body: &Body,
    framing: Framing,
    sink: &dyn PackSink,
) -> Result<Vec<PackId>, Diagnostic> {
    let size = match (body.plain_file(), &body.chunks[..]) {
        (Some(_), _) | (_, [Chunk::Bytes(_)])
            if body.purpose != crate::render::FileUse::Crontab =>
        {
            body.size()
        }
        _ => body.read()?.len() as u64,
    };
    let piece = |number: u64| {
        let mut fingerprint = Fingerprint::new();
        body.hash_into(fingerprint.tag(framing as u8).number(number));
        let content = PackContent::Piece {
            body: body.clone(),
            offset: number * PIECE_BYTES,
        };
        sink.add(&Arc::new(PendingPack {
            slot: 0,
            identity: Some(fingerprint.finish()),
            framing,
            content,
        }))
    };
    (0..size.div_ceil(PIECE_BYTES).max(1))
        .into_par_iter()
        .map(piece)
        .collect()
}

fn with_pieces(item: &Item, pieces: Vec<PackId>) -> Item {
    let mut listing = item.header.listing.clone();
    match &mut listing {
        Listing::Entry(entry) => entry.pieces = pieces,
        Listing::Script(script) => script.pieces = pieces,
    }
    Item {
        header: ItemHeader::new(listing),
        body: Body::default(),
        layer: item.layer.clone(),
    }
}

fn group(kind: &str, items: &[Item]) -> Groups {
    let mut groups = Groups {
        pending: Vec::new(),
        big: Vec::new(),
        _items: None,
    };
    let mut by_layer: BTreeMap<Option<&str>, Vec<Item>> = BTreeMap::new();
    for item in items {
        match item.body.size() > MAX_INLINE_BYTES {
            true => groups.big.push(item.clone()),
            false => by_layer
                .entry(item.layer.as_deref())
                .or_default()
                .push(item.clone()),
        }
    }
    for (layer, items) in by_layer {
        let limit = (weight(&items) / PACKS_IN_A_GROUP)
            .next_power_of_two()
            .clamp(SMALL_PACK_BYTES, LARGE_PACK_BYTES);
        split(
            items,
            &format!("{kind} {}", layer.unwrap_or_default()),
            0,
            limit,
            &mut groups.pending,
        );
    }
    groups
}

fn weight(items: &[Item]) -> u64 {
    items
        .iter()
        .map(|item| BYTES_PER_ITEM + item.body.size())
        .sum()
}

fn split(
    items: Vec<Item>,
    slot: &str,
    depth: u32,
    limit: u64,
    pending: &mut Vec<Arc<PendingPack>>,
) {
    if items.len() > 1 && depth < u32::BITS && weight(&items) > limit {
        let (ones, zeros) = items
            .into_iter()
            .partition(|item| item.header.path_hash >> depth & 1 == 1);
        split(zeros, &format!("{slot} 0"), depth + 1, limit, pending);
        return split(ones, &format!("{slot} 1"), depth + 1, limit, pending);
    }
    let Some(first) = items.first() else { return };
    let identity = first.layer.is_some().then(|| {
        let mut fingerprint = Fingerprint::new();
        items.iter().for_each(|item| {
            item.body
                .hash_into(fingerprint.digest(item.header.identity))
        });
        fingerprint.finish()
    });
    let slot = Digest::of(slot.as_bytes())
        .0
        .first_chunk()
        .copied()
        .map_or(1, u32::from_be_bytes)
        .max(1);
    pending.push(Arc::new(PendingPack {
        slot,
        identity,
        framing: framing_of(&items),
        content: PackContent::Items(items),
    }));
}

impl PendingPack {
    pub(crate) fn make(&self) -> Result<Pack, Diagnostic> {
        match &self.content {
            PackContent::Piece { body, offset } => Ok(match body.plain_file() {
                Some(file) => Pack::new_piece(&file.read(*offset, PIECE_BYTES)?),
                None => Pack::new_piece(
                    body.read()?
                        .chunks(PIECE_BYTES as usize)
                        .nth((offset / PIECE_BYTES) as usize)
                        .unwrap_or_default(),
                ),
            }),
            PackContent::Items(items) => {
                let bodies = items
                    .iter()
                    .map(|item| item.body.read())
                    .collect::<Result<Vec<_>, _>>()?;
                let both = items.iter().zip(&bodies);
                let entries: Vec<_> = both
                    .clone()
                    .filter_map(|(item, bytes)| Some((item.entry()?, &**bytes)))
                    .collect();
                let scripts: Vec<_> = both
                    .filter_map(|(item, bytes)| Some((item.script()?, &**bytes)))
                    .collect();
                Ok(Pack::new(&entries, &scripts))
            }
        }
    }
}
