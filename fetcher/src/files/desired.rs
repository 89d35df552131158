//! What all scopes together want of each real path.

use super::packaged::IsAsShipped;
use super::plan::Restore;
use super::route::Route;
use super::sorted::below;
use super::target::{Item, Target};
use crate::os::accounts::ACCOUNT_FILES;
use crate::os::disk::split;
use crate::os::links::{self, Locator, Rule};
use crate::os::machine::Machine;

use crate::os::output;
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::manifest::Manifest;
use crate::state::store::{Content, Store};
use anyhow::{Context, Result, bail, ensure};
use imprint_format::HostPath;
use imprint_format::bundle::GENERAL_SCOPE;
use imprint_format::checkin::Cause;
use imprint_format::due::Claim;
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::path::is_within;
use std::collections::BTreeSet;
use std::collections::btree_map::{self, BTreeMap};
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
        let declared = declared(sources);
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
            let moved = outer.folder(path.as_str())?;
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
                EntryKind::Directory => locator.folder(path.as_str()),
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

    /// Adds the removal of `path`, around whatever must stay.
    fn wipe(&mut self, machine: &Machine, path: HostPath) -> Result<()> {
        let disk = &machine.disk;
        if path.is_system_folder() || guard(machine, &path, &EntryKind::Absent).is_err() {
            output::warning(format!("{path} belongs to the system, so it is not wiped"));
            return Ok(());
        }
        let is_mount = |path: &str| disk.obstacles(path).mount_point;

        let holds_mount = is_mount(path.as_str())
            || disk
                .walk(path.as_str())?
                .iter()
                .any(|(path, _)| is_mount(path));
        if holds_mount || self.paths.contains_key(&path) {
            for name in disk.list(path.as_str())? {
                let Ok(inner) = path.join(&name) else {
                    output::warning(format!("{path}/{name} is too long a path to be wiped"));
                    continue;
                };
                if !is_mount(inner.as_str()) {
                    self.wipe(machine, inner)?;
                }
            }
            return Ok(());
        }
        self.paths.insert(
            path.clone(),
            DesiredPath::derived(
                Entry::new(path, EntryKind::Absent),
                Vec::new(),
                Reason::Wiped,
            ),
        );
        Ok(())
    }

    fn add(&mut self, store: &Store, place: HostPath, want: DesiredPath) -> Result<()> {
        guard(store.machine, &place, want.kind())?;
        let first = match self.paths.entry(place.clone()) {
            btree_map::Entry::Occupied(first) => first.into_mut(),
            btree_map::Entry::Vacant(free) => {
                free.insert(want);
                return Ok(());
            }
        };
        let one = &first.item;
        let other = &want.item;
        let shape = |item: &Item| {
            let entry = &item.entry;
            (
                entry.kind.clone(),
                item.digest(),
                entry.mode,
                entry.owner.clone(),
                entry.group.clone(),
                entry.executable,
            )
        };
        let appends = |item: &Item| item.entry.kind == EntryKind::Append;
        if shape(one) == shape(other) || first.reason == Reason::Fixed && !appends(other) {
            // The first stands for both.
        } else if want.reason == Reason::Fixed && !appends(one) && !appends(other) {
            first.item = want.item;
            first.reason = want.reason;
        } else if one.entry.kind.has_bytes() && appends(other) {
            first.item = joined(store, one, other)?;
        } else if other.entry.kind.has_bytes() && appends(one) {
            first.item = joined(store, other, one)?;
        } else {
            bail!(
                "{place} is claimed differently by `{}` and by `{}`",
                first.environment(),
                want.environment()
            );
        }
        first.claims.extend(want.claims);
        Ok(())
    }

    /// Makes the folders that a generation replaces or removes hold what they did when the host was on it.
    fn add_as_it_was(&mut self, restore: &Restore) {
        for path in &restore.snapshot.spared {
            if let Some(want) = self
                .paths
                .get_mut(path)
                .filter(|it| *it.kind() == EntryKind::Absent && restore.covers(&it.claims))
            {
                *want = DesiredPath::derived(
                    Entry::new(path.clone(), EntryKind::Directory),
                    want.claims.clone(),
                    Reason::Declared,
                );
            }
        }
        for path in &restore.snapshot.displaced {
            let replaced = path
                .ancestors()
                .find_map(|folder| self.paths.get(folder))
                .filter(|it| !it.kind().is_directory());
            if let Some(claims) = replaced
                .map(|it| it.claims.clone())
                .filter(|claims| restore.covers(claims))
            {
                let absent = DesiredPath::derived(
                    Entry::new(path.clone(), EntryKind::Absent),
                    claims,
                    Reason::Inherited,
                );
                self.paths.entry(path.clone()).or_insert(absent);
            }
        }
    }

    fn add_parents(&mut self) -> Result<(), Fault> {
        let mut missing = BTreeSet::new();
        let mut last_folder = "";
        for (path, want) in self
            .paths
            .iter()
            .filter(|(_, want)| *want.kind() != EntryKind::Absent)
        {
            let folder = split(path.as_str()).0;
            if std::mem::replace(&mut last_folder, folder) == folder {
                continue;
            }
            for folder in path.ancestors() {
                match self.paths.get(folder) {
                    Some(parent) if parent.kind().is_directory() => break,
                    Some(_) => {
                        let why =
                            format!("{path} lies below {folder}, which is not to be a directory");
                        return Err(Fault::in_scope(want.environment(), Cause::Bundle, why));
                    }
                    None if !missing.insert(folder) => break,
                    None => {}
                }
            }
        }
        let missing: Vec<HostPath> = missing
            .into_iter()
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        let parent = |path: HostPath| {
            DesiredPath::derived(
                Entry::new(path, EntryKind::Directory),
                Vec::new(),
                Reason::Parent,
            )
        };
        self.paths
            .extend(missing.into_iter().map(|path| (path.clone(), parent(path))));
        Ok(())
    }

    fn add_strays(
        &mut self,
        machine: &Machine,
        root: &HostPath,
        manifest: &Manifest,
    ) -> Result<()> {
        let Some(owner) = self.paths.get(root).cloned() else {
            return Ok(());
        };
        let taken_over = manifest
            .get(root)
            .is_some_and(|record| record.atomic && record.is_managed());
        let mut found: Vec<HostPath> = below(manifest, root.as_str())
            .map(|(path, _)| path.clone())
            .collect();
        for (path, stat) in machine.disk.walk(root.as_str())? {
            let is_mount = stat.is_directory() && machine.disk.obstacles(&path).mount_point;
            ensure!(!is_mount, "cannot exchange {root}: {path} is a mount point");
            match path.parse() {
                Ok(path) => found.push(path),
                Err(_) => self.unlisted.push((root.clone(), path)),
            }
        }
        for path in found {
            self.paths.entry(path.clone()).or_insert_with(|| {
                let Entry { keep, secret, .. } = owner.item.entry;
                let entry = Entry {
                    keep,
                    secret,
                    ..Entry::new(path, EntryKind::Absent)
                };
                DesiredPath::derived(
                    entry,
                    owner.claims.clone(),
                    if taken_over {
                        Reason::Stray
                    } else {
                        Reason::Inherited
                    },
                )
            });
        }
        Ok(())
    }

    fn add_swept(
        &mut self,
        machine: &Machine,
        prefix: &str,
        environment: &str,
        manifest: &Manifest,
    ) -> Result<()> {
        let folder = split(prefix).0;
        let listed = machine
            .disk
            .list(folder)?
            .into_iter()
            .map(|name| format!("{folder}/{name}"));
        let recorded = below(manifest, folder)
            .filter(|(_, record)| record.is_managed())
            .map(|(path, _)| path.to_string());
        for path in listed
            .chain(recorded)
            .filter(|path| path.starts_with(prefix))
        {
            let Ok(path) = path.parse::<HostPath>() else {
                continue;
            };
            if guard(machine, &path, &EntryKind::Absent).is_ok() {
                // `keep`, so that it stays away when the host leaves the environment.
                let entry = Entry {
                    keep: true,
                    ..Entry::new(path.clone(), EntryKind::Absent)
                };
                let claims = vec![Claim::of_scope(environment)];
                self.paths.entry(path).or_insert(DesiredPath::derived(
                    entry,
                    claims,
                    Reason::Inherited,
                ));
            }
        }
        self.watched.insert(folder.to_owned());
        Ok(())
    }
}

/// Every scope's entries, folders first, since where those lead decides where their files go.
fn declared(sources: &Sources) -> Vec<DesiredPath> {
    let mut declared = Vec::new();
    for (scope, files) in sources
        .generation
        .declarations()
        .zip(&sources.target.scopes)
    {
        let environment: Arc<str> = scope.environment.as_str().into();
        declared.extend(files.items().map(|item| {
            let claims = Claim::of_entry(&environment, &item.entry);
            let reason = if files.fixed.contains_key(&item.entry.path) {
                Reason::Fixed
            } else {
                Reason::Declared
            };
            DesiredPath {
                item: item.clone(),
                claims,
                reason,
            }
        }));
    }
    for Implied {
        environment,
        item,
        reason,
    } in &sources.implied
    {
        // A folder that the site declares itself stays as the site has it.
        let is_declared = |want: &DesiredPath| want.item.entry.path == item.entry.path;
        if !item.entry.kind.is_directory() || !declared.iter().any(is_declared) {
            let claims = vec![Claim::of_scope(environment)];
            declared.push(DesiredPath {
                item: item.clone(),
                claims,
                reason: *reason,
            });
        }
    }
    let folder = |want: &DesiredPath| {
        want.kind()
            .is_directory()
            .then(|| want.item.entry.path.as_str().len())
    };
    declared.sort_by_key(|want| folder(want).unwrap_or(usize::MAX));
    declared
}

/// `first` with the text of `second` after it.
fn joined(store: &Store, first: &Item, second: &Item) -> Result<Arc<Item>> {
    let mut bytes = Vec::new();
    for content in [first, second]
        .into_iter()
        .filter_map(|item| item.content.as_ref())
    {
        super::plan::append::end_line(&mut bytes);
        store.write(content, &mut bytes)?;
    }
    let one = first.entry.clone();
    let other = second.entry.clone();
    let entry = Entry {
        mode: one.mode.or(other.mode),
        owner: one.owner.or(other.owner),
        group: one.group.or(other.group),
        secret: one.secret || other.secret,
        early: one.early || other.early,
        ..one
    };
    Ok(Arc::new(Item {
        entry,
        content: Some(Content::of(bytes)),
    }))
}

/// Refuses what would damage imprint's own files, or lock everyone out.
fn guard(machine: &Machine, place: &HostPath, kind: &EntryKind) -> Result<()> {
    let place = place.as_str();
    let state = &machine.state_folder;
    let settings = &machine.settings_folder;
    let covers_ours =
        (is_within(state, place) || is_within(settings, place)) && *kind != EntryKind::Directory;
    let is_token = split(place) == (settings, "token");
    ensure!(
        !is_within(place, state) && !covers_ours && !is_token,
        "{place} is where imprint keeps its own files"
    );
    let is_account_file = ACCOUNT_FILES.contains(&place);
    ensure!(
        !is_account_file || kind.has_bytes(),
        "{place} holds the accounts, so it can only be a file"
    );
    Ok(())
}
