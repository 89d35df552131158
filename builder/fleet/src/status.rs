//! The state of each host and of the whole fleet, from a roster and an inbox.

use super::inbox::{Ignored, Inbox, Verified};
use super::maintenance;
use imprint_data::text::printable;
use imprint_format::BundleId;
use imprint_format::checkin::{Outcome, Report, StepReport, StepState};
use imprint_publish::clock;
use imprint_publish::release::LiveHead;
use imprint_publish::release::history::Entry;
use imprint_publish::release::roster::{Member, Roster};
use imprint_site::settings::CheckinSettings;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// The state of a host. The order is from most to least in need of attention.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Degraded,
    Failed,
    Overdue,
    Held,
    Behind,
    Pending,
    Scheduled,
    NeverSeen,
    Silenced,
    Current,
}

impl State {
    pub(crate) fn is_problem(self) -> bool {
        self <= Self::Overdue
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        clap::ValueEnum::to_possible_value(self).map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

/// All that `imprint status` shows. Its JSON is a public interface.
#[derive(Serialize)]
pub struct FleetStatus<'a> {
    pub fleet: &'a str,
    pub time: u64,
    pub serial: Option<u64>,
    pub expires: Option<u64>,
    /// Set when the head has expired or soon will.
    pub warning: Option<String>,
    /// When the newest lock that any host is to have was last updated.
    pub lock_updated: Option<u64>,
    pub summary: BTreeMap<State, usize>,
    pub ignored: Ignored,
    /// The commonest first.
    pub failures: Vec<Failure<'a>>,
    pub history: &'a [Entry],
    pub hosts: Vec<HostStatus<'a>>,
}

/// Hosts that failed in the same way.
#[derive(Serialize)]
pub struct Failure<'a> {
    pub error: String,
    pub hosts: Vec<&'a str>,
}

/// The state of one host.
#[derive(Serialize)]
pub struct HostStatus<'a> {
    pub name: &'a str,
    pub state: State,
    /// Why it is in that state, in one line that is safe to print.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The end of what its failed script printed, if the site has hosts send that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    pub environments: Vec<&'a str>,
    pub roles: Vec<&'a str>,
    /// The bundle that the release has for it.
    pub wanted: BundleId,
    pub last_seen: Option<u64>,
    /// From the machine that decides the state.
    pub report: Option<&'a Report>,
    /// Listed only when several machines share the token.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<Instance<'a>>,
}

/// One of several machines that share a token.
#[derive(Serialize)]
pub struct Instance<'a> {
    pub instance: &'a str,
    pub state: State,
    pub last_seen: u64,
}

impl<'a> FleetStatus<'a> {
    /// Works out the state of each host of `roster` as of now.
    pub fn new(
        fleet: &'a str,
        head: Option<&LiveHead>,
        roster: &'a Roster,
        inbox: &'a Inbox,
        settings: &CheckinSettings,
    ) -> Self {
        let now = clock::now();
        let status = |member: &'a Member| {
            let host = HostStatus::new(member, inbox, settings, now);
            let output = host
                .report
                .and_then(|report| open_output(fleet, member, report));
            HostStatus { output, ..host }
        };
        let hosts: Vec<HostStatus<'a>> = roster.members.iter().map(status).collect();
        let states = <State as clap::ValueEnum>::value_variants().iter();
        Self {
            fleet,
            time: now,
            serial: head.map(|head| head.head().serial),
            expires: head.map(|head| head.trusted().expires()),
            warning: head.and_then(|head| head.expiry_warning(now)),
            lock_updated: roster.members.iter().filter_map(|it| it.lock_updated).max(),
            summary: states
                .map(|&state| {
                    (
                        state,
                        hosts.iter().filter(|host| host.state == state).count(),
                    )
                })
                .collect(),
            ignored: inbox.ignored,
            failures: group_failures(&hosts),
            history: &roster.history,
            hosts,
        }
    }

    /// The hosts that need a reboot, or are in the middle of one.
    pub fn needing_reboot(&self) -> impl Iterator<Item = &HostStatus<'a>> {
        let hosts = self.hosts.iter();
        hosts.filter(|host| host.report.is_some_and(|report| report.reboot.is_some()))
    }

    /// Such as `2 failed, 48 current`.
    pub fn describe_summary(&self) -> String {
        let present = self.summary.iter().filter(|(_, count)| **count > 0);
        let counts: Vec<String> = present
            .map(|(state, count)| format!("{count} {state}"))
            .collect();
        if counts.is_empty() {
            "no hosts".into()
        } else {
            counts.join(", ")
        }
    }
}

impl<'a> HostStatus<'a> {
    /// Works out the host's state, which is the worst among its machines.
    pub fn new(member: &'a Member, inbox: &'a Inbox, settings: &CheckinSettings, now: u64) -> Self {
        let state_of = |verified: &Verified| state_of(verified, member, settings, now);
        let reports = inbox.reports(&member.checkin.name);
        // Overdue machines are left out, because a reinstalled host reports as a new machine.
        let active = reports
            .iter()
            .map(|verified| &**verified)
            .filter(|it| !settings.is_overdue(it.time(), now));
        let worst = active.min_by_key(|verified| state_of(verified).0);
        let deciding = worst.or(inbox
            .newest(&member.checkin.name)
            .map(|verified| &**verified));
        let (state, note) = deciding.map_or((State::NeverSeen, None), state_of);
        let instances = reports
            .iter()
            .filter(|_| reports.len() > 1)
            .map(|verified| Instance {
                instance: &verified.report.instance,
                state: state_of(verified).0,
                last_seen: verified.time(),
            });
        let mut roles: Vec<&str> = member
            .scopes
            .iter()
            .flat_map(|scope| &scope.roles)
            .map(|role| &**role)
            .collect();
        roles.sort_unstable();
        roles.dedup();
        Self {
            name: &member.name,
            state: if settings.is_silenced(&member.name, now) {
                State::Silenced
            } else {
                state
            },
            note: note.as_deref().map(printable),
            environments: member
                .scopes
                .iter()
                .map(|scope| &*scope.environment)
                .filter(|it| !it.is_empty())
                .collect(),
            roles,
            output: None,
            wanted: member.id,
            last_seen: deciding.map(Verified::time),
            report: deciding.map(|verified| &verified.report),
            instances: instances.collect(),
        }
    }
}

fn state_of(
    verified: &Verified,
    member: &Member,
    settings: &CheckinSettings,
    now: u64,
) -> (State, Option<String>) {
    let report = &verified.report;
    let age = now.saturating_sub(verified.time());
    match report.outcome {
        _ if settings.is_overdue(verified.time(), now) => (
            State::Overdue,
            Some(format!("no check-in for {}", clock::roughly(age))),
        ),
        Outcome::Degraded => (State::Degraded, report.error.clone()),
        Outcome::Failed => (State::Failed, report.error.clone()),
        Outcome::Held => (State::Held, report.hold.clone()),
        _ if report.scheduled.is_some() && report.offered == Some(member.id) => {
            (State::Scheduled, maintenance::note(report))
        }
        _ if report.bundle != Some(member.id) => (
            State::Behind,
            Some(format!("last saw release {}", report.serial)),
        ),
        Outcome::Pending => state_while_waiting(report, now),
        Outcome::Healthy if report.drift.is_empty() => (State::Current, maintenance::note(report)),
        Outcome::Healthy => (
            State::Current,
            Some(format!("drift: {}", report.drift.join(", "))),
        ),
    }
}

fn state_while_waiting(report: &Report, now: u64) -> (State, Option<String>) {
    let steps = report
        .scopes
        .iter()
        .flat_map(|scope| &scope.steps)
        .filter(|step| step.state != StepState::Completed);
    let is_late = |step: &StepReport| step.overdue_at.is_some_and(|time| time < now);
    let step = steps.max_by_key(|step| (is_late(step), step.waiting_for.is_some()));
    let note = step.map(|step| {
        format!(
            "{} waits for {}",
            step.name,
            step.waiting_for.as_deref().unwrap_or("its turn")
        )
    });
    (
        if step.is_some_and(is_late) {
            State::Overdue
        } else {
            State::Pending
        },
        note.or_else(|| maintenance::note(report)),
    )
}

fn open_output(fleet: &str, member: &Member, report: &Report) -> Option<String> {
    let text = report
        .output
        .as_ref()?
        .open(fleet, member.output_key.as_ref()?)
        .ok()?;
    Some(Vec::from_iter(text.lines().map(printable)).join("\n"))
}

fn group_failures<'a>(hosts: &[HostStatus<'a>]) -> Vec<Failure<'a>> {
    let mut groups = BTreeMap::<String, Vec<&str>>::new();
    for host in hosts
        .iter()
        .filter(|host| matches!(host.state, State::Failed | State::Degraded))
    {
        let is_name_part = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let error = host.note.as_deref().unwrap_or_default();
        let words = error.split_inclusive(|c| !is_name_part(c));
        let general =
            words.map(
                |word| match word.trim_end_matches(|c| !is_name_part(c)) == host.name {
                    true => word.replacen(host.name, "HOST", 1),
                    false => word.to_owned(),
                },
            );
        groups.entry(general.collect()).or_default().push(host.name);
    }
    let mut failures: Vec<Failure<'a>> = groups
        .into_iter()
        .map(|(error, hosts)| Failure { error, hosts })
        .collect();
    failures.sort_by_key(|failure| std::cmp::Reverse(failure.hosts.len()));
    failures
}
