//! The releases that a rollout publishes: a wave, its revert, and the end.

use super::Rollout;
use anyhow::{Context, Result, ensure};
use imprint_format::Link;
use imprint_publish::release::history::Action;
use imprint_publish::release::{
    Draft, Outcome, Publisher, Records, Reverted, RolloutState, Urgency,
};

const OVERTAKEN: &str = "another release has taken the place of this rollout";

/// The release before the first wave.
pub(super) struct Base {
    link: Link,
    serial: u64,
    pub records: Records,
}

impl Base {
    pub(super) fn find(publisher: &Publisher<'_>) -> Result<Self> {
        let (serial, link) = match &publisher.journal.rollout {
            Some(state) => (state.base_serial, state.base),
            None => publisher
                .current()
                .context("a rollout starts from a release; `imprint build` makes the first")?,
        };
        Ok(Self {
            link,
            serial,
            records: publisher.records_of(link)?,
        })
    }
}

impl<'a> Rollout<'a> {
    fn reopen(&self) -> Result<Publisher<'a>> {
        Publisher::open(
            self.initial.mirror,
            self.initial.keys,
            self.initial.lifetime,
        )
    }

    /// The mirror as it is now, provided that nothing was published since the build was compiled.
    fn reopen_at_start(&self) -> Result<Publisher<'a>> {
        let publisher = self.reopen()?;
        let is_unchanged = publisher.current()? == self.initial.current()?
            && publisher.journal.position == self.initial.journal.position;
        ensure!(is_unchanged, OVERTAKEN);
        Ok(publisher)
    }

    /// The mirror as it is now, provided that it still stands at `wave` of this rollout.
    pub(super) fn reopen_at(&self, wave: usize) -> Result<Publisher<'a>> {
        let publisher = self.reopen()?;
        let state = publisher.journal.rollout.as_ref();
        ensure!(
            state.is_some_and(|state| state.plan == self.plan.digest && state.wave == wave),
            OVERTAKEN
        );
        Ok(publisher)
    }

    /// Whether this run is urgent, and resumes at a `wave` that went out as an ordinary one.
    pub(super) fn hurries(&self, wave: usize) -> bool {
        let journal = &self.initial.journal;
        let state = journal.rollout.as_ref();
        let entry = state.and_then(|state| journal.entry(state.serial).ok());
        self.build.urgency == Urgency::Urgent
            && self.resumes_at() == Some(wave)
            && entry.is_none_or(|entry| !entry.urgent)
    }

    pub(super) fn publish_wave(&self, wave: usize, hosts: &[String]) -> Result<Outcome> {
        let publisher = match wave {
            _ if self.resumes_at() == Some(wave) => self.reopen_at(wave)?,
            1 => self.reopen_at_start()?,
            _ => self.reopen_at(wave - 1)?,
        };
        let mut journal = self.build.journal(&publisher);
        journal.reverted.clone_from(&publisher.journal.reverted);
        journal.rollout = Some(RolloutState {
            plan: self.plan.digest,
            base: self.base.link,
            base_serial: self.base.serial,
            serial: publisher.serial,
            wave,
            waves: self.plan.waves.len(),
            never_seen: self.plan.never_seen.clone(),
        });
        let draft = Draft {
            records: overlay(&publisher.records, &self.build.records, hosts),
            journal,
            action: Action::Wave {
                wave,
                sizes: self.plan.waves.iter().map(Vec::len).collect(),
            },
            urgent: self.build.urgency.among(hosts),
            source: self.build.source.clone(),
            undo: Some(self.base.serial),
        };
        Ok(publisher.publish(draft)?.outcome)
    }

    pub(super) fn revert_wave(&self, wave: usize, hosts: &[String]) -> Result<Outcome> {
        let publisher = self.reopen_at(wave)?;
        let (serial, bad) = publisher.current()?;
        let mut journal = publisher.journal.clone();
        journal.record_revert(Reverted {
            serial,
            bad,
            good: self.base.link,
        });
        // With the first wave reverted, the rollout has left nothing to undo.
        let undo = match wave {
            1 => journal
                .entry(self.base.serial)
                .ok()
                .and_then(|entry| entry.undo),
            _ => Some(self.base.serial),
        };
        let draft = Draft {
            records: overlay(&publisher.records, &self.base.records, hosts),
            journal,
            action: Action::WaveReverted { wave },
            source: None,
            urgent: Urgency::Urgent.among(hosts),
            undo,
        };
        Ok(publisher.publish(draft)?.outcome)
    }

    pub(super) fn finish(&self) -> Result<Outcome> {
        let publisher = self.reopen_at(self.plan.waves.len())?;
        let mut journal = self.build.journal(&publisher);
        journal.reverted.clear();
        let draft = Draft {
            // Hosts that did not change get their new fingerprints only now.
            records: self.build.records.clone(),
            journal,
            action: Action::RolloutDone,
            urgent: Default::default(),
            source: self.build.source.clone(),
            undo: Some(self.base.serial),
        };
        Ok(publisher.publish(draft)?.outcome)
    }
}

/// `live`, with `hosts` as `other` has them.
fn overlay(live: &Records, other: &Records, hosts: &[String]) -> Records {
    let mut records = live.clone();
    for host in hosts {
        match other.get(host) {
            Some(record) => records.insert(host.clone(), record.clone()),
            None => records.remove(host),
        };
    }
    records
}
