//! The package archives that a mirror holds for a scope, where the site has a lock.

use crate::PackId;
use crate::seal::Sealed;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A small repository, from which a host installs with no other source.
///
/// It is too big for a bundle, and many hosts have the same one, so it travels as pieces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalogue {
    pub kind: ArchiveKind,
    /// The repository's index files by relative path, uncompressed and unsigned: `Packages` for apt,
    /// and `repodata/repomd.xml` with what it names for dnf. Each archive is at its `file`.
    pub index: BTreeMap<String, String>,
    pub archives: Vec<Archive>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArchiveKind {
    Deb,
    Rpm,
}

/// One version of one package.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    pub name: String,
    /// As the package states it, so it may be `all` or `noarch`.
    pub architecture: String,
    /// `[EPOCH:]VERSION[-REVISION]`, as dpkg prints it. For rpm the epoch is left out if it is 0.
    pub version: String,
    /// A name with no folder, as [`ArchiveKind::file_name`] gives it.
    pub file: String,
    /// In hex. By this a later build finds the archive again; a host relies on the pieces' ids.
    #[serde(default)]
    pub sha256: String,
    /// Its bytes are those of these pieces, in order. A host gets them only when it needs them.
    pub pieces: Vec<(PackId, Sealed)>,
}

impl ArchiveKind {
    /// The name that the package manager itself gives an archive. apt escapes an epoch's colon.
    pub fn file_name(self, name: &str, version: &str, architecture: &str) -> String {
        match self {
            Self::Deb => format!("{name}_{}_{architecture}.deb", version.replace(':', "%3a")),
            Self::Rpm => {
                let version = version.split_once(':').map_or(version, |(_, rest)| rest);
                format!("{name}-{version}.{architecture}.rpm")
            }
        }
    }
}
