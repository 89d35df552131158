//! Whether the files on disk are the whole site, and which of them git ignores.

mod export;
mod stand_in;
mod survey;

pub use stand_in::LfsPointer;

use crate::git::{self, Git, IndexEntry};
use anyhow::Result;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::text::count;
use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// Leaves out every path for which `.gitattributes` names no filter.
pub const ONLY_FILTERED: &str = ":(exclude,attr:!filter)";

const LIST_UNTRACKED: [&str; 4] = ["ls-files", "-z", "--others", "--exclude-standard"];
const ONLY_IGNORED: [&str; 2] = ["--ignored", "--directory"];

/// The state of a site's folder. git is asked once, and only by commands that read layers' files.
pub struct Checkout {
    root: Arc<Path>,
    findings: OnceLock<Findings>,
}

#[derive(Default)]
struct Findings {
    /// Absolute paths. A folder stands for all that is in it.
    ignored: HashSet<PathBuf>,
    problems: Diagnostics,
}

impl Checkout {
    /// `ignored` is given for a copy that imprint made itself, which needs no inspection.
    pub(crate) fn new(root: &Arc<Path>, ignored: Option<&[PathBuf]>) -> Arc<Self> {
        let known = ignored.map(|paths| Findings {
            ignored: paths.iter().map(|path| root.join(path)).collect(),
            problems: Diagnostics::new(),
        });
        Arc::new(Self {
            root: root.clone(),
            findings: known.map(OnceLock::from).unwrap_or_default(),
        })
    }

    /// What the folder lacks. With an error here, no host's files can be trusted to be complete.
    pub fn problems(&self) -> &Diagnostics {
        &self.findings().problems
    }

    /// The files and folders that git ignores, relative to the site.
    pub fn ignored(&self) -> impl Iterator<Item = &Path> {
        let all = self.findings().ignored.iter();
        all.filter_map(|path| path.strip_prefix(&self.root).ok())
    }

    /// Whether git ignores the absolute `path`, or a folder above it.
    pub(crate) fn ignores(&self, path: &Path) -> bool {
        let ignored = &self.findings().ignored;
        !ignored.is_empty() && path.ancestors().any(|above| ignored.contains(above))
    }

    fn findings(&self) -> &Findings {
        self.findings.get_or_init(|| {
            let mut inspection = Inspection {
                root: &self.root, inspected: HashSet::new(), findings: Findings::default(),
            };
            if let Err(why) = inspection.site() {
                let problem = Diagnostic::error("git cannot say whether this checkout is complete")
                    .note(format!("{why:#}"))
                    .help("make `git status` work in the site, or use a copy that is outside any repository");
                inspection.findings.problems.push(problem);
            }
            inspection.findings
        })
    }
}

struct Inspection<'a> {
    root: &'a Path,
    /// The tops of the repositories that git was asked about.
    inspected: HashSet<PathBuf>,
    findings: Findings,
}

impl Inspection<'_> {
    fn site(&mut self) -> Result<()> {
        let nested = match survey::nested_repositories(self.root) {
            Ok(nested) => nested,
            Err(problems) => {
                self.findings.problems = problems;
                return Ok(());
            }
        };
        match Git::containing(self.root) {
            Some(git) => self.repository(&git)?,
            None => self.findings.problems = export::problems(self.root),
        }
        nested
            .iter()
            .try_for_each(|folder| self.unregistered(folder))
    }

    /// Adds what a repository ignores that lies in the site and is no submodule.
    fn unregistered(&mut self, folder: &Path) -> Result<()> {
        let is_ignored = folder
            .ancestors()
            .any(|it| self.findings.ignored.contains(it));
        let is_settled = is_ignored || self.inspected.contains(folder);
        // A copy of a submodule has a `.git` that leads nowhere.
        let is_repository = |git: &Git| {
            folder.join(".git/objects").is_dir()
                || git.run(&["rev-parse", "--resolve-git-dir", ".git"]).is_ok()
        };
        if let Some(git) = Git::rooted_at(folder).filter(|git| !is_settled && is_repository(git)) {
            let ignored = git.run_on_folder(&[&LIST_UNTRACKED[..], &ONLY_IGNORED].concat())?;
            let absolute = git::paths(&ignored).map(|path| folder.join(path));
            self.findings.ignored.extend(absolute);
        }
        Ok(())
    }

    fn repository(&mut self, git: &Git) -> Result<()> {
        self.inspected.insert(git.top.clone());
        let ignored = [&LIST_UNTRACKED[..], &ONLY_IGNORED].concat();
        let filtered = ["ls-files", "-z", "--cached", ONLY_FILTERED];
        // Threads of their own, since a worker of the pool that waited here could take up a job that
        // waits for this one.
        let [index, ignored, filtered] = std::thread::scope(|scope| {
            [&IndexEntry::LIST[..], &ignored, &filtered]
                .map(|arguments| scope.spawn(move || git.run_on_folder(arguments)))
                .map(|it| {
                    it.join()
                        .unwrap_or_else(|_| anyhow::bail!("cannot run git"))
                })
        });
        let index = index?;
        if index.is_empty() && git.run_on_folder(&LIST_UNTRACKED)?.is_empty() {
            // The whole site is ignored, as a generated one is, so this repository is not about it.
            self.findings.problems = export::problems(self.root);
            return Ok(());
        }
        let ignored = ignored?;
        let absolute = git::paths(&ignored).map(|path| git.top.join(path));
        self.findings.ignored.extend(absolute);
        for path in git::paths(&filtered?) {
            let problem = stand_in::problem(self.root, &git.top.join(path));
            self.findings.problems.extend(problem);
        }
        self.find_stand_ins(git, &index);
        let mut left_out = Vec::new();
        for entry in IndexEntry::all_in(&index).filter(|it| it.skipped || it.submodule.is_some()) {
            let path = git.top.join(entry.path);
            if entry.skipped && path.symlink_metadata().is_err() {
                left_out.push(path);
            } else if let Some(commit) = entry.submodule {
                self.submodule(&path, commit)?;
            }
        }
        if let Some(first) = left_out.first() {
            let message = format!(
                "this is a sparse checkout, which lacks {} of the site",
                count(left_out.len(), "file")
            );
            let problem = Diagnostic::error(message)
                .in_file(shown(self.root, first))
                .help("run `git sparse-checkout disable`, or add the site's whole folder to it");
            self.findings.problems.push(problem);
        }
        Ok(())
    }

    /// Reports the files in which git has put conflict markers, or the name of a link's target.
    fn find_stand_ins(&mut self, git: &Git, index: &[u8]) {
        let links_are_files = LazyCell::new(|| {
            git.run(&["config", "--type=bool", "core.symlinks"])
                .is_ok_and(|it| it == "false")
        });
        for entry in IndexEntry::all_in(index).filter(|it| it.conflicted || it.is_symlink) {
            let path = git.top.join(entry.path);
            let problem = if entry.conflicted {
                Diagnostic::error("this file has a merge conflict")
                    .help("resolve it, and `git add` it")
            } else if path.symlink_metadata().is_ok_and(|it| it.is_file()) && *links_are_files {
                Diagnostic::error("this symlink is checked out as a plain file").help(
                    "clone with `git clone -c core.symlinks=true`, on a disk that has symlinks",
                )
            } else {
                continue;
            };
            self.findings
                .problems
                .push(problem.in_file(shown(self.root, &path)));
        }
    }

    fn submodule(&mut self, folder: &Path, recorded: &str) -> Result<()> {
        if let Some(problem) = missing_submodule(self.root, folder) {
            self.findings.problems.push(problem);
        } else if let Some(git) = Git::rooted_at(folder) {
            if git.run(&["rev-parse", "HEAD"])? != recorded {
                let problem = Diagnostic::warning(
                    "this submodule is not at the commit that the site records",
                )
                .in_file(shown(self.root, folder))
                .help("run `git submodule update`, or `git add` it to record the one that it has");
                self.findings.problems.push(problem);
            }
            self.repository(&git)?;
        }
        Ok(())
    }
}

/// The error if the submodule at `folder` has no files.
fn missing_submodule(root: &Path, folder: &Path) -> Option<Diagnostic> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_empty = entries.into_iter().all(|entry| entry.file_name() == ".git");
    is_empty.then(|| {
        Diagnostic::error("this submodule is not checked out")
            .in_file(shown(root, folder))
            .help("run `git submodule update --init --recursive`, or `git rm` it if it is to go")
    })
}

/// What messages call the absolute `path`.
fn shown(root: &Path, path: &Path) -> String {
    path.strip_prefix(root)
        .unwrap_or(path)
        .display()
        .to_string()
}
