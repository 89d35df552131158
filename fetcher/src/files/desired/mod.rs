//! What all scopes together want of each real path.

mod folders;
mod merge;
mod removals;

use super::packaged::IsAsShipped;
use super::plan::Restore;
use super::route::Route;
use super::target::{Item, Target};
use crate::os::links::{self, Locator, Rule};
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::manifest::Manifest;
use crate::state::store::Store;
use anyhow::{Context, Result};
use imprint_format::HostPath;
use imprint_format::bundle::GENERAL_SCOPE;
use imprint_format::checkin::Cause;
use imprint_format::due::Claim;
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::path::is_within;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// All that has a say in what the host's files are to be.
pub struct Sources<'a> {
    pub generation: &'a Generation,
    pub target: &'a Target,
    pub implied: Vec<Implied<'a>>,
    /// Files that are not managed, but whose change means that resources need another look.
    pub watched: Vec<&'a str>,
    /// Trees to remove, managed or not.
    pub wipe: Vec<&'a HostPath>,
    pub is_as_shipped: IsAsShipped<'a>,
}

/// A file that a resource adds, such as a user's keys.
pub struct Implied<'a> {
    pub environment: &'a str,
    pub item: Arc<Item>,
    pub reason: Reason,
}

/// What each real path is to be.
#[derive(Default)]
pub struct Desired {
    pub paths: BTreeMap<HostPath, DesiredPath>,
    /// Links and folders whose change would change the above.
    pub watched: BTreeSet<String>,
    /// Strays whose paths are too long to be listed, each with its atomic directory.
    pub unlisted: Vec<(HostPath, String)>,
    /// Paths that are not listed here are to be left alone, managed or not.
    pub partial: bool,
}

/// What one path is to be, and for whom.
#[derive(Clone)]
pub struct DesiredPath {
    pub item: Arc<Item>,
    pub claims: Vec<Claim>,
    pub reason: Reason,
}

/// Why imprint has a say in a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Declared,
    /// Declared, and then changed by a `fix` script.
    Fixed,
    /// A user's keys, or their folder.
    Keys,
    /// Keys that the site had taken away by the generation that the host goes to.
    Revoked,
    /// A folder that other paths need.
    Parent,
    /// It is where only the site's files may be, and was there before that was so.
    Inherited,
    /// It has appeared in an atomic directory.
    Stray,
    /// To be removed with all that it holds, and not saved.
    Wiped,
}

impl DesiredPath {
    pub fn kind(&self) -> &EntryKind {
        &self.item.entry.kind
    }

    fn derived(entry: Entry, claims: Vec<Claim>, reason: Reason) -> Self {
        Self {
            item: Arc::new(Item {
                entry,
                content: None,
            }),
            claims,
            reason,
        }
    }

    /// The scope that is blamed if the path cannot be had.
    pub fn environment(&self) -> &str {
        self.claims
            .last()
            .map_or(GENERAL_SCOPE, |claim| &claim.environment)
    }
}

impl Desired {
    /// Follows the host's links to find where each entry really is, and adds what the entries imply.
    pub fn gather(
        store: &Store,
        sources: &Sources,
        manifest: &Manifest,
        restore: Option<&Restore>,
    ) -> Result<Self, Fault> {
        let machine = store.machine;
        let declared = merge::declared(sources);
        let replaces_link =
            |want: &&DesiredPath| !matches!(want.kind(), EntryKind::Append | EntryKind::Directory);
        let replacing = declared
            .iter()
            .filter(replaces_link)
            .map(|want| want.item.entry.path.as_str());
        let route = Route {
            manifest,
            restore,
            replacing: replacing.collect(),
        };
        let rule = |path: &str, usage| route.rule(path, usage);
        let mut outer = Locator::new(&machine.disk, &rule);
        let mut atomic: BTreeMap<&HostPath, HostPath> = BTreeMap::new();
        for want in declared
            .iter()
            .filter(|want| *want.kind() == EntryKind::AtomicDirectory)
        {
            let path = &want.item.entry.path;
            // It replaces a link, unless that is where someone has moved it to.
            let moved = place_of_folder(&mut outer, manifest, path)?;
            let is_moved = manifest
                .get(&*moved)
                .is_some_and(|it| it.atomic && it.is_managed() && it.alias.as_ref() == Some(path));
            atomic.insert(
                path,
                if is_moved {
                    moved
                } else {
                    outer.up_to(path.as_str())?
                }
                .parse()?,
            );
        }
        let is_exclusive = |path: &str| {
            atomic
                .values()
                .any(|folder| is_within(path, folder.as_str()))
        };
        let rule = |path: &str, usage| {
            if is_exclusive(path) {
                Rule::Stop
            } else {
                route.rule(path, usage)
            }
        };
        let mut locator = Locator::new(&machine.disk, &rule);

        let mut desired = Self::default();
        for want in &declared {
            let path = &want.item.entry.path;
            let place = match want.kind() {
                EntryKind::Directory if route.was_followed(path.as_str()) => {
                    locator.through(path.as_str())
                }
                EntryKind::Directory => place_of_folder(&mut locator, manifest, path),
                EntryKind::AtomicDirectory
                    if atomic.get(path).is_some_and(|place| place != path) =>
                {
                    locator.through(path.as_str())
                }
                EntryKind::Append => locator.file(path.as_str()),
                _ => locator.up_to(path.as_str()),
            };
            let place = place.with_context(|| format!("cannot manage {path}"))?;
            let place = if place == path.as_str() {
                path.clone()
            } else {
                place.parse()?
            };
            let environment = want
                .claims
                .last()
                .map_or(GENERAL_SCOPE.into(), |claim| claim.environment.clone());
            let added = desired.add(store, place, want.clone());
            added.map_err(|error| {
                Fault::in_scope(&environment, Cause::Bundle, format!("{error:#}"))
            })?;
        }
        if let Some(restore) = restore {
            desired.add_as_it_was(restore);
            desired.add_revoked(machine, restore, manifest);
        }
        desired.add_parents()?;
        atomic
            .values()
            .try_for_each(|root| desired.add_strays(machine, root, manifest))?;
        for scope in sources.generation.declarations() {
            for prefix in &scope.sweep {
                desired.add_swept(
                    machine,
                    &locator.up_to(prefix.as_str())?,
                    &scope.environment,
                    manifest,
                )?;
            }
        }
        desired.watched.append(&mut locator.followed);
        for path in &sources.wipe {
            desired.wipe(
                machine,
                links::up_to(&machine.disk, path.as_str())?.parse()?,
            )?;
        }
        Ok(desired)
    }

    /// Only the files that go before accounts and packages, and their folders.
    pub fn early(mut self) -> Self {
        let is_atomic = |path: &str| {
            self.paths
                .get(path)
                .is_some_and(|it| *it.kind() == EntryKind::AtomicDirectory)
        };
        let lines = self.paths.iter().filter(|(_, want)| want.item.entry.early);
        let lines =
            lines.map(|(path, _)| path.ancestors().chain([path.as_str()]).collect::<Vec<_>>());
        // An atomic directory cannot change in part.
        let lines = lines.filter(|line| !line.iter().any(|path| is_atomic(path)));
        let kept: BTreeSet<String> = lines.flatten().map(str::to_owned).collect();
        self.paths.retain(|path, _| kept.contains(path.as_str()));
        Self {
            partial: true,
            unlisted: Vec::new(),
            ..self
        }
    }

    pub fn atomic_folders(&self) -> impl Iterator<Item = &HostPath> {
        self.paths
            .iter()
            .filter(|(_, want)| *want.kind() == EntryKind::AtomicDirectory)
            .map(|(path, _)| path)
    }
}

/// A link that leads to no folder is replaced, unless the folder was managed at its end before.
/// That may be on a disk that is not mounted just now, and without the link its data would be lost to view.
fn place_of_folder(locator: &mut Locator, manifest: &Manifest, path: &HostPath) -> Result<String> {
    let was_there = |place: &String| {
        manifest.get(place.as_str()).is_some_and(|record| {
            record.is_managed() && record.node.is_directory() && record.alias.as_ref() == Some(path)
        })
    };
    match locator.through(path.as_str()).ok().filter(was_there) {
        Some(place) => Ok(place),
        None => locator.folder(path.as_str()),
    }
}
