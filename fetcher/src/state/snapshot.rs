//! What a generation's paths were like when the host left it, as far as its declarations do not say.
//!
//! What is not stated stays as the host has it, and so depends on the generations that came
//! before. With this record, going back gives the same result from any generation.

use super::generation::Generation;
use super::manifest::{Manifest, Record, Standing};
use crate::os::machine::Machine;
use crate::os::node::{Attrs, Body};
use anyhow::Result;
use imprint_format::{HostPath, is_default};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Links of the host in whose place imprint had a folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced_links: BTreeSet<HostPath>,
    /// Paths as the site spells them, which led through a link.
    #[serde(default, skip_serializing_if = "is_default")]
    pub through_links: BTreeSet<HostPath>,
    /// What the host had in a folder that imprint had replaced or removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub displaced: BTreeSet<HostPath>,
    /// Folders that were to be absent, but were not empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spared: BTreeSet<HostPath>,
    /// Files of keys whose originals imprint had replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: BTreeSet<HostPath>,
    /// Those of them that had been let go, and so had neither the site's keys nor their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revoked: BTreeSet<HostPath>,
    /// Paths that were no longer declared, and had stayed because of `keep`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: BTreeSet<HostPath>,
    /// Owners and modes, other than the usual ones that the path also had at first. Version 1 has only these.
    #[serde(flatten)]
    pub attrs: BTreeMap<HostPath, Attrs>,
}

/// The owner and mode of something new that belongs to `owner`.
pub fn usual_attrs(body: &Body, owner: Attrs) -> Attrs {
    let mode = match body {
        Body::Directory => 0o755,
        Body::Symlink(_) => 0o777,
        Body::File(_) | Body::Absent | Body::Special => 0o644,
    };
    Attrs { mode, ..owner }
}

impl Snapshot {
    /// `adjusted` has the paths whose owner or mode the host has changed since the manifest was written.
    pub fn of(manifest: &Manifest, adjusted: &BTreeMap<HostPath, Attrs>, owner: Attrs) -> Self {
        let mut snapshot = Self::default();
        for (path, record) in manifest {
            if record.grants_access {
                snapshot.keys.insert(path.clone());
                snapshot
                    .revoked
                    .extend(record.node.is_absent().then(|| path.clone()));
            }
            if record.is_kept() {
                snapshot.kept.insert(path.clone());
            }
            if record.is_managed() {
                snapshot.add(
                    manifest,
                    path,
                    record,
                    adjusted.get(path).copied().unwrap_or(record.node.attrs),
                    owner,
                );
            }
        }
        snapshot
    }

    fn add(
        &mut self,
        manifest: &Manifest,
        path: &HostPath,
        record: &Record,
        attrs: Attrs,
        owner: Attrs,
    ) {
        let Record { node, original, .. } = record;
        self.through_links.extend(record.alias.clone());
        if record.standing == Standing::Spared {
            self.spared.insert(path.clone());
        }
        if node.is_directory() && matches!(original.node.body, Body::Symlink(_)) {
            self.replaced_links.insert(path.clone());
        }
        if node.is_absent() {
            let is_no_folder = |folder| {
                manifest
                    .get(folder)
                    .is_some_and(|it| it.is_managed() && !it.node.is_directory())
            };
            self.displaced
                .extend(path.ancestors().any(is_no_folder).then(|| path.clone()));
        } else if attrs != usual_attrs(&node.body, owner)
            || original.node.has_kind_of(&node.body) && original.node.attrs != attrs
        {
            self.attrs.insert(path.clone(), attrs);
        }
    }

    /// A generation with nothing to record has no file.
    pub fn load(machine: &Machine, generation: u64) -> Result<Self> {
        Ok(machine
            .load(&Generation::snapshot_file(generation))?
            .unwrap_or_default())
    }
}
