//! Finds the sets of files that a host could not hold, or would hold to no effect.

use super::compose::Drafts;
use super::draft::Draft;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, nearest};
use imprint_format::HostPath;
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::path::is_within;
use imprint_site::classify::HostScope;

/// Where `fetch` keeps its generations.
const STATE_FOLDER: &str = "/var/lib/imprint";
const RUN_PARTS_FOLDERS: [&str; 5] = [
    "/etc/cron.d",
    "/etc/cron.hourly",
    "/etc/cron.daily",
    "/etc/cron.weekly",
    "/etc/cron.monthly",
];

/// Also lets what is inside an atomic directory follow its rules.
pub(crate) fn vet(drafts: &mut Drafts, scope: &HostScope, problems: &mut Diagnostics) {
    let mut inside_atomic = Vec::new();
    for draft in drafts.values() {
        problems.extend(draft.conflict(scope));
        let above: Vec<&Draft> = draft
            .entry
            .path
            .ancestors()
            .filter_map(|folder| drafts.get(folder))
            .collect();
        if let Some(atomic) = above
            .iter()
            .find(|it| it.entry.kind == EntryKind::AtomicDirectory)
        {
            inside_atomic.push((
                draft.entry.path.clone(),
                atomic.entry.early,
                atomic.entry.keep,
            ));
        }
        let Some(last) = draft.giver().or(draft.history.last()) else {
            continue;
        };
        problems.extend(objection(draft, &above, drafts).map(|problem| last.blame(problem)));
    }
    for (path, early, keep) in inside_atomic {
        let Some(Draft { entry, .. }) = drafts.get_mut(&path) else {
            continue;
        };
        entry.early = early;
        entry.keep = keep;
        match entry.kind {
            EntryKind::Append => entry.kind = EntryKind::File,
            EntryKind::AtomicDirectory => entry.kind = EntryKind::Directory,
            EntryKind::Absent => drop(drafts.remove(&path)),
            _ => {}
        }
    }
}

fn objection(draft: &Draft, above: &[&Draft], all: &Drafts) -> Option<Diagnostic> {
    let Entry { path, kind, .. } = &draft.entry;
    if draft.giver().is_none() {
        let given = all
            .values()
            .filter(|it| it.giver().is_some())
            .map(|it| it.entry.path.as_str());
        let problem = Diagnostic::error(format!("no layer gives the file {path}"))
            .help("put it in root/, or give it `source` or `content`; to set just the mode of the host's own file, add `content: \"\", append: true`");
        return Some(match nearest(path.as_str(), given) {
            Some(meant) => problem.label(format!("did you mean `{meant}`?")),
            None => problem,
        });
    }
    if is_within(path.as_str(), STATE_FOLDER) {
        return Some(Diagnostic::error(format!(
            "{STATE_FOLDER} belongs to `fetch`, and cannot be managed"
        )));
    }
    if *kind == EntryKind::Absent {
        return None;
    }
    if let Some(blocker) = above.iter().find(|it| !it.entry.kind.is_directory()) {
        let problem = Diagnostic::error(format!(
            "{path} is inside {}, which is not to be a folder",
            blocker.entry.path
        ));
        return Some(problem.note(format!("that comes from {}", blocker.giver()?.place())));
    }
    skipped_name(path).filter(|_| !kind.is_directory())
}

/// cron and sudo silently pass over some names.
fn skipped_name(path: &HostPath) -> Option<Diagnostic> {
    let folder = path.ancestors().next()?;
    let name = path.file_name();
    let reader = match folder {
        // A hidden file is meant to be passed over.
        _ if name.starts_with('.') => return None,
        "/etc/sudoers.d" if name.contains('.') || name.ends_with('~') => "sudo",
        _ if RUN_PARTS_FOLDERS.contains(&folder)
            && !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) =>
        {
            "cron"
        }
        _ => return None,
    };
    Some(
        Diagnostic::error(format!("{reader} would ignore {path} because of its name"))
            .help("use only letters, digits, `-` and `_`, and no dot"),
    )
}
