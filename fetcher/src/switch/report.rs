//! The host's report on itself: for `fetch status`, and for whoever collects check-ins.

use super::choice::Choice;
use super::session::{Host, Session};
use super::{health, metrics, reboot, window};
use crate::os::{clock, output};
use crate::remote::checkin;
use crate::remote::poll::Offer;
use crate::resources::scripts::steps::{self, Standing};
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::history::{Event, EventKind};
use crate::state::trust::StoredTrust;
use crate::state::{State, disputed};
use anyhow::{Context, Result};
use imprint_format::bundle::Scope;
use imprint_format::checkin::{Cause, Outcome, Report, ScopeReport, StepState};
use imprint_format::maintenance::RebootStage;

/// If this file is in the settings folder, a switch does nothing.
pub const IGNORE_FILE: &str = ".ignore";
const MAX_ERROR_CHARS: usize = 500;

/// Why a host does not take what the mirror offers.
pub enum Pause<'a> {
    /// By `fetch hold`, for this reason.
    Held(&'a str),
    Ignored,
    RolledBack,
}

impl Pause<'_> {
    pub fn reason(&self) -> String {
        match self {
            Self::Held(reason) => (*reason).to_owned(),
            Self::Ignored => format!("/etc/imprint/{IGNORE_FILE} exists"),
            Self::RolledBack => "rolled back from what the mirror offers".to_owned(),
        }
    }
}

/// What keeps the host from taking `offer`, if anything does.
pub fn pause<'a>(
    host: &Host,
    state: &'a State,
    current: &Generation,
    offer: Option<&Offer>,
) -> Result<Option<Pause<'a>>> {
    let is_rolled_back = || {
        choice(current, offer)
            .declined(state)
            .any(|it| it.failure.is_none())
    };
    Ok(match &state.hold {
        Some(hold) => Some(Pause::Held(&hold.reason)),
        None if host
            .machine
            .disk
            .has(&host.machine.settings_path(IGNORE_FILE))? =>
        {
            Some(Pause::Ignored)
        }
        None => (!state.declined.is_empty() && is_rolled_back()).then_some(Pause::RolledBack),
    })
}

fn choice(current: &Generation, offer: Option<&Offer>) -> Choice {
    Choice::new(
        current.clone(),
        offer.map_or_else(|| current.clone(), |offer| offer.generation(current)),
    )
}

/// The outcome as people and metrics get it. A check-in has no word for `scheduled`, since a
/// reader of version 0.1.0 would refuse it.
pub fn state_word(report: &Report) -> String {
    match report.scheduled {
        Some(_) => "scheduled".to_owned(),
        None => output::word(report.outcome),
    }
}

/// What a run ended with.
#[derive(Clone, Copy)]
pub struct RunError<'a> {
    pub message: &'a str,
    pub cause: Option<Cause>,
}

/// How the host stands. `error` is what the last run ended with.
pub fn make(
    host: &Host,
    state: &State,
    current: &Generation,
    offer: Option<&Offer>,
    error: Option<RunError>,
) -> Result<Report> {
    let choice = choice(current, offer);
    let pause = pause(host, state, current, offer)?;
    let scopes = scope_reports(state, &choice);
    // A host that is told to leave the offer alone is not failing because of it.
    let is_stopped = matches!(pause, Some(Pause::Held(_) | Pause::Ignored));
    let failure = choice
        .declined(state)
        .filter_map(|it| it.failure.as_ref())
        .last()
        .filter(|_| !is_stopped);
    let complaint = current
        .scopes
        .iter()
        .find_map(|stored| health::complaints(state, stored).next())
        .filter(|_| !is_stopped);
    // A release that has failed stays the cause, whatever else goes wrong while it waits for its next try.
    let cause = failure
        .and_then(|it| it.cause)
        .or(error.and_then(|it| it.cause))
        .or(complaint.map(|_| Cause::Unwell));
    let is_unchecked =
        state.skipped_checks && current.declarations().any(|scope| !scope.checks.is_empty());
    let error = error
        .map(|it| it.message)
        .or(state.verdict.degraded())
        .or(failure.map(|it| it.error.as_str()))
        .or(complaint);
    let any = |outcome| scopes.iter().any(|scope| scope.outcome == outcome);
    let outcome = if state.verdict.degraded().is_some() {
        Outcome::Degraded
    } else if error.is_some() {
        Outcome::Failed
    } else if pause.is_some() {
        Outcome::Held
    } else if is_unchecked {
        Outcome::Pending
    } else {
        [Outcome::Failed, Outcome::Pending]
            .into_iter()
            .find(|it| any(*it))
            .unwrap_or(Outcome::Healthy)
    };
    let scheduled = match offer.filter(|_| matches!(outcome, Outcome::Healthy | Outcome::Pending)) {
        Some(offer) => window::schedule(host.machine, state, &choice, offer)?,
        None => None,
    };
    let outcome = scheduled.map_or(outcome, |_| Outcome::Pending);
    let serial = StoredTrust::load(host.machine, &host.remote.token)?
        .trust
        .serial;
    let mut report = Report {
        scheduled,
        reboot: None,
        packages: crate::resources::packages::report(&state.packages),
        host: host.remote.token.host.clone(),
        time: clock::now(),
        fetcher: env!("CARGO_PKG_VERSION").to_owned(),
        generation: state.current,
        serial,
        bundle: current.bundle,
        offered: offer
            .filter(|offer| offer.serial == serial)
            .map(|offer| offer.open.id),
        outcome,
        error: error.map(|error| {
            output::redact(error)
                .chars()
                .take(MAX_ERROR_CHARS)
                .collect()
        }),
        cause: cause.filter(|_| error.is_some()),
        irreversible: error.is_some()
            && failure.is_none()
            && cause != Some(Cause::Download)
            && state.irreversible.of_generation(state.current).is_some(),
        hold: pause.as_ref().map(Pause::reason),
        scopes,
        // These are filled in when the report is kept and sent.
        instance: String::new(),
        sequence: 0,
        drift: Vec::new(),
        facts: Default::default(),
        reached_mirror: None,
        output: None,
    };
    reboot::describe(host.machine, state, &mut report);
    Ok(report)
}

/// About each scope that the host holds, or about its offered version if that has failed or waits.
fn scope_reports(state: &State, choice: &Choice) -> Vec<ScopeReport> {
    let failed = choice.declined(state).filter_map(|declined| {
        let steps = declined.failure.as_ref()?.steps.clone();
        Some(ScopeReport {
            environment: declined.environment.clone(),
            content: declined.content,
            outcome: Outcome::Failed,
            steps,
            summary: None,
        })
    });
    let waiting = choice
        .offered
        .declarations()
        .filter(|scope| state.phase.is_waiting(&scope.environment));
    let waiting = waiting.map(|scope| scope_report(state, scope, Standing::Offered));
    let mut reports: Vec<_> = choice
        .base
        .declarations()
        .map(|scope| scope_report(state, scope, Standing::Committed))
        .collect();
    for (report, stored) in reports.iter_mut().zip(&choice.base.scopes) {
        if health::complaints(state, stored).next().is_some() {
            report.outcome = Outcome::Failed;
        }
    }
    for report in failed.chain(waiting) {
        reports.retain(|it| it.environment != report.environment);
        reports.push(report);
    }
    reports
}

fn scope_report(state: &State, scope: &Scope, standing: Standing) -> ScopeReport {
    let environment = &scope.environment;
    let owed = &state.owed;
    let steps = steps::reports(state, scope, standing);
    let is_stuck = owed.posts.contains_key(environment)
        || owed.validators.contains(environment)
        || scope
            .services
            .iter()
            .any(|service| owed.services.contains_key(&service.name));
    let outcome = if steps.iter().any(|step| step.state == StepState::Failed)
        || standing == Standing::Committed && is_stuck
    {
        Outcome::Failed
    } else if steps.iter().any(|step| step.state != StepState::Completed)
        || standing == Standing::Offered
    {
        Outcome::Pending
    } else if owed.checks.contains(environment) {
        Outcome::Failed
    } else {
        Outcome::Healthy
    };
    ScopeReport {
        environment: environment.clone(),
        content: Some(scope.content_digest()),
        outcome,
        steps,
        summary: None,
    }
}

/// Says how far the steps have come, in the middle of a run.
pub(super) fn send_progress(host: &Host, state: &State, current: &Generation) {
    if checkin::address(&host.remote, state).is_some()
        && !host.collector_is_down.get()
        && let Ok(report) = make(host, state, current, host.cached_offer().as_ref(), None)
    {
        keep_and_send(
            host,
            state,
            &mut Report {
                outcome: Outcome::Pending,
                error: None,
                scheduled: None,
                // A reboot that is not under way waits until this run is over.
                reboot: report
                    .reboot
                    .filter(|it| it.stage == RebootStage::Rebooting),
                ..report
            },
        );
    }
}

/// Tells the log, the collector and the metrics how a run ended. `drift` is what it found changed
/// and left so.
pub fn finish_run(
    session: &Session,
    offer: Option<&Offer>,
    fault: Option<&Fault>,
    drift: Vec<String>,
) -> Result<Report> {
    let Session {
        host,
        state,
        current,
        changes,
        ..
    } = session;
    let machine = host.machine;
    let error = fault.map(output::describe);
    let mut report = make(
        host,
        state,
        current,
        offer,
        fault
            .zip(error.as_deref())
            .map(|(fault, message)| RunError {
                message,
                cause: Some(fault.cause),
            }),
    )?;
    report.drift = drift;
    report.drift.extend(
        changes
            .iter()
            .filter(|change| change.drift)
            .map(|change| change.path.clone()),
    );
    for path in state.disputed.open(machine) {
        output::warning(disputed::advice(path));
        report.drift.retain(|it| it != path.as_str());
        report.drift.push(path.to_string());
    }
    if let Some((fault, error)) = fault.zip(report.error.as_ref()) {
        let last_error = checkin::last_report(machine).and_then(|last| last.error);
        if last_error.is_none_or(|last| !error.starts_with(&last)) {
            Event {
                output: fault.output.clone(),
                ..Event::new(EventKind::Failure, state.current, error)
            }
            .log(machine);
        }
    }
    if state
        .settings
        .as_ref()
        .is_some_and(|settings| settings.checkin_output)
    {
        let printed = fault
            .map(|fault| fault.output.as_str())
            .filter(|text| !text.is_empty());
        report.output = checkin::sealed_output(machine, &host.remote.token, &report, printed);
    }
    keep_and_send(host, state, &mut report);
    output::warn_if_failed(metrics::write_textfile(
        machine,
        &host.remote.token,
        &report,
    ));
    // The terminal gets the whole error, where a check-in has only its start.
    Ok(Report {
        error: error.or(report.error.clone()),
        ..report
    })
}

/// The last poll's trouble with the mirror, if it had any. A command that asks no mirror cannot end that.
pub fn mirror_trouble(host: &Host) -> Option<Fault> {
    let last = checkin::last_report(host.machine)?;
    let error = last.error.filter(|_| last.cause == Some(Cause::Download))?;
    Some(Fault::new(Blame::Nobody, Cause::Download, error))
}

/// Neither can fail a run.
fn keep_and_send(host: &Host, state: &State, report: &mut Report) {
    let address = checkin::address(&host.remote, state);
    report.reached_mirror =
        address.map(|_| checkin::reached_mirror(host.machine, &host.remote, report));
    checkin::keep(host.machine, report);
    if let Some(address) = address {
        let sent = checkin::send(host.machine, &host.remote, address, report.clone())
            .context("cannot check in");
        host.collector_is_down
            .set(output::warn_if_failed(sent).is_none());
    }
}
