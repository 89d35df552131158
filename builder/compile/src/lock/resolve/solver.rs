//! What the lock needs of a package manager, and running one in a folder of our own.

use super::offered::Offered;
use crate::lock::request::Platform;
use crate::lock::share::Selection;
use crate::lock::{Locked, Repository};
use anyhow::{Context, Result};
use imprint_common::process;
use imprint_site::settings::KEY_VARIABLE;
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// A package manager that has read and verified the indexes of some repositories.
pub(super) trait Solver: Sync {
    fn offered(&self) -> &Offered;

    /// The keys of the packages that every installation has.
    fn base(&self) -> BTreeSet<String>;

    /// Has later problems start from a host with these packages.
    fn assume_installed(&self, packages: &Selection) -> Result<()>;

    /// The packages that it would install, recommended ones among them. The error is in its own words.
    fn solve(&self, problem: &Problem<'_>) -> Result<Vec<Arc<Locked>>>;
}

/// What a solver is opened with.
pub(super) struct Setup<'a> {
    pub platform: &'a Platform,
    /// Each with its id in the lock.
    pub repositories: &'a [(String, &'a Repository)],
    /// The other architectures that packages are declared for.
    pub foreign: BTreeSet<&'a str>,
    /// To be offered as they are, whatever the repositories have now.
    pub held: Vec<Locked>,
    /// To be offered if the repositories no longer have them.
    pub spare: Vec<Locked>,
}

/// One installation to solve.
pub(super) struct Problem<'a> {
    /// The keys of packages that exist.
    pub install: Vec<&'a str>,
    /// The only version that each of these may have.
    pub versions: &'a Selection,
    pub absent: &'a [String],
}

/// What a program printed.
pub(super) struct Output {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// A temporary folder for all of a package manager's settings and state.
pub(super) struct Scratch {
    _folder: TempDir,
    /// It needs no quoting in any file of settings.
    pub path: String,
}

impl Scratch {
    pub(super) fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("imprint-lock-").tempdir()?;
        // Under root, apt downloads and verifies as a user of its own. Nothing here is secret.
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755))?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-+".contains(c);
        let real = folder.path().canonicalize()?;
        let path = real.to_str().filter(|it| it.chars().all(is_plain));
        let path = path.context("TMPDIR must be a path with only letters, digits and `/._-+`")?;
        Ok(Self {
            path: path.to_owned(),
            _folder: folder,
        })
    }

    /// Makes the folder `name` and those above it.
    pub(super) fn folder(&self, name: &Path) -> Result<()> {
        let root = Path::new(&self.path);
        fs::create_dir_all(root.join(name))?;
        for folder in name.ancestors() {
            fs::set_permissions(root.join(folder), Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    /// Writes the file `name`, and returns its whole path.
    pub(super) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<String> {
        self.folder(Path::new(name).parent().unwrap_or(Path::new("")))?;
        let path = format!("{}/{name}", self.path);
        fs::write(&path, content)?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        Ok(path)
    }

    /// Copies the repository's keys here, and returns their path.
    pub(super) fn keys(&self, repository: &Repository) -> Result<Option<String>> {
        let both = repository.keys.as_ref().zip(repository.key_path("keys"));
        both.map(|(keys, name)| self.write(&name, keys.file.read(0, u64::MAX)?))
            .transpose()
    }
}

/// Runs a program in the plain locale, and keeps what it prints.
pub(super) fn run(mut command: Command) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    command
        .env_remove(KEY_VARIABLE)
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    // No output is watched, since none may be cut: an index can be far longer than a log.
    let status = process::run(command, &[], TIME_LIMIT)
        .with_context(|| format!("`imprint lock` needs {program}"))?;
    Ok(Output {
        succeeded: status.success(),
        stdout: process::tail(&stdout, u64::MAX)?.text,
        stderr: process::tail(&stderr, u64::MAX)?.text,
    })
}
