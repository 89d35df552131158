//! The folders that other paths need, or that an earlier generation had.

use super::{Desired, DesiredPath, Reason};
use crate::files::plan::Restore;
use crate::os::disk::split;
use crate::state::fault::Fault;
use imprint_format::HostPath;
use imprint_format::checkin::Cause;
use imprint_format::entry::{Entry, EntryKind};
use std::collections::BTreeSet;

impl Desired {
    /// Makes the folders that a generation replaces or removes hold what they did when the host was on it.
    pub(super) fn add_as_it_was(&mut self, restore: &Restore) {
        for path in &restore.snapshot.spared {
            if let Some(want) = self
                .paths
                .get_mut(path)
                .filter(|it| *it.kind() == EntryKind::Absent && restore.covers(&it.claims))
            {
                *want = DesiredPath::derived(
                    Entry::new(path.clone(), EntryKind::Directory),
                    want.claims.clone(),
                    Reason::Declared,
                );
            }
        }
        for path in &restore.snapshot.displaced {
            let replaced = path
                .ancestors()
                .find_map(|folder| self.paths.get(folder))
                .filter(|it| !it.kind().is_directory());
            if let Some(claims) = replaced
                .map(|it| it.claims.clone())
                .filter(|claims| restore.covers(claims))
            {
                let absent = DesiredPath::derived(
                    Entry::new(path.clone(), EntryKind::Absent),
                    claims,
                    Reason::Inherited,
                );
                self.paths.entry(path.clone()).or_insert(absent);
            }
        }
    }

    pub(super) fn add_parents(&mut self) -> Result<(), Fault> {
        let mut missing = BTreeSet::new();
        let mut last_folder = "";
        for (path, want) in self
            .paths
            .iter()
            .filter(|(_, want)| *want.kind() != EntryKind::Absent)
        {
            let folder = split(path.as_str()).0;
            if std::mem::replace(&mut last_folder, folder) == folder {
                continue;
            }
            for folder in path.ancestors() {
                match self.paths.get(folder) {
                    Some(parent) if parent.kind().is_directory() => break,
                    Some(_) => {
                        let why =
                            format!("{path} lies below {folder}, which is not to be a directory");
                        return Err(Fault::in_scope(want.environment(), Cause::Bundle, why));
                    }
                    None if !missing.insert(folder) => break,
                    None => {}
                }
            }
        }
        let missing: Vec<HostPath> = missing
            .into_iter()
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        let parent = |path: HostPath| {
            DesiredPath::derived(
                Entry::new(path, EntryKind::Directory),
                Vec::new(),
                Reason::Parent,
            )
        };
        self.paths
            .extend(missing.into_iter().map(|path| (path.clone(), parent(path))));
        Ok(())
    }
}
