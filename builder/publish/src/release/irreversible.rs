//! Whether going back to an earlier release would cross an `irreversible` step.
//!
//! A host takes a revert as it takes any new release, so it cannot refuse one by itself.

use super::{Publisher, Records};
use anyhow::Result;
use imprint_compile::record::HostRecord;
use imprint_format::action::Step;
use imprint_format::bundle::OpenBundle;
use imprint_format::{Digest, HostPath, PackId};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// The names of the irreversible steps that are due on any of `hosts` in going from the release
/// `before` to `after`. A host that only one of them has is left out, as nothing takes it back.
pub fn steps_between(
    publisher: &Publisher,
    before: &Records,
    after: &Records,
    hosts: &[impl AsRef<str>],
) -> Result<Vec<String>> {
    let versions: Vec<(&HostRecord, &HostRecord)> = hosts
        .iter()
        .filter_map(|host| before.get(host.as_ref()).zip(after.get(host.as_ref())))
        .filter(|(old, new)| new.irreversible && old.id != new.id)
        .collect();
    let finder = Finder {
        publisher,
        compared: Mutex::default(),
    };
    let names = publisher.mirror.map_parallel(&versions, |(old, new)| {
        finder.due_steps(&publisher.open_bundle(old)?, &publisher.open_bundle(new)?)
    })?;
    let distinct: BTreeSet<String> = names.into_iter().flatten().collect();
    Ok(distinct.into_iter().collect())
}

struct Finder<'a> {
    publisher: &'a Publisher<'a>,
    /// Many hosts have the same step and packs, which are opened for only one of them.
    compared: Mutex<HashSet<Digest>>,
}

impl Finder<'_> {
    fn due_steps(&self, old: &OpenBundle, new: &OpenBundle) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for step in steps(new).filter(|step| step.irreversible) {
            let is_done = |earlier: &Step| {
                let is_same_step =
                    earlier.name == step.name || step.renamed_from.contains(&earlier.name);
                is_same_step && (step.once || earlier.digest == step.digest)
            };
            let is_due = if step.on_change.is_empty() {
                !steps(old).any(is_done)
            } else {
                self.changes_watched_path(step, old, new)?
            };
            if is_due {
                names.push(step.name.clone());
            }
        }
        Ok(names)
    }

    fn changes_watched_path(
        &self,
        step: &Step,
        old: &OpenBundle,
        new: &OpenBundle,
    ) -> Result<bool> {
        let removed = packs_only_in(old, new);
        let added = packs_only_in(new, old);
        let comparison = serde_json::to_vec(&(&step.name, &step.on_change, &removed, &added))?;
        if !self.compared.lock().insert(Digest::of(&comparison)) {
            return Ok(false);
        }
        Ok(self.entries(old, &removed, &step.on_change)?
            != self.entries(new, &added, &step.on_change)?)
    }

    /// A digest of each entry that `packs` have at or below `paths`.
    fn entries(
        &self,
        bundle: &OpenBundle,
        packs: &BTreeSet<PackId>,
        paths: &[HostPath],
    ) -> Result<BTreeMap<HostPath, Digest>> {
        let mut entries = BTreeMap::new();
        for (id, delivery) in bundle
            .deliveries
            .iter()
            .filter(|(id, _)| packs.contains(id))
        {
            let pack = self.publisher.open_pack(*id, delivery)?;
            for (entry, bytes) in pack.contents()?.entries {
                if paths.iter().any(|path| entry.path.is_within(path)) {
                    let digest = Digest::of(&[&serde_json::to_vec(&entry)?, bytes].concat());
                    entries.insert(entry.path, digest);
                }
            }
        }
        Ok(entries)
    }
}

fn steps(open: &OpenBundle) -> impl Iterator<Item = &Step> {
    open.bundle.scopes.iter().flat_map(|scope| &scope.steps)
}

fn packs_only_in(one: &OpenBundle, other: &OpenBundle) -> BTreeSet<PackId> {
    let packs = one.bundle.scopes.iter().flat_map(|scope| &scope.packs);
    packs
        .filter(|id| !other.deliveries.contains_key(id))
        .copied()
        .collect()
}
