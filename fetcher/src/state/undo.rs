//! What each thing was before a switch or a rollback changed it: a field of an account, or a package.
//!
//! The log is marked each time that the host leaves a generation. What a thing was on that
//! generation is then the old value in its first entry after the mark.

use imprint_format::is_default;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Deref;

/// An old value, together with what it is the value of.
pub trait Recorded {
    type Subject: Ord;

    fn subject(&self) -> Self::Subject;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UndoLog<T> {
    /// Oldest first.
    entries: Vec<Entry<T>>,
    /// The number of the next entry.
    next: u64,
    /// By generation. One without a mark was left before the first entry.
    marks: BTreeMap<u64, u64>,
    /// The current generation has its mark: something has changed for a commit that is yet to come.
    #[serde(skip_serializing_if = "is_default")]
    leaving: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry<T> {
    number: u64,
    /// For which the change was made.
    pub environment: String,
    #[serde(flatten)]
    former: T,
}

impl<T> Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.former
    }
}

impl<T> Default for UndoLog<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            next: 0,
            marks: BTreeMap::new(),
            leaving: false,
        }
    }
}

impl<T: Recorded> UndoLog<T> {
    pub fn is_leaving(&self) -> bool {
        self.leaving
    }

    /// Marks the log before the first change for another generation than `current`.
    /// `generations` are those that can still be gone back to.
    pub fn begin_leaving(&mut self, current: u64, generations: &[u64]) {
        if !std::mem::replace(&mut self.leaving, true) {
            self.marks
                .retain(|number, _| *number == 0 || generations.contains(number));
            self.marks.insert(current, self.next);
            self.drop_unreachable();
        }
    }

    pub fn add(&mut self, environment: &str, former: T) {
        self.entries.push(Entry {
            number: self.next,
            environment: environment.to_owned(),
            former,
        });
        self.next += 1;
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Entry<T>> {
        self.entries.iter()
    }

    pub fn forget(&mut self, subject: &T::Subject) {
        self.entries.retain(|entry| entry.subject() != *subject);
    }

    /// Notes that a transition that began on generation `left` has come to its commit.
    pub fn note_commit(&mut self, left: u64, stays: bool) {
        if !std::mem::take(&mut self.leaving) && !stays && self.next > 0 {
            self.marks.insert(left, self.next);
        }
    }

    /// The changes since the host, which is on `current`, was last wholly on `generation`.
    pub fn since(&self, generation: u64, current: u64) -> impl Iterator<Item = &Entry<T>> {
        let has_left = generation != current || self.leaving;
        let mark = self.marks.get(&generation).copied().unwrap_or(0);
        self.entries
            .iter()
            .filter(move |entry| has_left && entry.number >= mark)
    }

    /// Keeps the log from growing with each try at a release that fails.
    fn drop_unreachable(&mut self) {
        let mut last = BTreeMap::new();
        let marks = &self.marks;
        self.entries.retain(|it| {
            let key = (it.environment.clone(), it.subject());
            last.insert(key, it.number).is_none_or(|previous| {
                marks
                    .values()
                    .any(|mark| (previous + 1..=it.number).contains(mark))
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug)]
    struct Shell(String);

    impl Recorded for Shell {
        type Subject = ();

        fn subject(&self) {}
    }

    fn change_shell(log: &mut UndoLog<Shell>, on: u64, old: &str) {
        log.begin_leaving(on, &[1, 2, 3]);
        log.add("", Shell(old.to_owned()));
        log.note_commit(on, false);
    }

    fn shell_on(log: &UndoLog<Shell>, generation: u64, current: u64) -> Option<&str> {
        Some(&log.since(generation, current).next()?.0)
    }

    #[test]
    fn each_generation_gets_the_value_that_it_had_when_it_was_last_left() {
        let mut log = UndoLog::default();
        change_shell(&mut log, 0, "sh");
        log.note_commit(1, false);
        change_shell(&mut log, 2, "bash");
        let shells = |log: &UndoLog<Shell>, current| {
            [0, 1, 2, 3].map(|it| {
                shell_on(log, it, current)
                    .map(str::to_owned)
                    .unwrap_or_default()
            })
        };
        assert_eq!(shells(&log, 3), ["sh", "bash", "bash", ""]);
        change_shell(&mut log, 3, "zsh");
        assert_eq!(shells(&log, 1), ["sh", "", "bash", "zsh"]);
    }

    #[test]
    fn a_release_that_fails_again_and_again_does_not_grow_the_log() {
        let mut log = UndoLog::default();
        for _ in 0..100 {
            change_shell(&mut log, 1, "sh");
            change_shell(&mut log, 2, "bash");
        }
        assert!(log.entries.len() <= 4, "{log:?}");
        assert_eq!(
            [0, 2].map(|it| shell_on(&log, it, 1)),
            [Some("sh"), Some("bash")]
        );
    }
}
