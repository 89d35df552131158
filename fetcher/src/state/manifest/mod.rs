//! What imprint last made of each managed path, and what the path held before: generation 0.
//!
//! Its encoding names no fields, so any change to these types needs a new version of the file.

mod version1;

use super::binary;
use crate::os::machine::{Machine, damaged};
use crate::os::node::{Attrs, Node, Xattrs};
use anyhow::{Context, Result};
use imprint_format::due::Claim;
use imprint_format::{Digest, HostPath};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const MANIFEST_FILE: &str = "manifest";
/// Version 1 has no such line.
const FIRST_LINE: &[u8] = b"imprint manifest 2\n";

pub type Manifest = BTreeMap<HostPath, Record>;

/// What imprint knows of one path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What imprint last made of it.
    pub node: Node,
    pub original: Original,
    pub claims: Vec<Claim>,
    /// The path as the site spells it, if links lead from there to here.
    pub alias: Option<HostPath>,
    pub appended: Option<Appended>,
    /// The host's own lines, if they had changed by the time that a part gave way to something else.
    /// They are among the saved files.
    pub own_text: Option<Digest>,
    /// The owner and mode that protected the host's own lines when it last added one.
    pub written_under: Option<Attrs>,
    /// What the path held as a kept file, before it was declared again.
    pub kept: Option<Kept>,
    pub secret: bool,
    pub keep: bool,
    pub executable: bool,
    pub atomic: bool,
    /// It holds a user's keys. When it is let go, the keys that it replaced do not come back.
    pub grants_access: bool,
    /// imprint has changed its owner or mode at some time.
    pub attrs_changed: bool,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    #[default]
    Managed,
    /// It is to be absent, but is a folder with unmanaged files in it.
    Spared,
    /// It is no longer managed, and did not go back to its original.
    Released,
}

/// What a path held when imprint began to manage it. No declaration changes this: only a package
/// that ships a newer file does. A file's bytes are among the saved files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub node: Node,
    pub xattrs: Xattrs,
    /// When it was recorded, in nanoseconds by the clock of files.
    pub time: u64,
}

/// What a path held while it was kept, and not managed. A file's bytes are among the saved files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub node: Node,
    pub secret: bool,
}

/// Text that was added to the host's own file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Appended {
    /// It is among the saved files.
    pub text: Digest,
    pub place: Place,
    /// The host's last line had no end, and was given one.
    pub ended_line: bool,
}

/// Where appended text stood when it was last seen whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    /// The file had the text already, so that copy is the host's own.
    Adopted,
    /// From this line on, in a file whose lines had these hashes.
    At { start: usize, lines: Vec<u64> },
    /// Version 1 only counted, for each line of the text, how many like it the host had of its own.
    Unknown { own_lines: Vec<usize> },
}

impl Record {
    pub fn is_managed(&self) -> bool {
        self.standing != Standing::Released
    }

    /// Whether it has been let go, and left as it was because of `keep`.
    pub fn is_kept(&self) -> bool {
        self.keep && !self.is_managed()
    }

    /// The saved files that letting go of the path would need.
    pub fn saved_files(&self) -> impl Iterator<Item = Digest> + use<> {
        [
            self.original.node.digest(),
            self.own_text,
            self.kept.as_ref().and_then(|kept| kept.node.digest()),
            self.appended.as_ref().map(|appended| appended.text),
        ]
        .into_iter()
        .flatten()
    }
}

pub fn load(machine: &Machine) -> Result<Manifest> {
    let path = machine.state_path(MANIFEST_FILE);
    let Some(bytes) = machine.disk.read(&path)? else {
        return Ok(Manifest::new());
    };
    let rows: Result<Vec<(HostPath, Record)>> = match bytes.strip_prefix(FIRST_LINE) {
        Some(bytes) => binary::decode(bytes),
        None => version1::decode(machine, &bytes),
    };
    // Rows that are in order make a map without any search.
    Ok(rows.with_context(|| damaged(&path))?.into_iter().collect())
}

pub fn encode(manifest: &Manifest) -> Result<Vec<u8>> {
    Ok([FIRST_LINE, &binary::encode(manifest)?].concat())
}
