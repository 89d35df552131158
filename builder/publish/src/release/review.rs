//! What a further signer checks before signing a proposal.
//!
//! Nothing that the proposer wrote is believed. The proposal is compared with the signer's own
//! checkout, and with releases that enough signers have signed before.

use super::archives::Sources;
use super::build::CompileError;
use super::history::Action;
use super::proposal::Proposal;
use super::{Journal, Ledger, LiveHead, Records, build};
use crate::clock;
use crate::keys::{KEYS_FILE, Keyring};
use crate::mirror::Mirror;
use anyhow::{Context, Result, ensure};
use imprint_compile::record::HostRecord;
use imprint_data::text::name_some;
use imprint_format::envelope::Signed;
use imprint_format::release::Release;
use imprint_format::seal::Sealer;
use imprint_format::{BundleId, FORMAT};
use imprint_site::Site;
use std::collections::BTreeSet;
use std::sync::Arc;

/// How far the proposer's clock may be ahead of the signer's, in seconds.
const CLOCK_TOLERANCE: u64 = 3600;

/// Whether the signer asked for this very proposal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    ByDigest,
    /// For whichever one waits, which is no consent to take hosts back.
    Unnamed,
}

/// A proposal, and what the signer has to judge it by.
pub struct Review<'a> {
    proposal: &'a Proposal,
    mirror: &'a Mirror,
    keys: &'a Keyring,
    sealer: Sealer,
    /// The live release's, with the epochs of the signer's `keys.yml` worked in.
    journal: Journal,
    live: Records,
}

impl<'a> Review<'a> {
    /// Reads the live release.
    pub fn new(proposal: &'a Proposal, mirror: &'a Mirror, keys: &'a Keyring) -> Result<Self> {
        let sealer = keys.sealer().context(
            "checking a proposal takes the `sealing` and `secrets` parts; without them, `sign --blind DIGEST` takes the proposer's word",
        )?;
        let mut journal = Journal::default();
        let mut live = Records::new();
        if let Some(base) = proposal.base().filter(|base| base.is_readable(keys)) {
            let ledger = Ledger::read(mirror, &sealer, base.release()?)?;
            live = ledger.records(mirror, &sealer)?;
            journal = ledger.journal;
        }
        journal.raise_epochs(&keys.public.revoked);
        Ok(Self {
            proposal,
            mirror,
            keys,
            sealer,
            journal,
            live,
        })
    }

    /// Fails unless the signer could have made the same release, and says which kind it is.
    /// `lifetime` is what the signer's checkout gives a head.
    pub fn check(
        &self,
        site: &Arc<Site>,
        lifetime: u64,
        naming: Naming,
    ) -> Result<Action, CompileError> {
        let ledger = Ledger::read(self.mirror, &self.sealer, self.proposal.release()?)?;
        let entry = ledger.journal.history.last();
        let entry = entry.context("the ledger has no history")?;
        let action = entry.action.clone();
        let proposed = ledger.records(self.mirror, &self.sealer)?;
        self.check_head(&action)?;
        self.check_times(lifetime)?;
        self.check_epochs(&ledger.journal)?;
        self.check_content(&proposed, &self.sources(site, &proposed, &action, naming)?)
            .with_context(|| match action {
                Action::Revert { .. } | Action::WaveReverted { .. }
                    if naming == Naming::Unnamed =>
                {
                    format!(
                        "the proposal takes hosts back ({action}); to agree, run `imprint sign {}`",
                        self.proposal.digest()
                    )
                }
                _ => format!("the proposal ({action}) is not signed"),
            })?;
        self.check_index(&ledger, &proposed)?;
        self.check_urgency(&proposed, &action, naming)?;
        Ok(action)
    }

    fn check_head(&self, action: &Action) -> Result<()> {
        let head = self.proposal.head();
        let set = self.keys.chain.keys();
        // Written out again, a head loses any field that only a later `fetch` would act on.
        let has_nothing_else = Signed::new(head.clone()).digest() == self.proposal.digest()
            && head.releases.keys().eq([&FORMAT]);
        ensure!(
            has_nothing_else && head.fleet == set.fleet && head.keys_version == set.version,
            "the proposal's head is not one that this imprint would write"
        );
        let base = self.proposal.base().filter(|_| action.carries_content());
        base.map(LiveHead::check_may_extend).transpose()?;
        let made_from =
            base.map(|it| super::history::made_from(it.head(), &self.journal.history, action));
        ensure!(
            head.made_from == made_from.unwrap_or_default(),
            "the proposal misstates which release it was made from; propose it again"
        );
        Ok(())
    }

    fn check_times(&self, lifetime: u64) -> Result<()> {
        let head = self.proposal.head();
        let now = clock::now();
        let latest = now + CLOCK_TOLERANCE;
        let after_base = self
            .proposal
            .base()
            .map_or(0, |base| base.head().serial.saturating_add(1));
        ensure!(
            head.created <= latest && head.serial <= latest.max(after_base),
            "the proposal's time or serial lies in the future"
        );
        ensure!(
            head.expires == head.created.saturating_add(lifetime),
            "the proposal expires at {}, which is not what `expires` in this checkout gives",
            clock::timestamp(head.expires)
        );
        ensure!(
            now <= head.expires,
            "the proposal has expired; propose it again"
        );
        Ok(())
    }

    fn check_epochs(&self, proposed: &Journal) -> Result<()> {
        let hosts = self.journal.epochs.keys().chain(proposed.epochs.keys());
        let differing: BTreeSet<&String> = hosts
            .filter(|host| self.journal.epoch(host) != proposed.epoch(host))
            .collect();
        let differing = Vec::from_iter(differing);
        ensure!(
            differing.is_empty(),
            "the proposal and this {KEYS_FILE} disagree on whether to revoke {}",
            name_some(&differing, differing.len())
        );
        Ok(())
    }

    /// The releases from which a proposal of this kind may take a host's bundle, or its absence.
    fn sources(
        &self,
        site: &Arc<Site>,
        proposed: &Records,
        action: &Action,
        naming: Naming,
    ) -> Result<Vec<Records>, CompileError> {
        // The proposal only spares the download of archives, which are checked against the lock.
        let archives = Sources::new(self.mirror, &self.sealer, &self.journal, Some(proposed));
        let epochs = &self.journal.epochs;
        let checkout = || build::compile_only(site, self.keys, epochs, &self.live, Some(&archives));
        let earlier = |link: Option<_>| -> Result<Records> {
            let link = link.context("the live release does not lead back to that one")?;
            Ledger::read(self.mirror, &self.sealer, link)?.records(self.mirror, &self.sealer)
        };
        Ok(match (action, naming) {
            (Action::Revoke { .. }, _) => vec![self.live.clone()],
            (Action::Wave { .. }, _) => vec![checkout()?, self.live.clone()],
            (Action::Revert { to }, Naming::ByDigest) => {
                vec![earlier(self.journal.entry(*to)?.release)?]
            }
            (Action::WaveReverted { .. }, Naming::ByDigest) => {
                let base = self.journal.rollout.as_ref().map(|rollout| rollout.base);
                vec![earlier(base)?, self.live.clone()]
            }
            _ => vec![checkout()?],
        })
    }

    fn check_content(&self, proposed: &Records, sources: &[Records]) -> Result<()> {
        let all = sources.iter().chain([proposed]);
        let hosts: BTreeSet<&String> = all.flat_map(Records::keys).collect();
        let mut differing = Vec::new();
        for host in hosts {
            let mut allowed = Vec::new();
            for source in sources {
                allowed.push(source.get(host).map(|it| self.id_now(it)).transpose()?);
            }
            if !allowed.contains(&proposed.get(host).map(|record| record.id)) {
                differing.push(host);
            }
        }
        ensure!(
            differing.is_empty(),
            "this checkout does not give the same for {}",
            name_some(&differing, differing.len())
        );
        Ok(())
    }

    /// The id of the record's bundle under the key that its host has now.
    fn id_now(&self, record: &HostRecord) -> Result<BundleId> {
        let epoch = self.journal.epoch(&record.name);
        if record.epoch == epoch {
            return Ok(record.id);
        }
        let open = record.open(&self.sealer, self.mirror.object(&record.bundle)?)?;
        let key = self.sealer.host_key(&record.name, epoch);
        Ok(open.bundle.encode(&key).id)
    }

    /// The checkout does not say whether a release is urgent, so the signer has to.
    fn check_urgency(&self, proposed: &Records, action: &Action, naming: Naming) -> Result<()> {
        let is_agreed = |host: &String| {
            naming == Naming::ByDigest
                || matches!(action, Action::Revoke { host: revoked } if revoked == host)
        };
        let hurried = proposed.values().filter(|record| {
            let live = self.live.get(&record.name).and_then(|live| live.urgent);
            record.urgent != live && !is_agreed(&record.name)
        });
        let hurried = Vec::from_iter(hurried.map(|record| &record.name));
        ensure!(
            hurried.is_empty(),
            "the proposal is urgent for {}; to agree, run `imprint sign {}`",
            name_some(&hurried, hurried.len()),
            self.proposal.digest()
        );
        Ok(())
    }

    /// Hosts follow the index and not the ledger, so it must hold the ledger's bundles and no more.
    fn check_index(&self, ledger: &Ledger, proposed: &Records) -> Result<()> {
        let records = Vec::from_iter(proposed.values());
        let rows = self.mirror.map_parallel(&records, |record| {
            let open = record.open(&self.sealer, self.mirror.object(&record.bundle)?)?;
            ensure!(
                open.id == record.id
                    && open.urgent == record.urgent.filter(|_| open.bundle.switches_in_window())
                    && record.epoch == self.journal.epoch(&record.name),
                "the proposal misstates what {} gets",
                record.name
            );
            let key = self.sealer.host_key(&record.name, record.epoch);
            Ok((key.locator(), record.bundle))
        })?;
        let (release, _) = Release::new(rows, ledger.release.ledger, ledger.release.roster);
        ensure!(
            release.to_object().link() == ledger.link,
            "the proposal's index holds something other than the bundles of its hosts"
        );
        Ok(())
    }
}
