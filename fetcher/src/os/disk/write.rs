//! Every write to the host.

use super::tree::Visit;
use super::{Disk, READ, Stat, if_present, locked, names, probe, split};
use crate::os::io_context::{Doing, require};
use crate::os::node::{Attrs, Xattrs};
use crate::os::sys;
use imprint_format::path::is_within;
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use serde_json::json;
use std::ffi::{CStr, OsStr};
use std::fs::{File, Permissions};
use std::io::Result;
use std::io::{self, Seek, Write};
use std::os::unix::fs::{PermissionsExt, fchown};

pub(super) const WRITE: OFlags = OFlags::WRONLY
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::CLOEXEC);

impl Disk {
    /// Makes a file that is not there yet. Nobody can open it who could not once it has its owner and mode.
    pub fn create(
        &self,
        path: &str,
        attrs: Attrs,
        xattrs: &Xattrs,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<Stat> {
        // What anyone may read, and only its owner write, has nothing to hide meanwhile.
        let mut file = self.open_new(
            path,
            OFlags::EXCL,
            if attrs.mode == 0o644 && xattrs.is_empty() {
                0o644
            } else {
                0o600
            },
        )?;
        probe::before()?;
        fill(&mut file)?;
        self.set_attrs(&file, attrs, xattrs)?;
        self.finish(path, file)
    }

    /// Makes a file that only the caller can read.
    pub fn create_private(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let created = self.create(path, self.own(0o600), &Xattrs::new(), |file| {
            file.write_all(bytes)
        });
        created.map(drop).doing(|| format!("cannot write {path}"))
    }

    /// Puts a file in place atomically and durably.
    pub fn replace(&self, path: &str, mode: u32, bytes: &[u8]) -> Result<()> {
        let sibling = self.write_beside(path, mode, |file| file.write_all(bytes))?;
        let placed = self.sync().and_then(|()| self.rename(&sibling, path));
        placed.inspect_err(|_| drop(self.remove(&sibling)))?;
        self.sync()
    }

    /// Puts a file in place atomically. It is durable after the next sync.
    pub fn replace_with(
        &self,
        path: &str,
        mode: u32,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let sibling = self.write_beside(path, mode, fill)?;
        self.rename(&sibling, path)
            .inspect_err(|_| drop(self.remove(&sibling)))
    }

    /// Writes the next version of `path` under a hidden name in its folder, and returns that.
    pub fn write_beside(
        &self,
        path: &str,
        mode: u32,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<String> {
        let (folder, name) = split(path);
        let sibling = format!("{folder}/.{name}.new");
        self.remove(&sibling)?;
        let written = self.create(&sibling, self.own(mode), &Xattrs::new(), fill);
        written
            .inspect_err(|_| drop(self.remove(&sibling)))
            .doing(|| format!("cannot write {path}"))?;
        Ok(sibling)
    }

    /// Writes over a file whose reader can tell a torn one. It costs no new blocks and no flush.
    pub fn overwrite(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let write = |mut file: File| {
            file.write_all(bytes)
                .and_then(|()| file.set_len(bytes.len() as u64))
        };
        self.open_new(path, OFlags::empty(), 0o600)
            .and_then(write)
            .doing(|| format!("cannot write {path}"))
    }

    /// Opens a log, a lock or a script's output, none of which is synced.
    pub fn open_to_append(&self, path: &str) -> Result<File> {
        self.open_new(path, OFlags::APPEND, 0o600)
            .doing(|| format!("cannot write {path}"))
    }

    /// Gives an existing file the bytes of `source`, for one that cannot be renamed over.
    pub fn rewrite(&self, path: &str, source: &str, attrs: Attrs) -> Result<()> {
        let mut source = self.open_file(source)?;
        let mut rewrite = || {
            probe::before()?;
            let mut file = self.open_with(path, WRITE)?;
            require(file.metadata()?.is_file(), || {
                "it is no longer a plain file".to_owned()
            })?;
            io::copy(&mut source, &mut file)?;
            probe::before()?;
            let length = file.stream_position()?;
            file.set_len(length)?;
            self.set_attrs(&file, attrs, &Xattrs::new())?;
            self.finish(path, file)
        };
        rewrite()
            .map(drop)
            .doing(|| format!("cannot write {path} in place"))
    }

    /// Sets blocks aside, so that an existing file can grow to `size` on a full disk.
    pub fn allocate(&self, path: &str, size: u64) -> Result<()> {
        let allocated =
            probe::before().and_then(|()| sys::allocate(&self.open_with(path, WRITE)?, size));
        allocated.doing(|| format!("cannot make room for {path}"))
    }

    pub fn make_folder(&self, path: &str, mode: u32) -> Result<()> {
        let mode = Mode::from_bits_truncate(mode as _);
        let made = self.add(path, |folder, name| Ok(fs::mkdirat(folder, name, mode)?));
        made.doing(|| format!("cannot make the folder {path}"))
    }

    /// Makes `path` if it is missing, and its parents with mode 0755.
    pub fn make_folders(&self, path: &str, mode: u32) -> Result<()> {
        if path.is_empty() || self.folder(path).is_ok() {
            return Ok(());
        }
        self.make_folders(split(path).0, 0o755)?;
        // Another fetch may have made it meanwhile.
        self.make_folder(path, mode)
            .or_else(|error| self.folder(path).map(drop).map_err(|_| error))
    }

    pub fn symlink(&self, path: &str, target: &str, attrs: Attrs) -> Result<()> {
        let made = self.add(path, |folder, name| {
            fs::symlinkat(&*names::from_text(target), folder, name)?;
            if self.is_privileged() {
                let uid = Uid::from_raw(attrs.uid);
                let gid = Gid::from_raw(attrs.gid);
                fs::chownat(
                    folder,
                    name,
                    Some(uid),
                    Some(gid),
                    AtFlags::SYMLINK_NOFOLLOW,
                )?;
            }
            Ok(())
        });
        made.doing(|| format!("cannot make the link {path}"))
    }

    /// Gives `existing` a second name. Returns false where the filesystem has no hard links.
    pub fn link(&self, existing: &str, path: &str) -> Result<bool> {
        let linked = self.add(path, |to, new| {
            self.at(existing, |from, old| {
                Ok(fs::linkat(from, old, to, new, AtFlags::empty())?)
            })
        });
        match linked.as_ref().map_err(Errno::from_io_error) {
            Err(Some(Errno::PERM | Errno::NOTSUP | Errno::MLINK | Errno::NOSYS)) => Ok(false),
            _ => linked
                .map(|()| true)
                .doing(|| format!("cannot link to {existing}")),
        }
    }

    pub fn set_folder_attrs(&self, path: &str, attrs: Attrs, xattrs: &Xattrs) -> Result<()> {
        let set = || {
            let folder = self.open_with(path, READ | OFlags::DIRECTORY)?;
            self.set_attrs(&folder, attrs, xattrs)?;
            self.finish(path, folder)
        };
        set()
            .map(drop)
            .doing(|| format!("cannot set the owner and mode of {path}"))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let rename = || {
            probe::before()?;
            self.at(from, |source, old| {
                self.at(to, |folder, new| {
                    Ok(fs::renameat(source, old, folder, new)?)
                })
            })?;
            probe::record(|| json!({"op": "rename", "path": from, "to": to}));
            self.moved(from).and_then(|()| self.moved(to))
        };
        rename().doing(|| format!("cannot move {from} to {to}"))
    }

    /// Swaps two names of one folder. Returns false where the filesystem cannot do so in one step.
    pub fn exchange(&self, one: &str, other: &str) -> Result<bool> {
        let exchange = || {
            probe::before()?;
            if !self.at(one, |folder, name| {
                sys::exchange(folder, name, &names::from_text(split(other).1))
            })? {
                return Ok(false);
            }
            probe::record(|| json!({"op": "exchange", "path": one, "to": other}));
            self.moved(one)
                .and_then(|()| self.moved(other))
                .map(|()| true)
        };
        exchange().doing(|| format!("cannot exchange {other}"))
    }

    /// Removes a file, a link or a whole tree, if it is there. It stops at another mount.
    pub fn remove(&self, path: &str) -> Result<()> {
        if !self.has(path)? {
            return Ok(());
        }
        let removed = self.traverse(path, |folder, name, visit| {
            self.remove_one(folder, name, visit)
        });
        removed
            .and_then(|()| self.removed(path))
            .doing(|| format!("cannot remove {path}"))
    }

    pub fn remove_folder_if_empty(&self, path: &str) -> Result<()> {
        let remove =
            |folder: &File, name: &OsStr| Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?);
        let removed = if_present(
            probe::before()
                .and_then(|()| self.at(path, remove))
                .and_then(|()| self.removed(path)),
        );
        match removed.as_ref().map_err(Errno::from_io_error) {
            Err(Some(Errno::NOTEMPTY | Errno::EXIST | Errno::BUSY)) => Ok(()),
            _ => removed.map(drop).doing(|| format!("cannot remove {path}")),
        }
    }

    fn remove_one(&self, folder: &File, name: &CStr, visit: Visit) -> Result<()> {
        match visit {
            Visit::Leaf(_) => {
                probe::before().and_then(|()| Ok(fs::unlinkat(folder, name, AtFlags::empty())?))
            }
            Visit::Mount => Err(Errno::BUSY.into()),
            // Only root can empty a folder that is not writable.
            Visit::Enter if !self.is_privileged() => {
                Ok(fs::chmodat(folder, name, Mode::RWXU, AtFlags::empty())?)
            }
            Visit::Enter => Ok(()),
            Visit::Leave => {
                probe::before().and_then(|()| Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?))
            }
        }
    }

    fn removed(&self, path: &str) -> Result<()> {
        probe::record(|| json!({"op": "unlink", "path": path}));
        self.moved(path)
    }

    fn moved(&self, path: &str) -> Result<()> {
        locked(&self.folders).retain(|known, _| !is_within(known, path));
        self.wrote(path, None)
    }

    fn add(&self, path: &str, make: impl FnOnce(&File, &OsStr) -> Result<()>) -> Result<()> {
        probe::before()?;
        self.at(path, make)?;
        probe::record(|| self.describe("add", path));
        self.wrote(path, None)
    }

    fn open_new(&self, path: &str, flags: OFlags, mode: fs::RawMode) -> Result<File> {
        probe::before()?;
        let flags = flags | OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = self.at(path, |folder, name| {
            Ok(fs::openat(folder, name, flags, Mode::from_raw_mode(mode))?)
        })?;
        probe::record(|| self.describe("add", path));
        Ok(file.into())
    }

    /// In this order, since a new owner clears the setuid bit and an ACL sets the group's bits.
    fn set_attrs(&self, file: &File, attrs: Attrs, xattrs: &Xattrs) -> Result<()> {
        probe::before()?;
        let found = Stat::from(fs::fstat(file)?).attrs;
        if self.is_privileged() && (found.uid, found.gid) != (attrs.uid, attrs.gid) {
            fchown(file, Some(attrs.uid), Some(attrs.gid))?;
        }
        xattrs
            .iter()
            .try_for_each(|(name, value)| sys::set_xattr(file, name, value))?;
        if found != attrs || !xattrs.is_empty() {
            file.set_permissions(Permissions::from_mode(attrs.mode))?;
        }
        Ok(())
    }

    fn finish(&self, path: &str, file: File) -> Result<Stat> {
        let stat = fs::fstat(&file)?.into();
        probe::record(|| self.describe("fill", path));
        self.wrote(path, Some(file))?;
        Ok(stat)
    }

    /// What a replay of the trace needs to know about `path`.
    fn describe(&self, op: &str, path: &str) -> serde_json::Value {
        let stat = self.stat(path).ok().flatten();
        json!({
            "op": op,
            "path": path,
            "inode": stat.map(|stat| stat.inode),
            "mode": stat.map(|stat| stat.attrs.mode),
            "folder": stat.is_some_and(|stat| stat.is_directory()),
            "link": self.read_link(path).ok(),
            "bytes": self.read(path).ok().flatten(),
        })
    }
}
