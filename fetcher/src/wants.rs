//! What all scopes together want of each real path.

use crate::disk::split;
use crate::fault::Fault;
use crate::locate::Locator;
use crate::session::Host;
use crate::sorted::below;
use crate::state::generation::Generation;
use crate::state::manifest::{Claim, Manifest};
use crate::state::store::Content;
use crate::system::accounts::{ACCOUNT_FILES, Accounts};
use crate::target::{Item, Target};
use anyhow::{Context, Result, bail, ensure};
use imprint_format::HostPath;
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::path::is_within;
use std::collections::BTreeSet;
use std::collections::btree_map::{self, BTreeMap};
use std::sync::Arc;

#[derive(Default)]
pub struct Wants {
    pub paths: BTreeMap<HostPath, Want>,
    /// Links and folders whose change would change the above.
    pub watched: BTreeSet<String>,
    /// Paths that are not listed here are to be left alone, managed or not.
    pub partial: bool,
}

#[derive(Clone)]
pub struct Want {
    pub item: Arc<Item>,
    pub claims: Vec<Claim>,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Declared,
    /// Declared, and then changed by a `fix` script.
    Fixed,
    /// A folder that other paths need.
    Parent,
    /// It is where only the site's files may be, and was there before that was so.
    Inherited,
    /// It has appeared in an atomic directory.
    Stray,
    /// To be removed with all that it holds, and not saved.
    Wiped,
}

impl Want {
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

    pub fn environment(&self) -> &str {
        self.claims
            .last()
            .map_or("", |(environment, _)| environment)
    }
}

impl Wants {
    pub fn gather(
        host: &Host,
        generation: &Generation,
        target: &Target,
        manifest: &Manifest,
        accounts: &Accounts,
    ) -> Result<Self> {
        let declared = declared(generation, target, accounts)?;
        let is_our_link = |path: &str| {
            let record = manifest.get(path).filter(|record| !record.released);
            record.is_some_and(|record| matches!(record.node.body, crate::node::Body::Symlink(_)))
        };
        let mut outer = Locator::new(&host.machine.disk, &is_our_link);
        let atomic = declared
            .iter()
            .filter(|want| *want.kind() == EntryKind::AtomicDirectory);
        let atomic = atomic.map(|want| Ok(outer.up_to(want.item.entry.path.as_str())?.parse()?));
        let atomic: Vec<HostPath> = atomic.collect::<Result<_>>()?;
        let is_ours =
            |path: &str| is_our_link(path) || atomic.iter().any(|it| is_within(path, it.as_str()));
        let mut locator = Locator::new(&host.machine.disk, &is_ours);

        let mut wants = Self::default();
        for want in declared {
            let path = &want.item.entry.path;
            let place = match want.kind() {
                EntryKind::Directory => locator.folder(path.as_str()),
                EntryKind::Append => locator.through(path.as_str()),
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
                .map(|(environment, _)| environment.clone())
                .unwrap_or_default();
            wants
                .add(host, place, want)
                .map_err(|error| Fault::wrap(&environment, error))?;
        }
        wants.add_parents()?;
        atomic
            .iter()
            .try_for_each(|root| wants.add_strays(host, root, manifest))?;
        for scope in generation.scopes() {
            for prefix in &scope.sweep {
                wants.add_swept(
                    host,
                    &locator.up_to(prefix.as_str())?,
                    &scope.environment,
                    manifest,
                )?;
            }
        }
        wants.watched.append(&mut locator.followed);
        Ok(wants)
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
    pub fn wipe(&mut self, host: &Host, path: HostPath, outermost: bool) -> Result<()> {
        let disk = &host.machine.disk;
        if path.is_system_folder() || guard(host, &path, &EntryKind::Absent).is_err() {
            crate::say::warning(format!("{path} belongs to the system, so it is not wiped"));
            return Ok(());
        }
        let is_mount = |path: &str| disk.obstacles(path).mount_point;
        if is_mount(path.as_str()) && !outermost {
            return Ok(());
        }
        let holds_mount = is_mount(path.as_str())
            || disk
                .walk(path.as_str())?
                .iter()
                .any(|(path, _)| is_mount(path));
        if holds_mount || self.paths.contains_key(&path) {
            let names = disk.list(path.as_str())?;
            return names
                .iter()
                .try_for_each(|name| self.wipe(host, path.join(name)?, false));
        }
        self.paths.insert(
            path.clone(),
            Want::derived(
                Entry::new(path, EntryKind::Absent),
                Vec::new(),
                Reason::Wiped,
            ),
        );
        Ok(())
    }

    fn add(&mut self, host: &Host, place: HostPath, want: Want) -> Result<()> {
        guard(host, &place, want.kind())?;
        let first = match self.paths.entry(place.clone()) {
            btree_map::Entry::Occupied(first) => first.into_mut(),
            btree_map::Entry::Vacant(free) => {
                free.insert(want);
                return Ok(());
            }
        };
        let (one, other) = (&first.item, &want.item);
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
            (first.item, first.reason) = (want.item, want.reason);
        } else if one.entry.kind.has_bytes() && appends(other) {
            first.item = joined(host, one, other)?;
        } else if other.entry.kind.has_bytes() && appends(one) {
            first.item = joined(host, other, one)?;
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

    fn add_parents(&mut self) -> Result<()> {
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
                        bail!(Fault::new(want.environment(), why));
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
            Want::derived(
                Entry::new(path, EntryKind::Directory),
                Vec::new(),
                Reason::Parent,
            )
        };
        self.paths
            .extend(missing.into_iter().map(|path| (path.clone(), parent(path))));
        Ok(())
    }

    fn add_strays(&mut self, host: &Host, root: &HostPath, manifest: &Manifest) -> Result<()> {
        let Some(owner) = self.paths.get(root).cloned() else {
            return Ok(());
        };
        let taken_over = manifest
            .get(root)
            .is_some_and(|record| record.atomic && !record.released);
        let mut found: Vec<HostPath> = below(manifest, root.as_str())
            .map(|(path, _)| path.clone())
            .collect();
        for (path, stat) in host.machine.disk.walk(root.as_str())? {
            let is_mount = stat.is_directory() && host.machine.disk.obstacles(&path).mount_point;
            ensure!(!is_mount, "cannot exchange {root}: {path} is a mount point");
            found.push(path.parse()?);
        }
        for path in found {
            self.paths.entry(path.clone()).or_insert_with(|| {
                let Entry { keep, secret, .. } = owner.item.entry;
                let entry = Entry {
                    keep,
                    secret,
                    ..Entry::new(path, EntryKind::Absent)
                };
                Want::derived(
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
        host: &Host,
        prefix: &str,
        environment: &str,
        manifest: &Manifest,
    ) -> Result<()> {
        let folder = split(prefix).0;
        let listed = host
            .machine
            .disk
            .list(folder)?
            .into_iter()
            .map(|name| format!("{folder}/{name}"));
        let recorded = below(manifest, folder)
            .filter(|(_, record)| !record.released)
            .map(|(path, _)| path.to_string());
        for path in listed
            .chain(recorded)
            .filter(|path| path.starts_with(prefix))
        {
            let Ok(path) = path.parse::<HostPath>() else {
                continue;
            };
            if guard(host, &path, &EntryKind::Absent).is_ok() {
                // `keep`, so that it stays away when the host leaves the environment.
                let entry = Entry {
                    keep: true,
                    ..Entry::new(path.clone(), EntryKind::Absent)
                };
                let claims = vec![(environment.into(), "".into())];
                self.paths
                    .entry(path)
                    .or_insert(Want::derived(entry, claims, Reason::Inherited));
            }
        }
        self.watched.insert(folder.to_owned());
        Ok(())
    }
}

/// Every scope's entries, folders first, since where those lead decides where their files go.
fn declared(generation: &Generation, target: &Target, accounts: &Accounts) -> Result<Vec<Want>> {
    let mut declared = Vec::new();
    for (scope, files) in generation.scopes().zip(&target.scopes) {
        let environment: Arc<str> = scope.environment.as_str().into();
        declared.extend(files.items().map(|item| {
            let layers = item
                .entry
                .layers
                .iter()
                .cloned()
                .chain(item.entry.layers.is_empty().then(|| "".into()));
            let reason = if files.fixed.contains_key(&item.entry.path) {
                Reason::Fixed
            } else {
                Reason::Declared
            };
            Want {
                item: item.clone(),
                claims: layers.map(|layer| (environment.clone(), layer)).collect(),
                reason,
            }
        }));
    }
    for (environment, item) in accounts.key_files(generation)? {
        let is_declared = |want: &Want| want.item.entry.path == item.entry.path;
        if !item.entry.kind.is_directory() || !declared.iter().any(is_declared) {
            let claims = vec![(environment.into(), "".into())];
            declared.push(Want {
                item: Arc::new(item),
                claims,
                reason: Reason::Declared,
            });
        }
    }
    let folder = |want: &Want| {
        want.kind()
            .is_directory()
            .then(|| want.item.entry.path.as_str().len())
    };
    declared.sort_by_key(|want| folder(want).unwrap_or(usize::MAX));
    Ok(declared)
}

/// `first` with the text of `second` after it.
fn joined(host: &Host, first: &Item, second: &Item) -> Result<Arc<Item>> {
    let mut bytes = Vec::new();
    for content in [first, second]
        .into_iter()
        .filter_map(|item| item.content.as_ref())
    {
        crate::plan::append::end_line(&mut bytes);
        host.store.write(content, &mut bytes)?;
    }
    let (one, other) = (first.entry.clone(), second.entry.clone());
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
fn guard(host: &Host, place: &HostPath, kind: &EntryKind) -> Result<()> {
    let place = place.as_str();
    let (state, settings) = (&host.machine.state_folder, &host.machine.settings_folder);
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
