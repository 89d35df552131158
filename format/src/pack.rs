//! Packs: a tar that starts with `index.json`, followed by the bytes that the index lists.

use crate::compress::{apply_patch, decompress};
use crate::encoding::{from_json, to_json};
use crate::entry::{Entry, EntryKind, Script};
use crate::path::check_relative;
use crate::{FormatError, PackId};
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub const MAX_PACK_BYTES: u64 = 32 << 20;
const INDEX_MEMBER: &str = "index.json";
const PIECE_MEMBER: &str = "piece";
const TAR_BLOCK: usize = 512;

#[derive(Serialize, Deserialize)]
struct Index<E, S> {
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    entries: Vec<E>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    scripts: Vec<S>,
}

/// An uncompressed pack that matches its id.
#[derive(Clone, Debug)]
pub struct Pack {
    id: PackId,
    tar: Vec<u8>,
}

/// What a pack lists. The bytes are empty for an item that has none, or has pieces.
#[derive(Debug, PartialEq, Eq)]
pub struct Contents<'a> {
    pub entries: Vec<(Entry, &'a [u8])>,
    pub scripts: Vec<(Script, &'a [u8])>,
}

impl Pack {
    pub fn new(entries: &[(&Entry, &[u8])], scripts: &[(&Script, &[u8])]) -> Self {
        let index = to_json(&Index {
            entries: entries.iter().map(|(entry, _)| entry).collect(),
            scripts: scripts.iter().map(|(script, _)| script).collect(),
        });
        let entries = entries
            .iter()
            .filter_map(|(entry, bytes)| Some((entry_member(entry)?, *bytes)));
        let scripts = scripts
            .iter()
            .filter_map(|(script, bytes)| Some((script_member(script)?, *bytes)));
        let index = std::iter::once((INDEX_MEMBER.to_owned(), index.as_bytes()));
        Self::archive(&index.chain(entries).chain(scripts).collect::<Vec<_>>())
    }

    /// A pack that holds one stretch of a big file, and lists nothing.
    pub fn new_piece(bytes: &[u8]) -> Self {
        Self::archive(&[(PIECE_MEMBER.to_owned(), bytes)])
    }

    fn archive(members: &[(String, &[u8])]) -> Self {
        let size: usize = members
            .iter()
            .map(|(_, bytes)| bytes.len() + 2 * TAR_BLOCK)
            .sum();
        let mut builder = tar::Builder::new(Vec::with_capacity(size + 2 * TAR_BLOCK));
        let mut blank = tar::Header::new_gnu();
        blank.set_mode(0o600);
        let tar = members.iter().try_for_each(|(name, bytes)| {
            let mut header = blank.clone();
            header.set_size(bytes.len() as u64);
            builder.append_data(&mut header, name, *bytes)
        });
        let tar = tar
            .and_then(|()| builder.into_inner())
            .expect("checked names go into memory without fail");
        Self {
            id: PackId::of(&tar),
            tar,
        }
    }

    pub fn verify(id: PackId, tar: Vec<u8>) -> Result<Self, FormatError> {
        if PackId::of(&tar) != id {
            return Err(malformed(format!(
                "its content does not match its id {}",
                id.short()
            )));
        }
        Ok(Self { id, tar })
    }

    pub fn decompress(id: PackId, frame: &[u8]) -> Result<Self, FormatError> {
        Self::verify(id, decompress("pack", frame, MAX_PACK_BYTES)?)
    }

    /// The pack `id`, made from this one and a patch.
    pub fn patched(&self, id: PackId, patch: &[u8]) -> Result<Self, FormatError> {
        Self::verify(id, apply_patch(&self.tar, patch, MAX_PACK_BYTES)?)
    }

    pub fn id(&self) -> PackId {
        self.id
    }

    pub fn tar(&self) -> &[u8] {
        &self.tar
    }

    pub fn piece(&self) -> Result<&[u8], FormatError> {
        let mut members = self.members()?;
        let piece = members.take(PIECE_MEMBER)?;
        members.finish().map(|()| piece)
    }

    #[inline]
    pub fn contents(&self) -> Result<Contents<'_>, FormatError> {
        let mut members = self.members()?;
        let index: Index<Entry, Script> = from_json("pack", members.take(INDEX_MEMBER)?)?;
        let mut bytes_of =
            |member: Option<String>| member.map_or(Ok(&[][..]), |name| members.take(&name));
        let mut contents = Contents {
            entries: Vec::new(),
            scripts: Vec::new(),
        };
        for entry in index.entries {
            check_entry(&entry)?;
            let bytes = bytes_of(entry_member(&entry))?;
            contents.entries.push((entry, bytes));
        }
        for script in index.scripts {
            let name = format!("{}/{}", script.layer, script.name);
            check_relative(&name).map_err(|why| malformed(format!("script {name:?}: {why}")))?;
            let bytes = bytes_of(script_member(&script))?;
            contents.scripts.push((script, bytes));
        }
        members.finish().map(|()| contents)
    }

    fn members(&self) -> Result<Members<'_>, FormatError> {
        let mut archive = tar::Archive::new(std::io::Cursor::new(&self.tar));
        let mut places = Vec::new();
        for member in archive.entries_with_seek().map_err(malformed)? {
            let member = member.map_err(malformed)?;
            if !member.header().entry_type().is_file() {
                return Err(malformed("a member is not a plain file"));
            }
            let start = usize::try_from(member.raw_file_position()).map_err(malformed)?;
            let size = usize::try_from(member.size()).map_err(malformed)?;
            places.push((
                member.path_bytes().into_owned(),
                start..start.saturating_add(size),
            ));
        }
        Ok(Members {
            tar: &self.tar,
            places: places.into_iter(),
        })
    }
}

struct Members<'a> {
    tar: &'a [u8],
    places: std::vec::IntoIter<(Vec<u8>, Range<usize>)>,
}

impl<'a> Members<'a> {
    fn take(&mut self, expected: &str) -> Result<&'a [u8], FormatError> {
        let next = self
            .places
            .next()
            .filter(|(name, _)| name == expected.as_bytes());
        next.and_then(|(_, range)| self.tar.get(range))
            .ok_or_else(|| malformed(format!("the next member is not a whole {expected:?}")))
    }

    fn finish(mut self) -> Result<(), FormatError> {
        match self.places.next() {
            Some((name, _)) => Err(malformed(format!(
                "it does not list {:?}",
                String::from_utf8_lossy(&name)
            ))),
            None => Ok(()),
        }
    }
}

fn entry_member(entry: &Entry) -> Option<String> {
    (entry.kind.has_bytes() && entry.pieces.is_empty())
        .then(|| ["root", entry.path.as_str()].concat())
}

fn script_member(script: &Script) -> Option<String> {
    script
        .pieces
        .is_empty()
        .then(|| format!("scripts/{}/{}", script.layer, script.name))
}

fn check_entry(entry: &Entry) -> Result<(), FormatError> {
    let why = match &entry.kind {
        EntryKind::Symlink(target) if target.is_empty() || target.contains('\0') => {
            "a bad link target"
        }
        kind if !kind.has_bytes() && !entry.pieces.is_empty() => "pieces, but is not a file",
        _ if entry.mode.is_some_and(|mode| mode > 0o7777) => "a mode above 7777",
        _ => return Ok(()),
    };
    Err(malformed(format!("{} has {why}", entry.path)))
}

fn malformed(why: impl ToString) -> FormatError {
    FormatError::malformed("pack", why)
}
