//! Changes to a host's share of the lock.

use super::{Action, Change, Kind};
use crate::assemble::Host;
use imprint_format::catalogue::Catalogue;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The version and SHA-256 of each package, by name and architecture. `None` without a lock.
pub(super) type Versions = Option<BTreeMap<(String, String), (String, String)>>;

pub(super) fn of_host(host: &Host) -> Versions {
    let mut shares = host.scopes.iter().flat_map(|it| &it.share).peekable();
    shares.peek()?;
    let packages = shares.flat_map(|share| &share.packages).map(|it| {
        let key = (it.name.clone(), it.architecture.clone());
        (key, (it.version.clone(), it.sha256.clone()))
    });
    Some(packages.collect())
}

pub(super) fn of_catalogues(catalogues: &[Arc<Catalogue>]) -> Versions {
    catalogues.first()?;
    let archives = catalogues.iter().flat_map(|it| &it.archives);
    let archives = archives.map(|it| {
        let key = (it.name.clone(), it.architecture.clone());
        (key, (it.version.clone(), it.sha256.clone()))
    });
    Some(archives.collect())
}

pub(super) fn compare(old: &Versions, new: &Versions, changes: &mut Vec<Change>) {
    let whole = |action, details| Change {
        details,
        ..Change::new(Kind::Package, "lock", action)
    };
    let (old, new) = match (old, new) {
        (None, None) => return,
        (None, Some(_)) => {
            let detail = "packages come from the mirror, and installed ones are raised to the lock";
            return changes.push(whole(Action::Added, vec![detail.into()]));
        }
        (Some(_), None) => {
            let detail = "packages come from the host's own repositories";
            return changes.push(whole(Action::Removed, vec![detail.into()]));
        }
        (Some(old), Some(new)) => (old, new),
    };
    let mut moves = BTreeSet::new();
    let mut gained = Vec::new();
    for (key @ (name, _), (version, sha256)) in new {
        match old.get(key) {
            None => gained.push(format!("{name} {version}")),
            Some((was, _)) if was != version => {
                moves.insert(format!("{name} {was} -> {version}"));
            }
            Some((_, was)) if was != sha256 => {
                moves.insert(format!("{name} {version}, with other content"));
            }
            Some(_) => {}
        }
    }
    let moves = moves.into_iter();
    changes.extend(moves.map(|text| Change::new(Kind::Package, text, Action::Changed)));
    let lost = old.iter().filter(|(key, _)| !new.contains_key(key));
    let lost = lost.map(|((name, _), (version, _))| format!("{name} {version}"));
    let details: Vec<String> = [("gains", gained), ("loses", lost.collect())]
        .iter()
        .filter(|(_, packages)| !packages.is_empty())
        .map(|(verb, packages)| format!("{verb} {}", packages.join(", ")))
        .collect();
    changes.extend((!details.is_empty()).then(|| whole(Action::Changed, details)));
}
