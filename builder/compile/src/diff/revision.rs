//! The site as a git revision has it, with its submodules and what it keeps in Git LFS.
//!
//! A site's `.gitattributes` picks filters and its `.lfsconfig` picks servers, so no filter is run
//! but that of an unlocked git-crypt, and LFS objects are taken only from the disk.

use anyhow::{Context, Result};
use imprint_data::files::open_regular;
use imprint_site::checkout::{LfsPointer, ONLY_FILTERED};
use imprint_site::git::{self, Git, IndexEntry, output_of};
use imprint_site::{Site, SiteOptions};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use tempfile::TempDir;

/// What the copy has in place of each file that git ignores, since no revision has those.
pub(super) const NOT_IN_GIT: &str = "<imprint: this file is not in git>";

/// A temporary copy of a revision, which is removed when this is dropped.
pub struct Revision {
    /// `None` if the revision has no such folder.
    pub site: Option<PathBuf>,
    /// The paths within `site` that stand in for ignored ones.
    pub ignored: Vec<PathBuf>,
    /// The hosts that it has without those, if git ignores anything.
    pub hosts_in_git: Option<Vec<Arc<str>>>,
    _folder: TempDir,
}

/// Checks a revision out into a temporary folder. It uses an index of its own, so the repository is
/// left as it was.
pub fn check_out(site: &Site, revision: &str, options: &SiteOptions) -> Result<Revision> {
    let git = Git::containing(&site.root)
        .context("the site is not in git; compare with a release by giving --mirror")?;
    let store = store_of(&git)?;
    let wanted = format!("{revision}^{{commit}}");
    let commit = git
        .run(&["rev-parse", "--verify", "--end-of-options", &wanted])
        .with_context(|| {
            format!("git has no revision `{revision}` here; a shallow clone must fetch it first")
        })?;
    let folder = tempfile::tempdir()?;
    let scratch = folder.path().canonicalize()?;
    let mut stores = Vec::new();
    add_stores(store, &mut stores);
    let export = Export {
        scratch: &scratch,
        stores,
    };
    let top = scratch.join("tree");
    fs::create_dir(&top)?;
    export.commit(&git, &commit, &git.top, &top)?;
    let copy = Some(top.join(&git.prefix)).filter(|copy| is_real(copy) && copy.is_dir());
    let has_ignored = site.checkout.ignored().next().is_some();
    let hosts_in_git = copy.as_ref().filter(|_| has_ignored).map(|copy| {
        let opened = Site::open(copy, options);
        opened.map(|it| it.hosts().to_vec()).unwrap_or_default()
    });
    let mut ignored = Vec::new();
    if let Some(copy) = &copy {
        for path in site.checkout.ignored() {
            // What is ignored at the top, such as a mirror or a virtualenv, is in no layer's folder.
            let mut fetchers = site.settings.fetchers.values();
            let has_fetcher =
                fetchers.any(|it| Path::new(it.trim_start_matches("./")).starts_with(path));
            let folder = path
                .parent()
                .filter(|it| has_fetcher || !it.as_os_str().is_empty());
            if folder.is_some_and(|it| is_real(&copy.join(it)))
                && copy.join(path).symlink_metadata().is_err()
            {
                add_stand_in(&site.root.join(path), &copy.join(path))?;
                ignored.push(path.to_owned());
            }
        }
    }
    Ok(Revision {
        site: copy,
        ignored,
        hosts_in_git,
        _folder: folder,
    })
}

/// Whether `path` exists, and has no symlink in it.
fn is_real(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

/// The folder in which a repository keeps its objects and submodules.
fn store_of(git: &Git) -> Result<PathBuf> {
    Ok(git.top.join(git.run(&["rev-parse", "--git-common-dir"])?))
}

/// Adds the repositories at or below `folder`. A submodule's stays there after it is moved or
/// removed.
fn add_stores(folder: PathBuf, stores: &mut Vec<PathBuf>) {
    let is_store = folder.join("HEAD").is_file();
    let parent = match is_store {
        true => folder.join("modules"),
        false => folder.clone(),
    };
    stores.extend(is_store.then_some(folder));
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|it| it.is_dir()) {
            add_stores(entry.path(), stores);
        }
    }
}

/// Gives the copy the shape of an ignored file or folder, so that a declaration can name it.
fn add_stand_in(original: &Path, copy: &Path) -> io::Result<()> {
    let metadata = original.symlink_metadata()?;
    if metadata.is_dir() {
        fs::create_dir(copy)?;
        for entry in original.read_dir().into_iter().flatten().flatten() {
            add_stand_in(&entry.path(), &copy.join(entry.file_name()))?;
        }
        Ok(())
    } else if metadata.is_symlink() {
        std::os::unix::fs::symlink(original.read_link()?, copy)
    } else {
        // A data file must still parse, and one that is empty hides no change.
        let is_data = copy
            .extension()
            .is_some_and(|it| it == "yml" || it == "yaml" || it == "json");
        fs::write(copy, if is_data { "{}" } else { NOT_IN_GIT })?;
        fs::set_permissions(copy, metadata.permissions())
    }
}

struct Export<'a> {
    scratch: &'a Path,
    stores: Vec<PathBuf>,
}

impl Export<'_> {
    /// Writes what `commit` has below `git.prefix` into `target`. `working` is the folder of the
    /// working tree that corresponds to `target`.
    fn commit(&self, git: &Git, commit: &str, working: &Path, target: &Path) -> Result<()> {
        let scratch = tempfile::tempdir_in(self.scratch)?;
        let settings = settings_without_filters(git);
        let objects = std::env::join_paths(self.stores.iter().map(|it| it.join("objects")));
        let command = |arguments: &[&str]| -> Command {
            let mut command = git.command();
            command
                .args(settings.iter().flat_map(|setting| ["-c", setting]))
                .args(arguments)
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
                .env("GIT_WORK_TREE", target)
                .envs(
                    objects
                        .iter()
                        .map(|it| ("GIT_ALTERNATE_OBJECT_DIRECTORIES", it)),
                );
            command
        };
        output_of(&mut command(&[
            "read-tree",
            "--no-recurse-submodules",
            commit,
        ]))?;
        let index = output_of(command(&IndexEntry::LIST).arg(git.pathspec()))?;
        let names =
            IndexEntry::all_in(&index).flat_map(|it| [it.path.as_os_str().as_bytes(), b"\0"]);
        let list = scratch.path().join("paths");
        fs::write(&list, names.collect::<Vec<_>>().concat())?;
        output_of(command(&["checkout-index", "-z", "--stdin"]).stdin(File::open(list)?))?;

        let filtered = output_of(command(&["ls-files", "-z", ONLY_FILTERED]).arg(git.pathspec()))?;
        let own_store = store_of(git)?;
        let lfs_folder = git.run(&["config", "lfs.storage"]).unwrap_or("lfs".into());
        let stores = self.stores.iter().chain([&own_store]);
        let lfs_folders: Vec<_> = stores.map(|store| store.join(&lfs_folder)).collect();
        for path in git::paths(&filtered) {
            fill_from_lfs(&target.join(path), &working.join(path), &lfs_folders)?;
        }
        for entry in IndexEntry::all_in(&index) {
            let Some(commit) = entry.submodule else {
                continue;
            };
            let working = working.join(entry.path);
            let target = target.join(entry.path);
            let inner = Git::rooted_at(&working).unwrap_or_else(|| Git {
                top: git.top.clone(),
                prefix: PathBuf::new(),
            });
            if is_real(&target) {
                self.commit(&inner, commit, &working, &target).with_context(|| {
                    format!(
                        "cannot read commit {commit} of the submodule {}; fetch the submodule's \
                         history, or check that revision out once with its submodules",
                        entry.path.display()
                    )
                })?;
            }
        }
        Ok(())
    }
}

/// Settings under which git writes every file, and runs no filter but git-crypt's.
fn settings_without_filters(git: &Git) -> Vec<String> {
    let mut settings =
        Vec::from(["core.sparseCheckout=false", "core.splitIndex=false"].map(str::to_owned));
    // This fails if there is no filter.
    let keys = git.run(&["config", "--name-only", "--get-regexp", r"^filter\."]);
    for key in keys.unwrap_or_default().lines() {
        if let Some((filter, _)) = key.rsplit_once('.')
            && !filter.starts_with("filter.git-crypt")
        {
            let off = ["smudge=", "process=", "required=false"];
            settings.extend(off.map(|setting| format!("{filter}.{setting}")));
        }
    }
    settings
}

/// Replaces a pointer at `copy` with its content. If that was never fetched the pointer stays, and
/// the file is shown as changed.
fn fill_from_lfs(copy: &Path, working: &Path, lfs_folders: &[PathBuf]) -> Result<()> {
    let Some(LfsPointer { oid }) = LfsPointer::read(copy) else {
        return Ok(());
    };
    let name = format!("objects/{}/{}/{oid}", &oid[..2], &oid[2..4]);
    let mut objects = lfs_folders.iter().map(|folder| folder.join(&name));
    let unchanged = || {
        let same = is_real(working) && sha256(working).is_ok_and(|it| it == oid);
        same.then(|| working.to_owned())
    };
    if let Some(content) = objects.find(|it| it.is_file()).or_else(unchanged) {
        // Written into the file that is there, which keeps its mode.
        io::copy(&mut File::open(content)?, &mut File::create(copy)?)?;
    }
    Ok(())
}

fn sha256(path: &Path) -> io::Result<String> {
    let mut reader = BufReader::new(open_regular(path)?);
    let mut hasher = Sha256::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
    Ok(hasher
        .finalize()
        .iter()
        .map(|it| format!("{it:02x}"))
        .collect())
}
