//! A tar file that is laid out as a mirror.

use anyhow::{Context, Result};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub struct Archive {
    pub path: PathBuf,
    file: File,
    /// The offset and size of each member.
    members: HashMap<Vec<u8>, (u64, u64)>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let mut members = HashMap::new();
        for member in tar::Archive::new(&file).entries_with_seek()? {
            let member = member
                .ok()
                .context("it is not a whole tar file, as `imprint export` writes")?;
            let name = member.path_bytes();
            let name = name.strip_prefix(b"./").unwrap_or(&name);
            members.insert(name.to_vec(), (member.raw_file_position(), member.size()));
        }
        Ok(Self {
            path: path.to_owned(),
            file,
            members,
        })
    }

    pub fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(&(offset, size)) = self.members.get(name.as_bytes()) else {
            return Ok(None);
        };
        let mut bytes = vec![0; usize::try_from(size.min(limit + 1))?];
        self.file
            .read_exact_at(&mut bytes, offset)
            .with_context(|| format!("{name} is cut short"))?;
        Ok(Some(bytes))
    }
}
