//! The managed tree. Every write to it is in `write`, and lasts once [`Disk::sync`] has returned.
//!
//! Paths are absolute within the tree, and `""` is its root. No call here follows a symlink, in any
//! part of a path: `links` decides which links to follow, before a path gets here.

pub mod names;
mod probe;
mod sync;
mod tree;
mod write;

use crate::os::io_context::{Doing, require};
use crate::os::node::{Attrs, Body, Node, Xattrs};
use crate::os::parallel::locked;
use crate::os::sys::{self, Obstacles};
use imprint_format::{Digest, HostPath};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use std::collections::HashMap;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::Result;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// Keeps well within the usual limit of 1,024 descriptors.
const MAX_OPEN_FOLDERS: usize = 200;
const READ: OFlags = OFlags::RDONLY
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::CLOEXEC);

/// The managed tree, reached through open folders.
pub struct Disk {
    path: PathBuf,
    root: Arc<File>,
    folders: Mutex<HashMap<String, Arc<File>>>,
    epoch: AtomicU64,
    unsynced: Mutex<sync::Unsynced>,
    /// Writes below this folder need not last.
    volatile: OnceLock<String>,
    uid: u32,
    gid: u32,
}

/// A stretch of time in which `fetch` has run no other program on the tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Epoch(u64);

/// What `lstat` says of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub kind: FileType,
    pub attrs: Attrs,
    pub size: u64,
    pub inode: u64,
    pub links: u64,
    /// In nanoseconds.
    pub modified: i128,
    pub changed: i128,
}

impl Stat {
    pub fn is_directory(&self) -> bool {
        self.kind == FileType::Directory
    }

    pub fn is_file(&self) -> bool {
        self.kind == FileType::RegularFile
    }

    pub fn is_symlink(&self) -> bool {
        self.kind == FileType::Symlink
    }
}

impl From<fs::Stat> for Stat {
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between platforms"
    )]
    fn from(raw: fs::Stat) -> Self {
        Self {
            kind: FileType::from_raw_mode(raw.st_mode),
            attrs: Attrs {
                mode: raw.st_mode as u32 & 0o7777,
                uid: raw.st_uid,
                gid: raw.st_gid,
            },
            size: raw.st_size as u64,
            inode: raw.st_ino as u64,
            links: raw.st_nlink as u64,
            modified: raw.st_mtime as i128 * 1_000_000_000 + raw.st_mtime_nsec as i128,
            changed: raw.st_ctime as i128 * 1_000_000_000 + raw.st_ctime_nsec as i128,
        }
    }
}

/// A path's folder and name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

impl Disk {
    pub fn open(root: &Path) -> Result<Self> {
        let context = || format!("cannot open the root {}", root.display());
        let path = root.canonicalize().doing(context)?;
        let root =
            fs::open(&path, READ | OFlags::DIRECTORY, Mode::empty()).map_err(io::Error::from);
        // Once there are threads, Linux takes many milliseconds to grow the table of descriptors.
        let _ = root
            .as_ref()
            .map(|root| rustix::io::fcntl_dupfd_cloexec(root, 500));
        // Every mode is given in full, so the caller's umask must not take from it.
        rustix::process::umask(Mode::empty());
        Ok(Self {
            root: Arc::new(root.doing(context)?.into()),
            path,
            folders: Mutex::default(),
            epoch: AtomicU64::new(0),
            unsynced: Mutex::default(),
            volatile: OnceLock::new(),
            uid: rustix::process::geteuid().as_raw(),
            gid: rustix::process::getegid().as_raw(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.path
    }

    /// How other programs outside the tree name `path`.
    pub fn outside(&self, path: &str) -> PathBuf {
        self.path
            .join(names::from_text(path.trim_start_matches('/')))
    }

    pub fn is_privileged(&self) -> bool {
        self.uid == 0
    }

    /// The owner and mode of something new that belongs to the caller.
    pub fn own(&self, mode: u32) -> Attrs {
        Attrs {
            mode,
            uid: self.uid,
            gid: if self.is_privileged() { 0 } else { self.gid },
        }
    }

    pub fn set_volatile(&self, folder: &str) {
        self.volatile.get_or_init(|| format!("{folder}/"));
    }

    /// Call this after another program may have changed the tree.
    pub fn invalidate(&self) {
        locked(&self.folders).clear();
        self.epoch.fetch_add(1, Ordering::Relaxed);
    }

    /// What was read from the tree may be out of date once this has changed.
    pub fn epoch(&self) -> Epoch {
        Epoch(self.epoch.load(Ordering::Relaxed))
    }

    pub fn stat(&self, path: &str) -> Result<Option<Stat>> {
        let found = self.at(path, |folder, name| {
            Ok(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?)
        });
        Ok(if_present(found)
            .doing(|| format!("cannot look at {path}"))?
            .map(Stat::from))
    }

    /// Like [`Self::stat`] in a single system call, which follows links among the parent folders.
    /// It is only safe for seeing whether a path is unchanged.
    pub fn stat_by_path(&self, path: &str) -> Option<Stat> {
        fs::statat(
            &self.root,
            &*names::from_text(path.trim_start_matches('/')),
            AtFlags::SYMLINK_NOFOLLOW,
        )
        .ok()
        .map(Stat::from)
    }

    pub fn has(&self, path: &str) -> Result<bool> {
        Ok(self.stat(path)?.is_some())
    }

    /// What is at `path`, where `stat` was found. A file is read unless its digest is `known`.
    pub fn node(&self, path: &str, stat: &Stat, known: Option<Digest>) -> Result<Node> {
        let body = match stat.kind {
            FileType::RegularFile => Body::File(known.map_or_else(|| self.digest(path), Ok)?),
            FileType::Directory => Body::Directory,
            FileType::Symlink => Body::Symlink(self.read_link(path)?),
            _ => Body::Special,
        };
        let mode = if stat.is_symlink() {
            0o777
        } else {
            stat.attrs.mode
        };
        Ok(Node {
            body,
            attrs: Attrs { mode, ..stat.attrs },
        })
    }

    pub fn open_file(&self, path: &str) -> Result<File> {
        let missing = || {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("cannot read {path}: there is no such file"),
            )
        };
        self.open_if_present(path)?.ok_or_else(missing)
    }

    pub fn open_if_present(&self, path: &str) -> Result<Option<File>> {
        let opened =
            if_present(self.open_with(path, READ)).doing(|| format!("cannot read {path}"))?;
        if let Some(file) = &opened {
            require(Stat::from(fs::fstat(file)?).is_file(), || {
                format!("cannot read {path}: it is not a plain file")
            })?;
        }
        Ok(opened)
    }

    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut file) = self.open_if_present(path)? else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)
            .doing(|| format!("cannot read {path}"))?;
        Ok(Some(bytes))
    }

    pub fn digest(&self, path: &str) -> Result<Digest> {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update_reader(self.open_file(path)?)
            .doing(|| format!("cannot read {path}"))?;
        Ok(Digest(hasher.finalize().into()))
    }

    pub fn read_link(&self, path: &str) -> Result<String> {
        let target = self.at(path, |folder, name| {
            Ok(fs::readlinkat(folder, name, Vec::new())?)
        });
        let target = target.doing(|| format!("cannot read the link {path}"))?;
        Ok(names::to_text(target.as_bytes()))
    }

    /// The names in a folder, sorted. A folder that is not there has none.
    pub fn list(&self, path: &str) -> Result<Vec<String>> {
        let names = if_present(self.folder(path).and_then(|folder| names_in(&folder)));
        let names = names
            .doing(|| format!("cannot list {path}"))?
            .unwrap_or_default();
        let mut names: Vec<String> = names
            .iter()
            .map(|name| names::to_text(name.as_bytes()))
            .collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Everything below a folder, parents first. It does not go into other mounts, nor into a folder
    /// whose path is too long to be managed.
    pub fn walk(&self, path: &str) -> Result<Vec<(String, Stat)>> {
        let mut found = Vec::new();
        let mut folders = vec![path.to_owned()];
        while let Some(folder) = folders.pop() {
            for name in self.list(&folder)? {
                let path = format!("{folder}/{name}");
                let Some(stat) = self.stat(&path)? else {
                    continue;
                };
                if stat.is_directory()
                    && !self.obstacles(&path).mount_point
                    && path.parse::<HostPath>().is_ok()
                {
                    folders.push(path.clone());
                }
                found.push((path, stat));
            }
        }
        Ok(found)
    }

    pub fn xattrs(&self, path: &str) -> Result<Xattrs> {
        let read = self
            .open_with(path, READ)
            .and_then(|file| sys::xattrs(&file));
        read.doing(|| format!("cannot read the attributes of {path}"))
    }

    /// Whether a file can be opened for writing. A program that is running cannot.
    pub fn is_writable(&self, path: &str) -> bool {
        self.open_with(path, write::WRITE).is_ok()
    }

    pub fn obstacles(&self, path: &str) -> Obstacles {
        self.at(path, |folder, name| Ok(sys::obstacles(folder, name)))
            .unwrap_or_default()
    }

    /// Whether a program could be written to `folder`, which need not exist yet, and run from there.
    pub fn allows_programs(&self, folder: &str) -> bool {
        match self.folder(folder) {
            Ok(open) => fs::fstatvfs(open).is_ok_and(|it| !it.f_flag.intersects(sys::NO_PROGRAMS)),
            Err(_) => !folder.is_empty() && self.allows_programs(split(folder).0),
        }
    }

    pub fn free_bytes(&self, folder: &str) -> Result<u64> {
        let space = fs::fstatvfs(self.folder(folder)?)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    fn open_with(&self, path: &str, flags: OFlags) -> Result<File> {
        self.at(path, |folder, name| {
            Ok(fs::openat(folder, name, flags, Mode::empty())?.into())
        })
    }

    fn at<T>(&self, path: &str, call: impl FnOnce(&File, &OsStr) -> Result<T>) -> Result<T> {
        let (folder, name) = split(path);
        call(&*self.folder(folder)?, &names::from_text(name))
    }

    /// Opens a folder one name at a time, from the nearest one above it that is open already.
    fn folder(&self, path: &str) -> Result<Arc<File>> {
        let mut reached = path;
        let mut folder = loop {
            if reached.is_empty() {
                break self.root.clone();
            }
            if let Some(folder) = locked(&self.folders).get(reached) {
                break folder.clone();
            }
            reached = split(reached).0;
        };
        let mut end = reached.len();
        for name in path[end..].split('/').skip(1) {
            folder = Arc::new(
                fs::openat(
                    &folder,
                    &*names::from_text(name),
                    READ | OFlags::DIRECTORY,
                    Mode::empty(),
                )?
                .into(),
            );
            end += 1 + name.len();
            let mut folders = locked(&self.folders);
            if folders.len() >= MAX_OPEN_FOLDERS {
                folders.clear();
            }
            folders.insert(path[..end].to_owned(), folder.clone());
        }
        Ok(folder)
    }
}

fn names_in(folder: &File) -> Result<Vec<CString>> {
    let names = fs::Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    names
        .filter(|name| {
            !name
                .as_ref()
                .is_ok_and(|name: &CString| matches!(name.to_bytes(), b"." | b".."))
        })
        .collect()
}

/// A path below a file or a symlink is as absent as one below nothing.
fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                Errno::from_io_error(&error),
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
            ) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}
