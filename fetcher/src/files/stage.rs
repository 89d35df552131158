//! Writing a plan's new files beside their places, with their final owners, modes and labels.
//!
//! A folder that is new, or atomic, is staged as one tree, which a single rename puts in place.

use super::journal::{Action, Journal};
use super::plan::{Change, Plan};
use crate::os::disk::{Disk, Stat};
use crate::os::io_context::Doing;
use crate::os::node::{Attrs, Body, Xattrs};
use crate::os::{parallel, sys};
use crate::state::fault::Fault;
use crate::state::store::Store;
use imprint_format::HostPath;
use imprint_format::bundle::GENERAL_SCOPE;
use imprint_format::checkin::Cause;
use std::collections::HashMap;
use std::io;
use std::sync::Mutex;

/// Each unpacks a pack while the other writes.
const THREADS: usize = 2;

/// Which changed files are rewritten where they are, and not renamed into place.
#[derive(Clone, Copy)]
pub enum InPlace<'a> {
    /// These are bind-mounted somewhere, where only the same inode is seen.
    Only(&'a [&'a str]),
    /// That needs no room beside them.
    All,
}

/// A journal, and all that has to be written before it is committed.
pub struct Staging<'a> {
    pub journal: Journal,
    /// Each thing to write, and where.
    writes: Vec<(&'a Change, String)>,
    documents: Vec<(String, &'a [u8])>,
}

/// The files that were written inside new trees, where nothing else could touch them until `clock`.
pub struct Untouched {
    pub files: HashMap<HostPath, Stat>,
    pub clock: i128,
}

impl<'a> Staging<'a> {
    /// Decides how each change is made, and writes nothing. `documents` are the state's own files, by name.
    pub fn lay_out(
        store: &Store,
        plan: &'a Plan,
        documents: &'a [(String, Vec<u8>)],
        in_place: InPlace,
    ) -> Result<Self, Fault> {
        let machine = store.machine;
        let mut staging = Self {
            journal: Journal::new()?,
            writes: Vec::new(),
            documents: Vec::new(),
        };
        let mut changes: Vec<&Change> = plan.changes.iter().chain(&plan.carried).collect();
        changes.sort_by_key(|change| &change.path);
        // Trees that are replaced as a whole, and where each is staged.
        let mut trees: HashMap<&str, String> = HashMap::new();
        for change in changes {
            let path = change.path.as_str();
            let staged = match change
                .path
                .ancestors()
                .find_map(|folder| trees.get_key_value(folder))
            {
                Some((folder, staged)) => [staged, &path[folder.len()..]].concat(),
                None => {
                    let action = choose_action(&machine.disk, plan, change, in_place)?;
                    let staged = staging
                        .journal
                        .add(machine, path, action, change.before.digest());
                    match action {
                        Action::SetAttrs { .. } | Action::Prune => continue,
                        _ if change.before.is_directory() || change.after.is_directory() => {
                            trees.insert(path, staged.clone());
                        }
                        _ => {}
                    }
                    staged
                }
            };
            staging
                .writes
                .extend((!change.after.is_absent()).then_some((change, staged)));
        }
        for (name, bytes) in documents {
            staging.documents.push((
                staging
                    .journal
                    .add(machine, &machine.state_path(name), Action::Record, None),
                bytes,
            ));
        }
        Ok(staging)
    }

    /// Writes the journal and then, as step 2 of the protocol, everything that it lists.
    pub fn write(&self, store: &Store) -> io::Result<Untouched> {
        let disk = &store.machine.disk;
        self.journal.begin(store.machine)?;
        let (folders, mut files): (Vec<_>, Vec<_>) = self
            .writes
            .iter()
            .partition(|(it, _)| it.after.is_directory());
        folders
            .iter()
            .try_for_each(|(_, staged)| disk.make_folder(staged, 0o700))?;

        let pack = |change: &Change| change.new.as_ref().and_then(|content| content.pack());
        files.sort_by_key(|(change, _)| pack(change));
        let batches: Vec<_> = files
            .chunk_by(|(one, _), (other, _)| pack(one) == pack(other))
            .collect();
        let untouched = Mutex::new(HashMap::new());
        parallel::try_each(&batches, THREADS, |batch| {
            batch.iter().try_for_each(|(change, staged)| {
                let stat = write_one(store, change, staged)
                    .doing(|| format!("cannot write {}", change.path))?;
                let is_inside = staged.ends_with(change.path.file_name());
                parallel::locked(&untouched).extend(
                    stat.filter(|_| is_inside)
                        .map(|it| (change.path.clone(), it)),
                );
                io::Result::Ok(())
            })
        })?;
        for operation in &self.journal.operations {
            match operation.action {
                Action::Exchange => {
                    disk.create_private(&self.journal.marker(&operation.new), b"")?
                }
                Action::Rewrite { .. } => {
                    let mut live = disk.open_file(&operation.path)?;
                    let copy = |file: &mut std::fs::File| io::copy(&mut live, file).map(drop);
                    disk.create(&operation.old, disk.own(0o600), &Xattrs::new(), copy)?;
                    disk.allocate(
                        &operation.path,
                        disk.stat(&operation.new)?.map_or(0, |stat| stat.size),
                    )?;
                }
                _ => {}
            }
        }
        let clock = sys::file_clock();
        for (change, staged) in folders.into_iter().rev() {
            disk.set_folder_attrs(staged, change.after.attrs, &xattrs(disk, change)?)?;
        }
        self.documents
            .iter()
            .try_for_each(|(staged, bytes)| disk.create_private(staged, bytes))?;
        Ok(Untouched {
            files: untouched.into_inner().unwrap_or_default(),
            clock,
        })
    }

    /// Whether `path` keeps its inode.
    pub fn rewrites(&self, path: &str) -> bool {
        self.journal
            .operations
            .iter()
            .any(|it| it.path == path && matches!(it.action, Action::Rewrite { .. }))
    }

    /// Where the new version of `path` has been written.
    pub fn staged_path(&self, path: &HostPath) -> Option<&str> {
        self.writes
            .iter()
            .find(|(change, _)| change.declared() == path)
            .map(|(_, staged)| staged.as_str())
    }
}

fn choose_action(
    disk: &Disk,
    plan: &Plan,
    change: &Change,
    in_place: InPlace,
) -> Result<Action, Fault> {
    let path = change.path.as_str();
    let from = change.before.attrs;
    let to = change.after.attrs;
    let obstacles = disk.obstacles(path);
    let environment = change
        .claims
        .first()
        .map_or(GENERAL_SCOPE, |claim| &claim.environment);
    let obstacle = |why: &str| {
        Err(Fault::in_scope(
            environment,
            Cause::Host,
            format!("{path} {why}"),
        ))
    };
    if obstacles.immutable {
        return obstacle("is immutable; `chattr -i -a` would let it be changed");
    }
    // Writing through one of several names would change the others too.
    let is_alone = || {
        disk.stat(path)
            .is_ok_and(|stat| stat.is_some_and(|stat| stat.links == 1))
    };
    let is_in_place = || match in_place {
        InPlace::All => true,
        // Whoever has the old file open could read the new text, whatever its mode.
        InPlace::Only(paths) => {
            paths.contains(&path) && !shuts_someone_out(from, to) && disk.is_writable(path)
        }
    };
    let action = match (&change.before.body, &change.after.body) {
        (Body::Directory, Body::Directory) if plan.exchanges.contains(path) => Action::Exchange,
        (Body::Directory, Body::Directory) => return Ok(Action::SetAttrs { from, to }),
        (Body::File(_), Body::File(_)) if obstacles.mount_point || is_in_place() && is_alone() => {
            return Ok(Action::Rewrite { from, to });
        }
        _ if change.wiped => Action::Wipe,
        (Body::Directory, Body::Absent) => return Ok(Action::Prune),
        (_, Body::Absent) => Action::Remove,
        _ => Action::Put,
    };
    if obstacles.mount_point {
        return obstacle("is a mount point, so it cannot be replaced or removed");
    }
    Ok(action)
}

fn shuts_someone_out(from: Attrs, to: Attrs) -> bool {
    let is_public = to.mode & 0o004 != 0;
    !is_public && (from.mode & !to.mode & 0o044 != 0 || (from.uid, from.gid) != (to.uid, to.gid))
}

fn write_one(store: &Store, change: &Change, staged: &str) -> io::Result<Option<Stat>> {
    let disk = &store.machine.disk;
    if let Body::Symlink(target) = &change.after.body {
        return disk
            .symlink(staged, target, change.after.attrs)
            .map(|()| None);
    }
    // A file that stays as it is keeps its times.
    if change.before == change.after && disk.link(change.path.as_str(), staged)? {
        return Ok(None);
    }
    let content = change
        .new
        .as_ref()
        .or(change.old.as_ref())
        .ok_or_else(|| io::Error::other("it has no bytes"))?;
    disk.create(staged, change.after.attrs, &xattrs(disk, change)?, |file| {
        store.write(content, file)
    })
    .map(Some)
}

fn xattrs(disk: &Disk, change: &Change) -> io::Result<Xattrs> {
    match &change.xattrs {
        Some(xattrs) => Ok(xattrs.clone()),
        None if change.before.has_kind_of(&change.after.body) => disk.xattrs(change.path.as_str()),
        None => Ok(Xattrs::new()),
    }
}
