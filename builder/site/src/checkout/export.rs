//! A site without its repository, as an archive of a commit is. Such archives leave out submodules,
//! and often what is in Git LFS.

use super::{missing_submodule, stand_in};
use crate::layout::read_if_present;
use imprint_data::diagnostic::Diagnostics;
use std::path::{Component, Path};

/// What the site's own `.gitmodules` and `.gitattributes` show to be missing.
pub(super) fn problems(root: &Path) -> Diagnostics {
    let text = |name| {
        let file = read_if_present(root, name).ok().flatten();
        file.map(|it| it.text().to_owned()).unwrap_or_default()
    };
    let mut problems = Diagnostics::new();
    for line in text(".gitmodules").lines() {
        if let Some((key, value)) = line.split_once('=')
            && key.trim() == "path"
            && let path = Path::new(value.trim().trim_matches('"'))
            && path
                .components()
                .all(|it| matches!(it, Component::Normal(_)))
            && let folder = root.join(path)
            && folder.canonicalize().ok().is_none_or(|real| real == folder)
        {
            problems.extend(missing_submodule(root, &folder));
        }
    }
    if text(".gitattributes").contains("filter=") {
        let entries = walkdir::WalkDir::new(root).into_iter().flatten();
        problems.extend(entries.filter_map(|entry| stand_in::problem(root, entry.path())));
    }
    problems
}
