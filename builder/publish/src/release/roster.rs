//! The roster: who is in a release and how to read their check-ins. The status key opens it.

use super::LiveHead;
use super::history::Entry;
use super::sealed::DocumentCipher;
use crate::keys::Keyring;
use crate::mirror::Mirror;
use anyhow::Result;
use imprint_compile::record::HostRecord;
use imprint_format::checkin::CheckinReader;
use imprint_format::release::Release;
use imprint_format::seal::Key;
use imprint_format::{BundleId, Link};
use imprint_site::select::ScopeRecord;
use serde::{Deserialize, Serialize};

pub(super) const MAX_ENTRIES: usize = 30;

/// A host of a release.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub id: BundleId,
    pub scopes: Vec<ScopeRecord>,
    pub checkin: CheckinReader,
    /// Opens the script output in its reports, if the site has it send any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_key: Option<Key>,
    /// When the lock that it was built from was last updated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock_updated: Option<u64>,
}

impl From<&HostRecord> for Member {
    fn from(record: &HostRecord) -> Self {
        Self {
            name: record.name.clone(),
            id: record.id,
            scopes: record.scopes.clone(),
            checkin: record.checkin.clone(),
            output_key: record.output_key.clone(),
            lock_updated: record.lock_updated,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Root {
    pub history: Vec<Entry>,
    pub shards: Vec<Link>,
}

/// The hosts of a release, and the latest history.
#[derive(Default)]
pub struct Roster {
    /// Sorted by name.
    pub members: Vec<Member>,
    /// The latest releases, oldest first.
    pub history: Vec<Entry>,
}

impl Roster {
    /// Reads the roster of the release `head`.
    pub fn read(mirror: &Mirror, keys: &Keyring, head: &LiveHead) -> Result<Self> {
        let documents = DocumentCipher::roster(keys.status_key()?, keys.fleet());
        let release = Release::parse(&mirror.object(&head.release()?)?)?;
        let Root { history, shards } = documents.read(mirror, &release.roster)?;
        let shards =
            mirror.map_parallel(&shards, |link| documents.read::<Vec<Member>>(mirror, link))?;
        let mut members: Vec<Member> = shards.into_iter().flatten().collect();
        members.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { members, history })
    }
}
