//! What imprint last made of each managed path, and what the path held before: generation 0.

use crate::node::{Node, Xattrs, is_default};
use imprint_format::{Digest, HostPath};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const MANIFEST_FILE: &str = "manifest.json";

pub type Manifest = BTreeMap<HostPath, Record>;

/// An environment, and its layer that contributes to a path.
pub type Claim = (Arc<str>, Arc<str>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub node: Node,
    #[serde(skip_serializing_if = "is_default")]
    pub original: Original,
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Vec<Claim>,
    /// The path as the site spells it, if links lead from there to here.
    #[serde(skip_serializing_if = "is_default")]
    pub alias: Option<HostPath>,
    #[serde(skip_serializing_if = "is_default")]
    pub appended: Option<Appended>,
    #[serde(skip_serializing_if = "is_default")]
    pub secret: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub keep: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub executable: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub atomic: bool,
    /// imprint has changed its owner or mode at some time.
    #[serde(skip_serializing_if = "is_default")]
    pub reshaped: bool,
    /// It is no longer managed, and was left as it is.
    #[serde(skip_serializing_if = "is_default")]
    pub released: bool,
}

/// A file's bytes are among the saved files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub node: Node,
    #[serde(default, skip_serializing_if = "is_default")]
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended_line: bool,
}

impl Record {
    /// The saved files that letting go of the path would need.
    pub fn saved_files(&self) -> impl Iterator<Item = Digest> + use<> {
        self.original.node.digest().into_iter().chain(self.appended.as_ref().map(|appended| appended.text))
    }
}
