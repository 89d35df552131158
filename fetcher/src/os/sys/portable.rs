//! What other systems do without the calls that only Linux has.

use super::{Obstacles, Previewed};
use crate::os::node::Xattrs;
use rustix::fs::{self, AtFlags};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub const NO_PROGRAMS: fs::StatVfsMountFlags = fs::StatVfsMountFlags::RDONLY;

pub fn can_sync_filesystem(_: &File) -> bool {
    false
}

pub fn is_writeback_idle() -> bool {
    false
}

pub fn sync_filesystem(_: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn exchange(_: &File, _: &OsStr, _: &OsStr) -> io::Result<bool> {
    Ok(false)
}

pub fn allocate(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

pub fn obstacles(folder: &File, name: impl rustix::path::Arg) -> Obstacles {
    let both = fs::fstat(folder)
        .ok()
        .zip(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok());
    Obstacles {
        immutable: false,
        mount_point: both.is_some_and(|(folder, found)| folder.st_dev != found.st_dev),
    }
}

pub fn xattrs(_: &File) -> io::Result<Xattrs> {
    Ok(Xattrs::new())
}

pub fn set_xattr(_: &File, _: &str, _: &[u8]) -> io::Result<()> {
    Ok(())
}

pub fn memory_file() -> io::Result<File> {
    let path = std::env::temp_dir().join(format!(
        ".imprint-{:x}",
        getrandom::u64().map_err(io::Error::other)?
    ));
    let file = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)?;
    std::fs::remove_file(path).map(|()| file)
}

pub fn file_clock() -> i128 {
    crate::os::clock::since_epoch().as_nanos().cast_signed() - 2_000_000_000
}

pub fn with_preview<T: Send>(
    _: &Path,
    _: &[Previewed],
    _: impl FnOnce() -> T + Send,
) -> io::Result<Option<T>> {
    Ok(None)
}
