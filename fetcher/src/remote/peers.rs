//! Reading other hosts' check-ins, for a step that waits for them.

use super::Remote;
use super::mirror::MirrorError;
use super::mirror::http::CONNECTIONS;
use crate::os::{output, parallel};
use imprint_format::action::{Peer, Step, Wait};
use imprint_format::bundle::Scope;
use imprint_format::checkin::{Address, MAX_REPORT_BYTES, Outcome, Report, StepState};
use std::sync::atomic::{AtomicUsize, Ordering};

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
        let ready = count_ready(remote, url, wait);
        (ready < wait.min).then(|| {
            format!(
                "{name} ({ready} of {} ready)",
                output::count(wait.min, "host")
            )
        })
    })
}

fn count_ready(remote: &Remote, url: &str, wait: &Wait) -> usize {
    let ready = AtomicUsize::new(0);
    let stopped = parallel::try_each(&wait.peers, CONNECTIONS, |peer| {
        let sealed = remote
            .client
            .get(url, &peer.checkin.name.to_string(), MAX_REPORT_BYTES)
            .map_err(Stop::Unreachable)?;
        let report = sealed.and_then(|sealed| peer.checkin.open(remote.token.fleet(), sealed).ok());
        let is_ready = report.is_some_and(|report| shows_ready(&report, peer, wait));
        if is_ready && ready.fetch_add(1, Ordering::Relaxed) + 1 >= wait.min {
            return Err(Stop::EnoughAreReady);
        }
        Ok(())
    });
    if let Err(Stop::Unreachable(error)) = stopped {
        output::warning(format!("cannot read check-ins: {error}"));
    }
    ready.into_inner()
}

fn shows_ready(report: &Report, peer: &Peer, wait: &Wait) -> bool {
    report
        .scopes
        .iter()
        .filter(|scope| scope.content == Some(peer.content))
        .any(|scope| match &wait.step {
            // What was switched back no longer holds.
            _ if matches!(scope.outcome, Outcome::Failed | Outcome::Degraded) => false,
            Some(name) => scope
                .steps
                .iter()
                .any(|step| step.name == *name && step.state == StepState::Completed),
            None => scope.outcome == Outcome::Healthy,
        })
}
