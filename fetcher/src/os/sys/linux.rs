//! System calls that only Linux has.

use super::Obstacles;
use crate::os::node::Xattrs;
use rustix::fs::{
    self, AtFlags, FallocateFlags, MemfdFlags, RenameFlags, StatxAttributes, StatxFlags, XattrFlags,
};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};

/// The flags of a filesystem to which no program can be written, or from which none can be run.
pub const NO_PROGRAMS: fs::StatVfsMountFlags =
    fs::StatVfsMountFlags::NOEXEC.union(fs::StatVfsMountFlags::RDONLY);
/// These attributes sign the old bytes, so they must not be copied to a new version.
const BOUND_TO_CONTENT: [&str; 2] = ["security.ima", "security.evm"];

pub fn sync_filesystem(file: &File) -> io::Result<()> {
    Ok(fs::syncfs(file)?)
}

/// Whether so little waits to be written, by any program, that `syncfs` is as quick as an `fsync`.
pub fn is_writeback_idle() -> bool {
    let mut text = [0; 2048];
    let length = File::open("/proc/meminfo")
        .and_then(|mut file| file.read(&mut text))
        .unwrap_or(0);
    let text = String::from_utf8_lossy(text.get(..length).unwrap_or_default());
    let kilobytes = |name: &str| {
        text.split_once(name)?
            .1
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    };
    kilobytes("\nDirty:")
        .zip(kilobytes("\nWriteback:"))
        .is_some_and(|(dirty, underway)| dirty + underway < 2048)
}

/// FUSE may take `syncfs` and do nothing.
pub fn can_sync_filesystem(folder: &File) -> bool {
    const FUSE: u32 = 0x6573_5546;
    fs::fstatfs(folder).is_ok_and(|found| u32::try_from(found.f_type) != Ok(FUSE))
}

/// Swaps two names at once. Returns false where the filesystem cannot.
pub fn exchange(folder: &File, one: &OsStr, other: &OsStr) -> io::Result<bool> {
    match fs::renameat_with(folder, one, folder, other, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        result => Ok(result.map(|()| true)?),
    }
}

/// Sets blocks aside for `file` to grow to `size`, where the filesystem can.
pub fn allocate(file: &File, size: u64) -> io::Result<()> {
    match fs::fallocate(file, FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
        Err(Errno::NOTSUP) => Ok(()),
        result => Ok(result?),
    }
}

pub fn obstacles(folder: &File, name: impl rustix::path::Arg) -> Obstacles {
    let found = fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    found.map_or(Obstacles::default(), |found| Obstacles {
        immutable: found
            .stx_attributes
            .intersects(StatxAttributes::IMMUTABLE | StatxAttributes::APPEND),
        mount_point: found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
    })
}

pub fn xattrs(file: &File) -> io::Result<Xattrs> {
    let mut names = match fs::flistxattr_query(file) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(Xattrs::new()),
        size => vec![0_u8; size?],
    };
    let length = fs::flistxattr(file, &mut names[..])?;
    names.truncate(length);
    let names = names
        .split(|&byte| byte == 0)
        .filter_map(|name| str::from_utf8(name).ok());
    let read = |name: &str| {
        let mut value = vec![0_u8; fs::fgetxattr_query(file, name)?];
        let length = fs::fgetxattr(file, name, &mut value[..])?;
        value.truncate(length);
        Ok((name.to_owned(), value))
    };
    names
        .filter(|name| !name.is_empty() && !BOUND_TO_CONTENT.contains(name))
        .map(read)
        .collect()
}

pub fn set_xattr(file: &File, name: &str, value: &[u8]) -> io::Result<()> {
    match fs::fsetxattr(file, name, value, XattrFlags::empty()) {
        // A filesystem that is mounted with one label lists it, but lets nobody set it.
        Err(Errno::NOTSUP) => Ok(()),
        result => Ok(result?),
    }
}

/// A nameless file that needs no disk space.
pub fn memory_file() -> io::Result<File> {
    Ok(fs::memfd_create("imprint", MemfdFlags::CLOEXEC)?.into())
}

/// No file that is changed from now on gets an earlier time than this, in nanoseconds.
pub fn file_clock() -> i128 {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    i128::from(now.tv_sec) * 1_000_000_000 + i128::from(now.tv_nsec)
}
