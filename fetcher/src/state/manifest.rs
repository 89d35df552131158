//! What imprint last made of each managed path, and what the path held before: generation 0.
//!
//! Its encoding names no fields, so any change to these types needs a new version of the state.

use super::binary;
use crate::machine::{Machine, damaged};
use crate::node::{Node, Xattrs};
use anyhow::{Context, Result};
use imprint_format::{Digest, HostPath};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const MANIFEST_FILE: &str = "manifest";

pub type Manifest = BTreeMap<HostPath, Record>;

/// An environment, and its layer that contributes to a path.
pub type Claim = (Arc<str>, Arc<str>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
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
    pub reshaped: bool,
    /// It is no longer managed, and was left as it is.
    pub released: bool,
}

/// A file's bytes are among the saved files.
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
