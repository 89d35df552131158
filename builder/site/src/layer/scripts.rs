//! A layer's `scripts/` folder.

use super::file::{FileContent, SiteFile};
use super::tree::FileTree;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, nearest};
use std::path::Path;
use std::sync::Arc;

/// The scripts that `fetch` runs. Any other file in `scripts/` is a helper.
pub const HOOKS: [&str; 5] = ["pre", "fix", "post", "install", "uninstall"];
const ROLE_HOOKS: [&str; 2] = ["install", "uninstall"];

/// One file of a layer's `scripts/` folder.
pub struct ScriptFile {
    /// Its name on the host: that of a hook, or a helper's path within the folder.
    pub name: String,
    pub file: Arc<SiteFile>,
    pub encrypted: bool,
}

pub(super) fn find(
    root: &Path,
    tree: &FileTree,
    in_role: bool,
    problems: &mut Diagnostics,
) -> Vec<ScriptFile> {
    let mut scripts: Vec<ScriptFile> = Vec::new();
    for (path, file) in tree
        .below("scripts")
        .filter(|(_, file)| !matches!(file.body, FileContent::Folder))
    {
        let Some(file) = problems.ok_or_report(file.followed(root)) else {
            continue;
        };
        let plain = path.strip_suffix(".age").unwrap_or(path);
        // `post.sh` is `post`, unless there is a `post` for it to be the helper of.
        let stem = plain
            .split_once('.')
            .map(|(stem, _)| stem)
            .filter(|_| !plain.contains('/'));
        let hook = stem.filter(|stem| {
            HOOKS.contains(stem) && !tree.files.contains_key(&format!("scripts/{stem}"))
        });
        let name = hook.unwrap_or(plain);
        let problem = if hook.is_some() && plain.ends_with(".j2") {
            Some(
                Diagnostic::error("a script cannot be a template")
                    .help("list the parameters that it needs under `uses:`"),
            )
        } else if ROLE_HOOKS.contains(&name) && !in_role {
            Some(Diagnostic::error(format!(
                "only a role can have an `{name}` script"
            )))
        } else if let Some(twin) = scripts.iter().find(|script| script.name == name) {
            Some(Diagnostic::error(format!(
                "{} is the `{name}` script too; keep one of them",
                twin.file.name
            )))
        } else {
            let meant = nearest(stem.unwrap_or(plain), HOOKS)
                .filter(|hook| Some(*hook) != stem && *hook != name);
            meant.map(|hook| {
                Diagnostic::warning(format!("nothing runs this script; did you mean `{hook}`?"))
            })
        };
        problems.extend(problem.map(|problem| problem.in_file(&*file.name)));
        scripts.push(ScriptFile {
            name: name.to_owned(),
            file,
            encrypted: plain != path,
        });
    }
    scripts
}
