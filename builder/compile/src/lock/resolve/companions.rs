//! The packages that nobody asks for, but that a host may have and must then raise with a locked
//! one of the same source: `libc6-dev` with `libc6`, or `systemd-timesyncd` with `systemd`.
//!
//! All of them would be gigabytes, mostly of compilers and debugging symbols.

use super::offered::Offered;
use super::pool::Solution;
use super::relations;
use crate::lock::Locked;
use crate::lock::share::Selection;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// How much one source may add, besides what a standard installation has.
const BYTES_FOR_A_SOURCE: u64 = 16 << 20;
const NEEDING: [&str; 3] = ["Pre-Depends", "Depends", "Requires"];

/// The packages of one source at one version, by key.
type Family<'a> = BTreeMap<&'a str, &'a Arc<Locked>>;

/// A companion, and the pins that it comes with. With none, it is for every host.
pub(super) type Companion = (Arc<Locked>, BTreeSet<String>);

pub(super) fn find(offered: &Offered, solutions: &[Solution], held: &Selection) -> Vec<Companion> {
    // For each source and the pins that call for it, the keys that are solved already.
    let mut solved: BTreeMap<(&str, BTreeSet<String>), BTreeSet<&str>> = BTreeMap::new();
    let mut for_all: BTreeSet<&str> = BTreeSet::new();
    for solution in solutions {
        for (key, package) in &solution.installed {
            let pins = solution.pins_of(package);
            for_all.extend(pins.is_empty().then_some(&**key));
            solved
                .entry((&package.source, pins))
                .or_default()
                .insert(key);
        }
    }
    let mut families: BTreeMap<&str, Family<'_>> = BTreeMap::new();
    families.extend(solved.keys().map(|(source, _)| (*source, Family::new())));
    for (key, package) in offered.all() {
        if let Some(family) = families.get_mut(&*package.source) {
            family.insert(key, package);
        }
    }
    let mut companions = Vec::new();
    for ((source, pins), solved) in &solved {
        let family = &families[source];
        for key in choose(family, solved, held) {
            let package = family[key];
            // It must not displace a version that was solved or is held.
            let is_free = match pins.is_empty() {
                true => {
                    held.get(key).is_none_or(|it| it.id() == package.id()) && for_all.insert(key)
                }
                false => solutions
                    .iter()
                    .all(|it| it.pins_of(package) != *pins || !it.installed.contains_key(key)),
            };
            companions.extend(is_free.then(|| (package.clone(), pins.clone())));
        }
    }
    companions
}

/// Those that a standard installation has, and then the smallest of those that are tied to a
/// sibling's version. Each comes with the siblings that it needs.
fn choose<'a>(family: &Family<'a>, solved: &BTreeSet<&str>, held: &Selection) -> BTreeSet<&'a str> {
    let is_expected = |key: &&str| {
        let package = family[key];
        matches!(
            package.field("Priority"),
            "required" | "important" | "standard"
        ) || held.get(*key).is_some_and(|it| it.id() == package.id())
    };
    // A foreign architecture counts only if something of this source is solved in it.
    let is_in_use = |key: &str| {
        let Locked {
            name, architecture, ..
        } = &**family[key];
        let mut known = solved.iter().filter_map(|key| family.get(key));
        key == name || known.any(|it| it.architecture == *architecture)
    };
    let keys = family.keys().copied();
    let others = keys.filter(|key| !solved.contains(key) && is_in_use(key));
    let with_needs = |key| {
        let mut keys = needs(family, key);
        keys.retain(|key| !solved.contains(key));
        keys
    };
    let mut chosen: BTreeSet<&str> = others
        .clone()
        .filter(is_expected)
        .flat_map(with_needs)
        .collect();
    let size = |keys: &BTreeSet<&str>| {
        let sizes = keys.iter().map(|key| family[key].size);
        sizes.fold(0, u64::saturating_add)
    };
    let is_tied = |key: &&str| {
        let relations = relations::of(family[key], &NEEDING);
        let mut bounded = relations.iter().flatten().filter(|it| it.has_upper_bound());
        !is_for_debugging(family[key]) && bounded.any(|it| sibling(family, key, it.name).is_some())
    };
    let mut tied: Vec<_> = others.filter(is_tied).map(with_needs).collect();
    tied.sort_by_key(size);
    for keys in tied {
        let with_these = &chosen | &keys;
        if size(&with_these) <= BYTES_FOR_A_SOURCE {
            chosen = with_these;
        }
    }
    chosen
}

/// `key`, and the siblings that it needs, directly or not.
fn needs<'a>(family: &Family<'a>, key: &'a str) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    let mut waiting = vec![key];
    while let Some(key) = waiting.pop() {
        if found.insert(key) {
            let relations = relations::of(family[key], &NEEDING);
            let firsts = relations.iter().filter_map(|it| it.first());
            waiting.extend(firsts.filter_map(|it| sibling(family, key, it.name)));
        }
    }
    found
}

/// The key of the sibling that the package `key` means by `name`. rpm adds a mark of the
/// architecture, as in `glibc(x86-64)`.
fn sibling<'a>(family: &Family<'a>, key: &str, name: &str) -> Option<&'a str> {
    let name = name.split('(').next().unwrap_or(name);
    let architecture = key.strip_prefix(&family.get(key)?.name)?;
    let found = family.get_key_value(&*format!("{name}{architecture}"));
    found.or_else(|| family.get_key_value(name)).map(|it| *it.0)
}

fn is_for_debugging(package: &Locked) -> bool {
    let endings = ["-dbg", "-dbgsym", "-debuginfo", "-debugsource"];
    package.field("Section").ends_with("debug")
        || endings.iter().any(|it| package.name.ends_with(it))
}
