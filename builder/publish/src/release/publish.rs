//! From a draft to a signed release on the mirror.

use super::commit::SourceCommit;
use super::history::{self, Action, Entry};
use super::ledger::{self, Journal, Ledger, Records, Shard, changed_hosts};
use super::roster::{self, Member};
use super::sealed::DocumentCipher;
use super::{LiveHead, past, proposal, revoke, urgent};
use crate::clock;
use crate::keys::{KEYS_FILE, Keyring, Part};
use crate::mirror::{Lock, LockKind, Mirror, ObjectTotals, Spool};
use anyhow::{Context, Result, ensure};
use imprint_compile::record::HostRecord;
use imprint_compile::{Objects, open_pack};
use imprint_data::text::MAX_NAMES;
use imprint_format::bundle::{Delivery, OpenBundle};
use imprint_format::envelope::Signed;
use imprint_format::head::{Head, HeadFile};
use imprint_format::pack::Pack;
use imprint_format::release::{Release, shard_count, shard_of};
use imprint_format::seal::Sealer;
use imprint_format::{Digest, FORMAT, Link, Object, PackId};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeSet, HashSet};

/// A serial that is further ahead of the clock than this was not made by an honest builder.
const IMPLAUSIBLE_SERIAL_LEAD: u64 = 366 * 86_400;

/// The next release.
pub struct Draft {
    pub records: Records,
    /// The history in it does not have this release yet.
    pub journal: Journal,
    pub action: Action,
    pub source: Option<SourceCommit>,
    /// Where `imprint revert` is to lead from here.
    pub undo: Option<u64>,
    /// The hosts that are not to wait for their windows.
    pub urgent: BTreeSet<String>,
}

/// What became of a draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Published,
    Unchanged,
    /// Uploaded, but other signers must run `imprint sign`.
    Proposed,
}

/// The result of publishing, as commands print it.
#[derive(Serialize)]
pub struct Published {
    pub outcome: Outcome,
    pub serial: u64,
    /// What names a proposal to `imprint sign`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<Digest>,
    pub expires: u64,
    pub hosts: usize,
    pub changed: Vec<String>,
    pub written: ObjectTotals,
}

/// A mirror as it was found, and the objects that are to be added to it.
pub struct Publisher<'a> {
    pub mirror: &'a Mirror,
    pub keys: &'a Keyring,
    pub sealer: Sealer,
    pub head: Option<LiveHead>,
    pub ledger: Option<Ledger>,
    pub records: Records,
    /// The ledger's, with the epochs of `keys.yml` worked in.
    pub journal: Journal,
    /// The serial that the next release will have.
    pub serial: u64,
    /// How long a new head is valid, in seconds.
    pub lifetime: u64,
    spool: Spool,
}

impl<'a> Publisher<'a> {
    /// Reads the mirror's current release, if it has one.
    pub fn open(mirror: &'a Mirror, keys: &'a Keyring, lifetime: u64) -> Result<Self> {
        let mut publisher = Self::without_ledger(mirror, keys, lifetime)?;
        publisher
            .read_ledger()
            .context("cannot read the last release; `imprint build --repair` does without it")?;
        Ok(publisher)
    }

    /// Keeps whatever of the last release can be read, and relies on none of its objects.
    pub fn for_repair(
        mirror: &'a Mirror,
        keys: &'a Keyring,
        lifetime: u64,
        on_damage: impl FnOnce(anyhow::Error),
    ) -> Result<Self> {
        let mut publisher = Self::without_ledger(mirror, keys, lifetime)?;
        publisher.read_ledger().unwrap_or_else(on_damage);
        publisher.journal.reverted.retain(|it| {
            [it.bad, it.good]
                .iter()
                .all(|link| mirror.object(link).is_ok())
        });
        publisher.ledger = None;
        Ok(publisher)
    }

    fn without_ledger(mirror: &'a Mirror, keys: &'a Keyring, lifetime: u64) -> Result<Self> {
        let sealer = keys.sealer()?;
        let version = keys.chain.keys().version;
        ensure!(
            version >= keys.public.sealing.since,
            "the new sealing secret still waits for `imprint keys sign`"
        );
        keys.require(Part::Signer, &keys.chain.keys().signers)?;
        mirror.writer()?;
        let head = LiveHead::read(mirror, keys)?;
        if let Some(found) = head.as_ref().map(|head| head.head().keys_version) {
            ensure!(
                found <= version,
                "the mirror has key set {found}, but this {KEYS_FILE} is older; update the site"
            );
        }
        let serial = next_serial(head.as_ref().map(LiveHead::head), version)?;
        let journal = Journal {
            epochs: keys.public.revoked.clone(),
            ..Journal::default()
        };
        Ok(Self {
            mirror,
            keys,
            sealer,
            head,
            ledger: None,
            records: Records::new(),
            journal,
            serial,
            lifetime,
            spool: Spool::new()?,
        })
    }

    fn read_ledger(&mut self) -> Result<()> {
        let Some(head) = self
            .head
            .as_ref()
            .filter(|head| head.is_readable(self.keys))
        else {
            return Ok(());
        };
        let ledger = Ledger::read(self.mirror, &self.sealer, head.release()?)?;
        self.journal = ledger.journal.clone();
        self.journal.raise_epochs(&self.keys.public.revoked);
        self.journal.position = head
            .renewal_position(&self.sealer)
            .or(self.journal.position.take());
        self.records = ledger.records(self.mirror, &self.sealer)?;
        self.ledger = Some(ledger);
        Ok(())
    }

    /// The serial and link of the release that the mirror has.
    pub fn current(&self) -> Result<(u64, Link)> {
        let found = self.head.as_ref().zip(self.ledger.as_ref());
        let (head, ledger) =
            found.with_context(|| format!("{} has no release yet", self.mirror.location()))?;
        Ok((head.head().serial, ledger.link))
    }

    /// The hosts of any release that the mirror still has.
    pub fn records_of(&self, release: Link) -> Result<Records> {
        Ledger::read(self.mirror, &self.sealer, release)?.records(self.mirror, &self.sealer)
    }

    /// Opens a host's bundle, whether it is on the mirror or has just been compiled.
    pub fn open_bundle(&self, record: &HostRecord) -> Result<OpenBundle> {
        record.open(&self.sealer, self.read(&record.bundle)?)
    }

    pub(super) fn open_pack(&self, id: PackId, delivery: &Delivery) -> Result<Pack> {
        open_pack(&|link| self.read(link), self.keys.fleet(), id, delivery)
    }

    /// Where `imprint revert` leads from the current release.
    pub(crate) fn undo(&self) -> Option<u64> {
        self.journal.history.last().and_then(|entry| entry.undo)
    }

    /// Signs and writes a release. Objects go first and `head` last, so an interruption leaves the
    /// mirror consistent.
    pub fn publish(&self, mut draft: Draft) -> Result<Published> {
        let base = self
            .head
            .as_ref()
            .filter(|_| draft.action.carries_content());
        base.map(LiveHead::check_may_extend).transpose()?;
        let made_from =
            base.map(|it| history::made_from(it.head(), &self.journal.history, &draft.action));
        past::remember(self, &mut draft);
        revoke::reseal_revoked(self, &mut draft)?;
        urgent::mark(self, &mut draft)?;
        let now = clock::now();
        let serial = self.serial;
        let set = self.keys.chain.keys();
        let changed: Vec<String> = changed_hosts(&self.records, &draft.records)
            .into_iter()
            .map(Into::into)
            .collect();
        let Draft {
            records,
            mut journal,
            action,
            source,
            undo,
            urgent,
        } = draft;
        journal
            .history
            .drain(..(journal.history.len() + 1).saturating_sub(history::MAX_ENTRIES));
        journal.history.push(Entry {
            serial,
            time: now,
            action,
            urgent: !urgent.is_empty(),
            source,
            keys_version: set.version,
            hosts: records.len(),
            hosts_changed: changed.len(),
            changed: changed.iter().take(MAX_NAMES).cloned().collect(),
            undo,
            release: None,
        });
        let expires = now.saturating_add(self.lifetime);
        let mut head = Signed::new(Head {
            fleet: set.fleet.clone(),
            serial,
            created: now,
            expires,
            keys_version: set.version,
            keys: self.write_key_sets()?,
            releases: [(FORMAT, self.write_release(&records, journal)?)].into(),
            made_from: made_from.unwrap_or_default(),
        });
        self.keys.sign(&mut head, &set.signers)?;

        let digest = head.digest();

        let (lock, written) = self.upload()?;
        lock.confirm()?;
        let outcome = if set.check_threshold(&head).is_ok() {
            LiveHead::replace(
                self.head.as_ref(),
                self.mirror,
                self.keys,
                &HeadFile {
                    head,
                    renewal: None,
                },
            )?;
            Outcome::Published
        } else {
            proposal::store(self.mirror, self.head.as_ref(), head)?;
            Outcome::Proposed
        };
        Ok(Published {
            outcome,
            serial,
            proposal: (outcome == Outcome::Proposed).then_some(digest),
            expires,
            hosts: records.len(),
            changed,
            written,
        })
    }

    /// Writes the new objects. No release links to them yet, so they are safe from `gc` only while
    /// the returned lock is held.
    pub fn upload(&self) -> Result<(Box<dyn Lock>, ObjectTotals)> {
        let lock = self.mirror.lock(LockKind::Publish)?;
        let written = self.mirror.writer()?.add(&self.spool);
        Ok((
            lock,
            written.with_context(|| format!("cannot write to {}", self.mirror.location()))?,
        ))
    }

    fn add(&self, object: Object) -> Result<Link> {
        self.spool.add(&object).map(|()| object.link())
    }

    fn write_key_sets(&self) -> Result<Link> {
        let link = self.keys.chain.current().to_object().link();
        if self.ledger.is_none()
            || self
                .head
                .as_ref()
                .is_none_or(|head| head.head().keys != link)
        {
            self.keys
                .chain
                .approved()
                .try_for_each(|set| self.spool.add(&set.to_object()))?;
        }
        Ok(link)
    }

    fn write_release(&self, records: &Records, journal: Journal) -> Result<Link> {
        let ledgers = DocumentCipher::ledger(&self.sealer);
        let rosters = DocumentCipher::roster(self.sealer.status_key(), self.keys.fleet());
        let count = shard_count(records.len());
        let mut shares = vec![Vec::new(); count];
        for record in records.values() {
            shares[shard_of(&record.checkin.name, count)].push(record);
        }
        let write_shard = |(at, share): (usize, &Vec<&HostRecord>)| match self
            .unchanged_shard(at, count, share)
        {
            Some(shard) => Ok(shard),
            None => Ok(Shard {
                hosts: share.len(),
                records: self.add(ledgers.seal(share)?)?,
                roster: self
                    .add(rosters.seal(&Vec::from_iter(share.iter().copied().map(Member::from)))?)?,
            }),
        };
        let shards: Vec<Shard> = shares
            .par_iter()
            .enumerate()
            .map(write_shard)
            .collect::<Result<_>>()?;
        let roster = self.add(
            rosters.seal(&roster::Root {
                history: journal
                    .history
                    .iter()
                    .rev()
                    .take(roster::MAX_ENTRIES)
                    .rev()
                    .cloned()
                    .collect(),
                shards: shards.iter().map(|shard| shard.roster).collect(),
            })?,
        )?;
        let ledger = self.add(ledgers.seal(&ledger::Root { journal, shards })?)?;

        let row = |record: &HostRecord| {
            (
                self.sealer.host_key(&record.name, record.epoch).locator(),
                record.bundle,
            )
        };
        let (release, index) = Release::new(records.values().map(row).collect(), ledger, roster);
        let present = self
            .ledger
            .as_ref()
            .map(|ledger| ledger.release.shards())
            .transpose()?;
        let present: HashSet<Link> = present.into_iter().flatten().collect();
        index
            .iter()
            .filter(|shard| !present.contains(&shard.link()))
            .try_for_each(|shard| self.spool.add(shard))?;
        self.add(release.to_object())
    }

    fn unchanged_shard(&self, at: usize, count: usize, share: &[&HostRecord]) -> Option<Shard> {
        let shard = self
            .ledger
            .as_ref()
            .filter(|ledger| ledger.shards.len() == count)?
            .shards
            .get(at)?;
        let same = |record: &&HostRecord| self.records.get(&record.name) == Some(record);
        (shard.hosts == share.len() && share.iter().all(same)).then_some(*shard)
    }
}

impl Objects for Publisher<'_> {
    fn read(&self, link: &Link) -> Result<Object> {
        if self.spool.has(link) {
            Ok(Object::new(self.spool.read(link)?))
        } else {
            self.mirror.object(link)
        }
    }

    fn write(&self, object: Object) -> Result<()> {
        self.spool.add(&object)
    }
}

/// The current time, or one more than the last serial if that is higher. After a change of keys an
/// implausibly high serial is disregarded, so that a stolen key cannot use up the serials.
fn next_serial(last: Option<&Head>, keys_version: u32) -> Result<u64> {
    let now = clock::now();
    match last.filter(|last| {
        last.keys_version == keys_version || last.serial < now + IMPLAUSIBLE_SERIAL_LEAD
    }) {
        Some(last) => Ok(last
            .serial
            .checked_add(1)
            .context("the serials are used up; run `imprint keys rotate`")?
            .max(now)),
        None => Ok(now),
    }
}
