//! Finds files that conflict with each other, or that a host would ignore.

use super::compose::PathDrafts;
use super::draft::PathDraft;
use super::ignored;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, nearest};

use imprint_format::entry::{Entry, EntryKind};
use imprint_format::path::is_within;
use imprint_site::classify::HostScope;

/// Where `fetch` keeps its generations.
const STATE_FOLDER: &str = "/var/lib/imprint";

/// Reports what is wrong with the drafts, and gives what is inside an atomic directory that
/// directory's flags.
pub(crate) fn validate(drafts: &mut PathDrafts, scope: &HostScope, problems: &mut Diagnostics) {
    let mut inside_atomic = Vec::new();
    for draft in drafts.values() {
        problems.extend(draft.conflict(scope));
        problems.extend(draft.dropped_part(scope));
        let above: Vec<&PathDraft> = draft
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
        let Some(last) = draft.provider().or(draft.history.last()) else {
            continue;
        };
        problems.extend(find_problem(draft, &above, drafts).map(|problem| last.locate(problem)));
    }
    for (path, early, keep) in inside_atomic {
        let Some(PathDraft { entry, .. }) = drafts.get_mut(&path) else {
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

fn find_problem(draft: &PathDraft, above: &[&PathDraft], all: &PathDrafts) -> Option<Diagnostic> {
    let Entry { path, kind, .. } = &draft.entry;
    if draft.provider().is_none() {
        let given = all
            .values()
            .filter(|it| it.provider().is_some())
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
        return Some(problem.note(format!("that comes from {}", blocker.provider()?.place())));
    }
    ignored::check_depth(&draft.entry).or_else(|| ignored::check_entry(&draft.entry))
}
