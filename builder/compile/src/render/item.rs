//! What rendering gives: entries and scripts, with bytes that are read only when they are packed.

use imprint_data::diagnostic::Diagnostic;
use imprint_data::fingerprint::Fingerprint;
use imprint_data::text::{BYTE_ORDER_MARK, ensure_final_newline, normalize_newlines, strip_bom};
use imprint_format::Digest;
use imprint_format::entry::{Entry, Script};
use imprint_site::layer::SiteFile;
use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

/// The limit on what is held in memory whole: a part, a secret, or a template's output.
pub(crate) const MAX_TEXT_BYTES: u64 = 64 << 20;
/// A bigger executable is taken to be a program, and is never touched.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// An entry or a script, with its content.
#[derive(Clone)]
pub struct Item {
    pub(crate) header: Arc<ItemHeader>,
    pub body: Body,
    /// The layer whose pack it goes in. Without one it is particular to its host, and goes in a
    /// pack apart.
    pub layer: Option<Arc<str>>,
}

/// An item's entry or script, with hashes that are computed once however many hosts get it.
pub(crate) struct ItemHeader {
    pub listing: Listing,
    /// A hash of its path alone, which is the same in every run. It picks the pack.
    pub path_hash: u32,
    /// A hash of the whole entry or script, valid for this run only.
    pub identity: Digest,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Listing {
    Entry(Entry),
    Script(Script),
}

impl ItemHeader {
    pub(crate) fn new(listing: Listing) -> Arc<Self> {
        let name = match &listing {
            Listing::Entry(entry) => entry.path.as_str(),
            Listing::Script(script) => &script.name,
        };
        let path_hash = Digest::of(name.as_bytes())
            .0
            .first_chunk()
            .copied()
            .map_or(0, u32::from_be_bytes);
        let mut fingerprint = Fingerprint::new();
        listing.hash(&mut fingerprint);
        Arc::new(Self {
            listing,
            path_hash,
            identity: fingerprint.finish(),
        })
    }
}

impl Item {
    /// The entry, unless it is a script.
    pub fn entry(&self) -> Option<&Entry> {
        match &self.header.listing {
            Listing::Entry(entry) => Some(entry),
            Listing::Script(_) => None,
        }
    }

    pub(crate) fn script(&self) -> Option<&Script> {
        match &self.header.listing {
            Listing::Script(script) => Some(script),
            Listing::Entry(_) => None,
        }
    }
}

/// Chunks, each of which starts on a new line.
#[derive(Clone, Default)]
pub struct Body {
    pub chunks: Vec<Chunk>,
    pub purpose: FileUse,
}

/// One piece of a body.
#[derive(Clone)]
pub enum Chunk {
    File(Arc<SiteFile>),
    /// A file of text, which loses its byte-order mark and carriage returns.
    Text(Arc<SiteFile>),
    Bytes(Arc<Bytes>),
}

/// Bytes that were generated in this run.
pub struct Bytes {
    pub bytes: Vec<u8>,
    digest: std::sync::OnceLock<Digest>,
}

impl Bytes {
    /// Takes over `bytes`.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Arc<Self> {
        Arc::new(Self {
            bytes: bytes.into(),
            digest: std::sync::OnceLock::new(),
        })
    }

    fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| Digest::of(&self.bytes))
    }
}

/// How the host uses a file, which decides how its line ends and first line are corrected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileUse {
    #[default]
    Data,
    /// If it starts with `#!`, the kernel must be able to run it.
    Executable,
    /// The kernel must be able to run it.
    Hook,
    /// cron ignores a last line that does not end.
    Crontab,
}

impl Body {
    /// The size in bytes. It is exact for [`Body::plain_file`], and otherwise near enough for
    /// splitting packs.
    pub fn size(&self) -> u64 {
        let size = |chunk: &Chunk| match chunk {
            Chunk::File(file) | Chunk::Text(file) => file.size(),
            Chunk::Bytes(made) => made.bytes.len() as u64,
        };
        self.chunks.iter().map(size).sum()
    }

    /// The file, if the body is exactly its bytes. Only such a body may be of any size.
    pub fn plain_file(&self) -> Option<&Arc<SiteFile>> {
        match &self.chunks[..] {
            [Chunk::File(file)]
                if self.purpose == FileUse::Data || file.size() > MAX_SCRIPT_BYTES =>
            {
                Some(file)
            }
            _ => None,
        }
    }

    /// Hashes the body without reading it. Equal hashes mean equal bytes.
    pub(crate) fn hash_into(&self, fingerprint: &mut Fingerprint) {
        fingerprint
            .tag(self.purpose as u8)
            .number(self.chunks.len() as u64);
        for chunk in &self.chunks {
            match chunk {
                Chunk::File(file) => fingerprint.tag(0).number(file.id),
                Chunk::Text(file) => fingerprint.tag(1).number(file.id),
                Chunk::Bytes(made) => fingerprint.tag(2).digest(made.digest()),
            };
        }
    }

    /// The hash of the bytes that the host gets.
    pub fn digest(&self) -> Result<Digest, Diagnostic> {
        self.plain_file()
            .map_or_else(|| Ok(Digest::of(&self.read()?)), |file| file.digest())
    }

    /// The bytes that the host gets.
    pub fn read(&self) -> Result<Cow<'_, [u8]>, Diagnostic> {
        let mut all = Cow::Borrowed(&[][..]);
        for chunk in &self.chunks {
            let bytes = match chunk {
                Chunk::File(file) => read_whole(file)?,
                Chunk::Text(file) => normalize_newlines(&read_whole(file)?).into(),
                Chunk::Bytes(made) => Cow::Borrowed(&made.bytes[..]),
            };
            if all.is_empty() {
                all = bytes;
            } else if !bytes.is_empty() {
                ensure_final_newline(&mut all);
                all.to_mut().extend_from_slice(&bytes);
            }
        }
        Ok(self.normalized(all))
    }

    fn normalized<'a>(&self, mut bytes: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
        let is_text = || bytes.len() as u64 <= MAX_SCRIPT_BYTES && !bytes.contains(&0);
        let has_interpreter = strip_bom(&bytes).starts_with(b"#!");
        let first_line = bytes
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let badly_saved = bytes.starts_with(BYTE_ORDER_MARK) || first_line.ends_with(b"\r");
        match self.purpose {
            FileUse::Executable | FileUse::Hook if has_interpreter && badly_saved && is_text() => {
                normalize_newlines(&bytes).into()
            }
            FileUse::Hook if !has_interpreter && is_text() => {
                [b"#!/bin/sh\n", &normalize_newlines(&bytes)[..]]
                    .concat()
                    .into()
            }
            FileUse::Crontab => {
                ensure_final_newline(&mut bytes);
                bytes
            }
            _ => bytes,
        }
    }
}

pub(crate) fn read_whole(file: &SiteFile) -> Result<Cow<'_, [u8]>, Diagnostic> {
    check_size(file).and_then(|()| file.read(0, MAX_TEXT_BYTES))
}

pub(crate) fn check_size(file: &SiteFile) -> Result<(), Diagnostic> {
    if file.size() > MAX_TEXT_BYTES {
        let message = format!(
            "a secret, a part or a file with parts may be at most {} MiB",
            MAX_TEXT_BYTES >> 20
        );
        return Err(Diagnostic::error(message).in_file(&*file.name));
    }
    Ok(())
}
