//! What must be known of a site's folder before git is asked about it.

use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// git opens these wherever it finds them, and would wait for ever on a FIFO.
const READ_BY_GIT: [&str; 3] = [".gitignore", ".gitattributes", ".gitmodules"];

/// The folders below `root` that have a `.git` of their own, the outer ones first. Fails on a file
/// that would hang git.
pub(super) fn nested_repositories(root: &Path) -> Result<Vec<PathBuf>, Diagnostics> {
    let mut found = Vec::new();
    let mut problems = Diagnostics::new();
    let mut walk = WalkDir::new(root).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        // Whatever needs a folder that cannot be read reports it.
        let Ok(entry) = entry else { continue };
        let kind = entry.file_type();
        if entry.file_name() == ".git" {
            found.extend(
                entry
                    .path()
                    .parent()
                    .filter(|it| *it != root)
                    .map(Path::to_owned),
            );
            if kind.is_dir() {
                walk.skip_current_dir();
            }
        } else if !(kind.is_file() || kind.is_dir() || kind.is_symlink())
            && READ_BY_GIT.iter().any(|name| entry.file_name() == *name)
        {
            problems.push(
                Diagnostic::error("not a regular file").in_file(super::shown(root, entry.path())),
            );
        }
    }
    found.sort();
    if problems.has_errors() {
        Err(problems)
    } else {
        Ok(found)
    }
}
