//! `fetch gc`: removing old generations, and the bytes that only they needed.

use super::generation::Generation;
use super::held::Held;
use super::history::{Event, EventKind};
use super::packages::ARCHIVES_FOLDER;
use super::store::Store;
use super::{State, manifest};
use crate::os::output;
use anyhow::Result;
use imprint_format::catalogue::ArchiveKind;
use serde::Serialize;
use std::collections::{BTreeSet, HashSet};

/// What to remove.
pub struct Options {
    /// How many of the newest generations to keep.
    pub keep: usize,
    /// Whether the saved copies of local edits go too.
    pub saved: bool,
    pub dry_run: bool,
}

/// What was removed.
#[derive(Default, Serialize)]
pub struct Collected {
    pub generations: Vec<u64>,
    pub files: usize,
    pub bytes: u64,
}

/// Always keeps the current generation, the one before it and generation 0.
pub fn collect(
    store: &Store,
    state: &State,
    current: &Generation,
    options: &Options,
) -> Result<Collected> {
    let &Options {
        keep,
        saved,
        dry_run,
    } = options;
    let machine = store.machine;
    let disk = &machine.disk;
    let numbers = Generation::numbers(machine)?;
    let protected = [current.number, current.parent]
        .into_iter()
        .chain(state.verdict.fallback());
    let kept: HashSet<u64> = numbers
        .iter()
        .rev()
        .take(keep)
        .copied()
        .chain(protected)
        .collect();
    let mut collected = Collected {
        generations: numbers
            .iter()
            .filter(|it| !kept.contains(it))
            .copied()
            .collect(),
        ..Collected::default()
    };

    let manifest = manifest::load(machine)?;
    let originals = manifest.values().flat_map(|record| record.saved_files());
    let mut needed: BTreeSet<String> = originals.map(|digest| format!("saved/{digest}")).collect();
    let mut fixed = BTreeSet::new();
    for number in numbers {
        let Some(generation) = output::warn_if_failed(Generation::load(machine, number)) else {
            anyhow::ensure!(
                !kept.contains(&number),
                "cannot tell what generation {number} needs"
            );
            continue;
        };
        let results = generation
            .scopes
            .iter()
            .flat_map(|stored| stored.saved_files());
        let results = results.map(|digest| format!("saved/{digest}"));
        if kept.contains(&number) {
            needed.extend(
                results.chain([Generation::file(number), Generation::snapshot_file(number)]),
            );
            needed.extend(
                generation
                    .scopes
                    .iter()
                    .flat_map(|stored| stored.packs.keys())
                    .map(|id| format!("packs/{id}")),
            );
        } else {
            fixed.extend(results);
        }
    }

    let reachable = Vec::from_iter(kept.iter().copied().chain([0]));
    for id in state.packages.needed_by(&reachable, state.current) {
        let names = [ArchiveKind::Deb, ArchiveKind::Rpm].map(|kind| id.file_name(kind));
        needed.extend(names.map(|name| format!("{ARCHIVES_FOLDER}/{name}")));
    }

    if !dry_run && !collected.generations.is_empty() {
        Held::load(store)?.save(store)?;
    }
    for folder in ["generations", "packs", "saved", ARCHIVES_FOLDER] {
        for name in disk.list(&machine.state_path(folder))? {
            let is_edit = folder == "saved" && !name.starts_with('.');
            let name = format!("{folder}/{name}");
            if needed.contains(&name) || is_edit && !saved && !fixed.contains(&name) {
                continue;
            }
            let path = machine.state_path(&name);
            collected.files += 1;
            collected.bytes += disk.stat(&path)?.map_or(0, |stat| stat.size);
            if !dry_run {
                disk.remove(&path)?;
            }
        }
        // No generation may outlast its packs.
        disk.sync()?;
    }
    if !dry_run && collected.files > 0 {
        let message = format!(
            "removed {}",
            output::count(collected.generations.len(), "generation")
        );
        Event::new(EventKind::Gc, state.current, &message).log(machine);
    }
    Ok(collected)
}
