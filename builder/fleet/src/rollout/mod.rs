//! Publishing a build wave by wave.
//!
//! Each wave is a release that carries the other hosts over from the one before. All state is in
//! the ledger, so any machine with the same commit can go on where another stopped.

mod plan;
mod watch;

pub(crate) use plan::WavePlan;
pub(crate) use watch::Tally;
pub use watch::Watcher;

use anyhow::{Context, Result, ensure};
use imprint_format::Link;
use imprint_publish::release::build::Build;
use imprint_publish::release::history::Action;
use imprint_publish::release::roster::Member;
use imprint_publish::release::{
    Draft, LiveHead, Outcome, Publisher, Records, Reverted, RolloutState,
};
use imprint_site::settings::Wave;
use serde::Serialize;
use watch::Verdict;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RolloutOutcome {
    Done,
    /// A wave failed and was taken back.
    Reverted,
    /// A wave is out, and too few of its hosts have reported.
    TimedOut,
    /// The next step waits for `imprint sign`.
    Proposed,
}

#[derive(Serialize)]
pub struct RolloutSummary {
    pub outcome: RolloutOutcome,
    pub wave: usize,
    pub waves: usize,
    #[serde(flatten)]
    pub tally: Tally,
}

/// A build, and the way from the release before the rollout to it.
pub struct Rollout<'a> {
    pub plan: WavePlan,
    build: Build,
    /// As the mirror was when the build was compiled. It has the build's objects.
    first: &'a Publisher<'a>,
    /// The release before the first wave.
    base: Link,
    base_serial: u64,
    base_records: Records,
}

impl<'a> Rollout<'a> {
    pub fn new(first: &'a Publisher<'a>, build: Build, waves: &[Wave]) -> Result<Self> {
        let (base_serial, base) = match &first.journal.rollout {
            Some(rollout) => (rollout.base_serial, rollout.base),
            None => first
                .current()
                .context("a rollout starts from a release; `imprint build` makes the first")?,
        };
        let base_records = first.records_of(base)?;
        let plan = WavePlan::new(waves, &base_records, &first.records, &build.records)?;
        Ok(Self {
            plan,
            build,
            first,
            base,
            base_serial,
            base_records,
        })
    }

    pub fn into_build(self) -> Build {
        self.build
    }

    /// The wave that is out already, if the mirror's rollout is this one. Any other starts over.
    pub fn resumes_at(&self) -> Option<usize> {
        self.first
            .journal
            .rollout
            .as_ref()
            .filter(|it| it.plan == self.plan.digest)
            .map(|rollout| rollout.wave)
    }

    /// `on_update` hears of each wave as its tally changes.
    pub fn run(
        &self,
        watcher: &Watcher<'_>,
        mut on_update: impl FnMut(usize, &[String], &Tally),
    ) -> Result<RolloutSummary> {
        // No wave goes out that could not be watched.
        watcher.checkins.read(&Default::default())?;
        let (lock, _) = self.first.upload()?;
        let waves = self.plan.waves.len();
        let mut tally = Tally::default();
        for (wave, hosts) in (1..)
            .zip(&self.plan.waves)
            .skip(self.resumes_at().map_or(0, |wave| wave - 1))
        {
            lock.confirm()?;
            if self.resumes_at() != Some(wave)
                && self.publish_wave(wave, hosts)? == Outcome::Proposed
            {
                return Ok(RolloutSummary {
                    outcome: RolloutOutcome::Proposed,
                    wave,
                    waves,
                    tally: Tally::default(),
                });
            }
            let (verdict, last) = self.watch_wave(watcher, wave, hosts, &mut on_update)?;
            tally = last;
            let outcome = match verdict {
                Verdict::Passed => continue,
                Verdict::TimedOut => RolloutOutcome::TimedOut,
                Verdict::Failed if self.revert_wave(wave, hosts)? == Outcome::Proposed => {
                    RolloutOutcome::Proposed
                }
                Verdict::Failed => RolloutOutcome::Reverted,
            };
            return Ok(RolloutSummary {
                outcome,
                wave,
                waves,
                tally,
            });
        }
        let outcome = if self.finish()? == Outcome::Proposed {
            RolloutOutcome::Proposed
        } else {
            RolloutOutcome::Done
        };
        Ok(RolloutSummary {
            outcome,
            wave: waves,
            waves,
            tally,
        })
    }

    /// The mirror as it is now, provided that it still stands at `wave` of this rollout.
    fn reopen(&self, wave: usize) -> Result<Publisher<'a>> {
        let publisher = Publisher::open(self.first.mirror, self.first.keys, self.first.lifetime)?;
        let ours = match wave {
            0 => {
                publisher.current()? == self.first.current()?
                    && publisher.journal.position == self.first.journal.position
            }
            _ => publisher
                .journal
                .rollout
                .as_ref()
                .is_some_and(|it| it.plan == self.plan.digest && it.wave == wave),
        };
        ensure!(ours, "another release has taken the place of this rollout");
        Ok(publisher)
    }

    fn publish_wave(&self, wave: usize, hosts: &[String]) -> Result<Outcome> {
        let publisher = self.reopen(wave - 1)?;
        let waves = self.plan.waves.len();
        let base = self.base;
        let base_serial = self.base_serial;
        let mut journal = self.build.journal(&publisher);
        journal.reverted.clone_from(&publisher.journal.reverted);
        journal.rollout = Some(RolloutState {
            plan: self.plan.digest,
            base,
            base_serial,
            serial: publisher.serial,
            wave,
            waves,
        });
        let records = overlay(&publisher.records, &self.build.records, hosts);
        let action = Action::Wave {
            wave,
            sizes: self.plan.waves.iter().map(Vec::len).collect(),
        };
        let source = self.build.source.clone();
        Ok(publisher
            .publish(Draft {
                records,
                journal,
                action,
                source,
                undo: Some(base_serial),
            })?
            .outcome)
    }

    fn watch_wave(
        &self,
        watcher: &Watcher<'_>,
        wave: usize,
        hosts: &[String],
        on_update: &mut impl FnMut(usize, &[String], &Tally),
    ) -> Result<(Verdict, Tally)> {
        let publisher = self.reopen(wave)?;
        let members: Vec<Member> = hosts
            .iter()
            .filter_map(|host| publisher.records.get(host))
            .map(Into::into)
            .collect();
        let since = publisher
            .journal
            .rollout
            .as_ref()
            .map_or(0, |rollout| rollout.serial);
        let mut release = publisher.current()?.1;
        let mut shown = None;
        watcher.watch(&members, since, |tally| {
            if shown.replace(tally.clone()).as_ref() != Some(tally) {
                on_update(wave, hosts, tally);
            }
            // A mirror that is away for a moment must not end the watch.
            let live =
                LiveHead::require(publisher.mirror, publisher.keys).and_then(|head| head.release());
            if live.is_ok_and(|live| live != release) {
                release = self.reopen(wave)?.current()?.1;
            }
            Ok(())
        })
    }

    fn revert_wave(&self, wave: usize, hosts: &[String]) -> Result<Outcome> {
        let publisher = self.reopen(wave)?;
        let (serial, bad) = publisher.current()?;
        let base_serial = self.base_serial;
        let mut journal = publisher.journal.clone();
        journal.record_revert(Reverted {
            serial,
            bad,
            good: self.base,
        });
        let records = overlay(&publisher.records, &self.base_records, hosts);
        let undo = if wave > 1 {
            Some(base_serial)
        } else {
            journal.entry(base_serial).ok().and_then(|it| it.undo)
        };
        let draft = Draft {
            records,
            journal,
            action: Action::WaveReverted { wave },
            source: None,
            undo,
        };
        Ok(publisher.publish(draft)?.outcome)
    }

    fn finish(&self) -> Result<Outcome> {
        let publisher = self.reopen(self.plan.waves.len())?;
        let mut journal = self.build.journal(&publisher);
        journal.reverted.clear();
        // Hosts that did not change get their new fingerprints only now.
        let records = self.build.records.clone();
        let source = self.build.source.clone();
        let draft = Draft {
            records,
            journal,
            action: Action::RolloutDone,
            source,
            undo: Some(self.base_serial),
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
