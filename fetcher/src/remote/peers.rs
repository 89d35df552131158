//! Reading other hosts' check-ins, for a step that waits for them.

use super::Remote;
use super::mirror::MirrorError;
use super::mirror::http::{CONNECTIONS, StoredCheckin};
use crate::os::{clock, output, parallel};
use imprint_format::action::{Peer, Step, Wait};
use imprint_format::bundle::Scope;
use imprint_format::checkin::{Address, DEFAULT_OVERDUE, MAX_REPORT_BYTES, Outcome, Report};
use std::sync::{Mutex, PoisonError};

/// Why not every peer was asked about.
enum Stop {
    EnoughAreReady,
    Unreachable(MirrorError),
}

/// What `step` is still waiting for, in words.
pub fn waiting_for(
    remote: &Remote,
    address: Option<&Address>,
    scope: &Scope,
    step: &Step,
) -> Option<String> {
    step.waits.iter().find_map(|name| {
        let Some(wait) = scope.waits.get(name) else {
            return Some(format!("{name}, which the bundle does not describe"));
        };
        let Some(url) = address.and_then(|address| address.url.as_deref()) else {
            return Some(format!(
                "{name}, but there is no check-in URL to read it from"
            ));
        };
        let Readiness { ready, overdue } = read_peers(remote, url, wait);
        let overdue = match overdue.iter().min() {
            None => String::new(),
            Some(host) if overdue.len() == 1 => format!("; {host} overdue"),
            Some(host) => format!("; {host} and {} more overdue", overdue.len() - 1),
        };
        let needed = output::count(wait.min, "host");
        (ready < wait.min).then(|| format!("{name} ({ready} of {needed} ready{overdue})"))
    })
}

/// The peers whose reports show the progress that is waited for.
#[derive(Default)]
struct Readiness<'a> {
    ready: usize,
    /// They would be ready, but their reports are too old to count.
    overdue: Vec<&'a str>,
}

fn read_peers<'a>(remote: &Remote, url: &str, wait: &'a Wait) -> Readiness<'a> {
    let readiness = Mutex::new(Readiness::default());
    let stopped = parallel::try_each(&Vec::from_iter(&wait.peers), CONNECTIONS, |peer| {
        let name = peer.checkin.name.to_string();
        let stored = remote
            .client
            .get_checkin(url, &name, MAX_REPORT_BYTES)
            .map_err(Stop::Unreachable)?;
        let Some(StoredCheckin { sealed, age }) = stored else {
            return Ok(());
        };
        let report = peer.checkin.open(remote.token.fleet(), sealed).ok();
        let Some(report) = report.filter(|report| shows_ready(report, peer, wait)) else {
            return Ok(());
        };
        let mut readiness = parallel::locked(&readiness);
        if report_age(report.time, clock::now(), age) > wait.overdue.unwrap_or(DEFAULT_OVERDUE) {
            readiness.overdue.push(&peer.host);
        } else {
            readiness.ready += 1;
        }
        if readiness.ready >= wait.min {
            return Err(Stop::EnoughAreReady);
        }
        Ok(())
    });
    if let Err(Stop::Unreachable(error)) = stopped {
        output::warning(format!("cannot read check-ins: {error}"));
    }
    readiness
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner)
}

/// The age of a report made at `time`, by the clock or by the collector, whichever makes it older.
/// If the collector does not say, a time far in the future is as doubtful as one long past.
pub fn report_age(time: u64, now: u64, stored_for: Option<u64>) -> u64 {
    match stored_for {
        Some(stored_for) => stored_for.max(now.saturating_sub(time)),
        None => now.abs_diff(time),
    }
}

fn shows_ready(report: &Report, peer: &Peer, wait: &Wait) -> bool {
    report
        .scopes
        .iter()
        .filter(|scope| scope.content == Some(peer.content))
        .any(|scope| match &wait.step {
            // What was switched back no longer holds.
            _ if matches!(scope.outcome, Outcome::Failed | Outcome::Degraded) => false,
            Some(name) => scope.has_completed(name, peer.position),
            None => scope.outcome == Outcome::Healthy,
        })
}
