//! What imprint has done to the host's packages, and what it has yet to do about that.

use super::undo::{Recorded, UndoLog};
use imprint_format::catalogue::ArchiveKind;
use imprint_format::checkin::PackageReport;
use imprint_format::is_default;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// In the state folder. It has the archives from which packages are put back.
pub const ARCHIVES_FOLDER: &str = "archives";

/// A package is known by its *key*: its name, with its architecture if that is not the host's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackageRecords {
    #[serde(skip_serializing_if = "is_default")]
    pub undo: UndoLog<Former>,
    /// Each package that imprint has changed.
    #[serde(skip_serializing_if = "is_default")]
    pub touched: BTreeMap<String, Touched>,
    /// The transaction that is under way, or was interrupted.
    #[serde(skip_serializing_if = "is_default")]
    pub pending: Option<Pending>,
    /// What is still to be put back, by key.
    #[serde(skip_serializing_if = "is_default")]
    pub returning: BTreeMap<String, Return>,
    /// The version at which going back has had to leave each of these. No poll lowers or removes it.
    #[serde(skip_serializing_if = "is_default")]
    pub stayed: BTreeMap<String, String>,
    /// The keys that the site has marked `rollback: false`. A mark outlasts its declaration.
    #[serde(skip_serializing_if = "is_default")]
    pub never_lowered: BTreeSet<String>,
    /// Packages whose files have changed under services that have yet to be told.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: Option<Replaced>,
    /// Processes that were last seen to run code which a package had replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub outdated: Vec<OutdatedProcess>,
    /// All of the report that does not depend on which processes live.
    #[serde(skip_serializing_if = "is_default")]
    pub report: PackageReport,
}

/// One version of one package, which is also one archive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackageVersion {
    pub name: String,
    pub architecture: String,
    pub version: String,
}

/// What a transaction does to one package. `None` stands for not installed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub key: String,
    pub from: Option<PackageVersion>,
    pub to: Option<PackageVersion>,
}

/// An entry of the undo log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Former {
    pub key: String,
    pub old: Option<PackageVersion>,
    /// When its transaction started, which tells what was changed together.
    pub transaction: u64,
}

/// The ends of a run of imprint's own changes to a package, with nobody else's in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touched {
    pub found: Option<PackageVersion>,
    pub left: Option<PackageVersion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub environment: String,
    pub changes: Vec<Change>,
    /// In nanoseconds since 1970.
    pub started: u64,
}

/// A version to go back to, and the environment that goes back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Return {
    pub environment: String,
    pub to: Option<PackageVersion>,
    /// It is on the way to a version that a new release states. If it cannot be done, the
    /// repositories are tried next, so the package does not count as one that stayed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_stated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    pub keys: BTreeSet<String>,
    /// When the first of their transactions started.
    pub since: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutdatedProcess {
    /// Of its service, or else of its program.
    pub name: String,
    pub pid: u32,
    /// When it started, which tells it from a later process with the same id.
    pub started: u64,
}

impl PackageVersion {
    pub fn file_name(&self, kind: ArchiveKind) -> String {
        kind.file_name(&self.name, &self.version, &self.architecture)
    }
}

impl Recorded for Former {
    type Subject = String;

    fn subject(&self) -> String {
        self.key.clone()
    }
}

impl PackageRecords {
    /// Whether the packages may differ from what the current generation should give.
    pub fn are_unsettled(&self) -> bool {
        self.pending.is_some() || self.undo.is_leaving()
    }

    /// Notes a change that imprint has made for `environment`.
    pub fn record(&mut self, environment: &str, transaction: u64, change: &Change) {
        let Change { key, from, to } = change;
        self.stayed.remove(key);
        let found = match self.touched.get(key) {
            // It has only undone what somebody else did.
            Some(touched) if touched.left == *to => return,
            Some(touched) if touched.left == *from => touched.found.clone(),
            // Going back further than this would undo somebody else's change.
            _ => {
                self.undo.forget(key);
                from.clone()
            }
        };
        let left = to.clone();
        self.touched.insert(key.clone(), Touched { found, left });
        let former = Former {
            key: key.clone(),
            old: from.clone(),
            transaction,
        };
        self.undo.add(environment, former);
    }

    /// The versions whose archives going to one of `generations` may need, now or after a later upgrade.
    pub fn needed_by(&self, generations: &[u64], current: u64) -> Vec<&PackageVersion> {
        let mut needed = Vec::new();
        for generation in generations {
            let mut seen = BTreeSet::new();
            let entries = self.undo.since(*generation, current);
            let firsts = entries.filter(|entry| seen.insert(&entry.key));
            needed.extend(firsts.filter_map(|entry| entry.old.as_ref()));
        }
        needed.extend(self.touched.values().filter_map(|it| it.left.as_ref()));
        needed.extend(self.returning.values().filter_map(|it| it.to.as_ref()));
        let pending = self.pending.iter().flat_map(|it| &it.changes);
        needed.extend(pending.flat_map(|it| it.from.iter().chain(&it.to)));
        needed
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match (&self.from, &self.to) {
            (Some(from), Some(to)) => {
                write!(
                    f,
                    "change the package {key} {} -> {}",
                    from.version, to.version
                )
            }
            (None, Some(to)) => write!(f, "install the package {key} {}", to.version),
            (Some(from), None) => write!(f, "remove the package {key} {}", from.version),
            (None, None) => write!(f, "leave out the package {key}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(version: &str) -> Option<PackageVersion> {
        (version != "-").then(|| PackageVersion {
            name: "tool".to_owned(),
            architecture: "all".to_owned(),
            version: version.to_owned(),
        })
    }

    #[test]
    fn going_back_stops_at_what_somebody_else_did() {
        for (changes, expected) in [
            (&[("-", "1"), ("1", "2")][..], "-"),
            (&[("1", "2"), ("2.1", "3")], "2.1"),
            (&[("1", "2"), ("-", "2")], "1"),
            (&[("1", "-"), ("-", "2")], "1"),
        ] {
            let mut records = PackageRecords::default();
            for (generation, (from, to)) in (0..).zip(changes) {
                records.undo.begin_leaving(generation, &[1, 2]);
                let change = Change {
                    key: "tool".to_owned(),
                    from: tool(from),
                    to: tool(to),
                };
                records.record("", generation, &change);
                records.undo.note_commit(generation, false);
            }
            let first = records.undo.since(0, 2).next().unwrap();
            assert_eq!(first.old, tool(expected), "{changes:?}");
            assert_eq!(records.touched["tool"].found, tool(expected));
        }
    }
}
