//! Making writes last: an `fsync` each for a few, one `syncfs` for many.

use super::{Disk, locked, probe, split};
use crate::os::io_context::Doing;
use crate::os::sys;
use serde_json::json;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::Result;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

/// `syncfs` also waits for other programs' data, so on a busy machine it pays only above this many
/// files and folders.
const MAX_FSYNCS: usize = 40;

#[derive(Default)]
pub(super) struct Unsynced {
    files: Vec<Arc<File>>,
    folders: Vec<Arc<File>>,
    /// A folder on each filesystem that was written to, by device.
    filesystems: BTreeMap<u64, Arc<File>>,
    /// One of those cannot be synced as a whole.
    needs_fsync: bool,
    too_many: bool,
}

impl Unsynced {
    fn add(&mut self, folder: Arc<File>, file: Option<Arc<File>>) -> Result<()> {
        if !self.folders.iter().any(|known| Arc::ptr_eq(known, &folder)) {
            if let Entry::Vacant(entry) = self.filesystems.entry(folder.metadata()?.dev()) {
                self.needs_fsync |= !sys::can_sync_filesystem(entry.insert(folder.clone()));
            }
            self.folders.push(folder);
        }
        self.files
            .extend(file.filter(|_| !self.too_many || self.needs_fsync));
        if self.files.len() + self.folders.len() <= MAX_FSYNCS {
            return Ok(());
        }
        if self.needs_fsync {
            return self.flush();
        }
        self.too_many = true;
        self.files.clear();
        self.folders.clear();
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        // A debug build keeps to `fsync`, which is the harder case for the tests that replay it.
        let is_quicker = || {
            !cfg!(debug_assertions)
                && self.files.len() + self.folders.len() > 2
                && sys::is_writeback_idle()
        };
        let is_whole = self.too_many || !self.needs_fsync && is_quicker();
        if is_whole {
            for folder in self.filesystems.values() {
                probe::before()?;
                sys::sync_filesystem(folder)?;
                probe::record(|| json!({"op": "syncfs"}));
            }
        }
        if !is_whole || self.needs_fsync {
            for file in self.files.iter().chain(&self.folders) {
                probe::before()?;
                file.sync_all()?;
                probe::record(
                    || json!({"op": "fsync", "inode": file.metadata().map(|it| it.ino()).ok()}),
                );
            }
        }
        *self = Self::default();
        Ok(())
    }
}

impl Disk {
    /// Waits until all writes so far would outlast a power cut.
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn sync(&self) -> Result<()> {
        let caller = std::panic::Location::caller();
        locked(&self.unsynced)
            .flush()
            .doing(|| "cannot sync the disk".to_owned())?;
        probe::record(|| json!({"op": "barrier", "caller": caller.to_string()}));
        Ok(())
    }

    /// Waits only for what `write` writes, and leaves earlier writes to the next sync.
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn sync_only(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let earlier = std::mem::take(&mut *locked(&self.unsynced));
        let result = match write() {
            Ok(()) => self.sync(),
            failed => failed,
        };
        *locked(&self.unsynced) = earlier;
        result
    }

    /// Has the next sync cover `path`, which a run that was cut short may have written or removed.
    pub fn include_in_sync(&self, path: &str) -> Result<()> {
        let lasting = self
            .stat(path)?
            .filter(|stat| stat.is_file() || stat.is_directory());
        let file = lasting
            .map(|_| self.open_with(path, super::READ))
            .transpose();
        let included = file.and_then(|file| super::if_present(self.wrote(path, file)));
        included.map(drop).doing(|| format!("cannot sync {path}"))
    }

    /// Notes a change to the name `path`, and to what it names if `file` is given.
    pub(super) fn wrote(&self, path: &str, file: Option<File>) -> Result<()> {
        if self
            .volatile
            .get()
            .is_some_and(|folder| path.starts_with(folder))
        {
            return Ok(());
        }
        let folder = self.folder(split(path).0)?;
        locked(&self.unsynced).add(folder, file.map(Arc::new))
    }
}
