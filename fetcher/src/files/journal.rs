//! The commit: renaming staged siblings into place so that no interruption can leave a mixture.
//!
//! While the journal is named `journal.staging`, recovery removes the siblings and the host is
//! wholly old. Once it is named `journal.committed`, recovery finishes, and the host is wholly new.
//! The numbers are those of "Switch protocol" in `SPEC.md`.

use crate::os::disk::{Disk, split};
use crate::os::io_context::Doing;
use crate::os::machine::Machine;
use crate::os::node::{Attrs, Xattrs};
use crate::os::output;
use crate::os::sys::SIBLING_PREFIX;
use crate::state::history::Event;
use crate::state::store::Store;
use imprint_format::Digest;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Result};

const STAGING: &str = "journal.staging";
const COMMITTED: &str = "journal.committed";

/// All the operations of one commit.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    id: String,
    pub operations: Vec<Operation>,
    pub event: Option<Event>,
}

#[derive(Serialize, Deserialize)]
pub struct Operation {
    pub path: String,
    pub action: Action,
    /// Where the new thing is staged, and where the old one is kept until the commit is through.
    pub new: String,
    pub old: String,
    /// The file that the plan saw here, whose bytes are already in the store.
    pub displaces: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// A file, a link or a whole new tree.
    Put,
    /// One of the state's own files.
    Record,
    /// One tree for another. A marker in the new one tells which is where.
    Exchange,
    /// The bytes of a file that cannot be renamed over.
    Rewrite {
        from: Attrs,
        to: Attrs,
    },
    SetAttrs {
        from: Attrs,
        to: Attrs,
    },
    Remove,
    Wipe,
    /// A folder, once it is empty.
    Prune,
}

/// Finishes or takes back a commit that was interrupted. Returns whether there was one.
pub fn recover(store: &Store) -> anyhow::Result<bool> {
    let machine = store.machine;
    machine.disk.invalidate();
    if let Some(journal) = machine.load::<Journal>(COMMITTED)? {
        output::progress("finishing an interrupted commit");
        journal
            .resume(machine, store)
            .doing(|| "cannot finish an interrupted commit".to_owned())?;
        return Ok(true);
    }
    let Some(bytes) = machine.disk.read(&machine.state_path(STAGING))? else {
        return Ok(false);
    };
    // Nothing is staged before the journal is whole, so a torn one has nothing to clean up.
    serde_json::from_slice(&bytes)
        .or_else(|_| Journal::new())?
        .abandon(machine)?;
    Ok(true)
}

/// Whether a commit has passed its point of no return, and is not through.
pub fn is_unfinished(machine: &Machine) -> Result<bool> {
    machine.disk.has(&machine.state_path(COMMITTED))
}

impl Journal {
    pub fn new() -> Result<Self> {
        // Random, so that nobody who can write to a folder can take a sibling's name first.
        let id = format!(
            "{SIBLING_PREFIX}{:016x}",
            getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?
        );
        Ok(Self {
            id,
            operations: Vec::new(),
            event: None,
        })
    }

    /// Adds an operation, and returns where to stage it.
    pub fn add(
        &mut self,
        machine: &Machine,
        path: &str,
        action: Action,
        displaces: Option<Digest>,
    ) -> String {
        let folder = if matches!(action, Action::Rewrite { .. }) {
            &machine.state_folder
        } else {
            split(path).0
        };
        let [new, old] = ["new", "old"]
            .map(|end| format!("{folder}/{}-{}.{end}", self.id, self.operations.len()));
        self.operations.push(Operation {
            path: path.to_owned(),
            action,
            new: new.clone(),
            old,
            displaces,
        });
        new
    }

    /// The file that marks `tree` as the new one of an exchange.
    pub fn marker(&self, tree: &str) -> String {
        format!("{tree}/{}", self.id)
    }

    /// 1. Says what is about to be staged.
    pub fn begin(&self, machine: &Machine) -> Result<()> {
        machine.disk.sync_only(|| {
            machine
                .disk
                .create_private(&machine.state_path(STAGING), &serde_json::to_vec(self)?)
        })
    }

    /// Removes all that was staged.
    pub fn abandon(&self, machine: &Machine) -> Result<()> {
        let disk = &machine.disk;
        for operation in &self.operations {
            discard(disk, &operation.new)?;
            discard(disk, &operation.old)?;
            disk.include_in_sync(&operation.new)?;
        }
        disk.sync()?;
        disk.remove(&machine.state_path(STAGING))
    }

    pub fn commit(&self, machine: &Machine) -> Result<()> {
        let disk = &machine.disk;
        // 3. All that was staged lasts before the journal says so.
        disk.sync()?;
        // 4. The point of no return, for all but this process.
        disk.rename(&machine.state_path(STAGING), &machine.state_path(COMMITTED))?;
        disk.sync()?;
        // 5. The renames.
        if let Err(error) = self
            .operations
            .iter()
            .try_for_each(|operation| self.apply(disk, operation, None))
        {
            output::warn_if_failed(
                self.undo(machine)
                    .doing(|| "the next run will finish this commit".to_owned()),
            );
            return Err(error);
        }
        self.finish(machine)
    }

    fn resume(&self, machine: &Machine, store: &Store) -> Result<()> {
        let disk = &machine.disk;
        disk.include_in_sync(&machine.state_path(COMMITTED))?;
        disk.sync()?;
        for operation in &self.operations {
            self.apply(disk, operation, Some(store))?;
            // Time has passed since the plan, and what was displaced may have been edited.
            if matches!(
                operation.action,
                Action::Put | Action::Exchange | Action::Remove
            ) {
                save_displaced(store, &operation.old, operation.displaces)?;
                save_displaced(store, &operation.new, None)?;
            }
            disk.include_in_sync(&operation.path)?;
            disk.include_in_sync(&operation.new)?;
        }
        disk.sync()?;
        self.finish(machine)
    }

    /// 6. Removes what was displaced, and then the journal.
    fn finish(&self, machine: &Machine) -> Result<()> {
        let disk = &machine.disk;
        // A marker or a payload says that its operation is not done, so that must last first.
        if self
            .operations
            .iter()
            .any(|it| matches!(it.action, Action::Exchange | Action::Rewrite { .. }))
        {
            disk.sync()?;
        }
        for operation in self.operations.iter().rev() {
            discard(disk, &operation.old)?;
            discard(disk, &operation.new)?;
            match operation.action {
                Action::Exchange => discard(disk, &self.marker(&operation.path))?,
                Action::Prune => disk.remove_folder_if_empty(&operation.path)?,
                _ => {}
            }
        }
        disk.sync()?;
        self.event.iter().for_each(|event| event.log(machine));
        disk.remove(&machine.state_path(COMMITTED))
    }

    /// Does what is left of one operation. The store is given when time has passed since the plan.
    fn apply(&self, disk: &Disk, operation: &Operation, late: Option<&Store>) -> Result<()> {
        let Operation { path, new, old, .. } = operation;
        let live = disk.stat(path)?;
        match (operation.action, live) {
            (Action::Put | Action::Record, _) => {
                let Some(staged) = disk.stat(new)? else {
                    return Ok(());
                };
                match live {
                    Some(live) if live.is_directory() && staged.is_directory() => {
                        return merge(disk, new, path, late);
                    }
                    Some(live) => {
                        disk.remove(old)?;
                        if live.is_directory() || staged.is_directory() || !disk.link(path, old)? {
                            disk.rename(path, old)?;
                        }
                    }
                    None => {}
                }
                disk.rename(new, path)
            }
            (Action::Exchange, _) if !disk.has(&self.marker(new))? => Ok(()),
            (Action::Exchange, Some(_)) if disk.exchange(new, path)? => Ok(()),
            (Action::Exchange, Some(_)) => {
                disk.rename(path, old).and_then(|()| disk.rename(new, path))
            }
            (Action::Exchange, None) => disk.rename(new, path),
            (Action::Rewrite { to, .. }, Some(_)) if disk.has(new)? => disk.rewrite(path, new, to),
            (Action::SetAttrs { to, .. }, Some(_)) => {
                disk.set_folder_attrs(path, to, &Xattrs::new())
            }
            (Action::Remove | Action::Wipe, Some(_)) if !disk.has(old)? => disk.rename(path, old),
            _ => Ok(()),
        }
    }

    /// Takes a commit back to staging. Each state on the way is one that recovery can finish.
    fn undo(&self, machine: &Machine) -> Result<()> {
        let disk = &machine.disk;
        for operation in self.operations.iter().rev() {
            self.revert(disk, operation)?;
        }
        disk.sync()?;
        disk.rename(&machine.state_path(COMMITTED), &machine.state_path(STAGING))?;
        disk.sync()?;
        self.abandon(machine)
    }

    fn revert(&self, disk: &Disk, operation: &Operation) -> Result<()> {
        let Operation { path, new, old, .. } = operation;
        let live = disk.stat(path)?;
        let displaced = disk.stat(old)?;
        match operation.action {
            Action::Put | Action::Record if !disk.has(new)? => {
                let both_plain = live
                    .zip(displaced)
                    .is_some_and(|(a, b)| !a.is_directory() && !b.is_directory());
                if both_plain && disk.link(path, new)? {
                    return disk.sync().and_then(|()| disk.rename(old, path));
                }
                disk.rename(path, new)?;
            }
            Action::Exchange if !disk.has(&self.marker(new))? => {
                let is_back = displaced.is_none() && disk.exchange(new, path)?;
                if !is_back {
                    disk.rename(path, new)?;
                }
            }
            Action::Rewrite { from, .. }
                if disk.digest(path).ok() != operation.displaces
                    || live.is_some_and(|it| it.attrs != from) =>
            {
                return disk.rewrite(path, old, from);
            }
            Action::SetAttrs { from, .. } if live.is_some_and(|live| live.attrs != from) => {
                return disk.set_folder_attrs(path, from, &Xattrs::new());
            }
            _ => {}
        }
        if displaced.is_some() && !disk.has(path)? {
            disk.rename(old, path)
        } else {
            Ok(())
        }
    }
}

/// Moves a new tree into a folder that something else has made meanwhile, and that may hold data.
fn merge(disk: &Disk, staged: &str, folder: &str, store: Option<&Store>) -> Result<()> {
    let store =
        store.ok_or_else(|| io::Error::other(format!("{folder} appeared during the switch")))?;
    for name in disk.list(staged)? {
        let from = format!("{staged}/{name}");
        let to = format!("{folder}/{name}");
        match disk.stat(&from)?.zip(disk.stat(&to)?) {
            Some((new, live)) if new.is_directory() && live.is_directory() => {
                merge(disk, &from, &to, Some(store))?
            }
            Some(_) => {
                save_displaced(store, &to, None)?;
                disk.sync()?;
                disk.remove(&to).and_then(|()| disk.rename(&from, &to))?;
            }
            None => disk.rename(&from, &to)?,
        }
    }
    Ok(())
}

/// `safe` is the file that the plan saw at `path`, if it saw one.
fn save_displaced(store: &Store, path: &str, safe: Option<Digest>) -> Result<()> {
    for digest in store
        .save_tree(path, safe)?
        .into_iter()
        .filter(|_| safe.is_some())
    {
        output::warning(format!(
            "a file that was edited during the commit is saved as {}",
            store.saved_path(digest)
        ));
    }
    Ok(())
}

/// Something that can never be removed is left behind, or it would block every later run.
fn discard(disk: &Disk, path: &str) -> Result<()> {
    match disk.remove(path) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::ResourceBusy
            ) =>
        {
            output::warning(output::describe(&error));
            Ok(())
        }
        result => result,
    }
}
