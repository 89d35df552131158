//! The tree that is being managed, and where imprint keeps its own files in it.

use crate::os::disk::Disk;
use crate::os::links;
use anyhow::{Context, Result, bail, ensure};
use imprint_format::token::Token;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const STATE_FOLDER: &str = "/var/lib/imprint";
const SETTINGS_FOLDER: &str = "/etc/imprint";
const SPARE_PROGRAM_FOLDERS: [&str; 2] = ["/usr/local/lib/imprint", "/etc/imprint/programs"];
const LOCK_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// Set for every child, so that a script which calls `fetch` is refused and does not wait for itself.
pub const LOCK_VARIABLE: &str = "IMPRINT_LOCKED";

/// What kind of tree is being managed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The running system.
    Live,
    /// Another tree, with scripts chrooted in it.
    Chroot,
    /// Another tree, with scripts outside it.
    Outside,
}

/// The managed tree, and the folders that imprint has in it.
pub struct Machine {
    pub disk: Disk,
    pub mode: Mode,
    pub state_folder: String,
    pub settings_folder: String,
    /// When this run began, since 1970.
    pub started: std::time::Duration,
    program_folder: OnceLock<String>,
}

/// What to say of a document of the state folder that cannot be read.
pub fn damaged(path: &str) -> String {
    format!("{path} is damaged; restore it, or move it away to go on without it")
}

impl Machine {
    /// Opens the tree at `root`. Unless that is the running system, it is managed in the mode `otherwise`.
    pub fn open(root: &Path, otherwise: Mode) -> Result<Self> {
        let disk = Disk::open(root)?;
        let mode = if disk.root() == Path::new("/") {
            Mode::Live
        } else {
            otherwise
        };
        let state_folder = links::follow(&disk, STATE_FOLDER)?;
        let settings_folder = links::follow(&disk, SETTINGS_FOLDER)?;
        disk.set_volatile(&format!("{state_folder}/cache"));
        Ok(Self {
            disk,
            mode,
            state_folder,
            settings_folder,
            started: super::clock::since_epoch(),
            program_folder: OnceLock::new(),
        })
    }

    pub fn state_path(&self, name: &str) -> String {
        format!("{}/{name}", self.state_folder)
    }

    /// Like [`Self::state_path`], for something that is to be executed. A hardened host has /var
    /// mounted `noexec`, and then it is in another of imprint's folders.
    pub fn program_path(&self, name: &str) -> String {
        let folder = self.program_folder.get_or_init(|| {
            let spares = SPARE_PROGRAM_FOLDERS
                .iter()
                .filter_map(|folder| links::follow(&self.disk, folder).ok());
            let mut folders = std::iter::once(self.state_folder.clone()).chain(spares);
            folders
                .find(|folder| self.disk.allows_programs(folder))
                .unwrap_or_else(|| self.state_folder.clone())
        });
        format!("{folder}/{name}")
    }

    pub fn settings_path(&self, name: &str) -> String {
        format!("{}/{name}", self.settings_folder)
    }

    pub fn token(&self) -> Result<Token> {
        let path = self.settings_path("token");
        let text = self.read_text(&path)?;
        let text = text.context(
            "this host is not enrolled; pass its token to `fetch enroll` on standard input",
        )?;
        Token::parse(&text).with_context(|| format!("cannot use {path}"))
    }

    /// Reads one of the system's own text files, wherever its links lead.
    pub fn read_text(&self, path: &str) -> Result<Option<String>> {
        let bytes = self.disk.read(&links::follow(&self.disk, path)?)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Whether `path` exists, wherever its links lead.
    pub fn has(&self, path: &str) -> bool {
        links::follow(&self.disk, path).is_ok_and(|place| self.disk.has(&place).unwrap_or_default())
    }

    pub fn has_program(&self, name: &str) -> bool {
        SYSTEM_PATH
            .split(':')
            .any(|folder| self.has(&format!("{folder}/{name}")))
    }

    /// Reads a document of the state folder.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.state_path(name);
        let parsed = self
            .disk
            .read(&path)?
            .map(|bytes| serde_json::from_slice(&bytes));
        parsed.transpose().with_context(|| damaged(&path))
    }

    /// Writes a document of the state folder, atomically and durably.
    pub fn save(&self, name: &str, document: &impl Serialize) -> Result<()> {
        Ok(self.disk.replace(
            &self.state_path(name),
            0o600,
            &serde_json::to_vec(document)?,
        )?)
    }

    /// Waits until no other `fetch` is at work here. The lock lasts as long as the file is open.
    pub fn lock(&self) -> Result<File> {
        let own_script =
            std::env::var_os(LOCK_VARIABLE).is_some_and(|root| root == self.disk.root());
        self.disk.make_folders(&self.state_folder, 0o700)?;
        let lock = self.disk.open_to_append(&self.state_path("lock"))?;
        let mut since: Option<Instant> = None;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => {
                    return Err(error).context("cannot take the lock");
                }
                Err(TryLockError::WouldBlock) if own_script => {
                    bail!("a script cannot run this while fetch runs it")
                }
                Err(TryLockError::WouldBlock) => {}
            }
            let since = since.get_or_insert_with(|| {
                crate::os::output::progress("waiting for another fetch to finish");
                Instant::now()
            });
            ensure!(
                since.elapsed() < LOCK_TIMEOUT,
                "another fetch has held the lock for 15 minutes"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        self.disk.invalidate();
        // The cache is safe to delete, and so is whatever has taken its place.
        let cache = self.state_path("cache");
        if self
            .disk
            .stat(&cache)?
            .is_some_and(|stat| !stat.is_directory())
        {
            self.disk.remove(&cache)?;
        }
        for folder in ["cache", "generations", "packs", "saved"] {
            self.disk.make_folders(&self.state_path(folder), 0o700)?;
        }
        Ok(lock)
    }
}
