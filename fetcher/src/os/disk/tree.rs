//! Going through a tree of any depth, with only one of its folders open at a time.

use super::{Disk, READ, Stat, if_present, names_in};
use crate::os::io_context::{Doing, require};
use crate::os::sys;
use rustix::fs::{self, AtFlags, Mode, OFlags};
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::Result;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

/// What [`Disk::traverse`] has come to.
#[derive(Clone, Copy)]
pub(super) enum Visit {
    /// Anything but a folder.
    Leaf(Stat),
    /// A folder on which something is mounted. It is not entered.
    Mount,
    /// A folder that is about to be entered.
    Enter,
    /// A folder whose contents have all been visited.
    Leave,
}

/// A folder that has been entered.
struct Level {
    name: CString,
    /// The device and inode of its parent, to be sure of coming back there.
    parent: (u64, u64),
    /// The names in that parent that have yet to be visited.
    siblings: Vec<CString>,
}

impl Disk {
    /// Calls `read` with each regular file at or below `path`.
    pub fn for_each_file(
        &self,
        path: &str,
        mut read: impl FnMut(File) -> Result<()>,
    ) -> Result<()> {
        let visit = |folder: &File, name: &CStr, visit| match visit {
            Visit::Leaf(stat) if stat.is_file() => {
                read(fs::openat(folder, name, READ, Mode::empty())?.into())
            }
            Visit::Leaf(_) | Visit::Mount | Visit::Enter | Visit::Leave => Ok(()),
        };
        if self.has(path)? {
            self.traverse(path, visit)
                .doing(|| format!("cannot read all of {path}"))
        } else {
            Ok(())
        }
    }

    /// Visits `path` and all below it, each by its open folder and its name there.
    pub(super) fn traverse(
        &self,
        path: &str,
        mut visit: impl FnMut(&File, &CStr, Visit) -> Result<()>,
    ) -> Result<()> {
        let (mut folder, first) = self.at(path, |folder, name| {
            Ok((folder.try_clone()?, CString::new(name.as_bytes())?))
        })?;
        let mut pending = vec![first];
        let mut levels: Vec<Level> = Vec::new();
        loop {
            let Some(name) = pending.pop() else {
                let Some(level) = levels.pop() else {
                    return Ok(());
                };
                folder = open_folder(&folder, c"..")?;
                require(identity(&folder)? == level.parent, || {
                    "a folder was moved meanwhile".to_owned()
                })?;
                pending = level.siblings;
                visit(&folder, &level.name, Visit::Leave)?;
                continue;
            };
            let found = fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW).map_err(Into::into);
            let Some(stat) = if_present(found)?.map(Stat::from) else {
                continue;
            };
            if !stat.is_directory() {
                visit(&folder, &name, Visit::Leaf(stat))?;
            } else if sys::obstacles(&folder, &name).mount_point {
                visit(&folder, &name, Visit::Mount)?;
            } else {
                visit(&folder, &name, Visit::Enter)?;
                let parent = identity(&folder)?;
                folder = open_folder(&folder, &name)?;
                let siblings = std::mem::replace(&mut pending, names_in(&folder)?);
                levels.push(Level {
                    name,
                    parent,
                    siblings,
                });
            }
        }
    }
}

fn open_folder(parent: &File, name: &CStr) -> Result<File> {
    Ok(fs::openat(parent, name, READ | OFlags::DIRECTORY, Mode::empty())?.into())
}

fn identity(folder: &File) -> Result<(u64, u64)> {
    folder.metadata().map(|found| (found.dev(), found.ino()))
}
