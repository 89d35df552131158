//! Finds what a `source:` or an `include` names.

use imprint_data::diagnostic::Diagnostic;
use imprint_data::typed::Spanned;
use imprint_site::classify::HostScope;
use imprint_site::layer::{FileContent, FileTree, Layer, SiteFile};
use std::path::Path;
use std::sync::Arc;

/// The most specific layer first. But a role looks in an unrelated role last, so that two roles can
/// each have a `vhost.j2`.
fn search_order<'a>(
    scope: &'a HostScope,
    role: Option<&'a Arc<str>>,
) -> impl Iterator<Item = &'a FileTree> {
    let near = move |layer: &&Arc<Layer>| {
        role.zip(layer.role())
            .is_none_or(|(one, other)| scope.related(one, other))
    };
    let layers = scope.layers.iter().rev();
    layers
        .clone()
        .filter(near)
        .chain(layers.filter(move |layer| !near(layer)))
        .map(|layer| &layer.contents().tree)
}

fn tidy(name: &str) -> &str {
    name.trim_start_matches("./").trim_end_matches('/')
}

pub(crate) fn find_file<'a>(
    scope: &'a HostScope,
    role: Option<&'a Arc<str>>,
    names: &[&str],
) -> Option<&'a Arc<SiteFile>> {
    let is_file = |file: &&Arc<SiteFile>| !matches!(file.body, FileContent::Folder);
    search_order(scope, role).find_map(|tree| {
        names.iter().find_map(|name| {
            let found = tree.files.get(tidy(name));
            found
                .or_else(|| tree.extras.get(tidy(name)))
                .filter(is_file)
        })
    })
}

/// Also finds the name with `.j2` or `.age` after it.
pub(crate) fn file(
    root: &Path,
    scope: &HostScope,
    role: Option<&Arc<str>>,
    name: &Spanned<String>,
) -> Result<Arc<SiteFile>, Diagnostic> {
    let longer = [".j2", ".age"].map(|ending| format!("{}{ending}", name.value));
    match find_file(scope, role, &[name, &longer[0], &longer[1]]) {
        Some(file) => file.followed(root),
        None => Err(missing("file", name).suggest(
            name,
            search_order(scope, role).flat_map(|tree| tree.files.keys()),
        )),
    }
}

pub(crate) fn folder<'a>(
    scope: &'a HostScope,
    role: Option<&'a Arc<str>>,
    name: &'a Spanned<String>,
) -> Result<(&'a FileTree, &'a str), Diagnostic> {
    let tree = search_order(scope, role).find(|tree| tree.has_folder(tidy(name)));
    tree.map(|tree| (tree, tidy(name)))
        .ok_or_else(|| missing("folder", name))
}

fn missing(what: &str, name: &Spanned<String>) -> Diagnostic {
    Diagnostic::error(format!("no layer has the {what} `{}`", name.value))
        .at(&name.span)
        .note("it is looked for in the folder of each of the host's layers, beside init.yml")
}
