//! The part of the lock that one scope gets.
//!
//! Nothing is solved here. The lock says what apt or dnf chose, and this follows those choices.

use super::file::System;
use super::request::{Platform, Request, Wanted};
use super::{Locked, Origin, version};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::fingerprint::Fingerprint;
use imprint_format::Digest;
use imprint_format::catalogue::ArchiveKind;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

pub(super) const RUN_LOCK: &str = "run `imprint lock`, and commit imprint.lock";

/// The packages of one scope's catalogue.
pub(crate) struct Share {
    pub kind: ArchiveKind,
    /// Sorted, with one version of each.
    pub packages: Vec<Arc<Locked>>,
    /// By the ids in [`Locked::from`].
    pub repositories: BTreeMap<String, Origin>,
    /// Equal for shares that give equal catalogues.
    pub digest: Digest,
}

/// The one version of each locked package that a host would get, by its key.
pub(super) type Selection = BTreeMap<String, Arc<Locked>>;

impl System {
    /// The ids of the repositories that `request` has, if the lock was made for that combination.
    pub(super) fn combination(&self, request: &Request) -> Result<BTreeSet<String>, Diagnostic> {
        let mut ids = BTreeSet::new();
        for repository in &request.repositories {
            let mut known = self.repositories.iter();
            let (id, _) = known.find(|it| *it.1 == repository.origin).ok_or_else(|| {
                let name = &repository.name;
                Diagnostic::error(format!(
                    "the lock was made without this repository `{name}`"
                ))
                .at(&repository.span)
                .help(RUN_LOCK)
            })?;
            ids.insert(id.clone());
        }
        if !self.combinations.contains(&ids) {
            let names = Vec::from_iter(ids).join(", ");
            let message =
                format!("the lock was made for no host with just the repositories {names}");
            return Err(Diagnostic::error(message).at(request.span()).help(RUN_LOCK));
        }
        Ok(ids)
    }

    /// A version that one of `pins` calls for wins, and otherwise the highest in `repositories`.
    pub(super) fn select(
        &self,
        platform: &Platform,
        repositories: &BTreeSet<String>,
        pins: &[String],
    ) -> Selection {
        let is_pinned = |package: &Locked| pins.iter().any(|pin| package.pinned_by.contains(pin));
        let mut selection = Selection::new();
        for package in &self.packages {
            let is_offered = package.from.keys().any(|id| repositories.contains(id));
            if !is_offered || (package.only_pinned && !is_pinned(package)) {
                continue;
            }
            let is_better = |other: &Arc<Locked>| {
                let by_version =
                    || version::compare(platform.kind, &package.version, &other.version);
                let by_pin = is_pinned(package).cmp(&is_pinned(other));
                by_pin.then_with(by_version).is_gt()
            };
            let key = platform.key(&package.name, &package.architecture);
            if selection.get(&key).is_none_or(is_better) {
                selection.insert(key, package.clone());
            }
        }
        selection
    }

    /// The keys of the packages that stand for the declared `key`.
    fn roots<'a>(&'a self, selection: &Selection, key: &'a String) -> Vec<&'a String> {
        let is_resolved = |key: &&String| selection.get(*key).is_some_and(|it| !it.companion);
        if is_resolved(&key) {
            return vec![key];
        }
        let providers = self.provided.get(key).into_iter().flatten();
        providers.filter(is_resolved).collect()
    }

    /// Fails for each package of `request` that `selection` lacks, or has in another version.
    pub(super) fn check_covers(
        &self,
        selection: &Selection,
        request: &Request,
    ) -> Result<(), Diagnostics> {
        let system = &request.system;
        let problem = |Wanted { key, version, span }: &Wanted| {
            let found = selection.get(key).filter(|it| !it.companion);
            let message = match (version, found) {
                (None, _) if !self.roots(selection, key).is_empty() => return None,
                (Some(stated), Some(found)) if version::is_stated(&found.version, stated) => {
                    return None;
                }
                (Some(stated), Some(found)) => {
                    let locked = &found.version;
                    format!("the lock has {key} {locked} for {system}, and not {stated}")
                }
                _ => format!("the lock has no package {key} for {system}"),
            };
            Some(Diagnostic::error(message).at(span).help(RUN_LOCK))
        };
        let all = request.wanted.iter().chain(&request.also);
        Diagnostics::from_iter(all.filter_map(problem)).into_result(())
    }

    /// The base and `declared`, and all that they bring.
    pub(super) fn reach<'s>(
        &self,
        selection: &'s Selection,
        declared: &[String],
    ) -> Vec<&'s Arc<Locked>> {
        let roots = declared.iter().flat_map(|key| self.roots(selection, key));
        let mut waiting: Vec<&String> = roots.chain(&self.base).collect();
        let mut seen = HashSet::new();
        let mut reached = Vec::new();
        while let Some(key) = waiting.pop() {
            // A choice that was made for hosts with other repositories may not be there.
            if let Some(package) = selection.get(key).filter(|_| seen.insert(key)) {
                reached.push(package);
                waiting.extend(&package.brings);
            }
        }
        reached
    }

    /// What `declared` reaches, and all else of the same sources. A foreign architecture counts only
    /// for the sources that are reached in it.
    pub(super) fn share(
        &self,
        platform: &Platform,
        selection: &Selection,
        declared: &[String],
    ) -> Share {
        let reached = self.reach(selection, declared);
        let sources: HashSet<_> = reached
            .iter()
            .flat_map(|it| [(&it.source, None), (&it.source, platform.foreign(it))])
            .collect();
        let is_sibling = |it: &&Arc<Locked>| sources.contains(&(&it.source, platform.foreign(it)));
        let packages: Vec<_> = selection.values().filter(is_sibling).cloned().collect();
        let kind = platform.kind;
        let mut fingerprint = Fingerprint::new();
        for package in &packages {
            std::hash::Hash::hash(
                &(
                    package.id(),
                    &package.sha256,
                    &package.source,
                    &package.index,
                ),
                fingerprint.number(package.size),
            );
        }
        Share {
            kind,
            packages,
            repositories: self.repositories.clone(),
            digest: fingerprint.tag(kind as u8).finish(),
        }
    }
}
