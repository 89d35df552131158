//! What would change on which hosts. Both sides are bundles and packs, exactly as a host would get
//! them.

mod accounts;
mod actions;
mod blank;
mod effects;
mod files;
mod host;
mod locked;
mod maintenance;
mod renames;
pub mod report;
pub mod revision;
mod undecided;
mod view;
mod waits;

use crate::assemble::Assembler;
use crate::check::check_shared;
use crate::compiler::ReadObject;
use crate::progress::each_host;
use crate::record::HostRecord;
use host::{Comparison, Waiting, certainty};
use imprint_data::diagnostic::Diagnostics;
use imprint_format::seal::Sealer;
use parking_lot::Mutex;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// What the site is compared with.
pub enum Before<'a> {
    Nothing,
    Site(&'a Assembler),
    Release {
        records: &'a BTreeMap<String, HostRecord>,
        read: &'a ReadObject<'a>,
        sealer: &'a Sealer,
    },
}

/// What changes a host without showing in what it is given.
#[derive(Default)]
pub struct Unseen {
    /// The hosts whose epoch has risen, with the old one and the new.
    pub epochs: BTreeMap<String, [u32; 2]>,
    /// Sorted. A host that is not among them is there only by a file that git ignores.
    pub hosts_in_git: Option<Vec<Arc<str>>>,
}

impl Unseen {
    fn add_to(&self, host: &Arc<str>, changes: &mut Vec<Change>) {
        if let Some([old, new]) = self.epochs.get(&**host) {
            changes.push(Change {
                details: vec![format!("its token is revoked (epoch {old} -> {new})")],
                ..Change::new(Kind::Host, "host", Action::Changed)
            });
        }
        let in_git = self.hosts_in_git.as_ref();
        if changes.is_empty() && in_git.is_some_and(|all| all.binary_search(host).is_err()) {
            let detail = "git ignores its file, so it may be new".to_owned();
            changes.push(Change::uncertain(Kind::Host, "host", detail));
        }
    }
}

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Host,
    Role,
    Package,
    Group,
    User,
    File,
    Script,
    Layer,
    Service,
    Validator,
    Step,
    Check,
    Wipe,
    /// Something that the host will do because of the other changes.
    Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Change {
    pub kind: Kind,
    pub name: String,
    pub action: Action,
    /// Such as `mode: 0644 -> 0600`.
    pub details: Vec<String>,
    /// Unified, without the lines that name the files.
    pub diff: Option<Arc<str>>,
    /// Otherwise it may change, and only a key or a file that is not in git could tell.
    pub certain: bool,
}

impl Change {
    fn new(kind: Kind, name: impl ToString, action: Action) -> Self {
        Self {
            kind,
            name: name.to_string(),
            action,
            details: Vec::new(),
            diff: None,
            certain: true,
        }
    }

    /// The key by which changes are grouped. Two hosts have the same change even if the lines
    /// around it, or their numbers, differ.
    fn grouping_key(&self) -> Self {
        let changed_lines = |diff: &Arc<str>| {
            diff.split_inclusive('\n')
                .filter(|line| line.starts_with(['+', '-']))
                .collect::<String>()
                .into()
        };
        Self {
            diff: self.diff.as_ref().map(changed_lines),
            ..self.clone()
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Grouped {
    /// As the first of `hosts` has it.
    #[serde(flatten)]
    pub change: Change,
    pub hosts: BTreeSet<Arc<str>>,
}

/// All changes, with each shown once for the hosts that have it.
#[derive(Serialize)]
pub struct FleetDiff {
    pub(crate) hosts_compared: usize,
    pub hosts_changed: Vec<Arc<str>>,
    /// Those of `hosts_changed` that have no certain change.
    pub(crate) hosts_uncertain: Vec<Arc<str>>,
    pub(crate) changes: Vec<Grouped>,
}

/// Compares `only`, or else all hosts of both sides. The problems are those of the site as it is
/// now.
pub fn compare(
    before: &Before<'_>,
    after: &Assembler,
    unseen: &Unseen,
    only: &[Arc<str>],
) -> (FleetDiff, Diagnostics) {
    let mut names: Vec<Arc<str>> = match before {
        _ if !only.is_empty() => only.to_vec(),
        Before::Nothing => Vec::new(),
        Before::Site(old) => old.site().hosts().to_vec(),
        Before::Release { records, .. } => {
            records.keys().map(|name| name.as_str().into()).collect()
        }
    };
    names.extend(
        after
            .site()
            .hosts()
            .iter()
            .filter(|_| only.is_empty())
            .cloned(),
    );
    names.sort();
    names.dedup();
    let comparison = Comparison::new(before, after);
    let groups: Mutex<BTreeMap<Change, Grouped>> = Mutex::default();
    let (changed, mut problems) = each_host("comparing", &names, |name| {
        let mut problems = Diagnostics::new();
        let mut changes = comparison.host(name, Waiting::Counts, &mut problems);
        unseen.add_to(name, &mut changes);
        let changed = certainty(&changes).map(|certain| (name.clone(), certain));
        for (grouping_key, change) in changes
            .into_iter()
            .map(|change| (change.grouping_key(), change))
        {
            let mut groups = groups.lock();
            let group = groups.entry(grouping_key).or_insert_with(|| Grouped {
                change: change.clone(),
                hosts: BTreeSet::new(),
            });
            group.hosts.insert(name.clone());
            if group.hosts.first() == Some(name) {
                group.change = change;
            }
        }
        (changed, problems)
    });
    problems.append(check_shared(after));
    let changes = groups.into_inner().into_values().collect();
    (
        FleetDiff {
            hosts_compared: names.len(),
            hosts_changed: changed.iter().map(|it| it.0.clone()).collect(),
            hosts_uncertain: changed
                .into_iter()
                .filter(|it| !it.1)
                .map(|it| it.0)
                .collect(),
            changes,
        },
        problems,
    )
}
