//! How a new lock differs from the old one.

use crate::lock::Locked;
use crate::lock::file::{Lock, System};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// One OS on one architecture.
#[derive(Serialize)]
pub struct SystemSummary {
    pub system: String,
    pub packages: usize,
    /// The size of their archives together.
    pub bytes: u64,
    pub changes: Vec<PackageChange>,
}

/// The versions of one package that have gone, and those that have come. The same version on both
/// sides has other content.
#[derive(Default, Serialize)]
pub struct PackageChange {
    pub name: String,
    pub from: BTreeSet<String>,
    pub to: BTreeSet<String>,
}

pub(super) fn summaries(old: &Lock, new: &Lock) -> Vec<SystemSummary> {
    let nothing = System::default();
    let names: BTreeSet<&String> = old.systems.keys().chain(new.systems.keys()).collect();
    let summary = |name: &String| {
        let [old, new] =
            [old, new].map(|lock| &lock.systems.get(name).unwrap_or(&nothing).packages);
        let mut changes: BTreeMap<&str, PackageChange> = BTreeMap::new();
        for package in only_in(old, new) {
            let change = changes.entry(&package.name).or_default();
            change.from.insert(package.version.clone());
        }
        for package in only_in(new, old) {
            let change = changes.entry(&package.name).or_default();
            change.to.insert(package.version.clone());
        }
        let named = changes.into_iter().map(|(name, change)| PackageChange {
            name: name.to_owned(),
            ..change
        });
        SystemSummary {
            system: name.clone(),
            packages: new.len(),
            bytes: new.iter().map(|it| it.size).fold(0, u64::saturating_add),
            changes: named.collect(),
        }
    };
    names.into_iter().map(summary).collect()
}

fn only_in<'a>(these: &'a [Arc<Locked>], others: &'a [Arc<Locked>]) -> Vec<&'a Arc<Locked>> {
    let others: BTreeSet<_> = others.iter().map(|it| (it.id(), &it.sha256)).collect();
    let is_alone = |it: &&Arc<Locked>| !others.contains(&(it.id(), &it.sha256));
    these.iter().filter(is_alone).collect()
}
