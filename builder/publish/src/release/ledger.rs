//! The ledger: all that the next builder needs to know, sealed into each release.

use super::commit::CommitPosition;
use super::history::Entry;
use super::reverted::Reverted;
use super::sealed::DocumentCipher;
use crate::mirror::Mirror;
use anyhow::{Context, Result};
use imprint_compile::record::HostRecord;
use imprint_format::release::Release;
use imprint_format::seal::Sealer;
use imprint_format::{Digest, Link};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// How many consecutive reverts later builds are checked against.
const MAX_REVERTED: usize = 10;

/// The hosts of a release, by name.
pub type Records = BTreeMap<String, HostRecord>;

/// What each release hands on to the next.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    /// Of every host that was ever revoked.
    pub epochs: BTreeMap<String, u32>,
    /// Oldest first.
    pub history: Vec<Entry>,
    /// The commit that was built last.
    pub position: Option<CommitPosition>,
    pub reverted: Vec<Reverted>,
    pub rollout: Option<RolloutState>,
    /// The hosts that have left, each with the last epoch that it had a bundle under.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) departed: BTreeMap<String, u32>,
    /// The secrets that were sent to hosts which now have no record.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) departed_secrets: BTreeMap<String, BTreeSet<String>>,
    /// Those two and the records cover the earlier releases. Version 0.1.0 kept no such account.
    #[serde(default)]
    pub(super) covers_past: bool,
}

/// A rollout that has published some of its waves.
#[derive(Clone, Serialize, Deserialize)]
pub struct RolloutState {
    /// A hash of the waves, their hosts and the bundle id that each is to get.
    pub plan: Digest,
    /// The release before the first wave.
    pub base: Link,
    pub base_serial: u64,
    /// The serial of the release that published the newest wave.
    pub serial: u64,
    /// Counts from 1.
    pub wave: usize,
    pub waves: usize,
    /// The hosts that had never checked in when the waves were planned.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub never_seen: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Root {
    pub journal: Journal,
    pub shards: Vec<Shard>,
}

/// The ledger and the roster are sharded alike, so both are reused for hosts that did not change.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Shard {
    pub hosts: usize,
    pub records: Link,
    pub roster: Link,
}

/// One release with the root of its ledger. The records are read only when asked for.
pub struct Ledger {
    pub link: Link,
    pub release: Release,
    pub journal: Journal,
    pub(super) shards: Vec<Shard>,
}

impl Ledger {
    /// Reads the release at `link` and the root of its ledger.
    pub fn read(mirror: &Mirror, sealer: &Sealer, link: Link) -> Result<Self> {
        let release = Release::parse(&mirror.object(&link)?)?;
        let Root {
            mut journal,
            shards,
        } = DocumentCipher::ledger(sealer).read(mirror, &release.ledger)?;
        journal
            .history
            .last_mut()
            .context("the ledger has no history")?
            .release = Some(link);
        Ok(Self {
            link,
            release,
            journal,
            shards,
        })
    }

    /// `None` for a release that `imprint gc` has removed.
    pub fn read_if_kept(mirror: &Mirror, sealer: &Sealer, link: Link) -> Result<Option<Self>> {
        mirror
            .read(&link.path(), link.size)?
            .map(|_| Self::read(mirror, sealer, link))
            .transpose()
    }

    /// Reads the records of all hosts.
    pub fn records(&self, mirror: &Mirror, sealer: &Sealer) -> Result<Records> {
        let shards = mirror.map_parallel(&self.shards, |shard| shard.read(mirror, sealer))?;
        Ok(by_name(shards.into_iter().flatten()))
    }
}

impl Shard {
    pub(crate) fn read(&self, mirror: &Mirror, sealer: &Sealer) -> Result<Vec<HostRecord>> {
        DocumentCipher::ledger(sealer).read(mirror, &self.records)
    }
}

impl Journal {
    pub(crate) fn epoch(&self, host: &str) -> u32 {
        self.epochs.get(host).copied().unwrap_or_default()
    }

    pub(crate) fn raise_epochs(&mut self, floors: &BTreeMap<String, u32>) {
        for (host, floor) in floors {
            self.epochs
                .insert(host.clone(), self.epoch(host).max(*floor));
        }
    }

    /// Remembers a revert, and ends any rollout.
    pub fn record_revert(&mut self, reverted: Reverted) {
        self.rollout = None;
        self.reverted.retain(|earlier| earlier.bad != reverted.good);
        self.reverted
            .drain(..(self.reverted.len() + 1).saturating_sub(MAX_REVERTED));
        self.reverted.push(reverted);
    }

    /// The history's entry for the release `serial`.
    pub fn entry(&self, serial: u64) -> Result<&Entry> {
        let entry = self.history.iter().rfind(|entry| entry.serial == serial);
        entry.with_context(|| format!("there is no release {serial}; `imprint log` lists them"))
    }
}

pub(super) fn by_name(records: impl IntoIterator<Item = HostRecord>) -> Records {
    records
        .into_iter()
        .map(|record| (record.name.clone(), record))
        .collect()
}

/// The hosts that are new, gone or have other content, by name.
pub fn changed_hosts<'a>(before: &'a Records, after: &'a Records) -> Vec<&'a str> {
    let differing = after.values().filter(|record| {
        before
            .get(&record.name)
            .is_none_or(|old| old.id != record.id)
    });
    let gone = before
        .values()
        .filter(|record| !after.contains_key(&record.name));
    let mut names: Vec<&str> = differing
        .chain(gone)
        .map(|record| record.name.as_str())
        .collect();
    names.sort_unstable();
    names
}
