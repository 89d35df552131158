//! Watching a wave: its hosts switch, soak, and then show that they are still healthy.

use super::evidence::{Evidence, Standing};
use super::tally::{Criteria, FailedHost, Tally, Verdict};
use crate::checkins::Checkins;
use crate::inbox::{Inbox, checkin_index};
use anyhow::Result;
use imprint_publish::clock;
use imprint_publish::release::Urgency;
use imprint_publish::release::roster::Member;
use imprint_site::settings::{CheckinSettings, RolloutSettings};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Where a rollout reads check-ins, and the settings by which it judges them.
pub struct Watcher<'a> {
    pub fleet: &'a str,
    pub checkins: &'a Checkins,
    pub checkin: &'a CheckinSettings,
    pub rollout: &'a RolloutSettings,
}

/// How far a wave has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WavePhase {
    /// Its hosts are to report healthy on their new bundles.
    Switching,
    Soaking,
    /// The soak is over, and they are to report healthy once more.
    Confirming,
}

/// A wave that has been published.
pub(super) struct LiveWave<'a> {
    pub members: &'a [Member],
    /// The release that published it.
    pub serial: u64,
    /// The hosts that had never checked in when the command started.
    pub never_seen: &'a BTreeSet<String>,
    pub criteria: Criteria,
    pub urgency: Urgency,
}

impl Watcher<'_> {
    /// Reads and verifies the reports that `members` have now.
    pub(super) fn read(&self, members: &[Member]) -> Result<Inbox> {
        let mut inbox = Inbox::default();
        self.read_into(&mut inbox, members)?;
        Ok(inbox)
    }

    fn read_into(&self, inbox: &mut Inbox, members: &[Member]) -> Result<()> {
        let wanted = checkin_index(members);
        let listing = self.checkins.read(&wanted)?;
        inbox.verify_and_add(self.fleet, &wanted, listing.reports);
        Ok(())
    }

    /// Reads the wave's reports until there is a verdict. `on_tally` is called after each reading.
    pub(super) fn watch(
        &self,
        wave: &LiveWave<'_>,
        mut on_tally: impl FnMut(WavePhase, &Tally) -> Result<()>,
    ) -> Result<(Verdict, Tally)> {
        let timeout = self.rollout.timeout();
        let soak = self.rollout.soak();
        let mut watch = Watch::new(self, wave);
        let mut phase = WavePhase::Switching;
        let mut phase_started = Instant::now();
        // Hosts that have used up the timeout once, within `max_failed`, do not get it again.
        let mut given_up = BTreeSet::new();
        loop {
            // Taken before the reading, so that no report from within the soak is left unread.
            let elapsed = phase_started.elapsed();
            let is_current = watch.read();
            if phase == WavePhase::Soaking && elapsed >= soak && is_current {
                watch
                    .evidence
                    .iter_mut()
                    .for_each(Evidence::require_new_reports);
                phase = WavePhase::Confirming;
                phase_started = Instant::now();
                continue;
            }
            let tally = watch.tally();
            on_tally(phase, &tally)?;
            if let Some(kind) = tally.failure(wave.criteria) {
                return Ok((Verdict::Failed(kind), tally));
            }
            // A window may be days away, so only a timeout that somebody chose runs meanwhile.
            let is_paused = self.rollout.timeout.is_none() && !tally.scheduled.is_empty();
            if is_paused && phase != WavePhase::Soaking {
                phase_started = Instant::now();
                std::thread::sleep(LONGEST_PAUSE);
                continue;
            }
            let timed_out = match phase {
                WavePhase::Soaking => elapsed >= soak.saturating_add(timeout),
                WavePhase::Switching | WavePhase::Confirming => elapsed >= timeout,
            };
            let is_complete = timed_out || tally.waiting.iter().all(|host| given_up.contains(host));
            let passes = is_current && is_complete && tally.suffices(wave.criteria);
            match phase {
                WavePhase::Switching if passes && !soak.is_zero() && tally.healthy > 0 => {
                    given_up.extend(tally.waiting);
                    phase = WavePhase::Soaking;
                    phase_started = Instant::now();
                    continue;
                }
                WavePhase::Switching | WavePhase::Confirming if passes => {
                    return Ok((Verdict::Passed, tally));
                }
                _ if timed_out => return Ok((Verdict::TimedOut, tally)),
                _ => std::thread::sleep((elapsed / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)),
            }
        }
    }
}

/// What has been read about one wave.
struct Watch<'a> {
    watcher: &'a Watcher<'a>,
    wave: &'a LiveWave<'a>,
    inbox: Inbox,
    /// In the order of the wave's members.
    evidence: Vec<Evidence>,
    has_read: bool,
    has_warned: bool,
}

impl<'a> Watch<'a> {
    fn new(watcher: &'a Watcher<'a>, wave: &'a LiveWave<'a>) -> Self {
        let evidence = wave
            .members
            .iter()
            .map(|member| Evidence::new(member.id, wave.serial).with_urgency(wave.urgency));
        Self {
            watcher,
            wave,
            inbox: Inbox::default(),
            evidence: evidence.collect(),
            has_read: false,
            has_warned: false,
        }
    }

    /// Says whether the reports could be read. A collector that is down for a while is no error.
    fn read(&mut self) -> bool {
        if let Err(why) = self.watcher.read_into(&mut self.inbox, self.wave.members) {
            if !self.has_warned {
                anstream::eprintln!("warning: {why:#}");
            }
            self.has_warned = true;
            return false;
        }
        let now = clock::now();
        for (member, evidence) in self.wave.members.iter().zip(&mut self.evidence) {
            for verified in self.inbox.reports(&member.checkin.name) {
                let arrived = if self.has_read {
                    now
                } else {
                    verified.time().min(now)
                };
                evidence.observe(&verified.report, arrived);
            }
        }
        self.has_read = true;
        true
    }

    fn tally(&self) -> Tally {
        let settings = self.watcher.checkin;
        let now = clock::now();
        let mut tally = Tally::default();
        for (member, evidence) in self.wave.members.iter().zip(&self.evidence) {
            let name = member.name.clone();
            match evidence.standing(|arrived| settings.is_overdue(arrived, now)) {
                _ if settings.is_silenced(&name, now) => tally.excused += 1,
                Standing::Healthy => tally.healthy += 1,
                Standing::Held => {
                    tally.excused += 1;
                    tally.held += 1;
                }
                Standing::Failed(failure) => tally.failed.push(FailedHost { name, failure }),
                Standing::Missing if self.wave.never_seen.contains(&name) => {
                    tally.never_seen.push(name)
                }
                Standing::Missing => tally.waiting.push(name),
                Standing::Scheduled(note) => {
                    tally.obstacles.insert(name.clone(), note);
                    tally.scheduled.push(name.clone());
                    tally.waiting.push(name);
                }
                Standing::Awaited(obstacle) => {
                    tally
                        .obstacles
                        .extend(obstacle.map(|text| (name.clone(), text)));
                    tally.waiting.push(name);
                }
            }
        }
        tally
    }
}
