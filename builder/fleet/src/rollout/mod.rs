//! Publishing a build wave by wave.
//!
//! Each wave is a release that carries the other hosts over from the one before. All state is in
//! the ledger, so any machine with the same commit can go on where another stopped.

mod evidence;
mod plan;
mod pools;
mod releases;
mod tally;
mod watch;

pub use evidence::{Failure, FailureKind};
pub use plan::WavePlan;
pub use tally::{FailedHost, Tally};
pub use watch::{Watcher, WavePhase};

use crate::status::HostStatus;
use anyhow::Result;
use imprint_data::text::name_some;
use imprint_publish::clock;
use imprint_publish::release::build::Build;
use imprint_publish::release::roster::Member;
use imprint_publish::release::{LiveHead, Outcome, Publisher, Records, irreversible};
use imprint_site::Site;
use imprint_site::settings::Wave;
use plan::Planner;
use pools::{Peers, Pool};
use releases::Base;
use serde::Serialize;
use std::collections::BTreeSet;
use tally::{Criteria, Verdict};
use watch::LiveWave;

/// How a run of `imprint rollout` ends.
#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum RolloutOutcome {
    Done,
    /// A wave failed and was taken back.
    Reverted,
    /// It cannot go on, and a revert would be no help or would do harm.
    Stopped {
        reason: String,
    },
    /// A wave is out, and too few of its hosts have reported.
    TimedOut,
    /// The next step waits for `imprint sign`.
    Proposed,
}

/// The outcome of a run, and the wave at which it ended.
#[derive(Serialize)]
pub struct RolloutSummary {
    #[serde(flatten)]
    pub outcome: RolloutOutcome,
    pub wave: usize,
    pub waves: usize,
    #[serde(flatten)]
    pub tally: Tally,
}

/// A build, and the waves in which it is to be published.
pub struct Rollout<'a> {
    pub plan: WavePlan,
    /// Why the check-ins could not be read. The plan then takes every host to have checked in.
    pub checkins_error: Option<anyhow::Error>,
    build: Build,
    /// The mirror as it was when the build was compiled. It has the build's objects.
    initial: &'a Publisher<'a>,
    base: Base,
    pools: Vec<Pool>,
    attendance: Attendance,
}

/// Who had checked in when the command started.
#[derive(Default)]
struct Attendance {
    /// Among the hosts that change.
    never_seen: BTreeSet<String>,
    /// Some host of the fleet has a report, so the check-ins are read from the right place.
    any_seen: bool,
}

impl<'a> Rollout<'a> {
    /// Plans the waves. Without a `watcher`, every host is taken to have checked in.
    pub fn new(
        initial: &'a Publisher<'a>,
        site: &Site,
        build: Build,
        waves: &[Wave],
        watcher: Option<&Watcher<'_>>,
    ) -> Result<Self> {
        let base = Base::find(initial)?;
        let pools = pools::of_site(site);
        let planner = Planner {
            settings: waves,
            base: &base.records,
            live: &initial.records,
            target: &build.records,
            pools: &pools,
            peers: &|hosts| read_peers(initial, &build.records, hosts),
        };
        let read = watcher
            .map(|watcher| Attendance::read(watcher, &build.records, &planner.changed_hosts()));
        let (attendance, checkins_error) = match read.transpose() {
            Ok(attendance) => (attendance.unwrap_or_default(), None),
            Err(why) => (Attendance::default(), Some(why)),
        };
        // A host that has checked in since the rollout began must not change its waves.
        let resumed = match &initial.journal.rollout {
            Some(state) => {
                Some(planner.plan(&state.never_seen)?).filter(|plan| plan.digest == state.plan)
            }
            None => None,
        };
        let plan = match resumed {
            Some(plan) => plan,
            None if attendance.any_seen => planner.plan(&attendance.never_seen)?,
            None => planner.plan(&BTreeSet::new())?,
        };
        Ok(Self {
            plan,
            checkins_error,
            build,
            initial,
            base,
            pools,
            attendance,
        })
    }

    /// Gives the build back, for a plan with no waves.
    pub fn into_build(self) -> Build {
        self.build
    }

    /// The wave that is out already, if the mirror's rollout is this one. Any other starts over.
    pub fn resumes_at(&self) -> Option<usize> {
        let state = self.initial.journal.rollout.as_ref();
        state
            .filter(|state| state.plan == self.plan.digest)
            .map(|state| state.wave)
    }

    /// Publishes and watches each wave. `on_update` gets its number whenever its tally changes.
    pub fn run(
        &self,
        watcher: &Watcher<'_>,
        on_update: impl Fn(usize, WavePhase, &Tally),
    ) -> Result<RolloutSummary> {
        let (lock, _) = self.initial.upload()?;
        let waves = self.plan.waves.len();
        let summary = |outcome, wave, tally| {
            Ok(RolloutSummary {
                outcome,
                wave,
                waves,
                tally,
            })
        };
        let mut last_tally = Tally::default();
        let numbered = (1..).zip(&self.plan.waves);
        for (wave, hosts) in numbered.skip(self.resumes_at().map_or(0, |wave| wave - 1)) {
            lock.confirm()?;
            if self.resumes_at() != Some(wave) || self.hurries(wave) {
                if let Some(reason) = self.check_pools(watcher, hosts)? {
                    return summary(RolloutOutcome::Stopped { reason }, wave, Tally::default());
                }
                if self.publish_wave(wave, hosts)? == Outcome::Proposed {
                    return summary(RolloutOutcome::Proposed, wave, Tally::default());
                }
            }
            let (verdict, tally) = self.watch_wave(watcher, wave, hosts, &on_update)?;
            match verdict {
                Verdict::Passed => warn_of_unseen(wave, &tally),
                Verdict::TimedOut => return summary(RolloutOutcome::TimedOut, wave, tally),
                Verdict::Failed(kind) => {
                    return summary(self.fail_wave(wave, hosts, kind)?, wave, tally);
                }
            }
            last_tally = tally;
        }
        let outcome = match self.finish()? {
            Outcome::Proposed => RolloutOutcome::Proposed,
            _ => RolloutOutcome::Done,
        };
        summary(outcome, waves, last_tally)
    }

    /// Why `hosts` may not change now, if too many others of their roles are down.
    fn check_pools(&self, watcher: &Watcher<'_>, hosts: &[String]) -> Result<Option<String>> {
        let is_touched = |pool: &&Pool| hosts.iter().any(|host| pool.hosts.contains(host));
        for pool in self.pools.iter().filter(is_touched) {
            let members = members_of(&self.build.records, &pool.hosts);
            let inbox = watcher.read(&members)?;
            let now = clock::now();
            let states = members
                .iter()
                .map(|member| HostStatus::new(member, &inbox, watcher.checkin, now));
            let down = states
                .filter(pools::is_down)
                .map(|host| host.name.to_owned())
                .collect();
            if let Some(blockers) = pool.blockers(hosts, &down) {
                return Ok(Some(format!(
                    "it was not published, since the role `{}` has a `max_unavailable` of {} and is already without {}; \
                     repair or silence that, and run this again",
                    pool.role,
                    pool.limit,
                    name_some(&blockers, blockers.len())
                )));
            }
        }
        Ok(None)
    }

    fn watch_wave(
        &self,
        watcher: &Watcher<'_>,
        wave: usize,
        hosts: &[String],
        on_update: &impl Fn(usize, WavePhase, &Tally),
    ) -> Result<(Verdict, Tally)> {
        let publisher = self.reopen_at(wave)?;
        // Hosts are never left to follow a first wave that has shown nothing.
        let is_canary = wave == 1 && self.plan.waves.len() > 1;
        let live_wave = LiveWave {
            members: &members_of(&publisher.records, hosts),
            serial: publisher
                .journal
                .rollout
                .as_ref()
                .map_or(0, |state| state.serial),
            never_seen: &self.attendance.never_seen,
            urgency: self.build.urgency,
            criteria: Criteria {
                max_failed: watcher.rollout.max_failed,
                may_pass_unseen: self.attendance.any_seen && !is_canary,
            },
        };
        let (_, mut release) = publisher.current()?;
        let mut shown = None;
        watcher.watch(&live_wave, |phase, tally| {
            let update = Some((phase, tally.to_string(), tally.first_obstacle()));
            if shown != update {
                on_update(wave, phase, tally);
                shown = update;
            }
            // A mirror that is away for a moment must not end the watch.
            let live =
                LiveHead::require(publisher.mirror, publisher.keys).and_then(|head| head.release());
            if live.is_ok_and(|live| live != release) {
                release = self.reopen_at(wave)?.current()?.1;
            }
            Ok(())
        })
    }

    /// Reverts a wave that has failed, where that is both useful and safe.
    fn fail_wave(
        &self,
        wave: usize,
        hosts: &[String],
        kind: FailureKind,
    ) -> Result<RolloutOutcome> {
        let stopped = |reason: String| Ok(RolloutOutcome::Stopped { reason });
        if kind == FailureKind::Preexisting {
            return stopped("it was not reverted, since hosts were failing before it; repair or silence them, and run this again".to_owned());
        }
        // Even a host that is healthy, or has not reported yet, may have run such a step.
        let steps = irreversible::steps_between(
            self.initial,
            &self.base.records,
            &self.build.records,
            hosts,
        )?;
        if kind == FailureKind::Irreversible || !steps.is_empty() {
            let names = if steps.is_empty() {
                String::new()
            } else {
                format!(" ({})", name_some(&steps, steps.len()))
            };
            return stopped(format!(
                "it was not reverted, since hosts may have run an irreversible step{names}; roll out a fix, \
                 or go back with `imprint revert --force`"
            ));
        }
        Ok(match self.revert_wave(wave, hosts)? {
            Outcome::Proposed => RolloutOutcome::Proposed,
            _ => RolloutOutcome::Reverted,
        })
    }
}

impl Attendance {
    fn read(watcher: &Watcher<'_>, target: &Records, changed: &BTreeSet<&str>) -> Result<Self> {
        let (changing, others): (Vec<Member>, Vec<Member>) = target
            .values()
            .map(Member::from)
            .partition(|member| changed.contains(&*member.name));
        if changed.is_empty() {
            return Ok(Self::default());
        }
        let inbox = watcher.read(&changing)?;
        let never_seen = changing
            .into_iter()
            .filter(|member| inbox.reports(&member.checkin.name).is_empty());
        Ok(Self {
            never_seen: never_seen.map(|member| member.name).collect(),
            any_seen: inbox.all().next().is_some() || watcher.read(&others)?.all().next().is_some(),
        })
    }
}

/// Those of `hosts` that `records` has.
fn members_of<'a>(records: &Records, hosts: impl IntoIterator<Item = &'a String>) -> Vec<Member> {
    let records = hosts.into_iter().filter_map(|host| records.get(host));
    records.map(Member::from).collect()
}

fn read_peers(publisher: &Publisher<'_>, records: &Records, hosts: &[&str]) -> Result<Peers> {
    let records = Vec::from_iter(hosts.iter().filter_map(|host| records.get(*host)));
    let peers = publisher.mirror.map_parallel(&records, |record| {
        let scopes = publisher.open_bundle(record)?.bundle.scopes;
        let waits = scopes
            .into_iter()
            .flat_map(|scope| scope.waits.into_values());
        let peers = waits.flat_map(|wait| wait.peers).map(|peer| peer.host);
        Ok((record.name.clone(), peers.collect()))
    })?;
    Ok(peers.into_iter().collect())
}

fn warn_of_unseen(wave: usize, tally: &Tally) {
    if !tally.never_seen.is_empty() {
        let names = name_some(&tally.never_seen, tally.never_seen.len());
        let how = if tally.healthy == 0 {
            "passes with no evidence"
        } else {
            "passes"
        };
        anstream::eprintln!(
            "warning: wave {wave} {how}; there has never been a check-in from {names}"
        );
    }
}
