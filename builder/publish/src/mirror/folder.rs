//! A mirror in a folder. Its locks are `flock`s on folders, so they end with their process.

use super::{
    Lock, LockKind, Lookup, OBJECTS_FOLDER, ObjectFile, ObjectTotals, Reader, Spool, StoredFile,
    Writer,
};
use anyhow::{Context, Result};
use imprint_data::files::{read_bounded, remove_staged, replace_durably};
use imprint_format::Link;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const FILE_MODE: u32 = 0o644;
const FOLDER_MODE: u32 = 0o755;

pub(super) struct Folder {
    root: PathBuf,
}

impl Folder {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// Says whether the object had to be written. One that is there is compared, since a power cut
    /// before the sync of an earlier build may have left it named but incomplete.
    fn add_one(&self, link: &Link, spool: &Spool, suffix: u64) -> Result<bool> {
        let path = self.root.join(link.path());
        let bytes = spool.read(link)?;
        if read_bounded(&path, link.size)?.is_some_and(|present| present == bytes) {
            return Ok(false);
        }
        let staged = path.with_file_name(format!(".{}.{suffix:x}", link.hash));
        let mut file = File::create_new(&staged)?;
        file.set_permissions(Permissions::from_mode(FILE_MODE))?;
        file.write_all(&bytes)?;
        fs::rename(staged, path)?;
        Ok(true)
    }

    fn sync(&self, links: &[Link], folders: &BTreeSet<PathBuf>) -> io::Result<()> {
        let objects = self.root.join(OBJECTS_FOLDER);
        // One `syncfs` also writes out what other programs left, so it pays only for many files.
        #[cfg(target_os = "linux")]
        if links.len() > 32 {
            return Ok(rustix::fs::syncfs(File::open(objects)?)?);
        }
        let files = links.iter().map(|link| self.root.join(link.path()));
        let paths: Vec<PathBuf> = files
            .chain(folders.iter().cloned())
            .chain([objects])
            .collect();
        paths
            .par_iter()
            .try_for_each(|path| File::open(path)?.sync_all())
    }
}

impl Reader for Folder {
    fn read(&self, path: &str, limit: u64) -> Result<Lookup> {
        Ok(match read_bounded(&self.root.join(path), limit)? {
            Some(bytes) => Lookup::Found(StoredFile {
                bytes,
                version: None,
                modified: None,
            }),
            None => Lookup::Missing,
        })
    }

    fn writer(&self) -> Option<&dyn Writer> {
        Some(self)
    }
}

impl Writer for Folder {
    fn try_lock(&self, lock_kind: LockKind) -> Result<Option<Box<dyn Lock>>> {
        let objects = self.root.join(OBJECTS_FOLDER);
        make_folders_durably(&objects)?;
        let folder = File::open(objects)?;
        let locked = match lock_kind {
            LockKind::Publish => folder.try_lock_shared(),
            LockKind::Gc => folder.try_lock(),
        };
        match locked {
            Ok(()) => Ok(Some(Box::new(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(why)) => Err(why.into()),
        }
    }

    fn add(&self, spool: &Spool) -> Result<ObjectTotals> {
        let links = spool.links();
        let firsts = links
            .chunk_by(|a, b| a.hash.0[0] == b.hash.0[0])
            .filter_map(<[Link]>::first);
        let folders: BTreeSet<PathBuf> = firsts
            .map(|link| self.root.join(link.path()).with_file_name(""))
            .collect();
        folders.iter().try_for_each(|folder| make_folder(folder))?;
        let suffix = getrandom::u64()?;
        let add = |link: &Link| {
            let written = self
                .add_one(link, spool, suffix)
                .with_context(|| link.path())?;
            Ok(written.then_some(link.size))
        };
        let sizes: Vec<Option<u64>> = links.par_iter().map(add).collect::<Result<_>>()?;
        // Emptied first, so that `syncfs` does not write the spool to disk as well.
        spool.clear()?;
        self.sync(&links, &folders)?;
        Ok(sizes.into_iter().flatten().collect())
    }

    fn compare_and_swap(
        &self,
        path: &str,
        expected: Option<&StoredFile>,
        bytes: Vec<u8>,
    ) -> Result<bool> {
        let lock = File::open(&self.root)?;
        lock.lock()?;
        let path = self.root.join(path);
        let expected = expected.map(|stored| &stored.bytes);
        if read_bounded(&path, expected.map_or(0, |bytes| bytes.len() as u64))?.as_ref() != expected
        {
            return Ok(false);
        }
        remove_staged(&self.root)?;
        replace_durably(&path, &bytes, FILE_MODE)?;
        Ok(true)
    }

    fn list_objects(&self) -> Result<Vec<ObjectFile>> {
        let mut listed = Vec::new();
        for entry in walkdir::WalkDir::new(self.root.join(OBJECTS_FOLDER))
            .min_depth(2)
            .max_depth(2)
        {
            let entry = entry?;
            if let Some(path) = entry
                .path()
                .strip_prefix(&self.root)?
                .to_str()
                .filter(|_| entry.file_type().is_file())
            {
                listed.push(ObjectFile {
                    path: path.to_owned(),
                    size: entry.metadata()?.len(),
                });
            }
        }
        Ok(listed)
    }

    fn remove(&self, path: &str) -> Result<()> {
        match fs::remove_file(self.root.join(path)) {
            Err(why) if why.kind() != ErrorKind::NotFound => Err(why.into()),
            _ => Ok(()),
        }
    }
}

impl Lock for File {
    fn confirm(&self) -> Result<()> {
        Ok(())
    }
}

/// A web server must be able to enter it, whatever the umask.
fn make_folder(path: &Path) -> io::Result<()> {
    match fs::create_dir(path) {
        Ok(()) => fs::set_permissions(
            path,
            Permissions::from_mode(path.metadata()?.permissions().mode() | FOLDER_MODE),
        ),
        Err(why) if why.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(why) => Err(why),
    }
}

fn make_folders_durably(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else {
        return Ok(());
    };
    make_folders_durably(parent)?;
    make_folder(path)?;
    File::open(parent)?.sync_all()
}
