//! Lines beside appended text of which it cannot be told whose they are.
//!
//! They are kept, and their file is reported until one of them changes or someone accepts them.

use crate::os::machine::Machine;
use imprint_format::{Digest, HostPath};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The hashes of such lines, by file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disputed(BTreeMap<HostPath, BTreeSet<u64>>);

/// The lines of a file, without their ends.
pub fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes
        .split_inclusive(|&byte| byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .collect()
}

pub fn line_hash(line: &[u8]) -> u64 {
    u64::from_le_bytes(
        Digest::of(line)
            .0
            .first_chunk()
            .copied()
            .unwrap_or_default(),
    )
}

impl Disputed {
    pub fn add(&mut self, path: &HostPath, lines: &BTreeSet<u64>) {
        self.0.entry(path.clone()).or_default().extend(lines);
    }

    /// Returns whether the file had any.
    pub fn accept(&mut self, path: &str) -> bool {
        self.0.remove(path).is_some()
    }

    /// The files that nobody has looked at yet.
    pub fn open<'a>(&'a self, machine: &'a Machine) -> impl Iterator<Item = &'a HostPath> {
        self.0
            .iter()
            .filter(|(path, disputed)| has_all(machine, path, disputed))
            .map(|(path, _)| path)
    }

    /// Forgets the files in which someone has changed or removed such a line.
    pub fn forget_settled(&mut self, machine: &Machine) {
        self.0
            .retain(|path, disputed| has_all(machine, path, disputed));
    }
}

/// What to tell an administrator about such a file.
pub fn advice(path: &HostPath) -> String {
    format!(
        "{path} has lines that may be edits of the site's part; correct them, or run `fetch accept {path}`"
    )
}

fn has_all(machine: &Machine, path: &HostPath, disputed: &BTreeSet<u64>) -> bool {
    let bytes = machine
        .disk
        .read(path.as_str())
        .ok()
        .flatten()
        .unwrap_or_default();
    disputed.is_subset(&lines(&bytes).into_iter().map(line_hash).collect())
}
