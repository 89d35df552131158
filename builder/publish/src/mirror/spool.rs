//! Where new objects wait until the whole release is known to be sound.

use anyhow::{Context, Result};
use imprint_format::{Link, Object};
use parking_lot::Mutex;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// A nameless temporary file, so that nothing is left behind however the process ends.
pub(crate) struct Spool {
    file: File,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    offsets: BTreeMap<Link, u64>,
    end: u64,
}

impl Spool {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile().with_context(error_context)?,
            index: Mutex::default(),
        })
    }

    pub(crate) fn add(&self, object: &Object) -> Result<()> {
        // The write is under the lock, since a second thread with the same object may read it at
        // once.
        let Index { offsets, end } = &mut *self.index.lock();
        if let Entry::Vacant(place) = offsets.entry(object.link()) {
            self.file
                .write_all_at(object.bytes(), *end)
                .with_context(error_context)?;
            place.insert(*end);
            *end += object.link().size;
        }
        Ok(())
    }

    pub(crate) fn has(&self, link: &Link) -> bool {
        self.index.lock().offsets.contains_key(link)
    }

    pub(crate) fn read(&self, link: &Link) -> Result<Vec<u8>> {
        let offset = self
            .index
            .lock()
            .offsets
            .get(link)
            .copied()
            .with_context(|| format!("{link} was never made"))?;
        let mut bytes = vec![0; usize::try_from(link.size)?];
        self.file
            .read_exact_at(&mut bytes, offset)
            .with_context(error_context)?;
        Ok(bytes)
    }

    pub(crate) fn clear(&self) -> Result<()> {
        let mut index = self.index.lock();
        *index = Index::default();
        self.file.set_len(0).with_context(error_context)
    }

    /// In the order of their paths.
    pub(crate) fn links(&self) -> Vec<Link> {
        self.index.lock().offsets.keys().copied().collect()
    }
}

fn error_context() -> String {
    format!(
        "cannot keep new objects in {}; TMPDIR names another place",
        std::env::temp_dir().display()
    )
}
