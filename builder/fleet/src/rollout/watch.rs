//! Waiting for the hosts of a wave to report on their new bundles.

use crate::checkins::Checkins;
use crate::inbox::{Inbox, checkin_index};
use anyhow::Result;
use imprint_data::text::printable;
use imprint_format::checkin::{Outcome, Report};
use imprint_publish::clock;
use imprint_publish::release::roster::Member;
use imprint_site::settings::{CheckinSettings, RolloutSettings};
use serde::Serialize;
use std::fmt;
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Tally {
    pub(crate) healthy: usize,
    /// Held or silenced, and so not waited for.
    pub(crate) excused: usize,
    pub waiting: Vec<String>,
    pub failed: Vec<FailedHost>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct FailedHost {
    pub name: String,
    pub error: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passed,
    Failed,
    TimedOut,
}

pub struct Watcher<'a> {
    pub fleet: &'a str,
    pub checkins: &'a Checkins,
    pub checkin: &'a CheckinSettings,
    pub rollout: &'a RolloutSettings,
}

impl Watcher<'_> {
    /// Only reports that have seen the release `serial` count. `on_look` runs after each look at
    /// them.
    pub(crate) fn watch(
        &self,
        members: &[Member],
        serial: u64,
        mut on_look: impl FnMut(&Tally) -> Result<()>,
    ) -> Result<(Verdict, Tally)> {
        let wanted = checkin_index(members);
        let started = Instant::now();
        let mut inbox = Inbox::default();
        let mut healthy_since = None;
        let mut trouble = None;
        loop {
            // A collector that is down for a while says nothing about the hosts.
            let read = self
                .checkins
                .read(&wanted)
                .map(|listing| inbox.verify_and_add(self.fleet, &wanted, listing.reports));
            let read_failed = read.is_err();
            if let Err(why) = read
                && trouble.replace(why.to_string()).is_none()
            {
                anstream::eprintln!("warning: {why:#}");
            }
            let tally = self.tally(members, &inbox, serial);
            on_look(&tally)?;
            let timed_out = started.elapsed() >= self.rollout.timeout();
            match self.judge(members, &tally, timed_out) {
                Some(Verdict::Passed) => {
                    let soaked = healthy_since.get_or_insert_with(Instant::now).elapsed()
                        >= self.rollout.soak();
                    if soaked && !read_failed {
                        return Ok((Verdict::Passed, tally));
                    }
                    if soaked && timed_out {
                        return Ok((Verdict::TimedOut, tally));
                    }
                }
                Some(verdict) => return Ok((verdict, tally)),
                None => {}
            }
            std::thread::sleep((started.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
    }

    /// `None` while there is reason to wait.
    fn judge(&self, members: &[Member], tally: &Tally, timed_out: bool) -> Option<Verdict> {
        let failed = tally.failed.len();
        let waiting = tally.waiting.len();
        let allowed = self.rollout.max_failed;
        // However many may fail, a wave has proved nothing until one of its hosts is healthy.
        let proved = tally.healthy > 0
            || members
                .iter()
                .all(|it| self.checkin.is_silenced(&it.name, clock::now()));
        if failed > allowed || failed > 0 && waiting == 0 && !proved {
            Some(Verdict::Failed)
        } else if proved && (waiting == 0 || timed_out && failed + waiting <= allowed) {
            Some(Verdict::Passed)
        } else {
            timed_out.then_some(Verdict::TimedOut)
        }
    }

    fn tally(&self, members: &[Member], inbox: &Inbox, serial: u64) -> Tally {
        let mut tally = Tally::default();
        let now = clock::now();
        for member in members {
            let is_fresh =
                |report: &Report| report.serial >= serial && report.offered == Some(member.id);
            let machines = inbox.reports(&member.checkin.name).iter();
            let active = machines
                .filter(|it| is_fresh(&it.report) || !self.checkin.is_overdue(it.time(), now));
            let reports: Vec<&Report> = active.map(|it| &it.report).collect();
            let is_healthy = |it: &Report| {
                is_fresh(it) && it.outcome == Outcome::Healthy && it.bundle == Some(member.id)
            };
            let taking: Vec<&Report> = reports
                .iter()
                .copied()
                .filter(|it| it.outcome != Outcome::Held)
                .collect();
            if self.checkin.is_silenced(&member.name, now)
                || taking.is_empty() && !reports.is_empty()
            {
                tally.excused += 1;
            } else if let Some(report) = taking
                .iter()
                .find(|report| is_fresh(report) && blames_bundle(report))
            {
                let error = printable(report.error.as_deref().unwrap_or("it failed"));
                tally.failed.push(FailedHost {
                    name: member.name.clone(),
                    error,
                });
            } else if !taking.is_empty() && taking.into_iter().all(is_healthy) {
                tally.healthy += 1;
            } else {
                tally.waiting.push(member.name.clone());
            }
        }
        tally
    }
}

/// A host that has the bundle, with every scope healthy, and then misses a poll has not failed by
/// it.
fn blames_bundle(report: &Report) -> bool {
    let is_bad = |outcome: Outcome| matches!(outcome, Outcome::Failed | Outcome::Degraded);
    let scope_failed = report.scopes.iter().any(|scope| is_bad(scope.outcome));
    report.outcome == Outcome::Degraded
        || is_bad(report.outcome) && (scope_failed || report.bundle != report.offered)
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} healthy", self.healthy)?;
        let others = [
            (self.failed.len(), "failed"),
            (self.waiting.len(), "awaited"),
            (self.excused, "held or silenced"),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
