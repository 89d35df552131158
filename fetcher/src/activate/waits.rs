//! Reading other hosts' check-ins, for a step that waits for them.

use crate::mirror::http::CONNECTIONS;
use crate::session::Session;
use crate::{checkin, parallel, say};
use imprint_format::action::{Peer, Step, Wait};
use imprint_format::bundle::Scope;
use imprint_format::checkin::{MAX_REPORT_BYTES, Outcome, Report, StepState};
use std::sync::atomic::{AtomicUsize, Ordering};

/// What `step` is still waiting for, in words.
pub fn unmet(session: &Session, scope: &Scope, step: &Step) -> Option<String> {
    step.waits.iter().find_map(|name| {
        let Some(wait) = scope.waits.get(name) else {
            return Some(format!("{name}, which the bundle does not describe"));
        };
        let Some(url) = checkin::address(session).and_then(|address| address.url.as_deref()) else {
            return Some(format!(
                "{name}, but there is no check-in URL to read it from"
            ));
        };
        let (host, ready) = (session.host, AtomicUsize::new(0));
        // An error ends the asking: either enough peers are ready, or the collector is out of reach.
        let ended = parallel::try_each(&wait.peers, CONNECTIONS, |peer| {
            let sealed = host
                .client
                .get(url, &peer.checkin.name.to_string(), MAX_REPORT_BYTES)
                .map_err(Some)?;
            let report =
                sealed.and_then(|sealed| peer.checkin.open(host.token.fleet(), sealed).ok());
            let is_ready = report.is_some_and(|report| shows_ready(&report, peer, wait));
            if is_ready && ready.fetch_add(1, Ordering::Relaxed) + 1 >= wait.min {
                Err(None)
            } else {
                Ok(())
            }
        });
        let ready = ready.into_inner();
        if let Err(Some(error)) = ended {
            say::warning(format!("cannot read check-ins: {}", say::describe(&error)));
        }
        (ready < wait.min)
            .then(|| format!("{name} ({ready} of {} ready)", say::count(wait.min, "host")))
    })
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
