//! Running the user's own `git`, in a way that the files of a site cannot steer.

use crate::settings::KEY_VARIABLE;
use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Hooks and the file monitor may be scripts of the working tree, and a folder of the site may look
/// like a bare repository.
const SAFE_SETTINGS: [&str; 3] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "safe.bareRepository=explicit",
];

/// A hook that runs imprint has these set for one repository, and they are wrong for any other.
const REPOSITORY_VARIABLES: [&str; 5] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
];

const SUBMODULE_MODE: &str = "160000";
const SYMLINK_MODE: &str = "120000";

/// A working tree of git.
#[derive(Clone)]
pub struct Git {
    /// The folder that has `.git`. git always starts there, and never in a folder of the site.
    pub top: PathBuf,
    /// The folder that was asked about, relative to `top`.
    pub prefix: PathBuf,
}

/// One path of git's index.
pub struct IndexEntry<'a> {
    /// Relative to the top of the working tree.
    pub path: &'a Path,
    /// git does not expect it in the working tree.
    pub skipped: bool,
    /// A merge has left it with a conflict.
    pub conflicted: bool,
    pub is_symlink: bool,
    /// For a submodule, the commit that it should have.
    pub submodule: Option<&'a str>,
}

impl Git {
    /// The working tree that the absolute path `folder` is in. It is found by `.git` alone, which
    /// is the one name that no commit can hold.
    pub fn containing(folder: &Path) -> Option<Self> {
        let top = folder.ancestors().find(|above| {
            let marker = above.join(".git");
            marker.is_file() || marker.read_dir().is_ok_and(|mut it| it.next().is_some())
        })?;
        Some(Self {
            top: top.to_owned(),
            prefix: folder.strip_prefix(top).ok()?.to_owned(),
        })
    }

    /// The working tree whose top is `folder`, which must be reached by no symlink.
    pub fn rooted_at(folder: &Path) -> Option<Self> {
        let is_real = folder.canonicalize().is_ok_and(|real| real == folder);
        Self::containing(folder).filter(|git| is_real && git.top == folder)
    }

    /// A command to which arguments can be added, for [`output_of`].
    pub fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.arg("--no-optional-locks").arg("-C").arg(&self.top);
        for setting in SAFE_SETTINGS {
            command.args(["-c", setting]);
        }
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        // git's filters must not see the private key.
        command.env_remove(KEY_VARIABLE).stdin(Stdio::null());
        command
    }

    /// Runs git, and returns its output without the final newline.
    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = output_of(self.command().args(arguments))?;
        Ok(String::from_utf8_lossy(&output)
            .trim_end_matches('\n')
            .to_owned())
    }

    /// Runs git on the paths below `prefix`.
    pub fn run_on_folder(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        output_of(
            self.command()
                .args(arguments)
                .arg("--")
                .arg(self.pathspec()),
        )
    }

    /// What names the paths below `prefix`, whatever characters it has.
    pub fn pathspec(&self) -> std::ffi::OsString {
        let mut pathspec = std::ffi::OsString::from(":(literal)./");
        pathspec.push(&self.prefix);
        pathspec
    }
}

/// What `command` prints. If it fails, the error is what it said.
pub fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot run git")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

/// The paths in the output of `git ls-files -z`.
pub fn paths(listing: &[u8]) -> impl Iterator<Item = &Path> {
    let names = listing.split(|byte| *byte == 0);
    names
        .filter(|name| !name.is_empty())
        .map(|name| Path::new(OsStr::from_bytes(name)))
}

impl<'a> IndexEntry<'a> {
    /// The arguments of git whose output [`IndexEntry::all_in`] reads.
    pub const LIST: [&'static str; 4] = ["ls-files", "-z", "-t", "--stage"];

    /// Each record is `TAG MODE OBJECT STAGE`, a tab and the path.
    pub fn all_in(listing: &'a [u8]) -> impl Iterator<Item = Self> {
        listing.split(|byte| *byte == 0).filter_map(|record| {
            let tab = record.iter().position(|byte| *byte == b'\t')?;
            let mut fields = str::from_utf8(&record[..tab]).ok()?.split(' ');
            let skipped = fields.next()? == "S";
            let mode = fields.next()?;
            let object = fields.next()?;
            Some(Self {
                path: Path::new(OsStr::from_bytes(&record[tab + 1..])),
                skipped,
                conflicted: fields.next()? != "0",
                is_symlink: mode == SYMLINK_MODE,
                submodule: (mode == SUBMODULE_MODE).then_some(object),
            })
        })
    }
}
