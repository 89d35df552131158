//! The commit that a release was built from.

use imprint_site::git::Git;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::path::Path;

const MAX_SUBJECT_CHARACTERS: usize = 72;
/// Enough to tell commits apart, and short enough to travel in `head`.
const POSITION_DIGITS: usize = 12;

/// The commit that a release was built from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceCommit {
    pub commit: String,
    pub subject: String,
    /// The site had changes that were not committed.
    pub dirty: bool,
}

/// Where a commit stands among others, as far as a shallow clone can know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitPosition {
    pub commit: String,
    time: u64,
    parents: Vec<String>,
}

/// `None` for a site that is not in git.
pub(crate) fn read(site: &Path) -> Option<(SourceCommit, CommitPosition)> {
    let repository = Git::containing(site)?;
    let git = |arguments: &[&str]| repository.run(arguments).ok();
    let commit = git(&["rev-parse", "--verify", "HEAD"])?;
    // Unlike `git log`, this shows the parents that a shallow clone lacks.
    let object = git(&["cat-file", "commit", &commit])?;
    let (headers, message) = object.split_once("\n\n").unwrap_or((&object, ""));
    let header = |name: &'static str| {
        headers
            .lines()
            .filter_map(move |line| line.strip_prefix(name))
    };
    let short = |commit: &str| commit.chars().take(POSITION_DIGITS).collect();
    let position = CommitPosition {
        commit: short(&commit),
        time: header("committer ")
            .next()?
            .rsplit(' ')
            .nth(1)?
            .parse()
            .ok()?,
        parents: header("parent ").take(2).map(short).collect(),
    };
    let subject = message
        .lines()
        .next()
        .unwrap_or_default()
        .chars()
        .take(MAX_SUBJECT_CHARACTERS)
        .collect();
    let dirty = !repository
        .run_on_folder(&["status", "--porcelain"])
        .ok()?
        .is_empty();
    Some((
        SourceCommit {
            commit,
            subject,
            dirty,
        },
        position,
    ))
}

impl CommitPosition {
    /// Ancestry decides where the clone has it, then the commits' times, then whether this one is
    /// among those `published` before.
    pub(crate) fn is_older_than<'a>(
        &self,
        other: &Self,
        site: &Path,
        mut published: impl Iterator<Item = &'a str>,
    ) -> bool {
        let is_ancestor = |old: &Self, new: &Self| {
            new.parents.contains(&old.commit)
                || Git::containing(site).is_some_and(|git| {
                    git.run(&["merge-base", "--is-ancestor", &old.commit, &new.commit])
                        .is_ok()
                })
        };
        if self.commit == other.commit || is_ancestor(other, self) {
            return false;
        }
        is_ancestor(self, other)
            || match self.time.cmp(&other.time) {
                Ordering::Equal => published.any(|commit| commit.starts_with(&self.commit)),
                order => order.is_lt(),
            }
    }
}
