//! How a new lock differs from the old one.

use crate::lock::file::{Lock, System};
use crate::lock::{FILE_NAME, Locked, Origin, version};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_format::catalogue::ArchiveKind;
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

/// An error for each package that `new` has only in a lower version. A stale copy of upstream is the
/// usual cause, and would take a security update away from the whole fleet.
pub(super) fn lowered(old: &Lock, new: &Lock) -> Diagnostics {
    let mut problems = Diagnostics::new();
    for (name, system) in &new.systems {
        let kind = system.repositories.values().next().map(Origin::kind);
        let Some((kind, before)) = kind.zip(old.systems.get(name)) else {
            continue;
        };
        let before = highest(kind, before);
        for (id @ (package, _), now) in highest(kind, system) {
            if let Some(was) = before
                .get(&id)
                .filter(|was| version::compare(kind, now, was).is_lt())
            {
                let problem = Diagnostic::error(format!("{name} would go down from {package} {was} to {now}"))
                    .in_file(FILE_NAME)
                    .help(format!("upstream may be out of date; to lower it all the same, run `imprint lock --update {package}`"));
                problems.push(problem);
            }
        }
    }
    problems
}

/// A name, with the pins for whose sake alone a version is locked.
type Line<'a> = (&'a str, Option<&'a BTreeSet<String>>);

fn highest(kind: ArchiveKind, system: &System) -> BTreeMap<Line<'_>, &str> {
    let mut highest = BTreeMap::new();
    for package in &system.packages {
        let pins = package.only_pinned.then_some(&package.pinned_by);
        let id = (package.name.as_str(), pins);
        let known = highest.entry(id).or_insert(package.version.as_str());
        if version::compare(kind, known, &package.version).is_lt() {
            *known = &package.version;
        }
    }
    highest
}

fn only_in<'a>(these: &'a [Arc<Locked>], others: &'a [Arc<Locked>]) -> Vec<&'a Arc<Locked>> {
    let others: BTreeSet<_> = others.iter().map(|it| (it.id(), &it.sha256)).collect();
    let is_alone = |it: &&Arc<Locked>| !others.contains(&(it.id(), &it.sha256));
    these.iter().filter(is_alone).collect()
}
