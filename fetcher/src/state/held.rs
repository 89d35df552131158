//! Which environment last had each folder or kept file on this host. That is all that a wipe may remove.

use super::generation::Generation;
use super::store::Store;
use anyhow::Result;
use imprint_format::HostPath;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// It has what is known from the generations that `gc` has removed.
const HELD_FILE: &str = "held.json";

/// By path: the newest generation that had it, and the environments that did there.
#[derive(Default, Serialize, Deserialize)]
pub struct Held(BTreeMap<HostPath, (u64, BTreeSet<String>)>);

impl Held {
    /// From the host's whole history. A release that was switched back was never held.
    pub fn load(store: &Store) -> Result<Self> {
        let machine = store.machine;
        let mut held: Self = machine.load(HELD_FILE)?.unwrap_or_default();
        for number in Generation::numbers(machine)? {
            // What a damaged generation had is not known, and so is not wiped.
            let Some(generation) = Generation::load(machine, number)
                .ok()
                .filter(|it| it.failure.is_none())
            else {
                continue;
            };
            for scope in generation.declarations() {
                let entries = scope
                    .packs
                    .iter()
                    .filter_map(|id| store.listing(*id).ok())
                    .flat_map(|listing| listing.entries);
                for (entry, _) in
                    entries.filter(|(entry, _)| entry.kind.is_directory() || entry.keep)
                {
                    held.add(entry.path, number, &scope.environment);
                }
            }
        }
        Ok(held)
    }

    fn add(&mut self, path: HostPath, number: u64, environment: &str) {
        let (newest, environments) = self.0.entry(path).or_default();
        if number > *newest {
            *newest = number;
            environments.clear();
        }
        if number == *newest {
            environments.insert(environment.to_owned());
        }
    }

    /// Keeps the history for when its generations are gone.
    pub fn save(&self, store: &Store) -> Result<()> {
        store.machine.save(HELD_FILE, self)
    }

    /// Whether `path` was last held by `environment` alone, and so was all that is recorded below it.
    pub fn belongs_to(&self, path: &HostPath, environment: &str) -> bool {
        let mut within = self.0.iter().filter(|(held, _)| held.is_within(path));
        self.0.contains_key(path)
            && within
                .all(|(_, (_, environments))| environments.iter().all(|name| name == environment))
    }
}
