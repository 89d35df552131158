//! A folder that a test writes to and looks into.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Paths given to it are below it, with or without a leading slash.
#[derive(Clone, Debug)]
pub struct Tree(PathBuf);

impl Tree {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn as_str(&self) -> &str {
        self.0.to_str().expect("scratch paths are UTF-8")
    }

    pub fn join(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.make_room(path), bytes)
            .unwrap_or_else(|why| panic!("writing {path}: {why}"));
        self
    }

    /// Writes an executable shell script.
    pub fn script(&self, path: &str, body: &str) -> &Self {
        self.write(path, format!("#!/bin/sh\n{body}\n"))
            .chmod(path, 0o755)
    }

    pub fn symlink(&self, path: &str, target: &str) -> &Self {
        std::os::unix::fs::symlink(target, self.make_room(path)).expect("a new symlink");
        self
    }

    pub fn chmod(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.join(path), fs::Permissions::from_mode(mode))
            .expect("a file of ours");
        self
    }

    pub fn remove(&self, path: &str) -> &Self {
        let path = self.join(path);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .expect("something to remove");
        self
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.join(path)).unwrap_or_else(|why| panic!("reading {path}: {why}"))
    }

    pub fn has(&self, path: &str) -> bool {
        self.join(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn mode(&self, path: &str) -> u32 {
        self.join(path)
            .metadata()
            .unwrap_or_else(|why| panic!("{path}: {why}"))
            .permissions()
            .mode()
            & 0o7777
    }

    /// The bytes of every regular file, by relative path.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let found = walkdir::WalkDir::new(&self.0)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let read = |entry: walkdir::DirEntry| {
            let name = entry
                .path()
                .strip_prefix(&self.0)
                .expect("below the tree")
                .to_string_lossy()
                .into_owned();
            (name, fs::read(entry.path()).expect("a readable file"))
        };
        found.map(read).collect()
    }

    /// Copies what is in `folder` into this tree.
    pub fn copy_from(&self, folder: &Path) -> &Self {
        fs::create_dir_all(&self.0).expect("a scratch folder");
        crate::Run::of(
            std::process::Command::new("cp")
                .arg("-PRp")
                .arg(folder.join("."))
                .arg(&self.0),
        )
        .ok();
        self
    }

    fn make_room(&self, path: &str) -> PathBuf {
        let path = self.join(path);
        fs::create_dir_all(path.parent().expect("a path below the tree"))
            .expect("a scratch folder");
        path
    }
}
