//! Keeping the saved copies of local edits bounded, on a host where something rewrites a managed
//! file before every poll.

use super::generation::Generation;
use super::manifest::Manifest;
use super::store::Store;
use anyhow::Result;
use imprint_format::Digest;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

const INDEX_FILE: &str = "edits.json";
/// Of the repairs of one file or atomic folder, the first and so many of the latest keep their copies.
const LATEST_KEPT: usize = 9;

/// For each file or atomic folder, the copies that each repair has saved, oldest first.
type Index = BTreeMap<String, Vec<BTreeSet<Digest>>>;

/// Notes the copies that a repair has `saved`, and removes those that are neither the first nor among the latest.
pub fn note_and_prune(
    store: &Store,
    manifest: &Manifest,
    saved: BTreeMap<String, BTreeSet<Digest>>,
) -> Result<()> {
    let machine = store.machine;
    // Without the index nothing is removed, so it need not be durable.
    let mut index: Index = machine.load(INDEX_FILE).ok().flatten().unwrap_or_default();
    let mut dropped = BTreeSet::new();
    for (path, copies) in saved {
        let repairs = index.entry(path).or_default();
        if repairs.first() != Some(&copies) {
            repairs.retain(|earlier| *earlier != copies);
            repairs.push(copies);
        }
        if repairs.len() > 1 + LATEST_KEPT {
            dropped.extend(repairs.remove(1));
        }
    }
    if !dropped.is_empty() {
        // Equal bytes have one copy, so it may be needed for something else as well.
        let mut needed: BTreeSet<Digest> = index.values().flatten().flatten().copied().collect();
        needed.extend(manifest.values().flat_map(|record| record.saved_files()));
        for number in Generation::numbers(machine)? {
            needed.extend(
                Generation::load(machine, number)?
                    .scopes
                    .iter()
                    .flat_map(|stored| stored.saved_files()),
            );
        }
        dropped
            .difference(&needed)
            .try_for_each(|digest| machine.disk.remove(&store.saved_path(*digest)))?;
    }
    let bytes = serde_json::to_vec(&index)?;
    Ok(machine
        .disk
        .replace_with(&machine.state_path(INDEX_FILE), 0o600, |file| {
            file.write_all(&bytes)
        })?)
}
