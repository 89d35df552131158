//! Checks the names and paths that become arguments of a host's own tools.

use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::typed::Spanned;
use imprint_format::HostPath;

/// Fails unless `name` has only letters, digits, `_.-` and `also_allowed`, and cannot pass for an
/// option.
pub(crate) fn check_name(
    what: &str,
    name: &str,
    also_allowed: &str,
    span: &Span,
) -> Result<(), Diagnostic> {
    let allowed =
        |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c) || also_allowed.contains(c);
    if name.is_empty()
        || name.len() > 255
        || name.starts_with(['-', '.'])
        || !name.chars().all(allowed)
    {
        return Err(Diagnostic::error(format!("{name:?} is not a valid {what}")).at(span));
    }
    Ok(())
}

pub(crate) fn check_account_name(name: &str, span: &Span) -> Result<(), Diagnostic> {
    check_name("user or group name", name, "$@", span)
}

/// Parses an absolute path. A folder may be written with a slash at its end.
pub(crate) fn host_path(text: &str, span: &Span) -> Result<HostPath, Diagnostic> {
    let trimmed = text
        .strip_suffix('/')
        .filter(|it| !it.is_empty())
        .unwrap_or(text);
    trimmed
        .parse()
        .map_err(|why: imprint_format::FormatError| Diagnostic::error(why.to_string()).at(span))
}

/// Parses watched paths, each of which covers all that is below it.
pub(crate) fn watched(paths: &[Spanned<String>]) -> Result<Vec<HostPath>, Diagnostic> {
    let parse = |path: &Spanned<String>| match path.contains('*') {
        true => Err(Diagnostic::error("a watched path cannot be a glob")
            .at(&path.span)
            .help("a folder stands for all that is below it")),
        false => host_path(path, &path.span),
    };
    paths
        .iter()
        .map(parse)
        .collect::<Result<Vec<_>, _>>()
        .map(distinct)
}

/// `items` in their order, without repeats.
pub(crate) fn distinct<T: std::hash::Hash + Eq>(items: Vec<T>) -> Vec<T> {
    indexmap::IndexSet::<T>::from_iter(items)
        .into_iter()
        .collect()
}
