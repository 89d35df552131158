//! What a pack lists: paths on the host, and the files of layers' `scripts/` folders.

use crate::encoding::is_default;
use crate::{HostPath, PackId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// One managed path. An owner, group or mode that is `None` stays as the host has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub path: HostPath,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: EntryKind,
    /// The layers that contribute to it, by name. Their scripts run when it changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layers: Vec<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<u32>,
    /// A name, resolved on the host, or a number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub executable: bool,
    /// Its bytes appear in no diff, log or report.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
    /// In place before accounts and packages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub early: bool,
    /// Stays on the host when it is no longer managed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep: bool,
    /// The bytes of a big file, in order. A small one has them in its own pack.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pieces: Vec<PackId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    #[default]
    File,
    /// Text to keep at the end of the host's own file.
    Append,
    Directory,
    /// A directory that holds only its entries, and changes in one exchange.
    AtomicDirectory,
    Symlink(String),
    Absent,
}

impl EntryKind {
    pub fn has_bytes(&self) -> bool {
        matches!(self, Self::File | Self::Append)
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory | Self::AtomicDirectory)
    }
}

impl Entry {
    pub fn new(path: HostPath, kind: EntryKind) -> Self {
        Self {
            path,
            kind,
            layers: Vec::new(),
            mode: None,
            owner: None,
            group: None,
            executable: false,
            secret: false,
            early: false,
            keep: false,
            pieces: Vec::new(),
        }
    }

    /// The mode to give this path, where the host has `existing` for it.
    pub fn mode_on_host(&self, existing: Option<u32>) -> u32 {
        if let Some(stated) = self.mode {
            return stated;
        }
        let mode = match existing {
            Some(mode) if !self.secret || mode & 0o007 == 0 => mode,
            _ if self.secret => 0o600,
            _ if self.kind.is_directory() => 0o755,
            _ => 0o644,
        };
        // Whoever may read it may run it.
        if self.executable && mode & 0o111 == 0 {
            mode | (mode & 0o444) >> 2
        } else {
            mode
        }
    }
}

/// A file of a layer's `scripts/` folder: a script, or something that scripts use.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub layer: Arc<str>,
    /// Its path within that folder, such as `pre` or `lib/common.sh`.
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pieces: Vec<PackId>,
}
