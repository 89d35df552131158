//! The files in a layer's folder, and the endings of their names.

use super::file::{FileContent, SiteFile, is_junk_file, unreadable, within_site};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_format::HostPath;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

const MAX_FOLDER_DEPTH: usize = 128;

/// Files by their path within a folder.
#[derive(Default)]
pub struct FileTree {
    pub files: BTreeMap<String, Arc<SiteFile>>,
    /// What only a `verbatim` folder takes, or a `source` by its name: editors' backups, `.gitkeep`
    /// files and empty folders.
    pub extras: BTreeMap<String, Arc<SiteFile>>,
    /// The extras that cannot be read, which matters only if they are taken.
    pub(super) unread_extras: BTreeMap<String, Diagnostic>,
}

/// How the end of a name, `NAME[.whole|.part][.j2][.age]`, says to treat a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Suffixes {
    pub whole: bool,
    pub part: bool,
    pub template: bool,
    pub encrypted: bool,
}

impl Suffixes {
    /// Splits `path` into the path without its endings, and what they ask for.
    pub fn of(path: &str) -> (&str, Self) {
        let mut rest = path;
        let mut strip = |ending: &str| {
            let shorter = rest
                .strip_suffix(ending)
                .filter(|it| !it.is_empty() && !it.ends_with('/'));
            rest = shorter.unwrap_or(rest);
            shorter.is_some()
        };
        let encrypted = strip(".age");
        let template = strip(".j2");
        let whole = strip(".whole");
        let part = !whole && strip(".part");
        (
            rest,
            Self {
                whole,
                part,
                template,
                encrypted,
            },
        )
    }
}

/// Whether the endings of file names, such as `.j2`, have a meaning.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    BySuffix,
    /// By suffix, and a whole file wins over a part beside it.
    Flacm,
    Verbatim,
}

/// A file of a tree, at its place on the host.
#[derive(Clone)]
pub struct PlacedFile {
    pub path: HostPath,
    pub file: Arc<SiteFile>,
    pub suffixes: Suffixes,
}

impl FileTree {
    /// Reads `root/folder`, but not the folders in it that are named in `skipped`. A link directly
    /// in it may stand for a folder elsewhere in the site. All other links stay links.
    pub fn read(root: &Path, folder: &str, skipped: &[&str], problems: &mut Diagnostics) -> Self {
        let mut walk = Walk {
            root,
            folder,
            skipped,
            in_junk: false,
            tree: Self::default(),
            problems,
        };
        if let Err(problem) = within_site(root, folder).and_then(|path| walk.enter(&path, "", 0)) {
            walk.problems.push(problem);
        }
        walk.tree
    }

    /// The files below `folder`, by their paths within it.
    pub(crate) fn below<'a>(
        &'a self,
        folder: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Arc<SiteFile>)> + use<'a> {
        below(&self.files, folder)
    }

    /// Takes out the files of `root/` and `scripts/` for which `is_ignored` holds, given each one's
    /// path in the tree, and returns them.
    pub(super) fn split_off_ignored(&mut self, is_ignored: impl Fn(&str) -> bool) -> Self {
        let unasked = |name: &str| name.starts_with("root/") || name.starts_with("scripts/");
        let ignored = self
            .files
            .extract_if(.., |name, _| unasked(name) && is_ignored(name));
        Self {
            files: ignored.collect(),
            ..Self::default()
        }
    }

    /// Whether it has nothing at all.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.extras.is_empty()
    }

    /// Whether it has `folder`, empty or not.
    pub fn has_folder(&self, folder: &str) -> bool {
        self.below(folder).next().is_some()
            || below(&self.extras, folder).any(|(_, it)| !matches!(it.body, FileContent::Folder))
            || self
                .files
                .get(folder)
                .is_some_and(|it| matches!(it.body, FileContent::Folder))
    }

    /// Lays the files below `folder` out under `target`, or else under `/`.
    pub fn place(
        &self,
        folder: &str,
        target: Option<&HostPath>,
        naming: Naming,
        problems: &mut Diagnostics,
    ) -> Vec<PlacedFile> {
        let target = target.map_or("", HostPath::as_str);
        let mut placed: BTreeMap<HostPath, PlacedFile> = BTreeMap::new();
        let is_whole = naming == Naming::Verbatim;
        let unread = below(&self.unread_extras, folder).filter(|_| is_whole);
        problems.extend(unread.map(|(_, problem)| problem.clone()));
        let extras = below(&self.extras, folder).filter(|_| is_whole);
        for (name, file) in self.below(folder).chain(extras) {
            let (name, suffixes) = match file.body {
                _ if naming == Naming::Verbatim => (name, Suffixes::default()),
                FileContent::Disk { .. } | FileContent::Memory(_) => Suffixes::of(name),
                FileContent::Symlink(_) | FileContent::Folder => (
                    name.strip_suffix(".whole").unwrap_or(name),
                    Suffixes::default(),
                ),
            };
            let is_misordered = naming == Naming::BySuffix
                && suffixes.part
                && !suffixes.template
                && !suffixes.encrypted
                && Suffixes::of(name).1 != Suffixes::default();
            if is_misordered {
                let problem = Diagnostic::error(format!("this part would be appended as it is, to a file named `{name}`"))
                    .help("the endings go in the order `.part.j2.age`; if it is meant, declare it under `files` with `append` and `verbatim`");
                problems.push(problem.in_file(&*file.name));
            }
            let path = format!("{target}/{name}").parse::<HostPath>();
            let Some(path) = problems.ok_or_report(
                path.map_err(|why| Diagnostic::error(why.to_string()).in_file(&*file.name)),
            ) else {
                continue;
            };
            let new = PlacedFile {
                path: path.clone(),
                file: file.clone(),
                suffixes,
            };
            let winner = match placed.remove(&path) {
                Some(old) => pick_winner(old, new, naming, problems),
                None => new,
            };
            placed.insert(path, winner);
        }
        placed.into_values().collect()
    }
}

fn below<'a, T>(
    all: &'a BTreeMap<String, T>,
    folder: &str,
) -> impl Iterator<Item = (&'a str, &'a T)> + use<'a, T> {
    let prefix = format!("{folder}/");
    let from = all.range(prefix.clone()..);
    from.map_while(move |(name, it)| Some((name.strip_prefix(&prefix)?, it)))
}

/// Picks between two files of one tree that are for the same path, and reports the other.
fn pick_winner(
    one: PlacedFile,
    other: PlacedFile,
    naming: Naming,
    problems: &mut Diagnostics,
) -> PlacedFile {
    let (winner, loser) = if one.suffixes.part {
        (other, one)
    } else {
        (one, other)
    };
    let problem = if winner.suffixes.part == loser.suffixes.part {
        Diagnostic::error(format!(
            "{} is for {} too; keep one of them",
            winner.file.name, winner.path
        ))
    } else {
        let message = format!(
            "this part is not used, since its layer has the whole file {}",
            winner.file.name
        );
        match naming {
            Naming::Flacm => Diagnostic::warning(message),
            _ => Diagnostic::error(message)
                .help("move the part's text into the whole file, or remove the part"),
        }
    };
    problems.push(problem.in_file(&*loser.file.name));
    winner
}

struct Walk<'a> {
    root: &'a Path,
    folder: &'a str,
    skipped: &'a [&'a str],
    /// The entry that is being visited is junk, or is in a folder that is.
    in_junk: bool,
    tree: FileTree,
    problems: &'a mut Diagnostics,
}

impl Walk<'_> {
    /// `within` is the path from the tree's folder: empty, or ending in a slash.
    fn enter(&mut self, path: &Path, within: &str, depth: usize) -> Result<(), Diagnostic> {
        let shown = format!("{}/{within}", self.folder);
        if depth > MAX_FOLDER_DEPTH {
            return Err(Diagnostic::error(format!(
                "folders nest deeper than the limit of {MAX_FOLDER_DEPTH}"
            ))
            .in_file(shown));
        }
        let folder_is_junk = self.in_junk;
        let mut is_empty = true;
        for entry in fs::read_dir(path).map_err(|why| unreadable(&shown, &why))? {
            let entry = entry.map_err(|why| unreadable(&shown, &why))?;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            // Not even a verbatim folder takes this, since it may hold credentials.
            if name == ".git" {
                continue;
            }
            is_empty = false;
            let is_marker = matches!(&*name, ".gitkeep" | ".keep");
            if is_marker && !folder_is_junk {
                self.tree
                    .files
                    .extend(folder_entry(within, format!("{shown}{name}")));
            }
            self.in_junk = folder_is_junk || is_marker || is_junk_file(&name);
            let visited = self.visit(&entry, within, depth);
            match visited {
                Err(problem) if self.in_junk => {
                    self.tree
                        .unread_extras
                        .insert(format!("{within}{name}"), problem);
                }
                Err(problem) => self.problems.push(problem),
                Ok(()) => {}
            }
        }
        self.in_junk = folder_is_junk;
        if is_empty {
            self.tree.extras.extend(folder_entry(within, shown));
        }
        Ok(())
    }

    fn visit(
        &mut self,
        entry: &fs::DirEntry,
        within: &str,
        depth: usize,
    ) -> Result<(), Diagnostic> {
        let name = entry.file_name();
        let shown = format!("{}/{within}{}", self.folder, name.display());
        let not_utf8 =
            || Diagnostic::error("the name, or the link's target, is not UTF-8").in_file(&shown);
        let name = name.to_str().ok_or_else(not_utf8)?;
        let metadata = entry.metadata().map_err(|why| unreadable(&shown, &why))?;
        // Such a link to nothing would pass for a layer without files.
        if depth == 0 && metadata.is_symlink() && matches!(name, "root" | "scripts") {
            within_site(self.root, &shown)?;
        }
        let linked_folder = depth == 0 && metadata.is_symlink() && entry.path().is_dir();
        if metadata.is_dir() || linked_folder {
            if depth == 0 && self.skipped.contains(&name) {
                return Ok(());
            }
            let path = if linked_folder {
                within_site(self.root, &shown)?
            } else {
                entry.path()
            };
            return self.enter(&path, &format!("{within}{name}/"), depth + 1);
        }
        let file = if metadata.is_symlink() {
            let target = fs::read_link(entry.path()).map_err(|why| unreadable(&shown, &why))?;
            SiteFile::new(
                &*shown,
                FileContent::Symlink(target.to_str().ok_or_else(not_utf8)?.to_owned()),
            )
        } else {
            SiteFile::regular(&shown, entry.path(), &metadata)?
        };
        let files = match self.in_junk {
            true => &mut self.tree.extras,
            false => &mut self.tree.files,
        };
        files.insert(format!("{within}{name}"), file);
        Ok(())
    }
}

/// The entry for the folder `within`, unless that is the tree's own.
fn folder_entry(within: &str, shown: String) -> Option<(String, Arc<SiteFile>)> {
    let path = within.strip_suffix('/')?;
    Some((path.to_owned(), SiteFile::new(shown, FileContent::Folder)))
}

#[cfg(test)]
mod tests {
    use super::Suffixes;

    #[test]
    fn endings_are_read_from_the_outside_in() {
        let all = Suffixes {
            whole: false,
            part: true,
            template: true,
            encrypted: true,
        };
        assert_eq!(
            Suffixes::of("etc/sudoers.part.j2.age"),
            ("etc/sudoers", all)
        );
        assert_eq!(Suffixes::of("srv/page.j2.whole").0, "srv/page.j2");
        assert_eq!(Suffixes::of("srv/a.part.whole").0, "srv/a.part");
        assert_eq!(
            Suffixes::of("home/.age"),
            ("home/.age", Suffixes::default())
        );
    }
}
