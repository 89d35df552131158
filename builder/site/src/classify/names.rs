//! The names of hosts, environments and roles.

use imprint_data::diagnostic::Diagnostic;

const MAX_NAME_BYTES: usize = 253;

/// A host's name up to its first dot.
pub(crate) fn short_name(name: &str) -> &str {
    name.split_once('.').map_or(name, |(short, _)| short)
}

/// Checks a name, where `what` says of what. Host and environment names end up in paths, tokens and
/// crontab names.
pub fn check_name(what: &str, name: &str) -> Result<(), Diagnostic> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    if name.len() <= MAX_NAME_BYTES
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(allowed)
    {
        return Ok(());
    }
    Err(
        Diagnostic::error(format!("{name:?} is not a valid {what} name"))
            .help("use letters, digits, `-`, `_` and `.`"),
    )
}

/// The names that hold for a host on `os`: for `rocky/9.3`, `rocky`, `rocky/9` and `rocky/9.3`.
pub fn os_names(os: &str) -> impl Iterator<Item = &str> {
    let ends = os.match_indices(['/', '.']).map(|(at, _)| at);
    // A dot in the system's own name starts no version.
    ends.filter(|at| os[..=*at].contains('/'))
        .chain([os.len()])
        .map(|end| &os[..end])
}
