//! The bytes of every generation: packs, and files saved from the host.
//!
//! A stored pack is a digest, a line of JSON that lists the pack, and the compressed tar. The
//! digest covers the line, so a plan needs only the start of each pack. One that came whole keeps
//! its zstd frame. One that was made from a patch gets LZ4, which is quicker and far less code.

use crate::os::disk::Disk;
use crate::os::io_context::require;
use crate::os::machine::Machine;
use crate::os::parallel::locked;
use imprint_format::entry::{Entry, Script};
use imprint_format::is_default;
use imprint_format::pack::{MAX_PACK_BYTES, Pack};
use imprint_format::{Digest, HostPath, PackId};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Result, Seek, Write};
use std::sync::{Arc, Mutex};

/// How much of what was just downloaded stays in memory for staging.
const FRESH_BYTES: usize = 3 << 20;
/// One for each thread that stages files.
const RECENT_PACKS: usize = 2;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The packs and saved files of one machine.
pub struct Store<'m> {
    pub machine: &'m Machine,
    fresh: Mutex<Vec<Arc<Pack>>>,
    recent: Mutex<VecDeque<Arc<Pack>>>,
    /// What this run has found of the packs that it has written or read in full.
    conditions: Mutex<HashMap<PackId, Condition>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Whole,
    Damaged,
}

/// What a pack holds.
#[derive(Clone, Copy, PartialEq)]
pub enum PackKind {
    /// Entries and scripts.
    Listing,
    /// A part of one big file.
    Piece,
}

/// The entries and scripts of a pack.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    #[serde(skip_serializing_if = "is_default")]
    pub entries: Vec<(Entry, Span)>,
    #[serde(skip_serializing_if = "is_default")]
    pub scripts: Vec<(Script, Span)>,
}

/// The digest and size of an item's bytes, and where they start in its pack.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Span(Digest, u64, usize);

/// Bytes, and where to get them.
#[derive(Clone, Debug)]
pub struct Content {
    pub digest: Digest,
    pub size: u64,
    pub origin: Origin,
}

/// Where the bytes of a [`Content`] are.
#[derive(Clone, Debug)]
pub enum Origin {
    Packed(PackId, usize),
    Pieces(Vec<PackId>),
    Saved,
    Memory(Arc<[u8]>),
    /// A file of the managed tree.
    Live(HostPath),
}

impl Content {
    pub fn of(bytes: Vec<u8>) -> Self {
        Self {
            digest: Digest::of(&bytes),
            size: bytes.len() as u64,
            origin: Origin::Memory(bytes.into()),
        }
    }

    pub fn packed(pack: PackId, Span(digest, size, start): Span, pieces: &[PackId]) -> Self {
        let origin = if pieces.is_empty() {
            Origin::Packed(pack, start)
        } else {
            Origin::Pieces(pieces.to_vec())
        };
        Self {
            digest,
            size,
            origin,
        }
    }

    /// Sorting by this opens each pack once.
    pub fn pack(&self) -> Option<PackId> {
        match self.origin {
            Origin::Packed(pack, _) => Some(pack),
            _ => None,
        }
    }
}

impl<'m> Store<'m> {
    pub fn new(machine: &'m Machine) -> Self {
        Self {
            machine,
            fresh: Mutex::default(),
            recent: Mutex::default(),
            conditions: Mutex::default(),
        }
    }

    fn disk(&self) -> &'m Disk {
        &self.machine.disk
    }

    pub fn pack_path(&self, id: PackId) -> String {
        self.machine.state_path(&format!("packs/{id}"))
    }

    pub fn saved_path(&self, digest: Digest) -> String {
        self.machine.state_path(&format!("saved/{digest}"))
    }

    /// Adds a pack that lists entries, after any pieces that they name, or else a piece.
    pub fn add(&self, pack: Pack, frame: Option<Vec<u8>>, kind: PackKind) -> anyhow::Result<()> {
        let listing = match kind {
            PackKind::Listing => self.list(&pack)?,
            PackKind::Piece => pack.piece().map(|_| Listing::default())?,
        };
        let line = serde_json::to_string(&listing)? + "\n";
        let frame = frame.unwrap_or_else(|| lz4_flex::block::compress_prepend_size(pack.tar()));
        let head = format!("{}\n{line}", Digest::of(line.as_bytes()));
        let fill = |file: &mut std::fs::File| {
            file.write_all(head.as_bytes())
                .and_then(|()| file.write_all(&frame))
        };
        // It is checked before use until a commit has synced it, so it needs no sync of its own.
        self.disk()
            .replace_with(&self.pack_path(pack.id()), 0o600, fill)?;
        self.note_whole(pack.id());
        let mut fresh = locked(&self.fresh);
        if kind == PackKind::Listing
            && fresh.iter().map(|it| it.tar().len()).sum::<usize>() + pack.tar().len()
                <= FRESH_BYTES
        {
            fresh.push(Arc::new(pack));
        }
        Ok(())
    }

    /// Whether this run has written the pack, or read it in full and found it whole.
    pub fn is_known_whole(&self, id: PackId) -> bool {
        locked(&self.conditions).get(&id) == Some(&Condition::Whole)
    }

    pub fn note_whole(&self, id: PackId) {
        locked(&self.conditions).insert(id, Condition::Whole);
    }

    /// The packs that have turned out to be missing or damaged since the last call.
    pub fn take_damaged(&self) -> Vec<PackId> {
        let mut conditions = locked(&self.conditions);
        conditions
            .extract_if(|_, it| *it == Condition::Damaged)
            .map(|(id, _)| id)
            .collect()
    }

    fn damaged(&self, id: PackId) -> io::Error {
        locked(&self.conditions).insert(id, Condition::Damaged);
        io::Error::other(format!("{} is missing or damaged", self.pack_path(id)))
    }

    fn list(&self, pack: &Pack) -> anyhow::Result<Listing> {
        let span = |bytes: &[u8], pieces: &[PackId]| {
            let mut hasher = blake3::Hasher::new();
            hasher.update(bytes);
            self.write_pieces(pieces, &mut hasher)?;
            let start = if bytes.is_empty() {
                0
            } else {
                bytes.as_ptr().addr() - pack.tar().as_ptr().addr()
            };
            anyhow::Ok(Span(
                Digest(hasher.finalize().into()),
                hasher.count(),
                start,
            ))
        };
        let contents = pack.contents()?;
        let entries = contents
            .entries
            .into_iter()
            .map(|(it, bytes)| span(bytes, &it.pieces).map(|span| (it, span)));
        let scripts = contents
            .scripts
            .into_iter()
            .map(|(it, bytes)| span(bytes, &it.pieces).map(|span| (it, span)));
        Ok(Listing {
            entries: entries.collect::<anyhow::Result<_>>()?,
            scripts: scripts.collect::<anyhow::Result<_>>()?,
        })
    }

    pub fn listing(&self, id: PackId) -> Result<Listing> {
        let (line, _) = self.open_pack(id)?;
        serde_json::from_slice(&line).map_err(|_| self.damaged(id))
    }

    fn cached_pack(&self, id: PackId) -> Result<Arc<Pack>> {
        let is_it = |pack: &&Arc<Pack>| pack.id() == id;
        let fresh = locked(&self.fresh).iter().find(is_it).cloned();
        if let Some(pack) = fresh.or_else(|| locked(&self.recent).iter().find(is_it).cloned()) {
            return Ok(pack);
        }
        // Letting go first lets the next one have the same memory.
        locked(&self.recent).truncate(RECENT_PACKS - 1);
        let pack = Arc::new(self.pack(id)?);
        locked(&self.recent).push_front(pack.clone());
        Ok(pack)
    }

    /// Reads a whole pack and checks it.
    pub fn pack(&self, id: PackId) -> Result<Pack> {
        let (_, mut rest) = self.open_pack(id)?;
        let mut frame = Vec::new();
        rest.read_to_end(&mut frame).map_err(|_| self.damaged(id))?;
        let pack = match lz4_flex::block::uncompressed_size(&frame) {
            _ if frame.starts_with(&ZSTD_MAGIC) => Pack::decompress(id, &frame).ok(),
            Ok((size, block)) if size as u64 <= MAX_PACK_BYTES => {
                let mut tar = vec![0; size];
                lz4_flex::block::decompress_into(block, &mut tar)
                    .ok()
                    .and_then(|_| Pack::verify(id, tar).ok())
            }
            _ => None,
        };
        pack.ok_or_else(|| self.damaged(id))
    }

    fn open_pack(&self, id: PackId) -> Result<(Vec<u8>, impl Read)> {
        let damaged = || self.damaged(id);
        let mut file = BufReader::new(
            self.disk()
                .open_if_present(&self.pack_path(id))?
                .ok_or_else(damaged)?,
        );
        let mut digest = Vec::new();
        let mut line = Vec::new();
        file.read_until(b'\n', &mut digest)
            .and_then(|_| file.read_until(b'\n', &mut line))
            .map_err(|_| damaged())?;
        if digest != format!("{}\n", Digest::of(&line)).as_bytes() {
            return Err(damaged());
        }
        Ok((line, file))
    }

    /// Copies `content` to the saved files, unless it is there.
    pub fn save(&self, content: &Content) -> Result<()> {
        let path = self.saved_path(content.digest);
        if self.has_saved(content.digest) {
            return self.disk().include_in_sync(&path);
        }
        self.disk()
            .replace_with(&path, 0o600, |file| self.write(content, file))
    }

    /// Saves every file at or below `path`, however deep it lies, unless its digest is `safe`.
    /// Returns the names of the copies.
    pub fn save_tree(&self, path: &str, safe: Option<Digest>) -> Result<Vec<Digest>> {
        let mut saved = Vec::new();
        self.disk().for_each_file(path, |mut file| {
            let digest = copy(&file, &mut io::sink())?;
            if Some(digest) == safe {
                return Ok(());
            }
            saved.push(digest);
            if self.has_saved(digest) {
                return self.disk().include_in_sync(&self.saved_path(digest));
            }
            file.rewind()?;
            self.disk()
                .replace_with(&self.saved_path(digest), 0o600, |out| {
                    require(copy(file, out)? == digest, || {
                        "it changed while it was being read".to_owned()
                    })
                })
        })?;
        Ok(saved)
    }

    pub fn has_saved(&self, digest: Digest) -> bool {
        self.disk()
            .digest(&self.saved_path(digest))
            .is_ok_and(|found| found == digest)
    }

    pub fn saved(&self, digest: Digest) -> Result<Content> {
        let size = self
            .disk()
            .stat(&self.saved_path(digest))?
            .map_or(0, |stat| stat.size);
        Ok(Content {
            digest,
            size,
            origin: Origin::Saved,
        })
    }

    pub fn read(&self, content: &Content) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(content, &mut bytes).map(|()| bytes)
    }

    /// Writes exactly the bytes that `content` stands for, or fails.
    pub fn write(&self, content: &Content, out: &mut impl Write) -> Result<()> {
        match &content.origin {
            Origin::Memory(bytes) => out.write_all(bytes)?,
            Origin::Pieces(pieces) => self.write_pieces(pieces, out)?,
            Origin::Packed(id, start) => {
                let pack = self.cached_pack(*id)?;
                let bytes = pack
                    .tar()
                    .get(*start..)
                    .and_then(|rest| rest.get(..usize::try_from(content.size).ok()?));
                out.write_all(bytes.ok_or_else(|| self.damaged(*id))?)?;
            }
            Origin::Saved => {
                let path = self.saved_path(content.digest);
                let digest = self
                    .disk()
                    .open_if_present(&path)?
                    .map(|file| copy(file, out))
                    .transpose()?;
                require(digest == Some(content.digest), || {
                    format!("the saved file {path} is missing or damaged")
                })?;
            }
            Origin::Live(path) => {
                let digest = copy(self.disk().open_file(path.as_str())?, out)?;
                require(digest == content.digest, || {
                    format!("{path} changed while it was being read")
                })?;
            }
        }
        Ok(())
    }

    fn write_pieces(&self, pieces: &[PackId], out: &mut impl Write) -> Result<()> {
        pieces
            .iter()
            .try_for_each(|id| out.write_all(self.pack(*id)?.piece().map_err(io::Error::other)?))
    }
}

fn copy(from: impl Read, to: &mut impl Write) -> Result<Digest> {
    let mut from = BufReader::with_capacity(64 << 10, from);
    let mut hasher = blake3::Hasher::new();
    while let chunk @ [_, ..] = from.fill_buf()? {
        let length = chunk.len();
        hasher.update(chunk);
        to.write_all(chunk)?;
        from.consume(length);
    }
    Ok(Digest(hasher.finalize().into()))
}
