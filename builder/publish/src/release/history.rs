//! What is remembered of each release, even after its objects are collected.

use super::commit::SourceCommit;
use imprint_format::Link;
use imprint_format::head::{Head, HeadPosition, MAX_LINEAGE};
use serde::{Deserialize, Serialize};
use std::fmt;

pub(super) const MAX_ENTRIES: usize = 500;

/// One release in the history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub serial: u64,
    pub time: u64,
    #[serde(flatten)]
    pub action: Action,
    /// It passed over the windows of its hosts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
    pub source: Option<SourceCommit>,
    pub(crate) keys_version: u32,
    pub hosts: usize,
    pub hosts_changed: usize,
    /// The first few of the changed hosts.
    pub changed: Vec<String>,
    /// The serial that a plain `imprint revert` goes back to.
    pub undo: Option<u64>,
    /// A release cannot link to itself, so whoever reads the ledger fills in the newest.
    pub release: Option<Link>,
}

/// Why a release was published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    Build,
    /// A build that carried broken hosts over from the release before.
    PartialBuild,
    Revert {
        to: u64,
    },
    Revoke {
        host: String,
    },
    Wave {
        /// Counts from 1.
        wave: usize,
        /// How many hosts each wave of the rollout has.
        sizes: Vec<usize>,
    },
    WaveReverted {
        wave: usize,
    },
    RolloutDone,
}

impl Action {
    /// Whether a host may get what the mirror had for it, and not what the site gives it.
    pub(super) fn carries_content(&self) -> bool {
        !matches!(self, Self::Build | Self::RolloutDone)
    }
}

/// The `made_from` of a head that carries content over from `base`, whose history is `history`.
///
/// A revert's reaches back to the build that its content comes from. A host that has seen a release
/// since then which is not in the list knows that the mirror hid it from the builder.
pub(super) fn made_from(base: &Head, history: &[Entry], action: &Action) -> Vec<HeadPosition> {
    let mut lineage = base.lineage();
    let Action::Revert { to } = action else {
        return lineage;
    };
    let mut origin = *to;
    for entry in history.iter().rev() {
        // New keys start afresh, since hosts may have seen what a stolen one signed.
        if entry.keys_version != base.keys_version {
            break;
        }
        lineage.push(HeadPosition {
            keys_version: entry.keys_version,
            serial: entry.serial,
        });
        if entry.serial <= origin {
            match &entry.action {
                Action::Revert { to } => origin = *to,
                other if other.carries_content() => {}
                _ => break,
            }
        }
    }
    lineage.sort();
    lineage.dedup();
    lineage.split_off(lineage.len().saturating_sub(MAX_LINEAGE))
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Build => f.write_str("build"),
            Self::PartialBuild => f.write_str("partial build"),
            Self::Revert { to } => write!(f, "revert to {to}"),
            Self::Revoke { host } => write!(f, "revoke {host}"),
            Self::Wave { wave, sizes } => write!(f, "wave {wave} of {}", sizes.len()),
            Self::WaveReverted { wave } => write!(f, "wave {wave} reverted"),
            Self::RolloutDone => f.write_str("rollout done"),
        }
    }
}
