//! Finds a layout's data files, without leaving the site.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use crate::layer::{is_junk_file, unreadable, within_site};
use imprint_data::diagnostic::{Diagnostic, SourceFile};

pub(crate) const YAML: [&str; 2] = ["yml", "yaml"];
/// The deepest folder that is listed, which also ends a loop of symlinks.
pub(crate) const MAX_DEPTH: usize = 32;
/// Links can make a few folders into endlessly many paths.
const MAX_ENTRIES: usize = 2_000_000;

/// The files below `folder`, down to `depth` levels, by their paths within it. They are sorted
/// folder by folder. Hidden files and editors' backups are left out, and a folder that is not there
/// is empty.
pub(crate) fn files(root: &Path, folder: &str, depth: usize) -> Result<Vec<String>, Diagnostic> {
    let mut walk = Walk {
        root,
        folder,
        found: Vec::new(),
        entries: 0,
    };
    if is_folder(root, folder)? {
        within_site(root, folder)?;
        walk.enter("", depth)?;
    }
    Ok(walk.found)
}

/// The names of the folders directly in `folder`, sorted.
pub(crate) fn folders(root: &Path, folder: &str) -> Result<Vec<String>, Diagnostic> {
    let all = if is_folder(root, folder)? {
        within_site(root, folder)?;
        entries(root, folder)?
    } else {
        Vec::new()
    };
    Ok(all
        .into_iter()
        .filter(|(name, kind)| kind.is_dir() || root.join(folder).join(name).is_dir())
        .map(|(name, _)| name)
        .collect())
}

/// Whether `path` is a file. One in a folder that cannot be entered is an error, and not missing.
/// A FIFO or the like counts, so that reading it is an error too.
pub(crate) fn is_file(root: &Path, path: &str) -> Result<bool, Diagnostic> {
    Ok(metadata(root, path)?.is_some_and(|it| !it.is_dir()))
}

fn is_folder(root: &Path, path: &str) -> Result<bool, Diagnostic> {
    Ok(metadata(root, path)?.is_some_and(|it| it.is_dir()))
}

fn metadata(root: &Path, path: &str) -> Result<Option<fs::Metadata>, Diagnostic> {
    match fs::metadata(root.join(path)) {
        Err(why) if why.kind() == ErrorKind::PermissionDenied => Err(unreadable(path, &why)),
        found => Ok(found.ok()),
    }
}

/// `path` without its extension, if that is one of `extensions`.
pub(crate) fn stem<'a>(path: &'a str, extensions: &[&str]) -> Option<&'a str> {
    path.rsplit_once('.')
        .filter(|(_, extension)| extensions.contains(extension))
        .map(|(stem, _)| stem)
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Joins two paths within the site, in the form that messages show.
pub(crate) fn join(folder: &str, name: &str) -> String {
    let mut parts = Vec::new();
    for part in folder
        .split('/')
        .chain(name.split('/'))
        .filter(|part| !matches!(*part, "" | "."))
    {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

/// Reads a file that [`files`] did not list, and which may therefore be missing or lead out of the
/// site.
pub(crate) fn read_if_present(
    root: &Path,
    path: &str,
) -> Result<Option<Arc<SourceFile>>, Diagnostic> {
    if !is_file(root, path)? {
        return Ok(None);
    }
    within_site(root, path)?;
    SourceFile::read(root, path).map(Some)
}

/// `STEM.yml` or `STEM.yaml`.
pub(crate) fn read_yaml_if_present(
    root: &Path,
    stem: &str,
) -> Result<Option<Arc<SourceFile>>, Diagnostic> {
    let [yml, yaml] = YAML.map(|extension| read_if_present(root, &format!("{stem}.{extension}")));
    match (yml?, yaml?) {
        (Some(one), Some(other)) => Err(defined_twice(file_name(stem), one.path(), other.path())),
        (one, other) => Ok(one.or(other)),
    }
}

pub(crate) fn defined_twice(name: &str, first: &str, second: &str) -> Diagnostic {
    Diagnostic::error(format!("`{name}` is defined here and in {first}"))
        .in_file(second)
        .help("keep one of them")
}

fn entries(root: &Path, folder: &str) -> Result<Vec<(String, fs::FileType)>, Diagnostic> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root.join(folder)).map_err(|why| unreadable(folder, &why))? {
        let entry = entry.map_err(|why| unreadable(folder, &why))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && !is_junk_file(&name) {
            found.push((
                name,
                entry.file_type().map_err(|why| unreadable(folder, &why))?,
            ));
        }
    }
    found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

struct Walk<'a> {
    root: &'a Path,
    folder: &'a str,
    found: Vec<String>,
    entries: usize,
}

impl Walk<'_> {
    /// `within` is empty, or ends in a slash.
    fn enter(&mut self, within: &str, depth: usize) -> Result<(), Diagnostic> {
        let here = join(self.folder, within);
        for (name, kind) in entries(self.root, &here)? {
            self.entries += 1;
            if self.entries > MAX_ENTRIES || within.matches('/').count() + 1 >= MAX_DEPTH {
                let limits = format!("{MAX_DEPTH} levels or {MAX_ENTRIES} files");
                return Err(
                    Diagnostic::error(format!("the folder passes the limit of {limits}"))
                        .in_file(here)
                        .help("look for a symlink to a folder above itself"),
                );
            }
            let kind = if kind.is_symlink() {
                let link = join(&here, &name);
                let Some(target) = metadata(self.root, &link)? else {
                    continue;
                };
                within_site(self.root, &link)?;
                target.file_type()
            } else {
                kind
            };
            if !kind.is_dir() {
                self.found.push(format!("{within}{name}"));
            } else if depth > 1 {
                self.enter(&format!("{within}{name}/"), depth - 1)?;
            }
        }
        Ok(())
    }
}
