//! What one host's reports show about the bundle that a wave has given it.
//!
//! Reports are ordered by their sequence numbers and timed by their arrival, so a host's clock
//! cannot make an old report count as a new one.

use crate::maintenance;
use imprint_data::text::printable;
use imprint_format::BundleId;
use imprint_format::checkin::{Cause, Outcome, Report};
use imprint_publish::release::Urgency;
use serde::Serialize;
use std::collections::BTreeMap;

/// How a host stands with its new bundle.
#[derive(Debug, PartialEq)]
pub(super) enum Standing {
    /// It is healthy on the bundle, and could still be sent the next one.
    Healthy,
    /// It has shown nothing yet. It may have reported an error that is not the bundle's fault.
    Awaited(Option<String>),
    /// It waits for its window, as the text says.
    Scheduled(String),
    Held,
    Failed(Failure),
    /// There is no report at all.
    Missing,
}

/// A host's failure in a wave.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub error: String,
    pub cause: Option<Cause>,
    pub kind: FailureKind,
}

/// What a failure means for the rollout. The gravest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// The host was failing before it took the bundle, so a revert would not help it.
    Preexisting,
    /// The bundle is to blame.
    Release,
    /// The host has failed after an irreversible step.
    Irreversible,
}

/// The reports of one host's machines since the watch began.
pub(super) struct Evidence {
    bundle: BundleId,
    /// The release that published the wave.
    serial: u64,
    urgency: Urgency,
    /// By instance.
    machines: BTreeMap<String, Machine>,
}

struct Machine {
    latest: Report,
    /// When that report arrived, by our clock.
    arrived: u64,
    /// It has been healthy on the bundle at some time.
    was_healthy: bool,
    /// It has reached the mirror while healthy on the bundle, and has not failed since.
    is_proven: bool,
}

impl Evidence {
    pub(super) fn new(bundle: BundleId, serial: u64) -> Self {
        Self {
            bundle,
            serial,
            urgency: Urgency::Ordinary,
            machines: BTreeMap::new(),
        }
    }

    /// An urgent wave does not wait for a reboot that is put off until a window.
    pub(super) fn with_urgency(self, urgency: Urgency) -> Self {
        Self { urgency, ..self }
    }

    /// Takes note of a report, unless it is known already.
    pub(super) fn observe(&mut self, report: &Report, arrived: u64) {
        let before = self.machines.get(&report.instance);
        if before.is_some_and(|machine| machine.latest.sequence >= report.sequence) {
            return;
        }
        let is_healthy = self.is_healthy(report);
        // Version 0.1.0 does not say whether it reached the mirror. A healthy report that follows
        // another is taken to come from a poll, which would have failed without one.
        let reached_mirror = report
            .reached_mirror
            .unwrap_or_else(|| before.is_some_and(|machine| self.is_healthy(&machine.latest)));
        let machine = Machine {
            latest: report.clone(),
            arrived,
            was_healthy: is_healthy
                || self.holds_bundle(report) && maintenance::is_well_until_reboot(report)
                || before.is_some_and(|machine| machine.was_healthy),
            is_proven: is_healthy
                && (reached_mirror || before.is_some_and(|machine| machine.is_proven)),
        };
        self.machines.insert(report.instance.clone(), machine);
    }

    /// From now on, only a later report shows that the host is healthy.
    pub(super) fn require_new_reports(&mut self) {
        for machine in self.machines.values_mut() {
            machine.is_proven = false;
        }
    }

    /// `is_overdue` says whether a report that arrived at some time is too old by now.
    pub(super) fn standing(&self, is_overdue: impl Fn(u64) -> bool) -> Standing {
        let failures = self
            .machines
            .values()
            .filter_map(|machine| self.failure(machine));
        if let Some(failure) = failures.max_by_key(|failure| failure.kind) {
            return Standing::Failed(failure);
        }
        if self.machines.is_empty() {
            return Standing::Missing;
        }
        // One machine's silence is no failure if another has its token, as after a reinstall.
        let active = self
            .machines
            .values()
            .filter(|machine| !is_overdue(machine.arrived));
        let (held, updating): (Vec<_>, Vec<_>) =
            active.partition(|machine| machine.latest.outcome == Outcome::Held);
        match (&held[..], &updating[..]) {
            ([], []) => Standing::Awaited(Some("its check-in is overdue".to_owned())),
            (_, []) => Standing::Held,
            _ if updating.iter().all(|machine| machine.is_proven) => Standing::Healthy,
            _ => match updating.iter().find_map(|machine| self.schedule(machine)) {
                Some(note) => Standing::Scheduled(note),
                None => {
                    Standing::Awaited(updating.iter().find_map(|machine| self.obstacle(machine)))
                }
            },
        }
    }

    fn is_about_bundle(&self, report: &Report) -> bool {
        report.serial >= self.serial && report.offered == Some(self.bundle)
    }

    fn holds_bundle(&self, report: &Report) -> bool {
        self.is_about_bundle(report) && report.bundle == Some(self.bundle)
    }

    fn is_healthy(&self, report: &Report) -> bool {
        let is_excused =
            self.urgency == Urgency::Urgent && maintenance::is_reboot_scheduled(report);
        self.holds_bundle(report) && (report.outcome == Outcome::Healthy || is_excused)
    }

    /// What a machine has put off until its window, if that is what the wave waits for.
    fn schedule(&self, machine: &Machine) -> Option<String> {
        let report = &machine.latest;
        let is_scheduled = report.scheduled.is_some() && self.is_about_bundle(report);
        maintenance::note(report).filter(|_| is_scheduled && !self.is_healthy(report))
    }

    fn failure(&self, machine: &Machine) -> Option<Failure> {
        let report = &machine.latest;
        // Whoever takes a host back by hand has seen something that its checks have not.
        let has_left_bundle = machine.was_healthy && report.bundle != Some(self.bundle);
        if has_left_bundle && self.is_about_bundle(report) && report.outcome == Outcome::Held {
            return Some(Failure {
                error: "it was rolled back by hand".to_owned(),
                cause: None,
                kind: FailureKind::Release,
            });
        }
        let is_bad = |outcome| matches!(outcome, Outcome::Failed | Outcome::Degraded);
        if !self.is_about_bundle(report) || !is_bad(report.outcome) {
            return None;
        }
        let has_bundle = report.bundle == Some(self.bundle);
        let kind = match report.cause {
            // It is unwell on its old bundle, and has yet to take the new one.
            Some(Cause::Unwell) if !has_bundle && report.outcome == Outcome::Failed => return None,
            _ if report.irreversible => FailureKind::Irreversible,
            _ if report.outcome == Outcome::Degraded => FailureKind::Release,
            Some(Cause::Download) => return None,

            Some(Cause::Unwell) if !machine.was_healthy => FailureKind::Preexisting,
            // In version 0.1.0, a failed download is told apart by its leaving every scope healthy.
            None if !report.scopes.iter().any(|scope| is_bad(scope.outcome)) => return None,
            _ => FailureKind::Release,
        };
        Some(Failure {
            error: printable(report.error.as_deref().unwrap_or("it failed")),
            cause: report.cause,
            kind,
        })
    }

    /// Why a machine does not count as healthy, if its report says more than that it is behind.
    fn obstacle(&self, machine: &Machine) -> Option<String> {
        let report = &machine.latest;
        if self.is_healthy(report) && report.reached_mirror == Some(false) && !machine.is_proven {
            return Some("it is healthy, but has not shown that it reaches the mirror".to_owned());
        }
        let reboot = maintenance::note(report)
            .filter(|_| self.holds_bundle(report) && report.outcome == Outcome::Pending);
        report.error.as_deref().map(printable).or(reboot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use imprint_format::checkin::ScopeReport;
    use imprint_format::maintenance::{RebootReport, RebootStage, Scheduled};

    const OLD: BundleId = BundleId([1; 32]);
    const NEW: BundleId = BundleId([2; 32]);

    fn reboot(stage: RebootStage) -> RebootReport {
        RebootReport {
            stage,
            reasons: Vec::new(),
            waiting_for: None,
        }
    }

    fn report(event: &str) -> Report {
        let mut report = Report {
            serial: 10,
            bundle: Some(NEW),
            offered: Some(NEW),
            outcome: Outcome::Healthy,
            reached_mirror: Some(true),
            ..Report::default()
        };
        for word in event.split('+') {
            match word {
                "poll" => {}
                "offline" => report.reached_mirror = Some(false),
                "0.1.0" => report.reached_mirror = None,
                "old" => report.bundle = Some(OLD),
                "early" => report.serial = 9,
                "twin" => report.instance = "twin".into(),
                "future" => report.time = u64::MAX,
                "held" => report.outcome = Outcome::Held,
                "pending" => report.outcome = Outcome::Pending,
                "failed" => report.outcome = Outcome::Failed,
                "degraded" => report.outcome = Outcome::Degraded,
                "irreversible" => report.irreversible = true,
                "window" => {
                    report.outcome = Outcome::Pending;
                    let switch = report.bundle == Some(OLD);
                    report.scheduled = Some(Scheduled { switch, at: 99 });
                    report.reboot = (!switch).then(|| reboot(RebootStage::Scheduled));
                }
                "rebooting" => {
                    report.outcome = Outcome::Pending;
                    report.reboot = Some(reboot(RebootStage::Rebooting));
                }
                "scope" => report.scopes.push(ScopeReport::default()),
                cause => {
                    report.outcome = Outcome::Failed;
                    report.cause = Some(serde_json::from_value(cause.into()).unwrap());
                }
            }
        }
        report
    }

    fn standing_after(events: &str) -> &'static str {
        let mut evidence = Evidence::new(NEW, 10);
        let mut overdue_before = 0;
        for (time, event) in (1..).zip(events.split_whitespace()) {
            match event {
                "SOAK" => evidence.require_new_reports(),
                "SILENCE" => overdue_before = time,
                "URGENT" => evidence.urgency = Urgency::Urgent,
                _ => evidence.observe(
                    &Report {
                        sequence: time,
                        ..report(event)
                    },
                    time,
                ),
            }
        }
        match evidence.standing(|arrived| arrived < overdue_before) {
            Standing::Healthy => "healthy",
            Standing::Awaited(_) => "awaited",
            Standing::Held => "held",
            Standing::Scheduled(_) => "scheduled",
            Standing::Missing => "missing",
            Standing::Failed(failure) => match failure.kind {
                FailureKind::Preexisting => "preexisting",
                FailureKind::Release => "blames the release",
                FailureKind::Irreversible => "irreversible",
            },
        }
    }

    #[test]
    fn each_history_of_reports_has_its_standing() {
        let table: [(&str, &[&str]); 8] = [
            ("scheduled", &["old+window", "window", "URGENT old+window"]),
            ("missing", &[""]),
            (
                "healthy",
                &[
                    "poll",
                    "poll offline",
                    "poll SOAK poll",
                    "poll SOAK poll offline",
                    "old+download poll",
                    "0.1.0 0.1.0",
                    "0.1.0 0.1.0 SOAK 0.1.0",
                    "poll SILENCE poll",
                    "twin SILENCE poll",
                    "twin+held poll",
                    "unwell poll",
                    "window rebooting poll",
                    "URGENT window",
                ],
            ),
            (
                "awaited",
                &[
                    "old",
                    "early",
                    "pending",
                    "offline",
                    "offline offline",
                    "poll SOAK",
                    "future SOAK",
                    "poll SOAK offline",
                    "poll SOAK download",
                    "poll download offline",
                    "poll SILENCE",
                    "future SILENCE",
                    "held SILENCE",
                    "old+download",
                    "old+unwell",
                    "old+unwell+irreversible",
                    "early+check",
                    "0.1.0",
                    "0.1.0 0.1.0+held 0.1.0",
                    "0.1.0+old+failed",
                    "poll twin+old",
                    "rebooting",
                    "URGENT rebooting",
                    "early+old+window",
                    "window SILENCE",
                ],
            ),
            ("held", &["held", "poll held", "old+held"]),
            (
                "blames the release",
                &[
                    "old+check",
                    "old+service",
                    "old+script",
                    "old+validator",
                    "old+package",
                    "old+cut_off",
                    "old+unconfirmed",
                    "old+from_a_later_version",
                    "fetcher",
                    "poll unwell",
                    "rebooting unwell",
                    "poll old+held",
                    "poll SOAK old+held",
                    "poll SOAK unwell",
                    "old+check SILENCE",
                    "download+degraded",
                    "0.1.0+old+failed+scope",
                    "poll twin+old+check",
                ],
            ),
            (
                "preexisting",
                &["unwell", "old+unwell unwell", "old unwell"],
            ),
            (
                "irreversible",
                &["check+irreversible", "old+check twin+check+irreversible"],
            ),
        ];
        for (expected, histories) in table {
            for events in histories {
                assert_eq!(standing_after(events), expected, "{events}");
            }
        }
    }

    #[test]
    fn a_report_that_is_read_again_is_no_new_evidence() {
        let mut evidence = Evidence::new(NEW, 10);
        evidence.observe(&report("poll"), 1);
        evidence.require_new_reports();
        evidence.observe(&report("poll"), 2);
        assert_eq!(evidence.standing(|_| false), Standing::Awaited(None));
    }
}
