//! Finds the files that cron or sudo would pass over without a word.

use super::{Item, PLACEHOLDER};
use imprint_data::diagnostic::Diagnostic;
use imprint_format::HostPath;
use imprint_format::entry::{Entry, EntryKind};

/// What reads a file, going by its path.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    SystemCrontab,
    /// It is named after its user.
    UserCrontab,
    /// cron runs the programs of a folder through `run-parts`.
    RunParts,
    Sudo,
    SudoFolder,
}

/// The folders of which only the files directly inside are read, and by what.
const FLAT_FOLDERS: [(&str, &str); 8] = [
    ("/etc/cron.d", "cron"),
    ("/etc/cron.hourly", "cron"),
    ("/etc/cron.daily", "cron"),
    ("/etc/cron.weekly", "cron"),
    ("/etc/cron.monthly", "cron"),
    ("/etc/cron.yearly", "cron"),
    ("/var/spool/cron/crontabs", "cron"),
    ("/etc/sudoers.d", "sudo"),
];

fn reader_of(path: &HostPath) -> Option<Reader> {
    match (path.ancestors().next()?, path.file_name()) {
        // A hidden file is meant to be ignored.
        (_, name) if name.starts_with('.') => None,
        ("/etc", "crontab") | ("/etc/cron.d", _) => Some(Reader::SystemCrontab),
        ("/var/spool/cron" | "/var/spool/cron/crontabs", _) => Some(Reader::UserCrontab),
        (
            "/etc/cron.hourly" | "/etc/cron.daily" | "/etc/cron.weekly" | "/etc/cron.monthly"
            | "/etc/cron.yearly",
            _,
        ) => Some(Reader::RunParts),
        ("/etc", "sudoers") | ("/etc/sudoers.d", _) => Some(Reader::Sudo),
        _ => None,
    }
}

pub(super) fn is_crontab(path: &HostPath) -> bool {
    matches!(
        reader_of(path),
        Some(Reader::SystemCrontab | Reader::UserCrontab)
    )
}

/// The error for a file that would be ignored because it is in a subfolder.
pub(super) fn check_depth(entry: &Entry) -> Option<Diagnostic> {
    let path = &entry.path;
    FLAT_FOLDERS.iter().find_map(|(folder, program)| {
        let within = path.as_str().strip_prefix(folder)?.strip_prefix('/')?;
        let is_hidden = within.split('/').any(|name| name.starts_with('.'));
        (within.contains('/') && !is_hidden && !entry.kind.is_directory()).then(|| {
            Diagnostic::error(format!("{program} would ignore {path} because it is in a subfolder"))
                .help(format!("put it directly in {folder}; if another file includes or runs it, keep it elsewhere, or start the subfolder's name with a dot"))
        })
    })
}

/// The error for a file that would be ignored for its name, owner or mode.
pub(super) fn check_entry(entry: &Entry) -> Option<Diagnostic> {
    // sudo passes over a whole folder for the same reasons as over a file.
    let is_sudo_folder = entry.kind.is_directory() && entry.path.as_str() == "/etc/sudoers.d";
    let reader = match is_sudo_folder {
        true => Reader::SudoFolder,
        false => reader_of(&entry.path).filter(|_| !entry.kind.is_directory())?,
    };
    let has_attributes =
        is_sudo_folder || matches!(entry.kind, EntryKind::File | EntryKind::Append);
    let (cause, help) = if has_bad_name(reader, entry.path.file_name()) {
        ("name", "use only letters, digits, `-` and `_`, and no dot")
    } else if has_attributes && has_bad_owner(reader, entry) {
        ("owner", "leave it to root")
    } else {
        (
            "mode",
            mode_advice(reader, entry).filter(|_| has_attributes)?,
        )
    };
    let program = if matches!(reader, Reader::Sudo | Reader::SudoFolder) {
        "sudo"
    } else {
        "cron"
    };
    let message = format!(
        "{program} would ignore {} because of its {cause}",
        entry.path
    );
    Some(Diagnostic::error(message).help(help))
}

fn has_bad_name(reader: Reader, name: &str) -> bool {
    match reader {
        Reader::Sudo => name.contains('.') || name.ends_with('~'),
        Reader::UserCrontab | Reader::SudoFolder => false,
        Reader::SystemCrontab | Reader::RunParts => !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
    }
}

fn has_bad_owner(reader: Reader, entry: &Entry) -> bool {
    let other = entry.owner.as_deref().filter(|owner| !is_root(owner));
    other.is_some_and(|owner| match reader {
        Reader::SystemCrontab | Reader::Sudo | Reader::SudoFolder => true,
        // Only the host knows whose a number is.
        Reader::UserCrontab => owner != entry.path.file_name() && owner.parse::<u32>().is_err(),
        Reader::RunParts => false,
    })
}

/// What to do about a mode that `reader` refuses.
fn mode_advice(reader: Reader, entry: &Entry) -> Option<&'static str> {
    let has = |bits: u32| entry.mode.is_some_and(|mode| mode & bits != 0);
    // A part for the host's own file may well be there just to turn that off.
    let is_whole = entry.kind == EntryKind::File;
    let is_executable = entry
        .mode
        .map_or(entry.executable, |mode| mode & 0o111 != 0);
    let group_is_not_root = entry.group.as_deref().is_some_and(|group| !is_root(group));
    let others_may_write = has(0o002) || (has(0o020) && group_is_not_root);
    match reader {
        Reader::SystemCrontab if has(0o022) => {
            Some("only its owner may write it: give it `mode: 0644`")
        }
        Reader::UserCrontab if is_whole && entry.mode != Some(0o600) => {
            Some("give it `mode: 0600`")
        }
        Reader::RunParts if is_whole && !is_executable => {
            Some("make it executable, or give it `mode: 0755`; to turn a job off, mark it `absent`")
        }
        Reader::SudoFolder if others_may_write => {
            Some("only root may write it: give it `mode: 0750`")
        }
        Reader::Sudo if others_may_write => Some("only root may write it: give it `mode: 0440`"),
        _ => None,
    }
}

fn is_root(name: &str) -> bool {
    matches!(name, "root" | "0")
}

/// Fails if `item` is a whole crontab whose last line does not end, or that is saved as on Windows.
/// `place` is where it comes from.
pub(super) fn check_lines(item: &Item, place: &str) -> Result<(), Diagnostic> {
    let crontab = item
        .entry()
        .filter(|it| it.kind == EntryKind::File && is_crontab(&it.path));
    let Some(entry) = crontab else {
        return Ok(());
    };
    let bytes = item.body.read()?;
    if bytes.starts_with("\u{feff}".as_bytes()) || bytes.windows(2).any(|pair| pair == b"\r\n") {
        let message = format!(
            "cron would misread {} because of its CRLF line ends or byte-order mark",
            entry.path
        );
        return Err(Diagnostic::error(message)
            .in_file(place)
            .help("save it with LF line ends, and without a byte-order mark"));
    }
    let rest = bytes
        .rsplit(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    let rest = String::from_utf8_lossy(rest.trim_ascii());
    // Without the key, there is no telling how a secret ends.
    let ends_in_secret = entry.secret && rest.contains(PLACEHOLDER) && rest.ends_with('>');
    if rest.is_empty() || rest.starts_with('#') || ends_in_secret {
        return Ok(());
    }
    let message = format!(
        "cron would ignore {} because its last line does not end",
        entry.path
    );
    Err(Diagnostic::error(message)
        .in_file(place)
        .help("add a line break at the end"))
}
