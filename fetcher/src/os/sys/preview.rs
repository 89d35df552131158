//! A private mount namespace in which staged files stand at their real paths.

use super::{Previewed, SIBLING_PREFIX};
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change, mount_move,
};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Runs `work` on a thread whose children see the preview. Returns `None` if this process may not
/// make a namespace. `scratch` is an empty folder.
pub fn with_preview<T: Send>(
    scratch: &Path,
    paths: &[Previewed],
    work: impl FnOnce() -> T + Send,
) -> io::Result<Option<T>> {
    let inside = || {
        // SAFETY: only `FILES` could separate this thread from descriptors that others own.
        let entered = unsafe { unshare_unsafe(UnshareFlags::NEWNS) };
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        if entered.and_then(|()| mount_change("/", private)).is_err() {
            return Ok(None);
        }
        mount_all(scratch, paths).map(|()| Some(work()))
    };
    let joined = std::thread::scope(|scope| {
        std::thread::Builder::new()
            .spawn_scoped(scope, inside)
            .map(|it| it.join())
    });
    joined?.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn mount_all(scratch: &Path, paths: &[Previewed]) -> io::Result<()> {
    let mut folders: BTreeMap<&Path, Vec<&Previewed>> = BTreeMap::new();
    for previewed in paths {
        folders
            .entry(previewed.path.parent().unwrap_or(Path::new("/")))
            .or_default()
            .push(previewed);
    }
    // Deepest first: a folder's stand-in carries along what is mounted below it.
    folders
        .into_iter()
        .rev()
        .try_for_each(|(folder, changed)| shadow(scratch, folder, &changed))
}

/// Covers `folder` with a tmpfs into which each of its names is bound, as it is to be.
fn shadow(scratch: &Path, folder: &Path, changed: &[&Previewed]) -> io::Result<()> {
    let mut names: BTreeMap<OsString, Option<PathBuf>> = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(SIBLING_PREFIX.as_bytes())
        {
            names.insert(entry.file_name(), Some(entry.path()));
        }
    }
    names.extend(
        changed
            .iter()
            .filter_map(|it| Some((it.path.file_name()?.to_owned(), it.staged.clone()))),
    );

    let real = fs::metadata(folder)?;
    mount("imprint", scratch, "tmpfs", MountFlags::empty(), None)?;
    chown(scratch, Some(real.uid()), Some(real.gid()))?;
    fs::set_permissions(scratch, real.permissions())?;
    for (name, source) in names {
        match source.map(|source| bind(&source, &scratch.join(name))) {
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    if folder == Path::new("/") {
        // A mount over the root is not seen by those who are already in it.
        return std::os::unix::fs::chroot(scratch);
    }
    Ok(mount_move(scratch, folder)?)
}

fn bind(source: &Path, place: &Path) -> io::Result<()> {
    let kind = fs::symlink_metadata(source)?.file_type();
    if kind.is_symlink() {
        return symlink(fs::read_link(source)?, place);
    }
    if kind.is_dir() {
        fs::create_dir(place)
    } else {
        fs::write(place, "")
    }?;
    Ok(mount_bind_recursive(source, place)?)
}
