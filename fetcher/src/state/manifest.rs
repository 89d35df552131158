//! What imprint last made of each managed path, and what the path held before: generation 0.
//!
//! Its encoding names no fields, so any change to these types needs a new version of the state.

use super::binary;
use crate::os::machine::{Machine, damaged};
use crate::os::node::{Node, Xattrs};
use anyhow::{Context, Result};
use imprint_format::due::Claim;
use imprint_format::{Digest, HostPath};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const MANIFEST_FILE: &str = "manifest";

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
    pub secret: bool,
    pub keep: bool,
    pub executable: bool,
    pub atomic: bool,
    /// imprint has changed its owner or mode at some time.
    pub attrs_changed: bool,
    /// It is no longer managed, and was left as it is.
    pub released: bool,
}

/// What a path held before it was managed. A file's bytes are among the saved files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub node: Node,
    pub xattrs: Xattrs,
}

/// Text that was added to the host's own file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Appended {
    /// It is among the saved files.
    pub text: Digest,
    /// For each of its lines, how many like it the host had of its own.
    pub own_lines: Vec<usize>,
    /// The host's last line had no end, and was given one.
    pub ended_line: bool,
}

impl Record {
    /// The saved files that letting go of the path would need.
    pub fn saved_files(&self) -> impl Iterator<Item = Digest> + use<> {
        self.original
            .node
            .digest()
            .into_iter()
            .chain(self.appended.as_ref().map(|appended| appended.text))
    }
}

pub fn load(machine: &Machine) -> Result<Manifest> {
    let path = machine.state_path(MANIFEST_FILE);
    let Some(bytes) = machine.disk.read(&path)? else {
        return Ok(Manifest::new());
    };
    // Rows that are in order make a map without any search.
    let rows: Vec<(HostPath, Record)> = binary::decode(&bytes).with_context(|| damaged(&path))?;
    Ok(rows.into_iter().collect())
}

pub fn encode(manifest: &Manifest) -> Result<Vec<u8>> {
    binary::encode(manifest)
}
