//! Reading files within a size limit, and replacing them atomically.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const STAGED_PREFIX: &str = ".imprint-staged-";

/// Opens a file to read it. Opening or reading a FIFO or a device could wait for ever.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let found = path.metadata()?;
    if !found.is_file() && !found.is_dir() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// Reads at most one byte more than `limit`, so that the caller can tell. `None` if there is no
/// such file.
pub fn read_bounded(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let file = match open_regular(path) {
        Err(why) if why.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let mut bytes = Vec::with_capacity(limit.min(1 << 16) as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// After a crash the file is wholly old or wholly new.
pub fn replace_durably(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    write_durably(path, mode, |mut file| file.write_all(bytes))
}

/// [`replace_durably`] for content that is too big to hold.
pub fn write_durably<T, E: From<io::Error>>(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&File) -> Result<T, E>,
) -> Result<T, E> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file").into());
    }
    // A symlink stays, and what it points to is replaced.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.with_file_name("");
    let staged = tempfile::Builder::new()
        .prefix(STAGED_PREFIX)
        .tempfile_in(&folder)?;
    let written = write(staged.as_file())?;
    staged
        .as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    staged.as_file().sync_all()?;
    staged.persist(path).map_err(io::Error::from)?;
    File::open(folder)?.sync_all()?;
    Ok(written)
}

/// Removes what killed writers left in `folder`. No other writer may be at work there.
pub fn remove_staged(folder: &Path) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(STAGED_PREFIX.as_bytes())
        {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// imprint's folder within one of the user's XDG folders.
pub fn user_folder(variable: &str, below_home: &str) -> Option<PathBuf> {
    let stated = std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        stated
            .or_else(|| Some(std::env::home_dir()?.join(below_home)))?
            .join("imprint"),
    )
}
