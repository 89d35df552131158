//! `fetch gc`: removing old generations, and the bytes that only they needed.

use crate::say;
use crate::session::Session;
use crate::state::generation::Generation;
use crate::state::history::Event;
use crate::state::manifest;
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeSet, HashSet};

#[derive(Default, Serialize)]
pub struct Collected {
    pub generations: Vec<u64>,
    pub files: usize,
    pub bytes: u64,
}

/// Keeps the newest `keep` generations, and always the current one, the one before it and generation 0.
/// Saved local edits go only with `saved`.
pub fn collect(session: &Session, keep: usize, saved: bool, dry_run: bool) -> Result<Collected> {
    let (machine, disk) = (session.host.machine, &session.host.machine.disk);
    let numbers = Generation::numbers(machine)?;
    let protected = [session.current.number, session.current.parent]
        .into_iter()
        .chain(session.state.fallback);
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
        let Some(generation) = say::warn_if_failed(Generation::load(machine, number)) else {
            anyhow::ensure!(
                !kept.contains(&number),
                "cannot tell what generation {number} needs"
            );
            continue;
        };
        let results = generation
            .shares
            .iter()
            .flat_map(|share| &share.fixes)
            .flat_map(|fix| fix.saved_files());
        let results = results.map(|digest| format!("saved/{digest}"));
        if kept.contains(&number) {
            needed
                .extend(results.chain([Generation::file(number), Generation::modes_file(number)]));
            needed.extend(
                generation
                    .shares
                    .iter()
                    .flat_map(|share| share.packs.keys())
                    .map(|id| format!("packs/{id}")),
            );
        } else {
            fixed.extend(results);
        }
    }

    for folder in ["generations", "packs", "saved"] {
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
            say::count(collected.generations.len(), "generation")
        );
        Event::new("gc", session.state.current, &message).log(machine);
    }
    Ok(collected)
}
