//! The host's report on itself: for `fetch status`, and for whoever collects check-ins.

use crate::activate::steps;
use crate::machine::Machine;
use crate::mirror::http::without_credentials;
use crate::poll::{Believed, Offer};
use crate::run::Program;
use crate::session::{Host, Session};
use crate::state::State;
use crate::state::generation::{Generation, content_of};
use crate::switch::choice::Choice;
use crate::{clock, enroll, facts, say};
use anyhow::{Context, Result};
use imprint_format::bundle::Scope;
use imprint_format::checkin::{Address, Outcome, Report, ScopeReport, StepState};

const LAST_REPORT_FILE: &str = "cache/report.json";
pub const IGNORE_FILE: &str = ".ignore";
const MAX_DRIFT_PATHS: usize = 50;
const MAX_ERROR_CHARS: usize = 500;
const COMMAND_TIMEOUT: u64 = 30;

pub fn address<'a>(session: &'a Session) -> Option<&'a Address> {
    session
        .host
        .token
        .checkin
        .as_ref()
        .or(session.state.settings.as_ref()?.checkin.as_ref())
}

pub fn last_report(machine: &Machine) -> Option<Report> {
    machine.load(LAST_REPORT_FILE).ok().flatten()
}

/// How the host stands. `error` is what the last run ended with.
pub fn report(
    host: &Host,
    state: &State,
    current: &Generation,
    offer: Option<&Offer>,
    error: Option<&str>,
) -> Result<Report> {
    let choice = Choice::new(
        current.clone(),
        offer.map_or_else(|| current.clone(), |offer| offer.generation(current)),
    );
    let mut scopes: Vec<ScopeReport> = current
        .scopes()
        .map(|scope| scope_report(state, scope, true))
        .collect();
    let mut about_offer = |report: ScopeReport| {
        scopes.retain(|it| it.environment != report.environment);
        scopes.push(report);
    };
    let (mut failure, mut is_rolled_back) = (None, false);
    for declined in choice.objections(state) {
        is_rolled_back |= declined.failure.is_none();
        if let Some(it) = &declined.failure {
            let (environment, content) = (declined.environment.clone(), declined.content);
            about_offer(ScopeReport {
                environment,
                content,
                outcome: Outcome::Failed,
                steps: it.steps.clone(),
            });
            failure = Some(it.error.as_str());
        }
    }
    let waiting = choice
        .offered
        .scopes()
        .filter(|scope| state.waiting.contains(&scope.environment));
    waiting.for_each(|scope| about_offer(scope_report(state, scope, false)));

    let ignored = host
        .machine
        .disk
        .has(&host.machine.settings_path(IGNORE_FILE))?;
    let stop = state
        .hold
        .as_ref()
        .map(|hold| hold.reason.clone())
        .or(ignored.then(|| format!("/etc/imprint/{IGNORE_FILE} exists")));
    let error = error
        .or(state.degraded.as_deref())
        .or(failure.filter(|_| stop.is_none()));
    let hold =
        stop.or(is_rolled_back.then(|| "rolled back from what the mirror offers".to_owned()));
    let any = |outcome| scopes.iter().any(|scope| scope.outcome == outcome);
    let outcome = match () {
        () if state.degraded.is_some() => Outcome::Degraded,
        () if error.is_some() => Outcome::Failed,
        () if hold.is_some() => Outcome::Held,
        () if any(Outcome::Failed) => Outcome::Failed,
        () if any(Outcome::Pending) => Outcome::Pending,
        () => Outcome::Healthy,
    };
    let serial = Believed::load(host.machine, &host.token)?.trust.serial;
    Ok(Report {
        host: host.token.host.clone(),
        time: clock::now(),
        fetcher: env!("CARGO_PKG_VERSION").to_owned(),
        generation: state.current,
        serial,
        bundle: current.bundle,
        offered: offer
            .filter(|offer| offer.serial == serial)
            .map(|offer| offer.open.id),
        outcome,
        error: error.map(|error| say::redact(error).chars().take(MAX_ERROR_CHARS).collect()),
        hold,
        scopes,
        ..Report::default()
    })
}

fn scope_report(state: &State, scope: &Scope, is_committed: bool) -> ScopeReport {
    let (environment, owed) = (&scope.environment, &state.owed);
    let steps = steps::reports(state, scope, is_committed);
    let is_stuck = owed.posts.contains_key(environment)
        || owed.validators.contains(environment)
        || scope
            .services
            .iter()
            .any(|service| owed.services.contains_key(&service.name));
    let outcome = match () {
        () if steps.iter().any(|step| step.state == StepState::Failed)
            || is_committed && is_stuck =>
        {
            Outcome::Failed
        }
        () if steps.iter().any(|step| step.state != StepState::Completed) || !is_committed => {
            Outcome::Pending
        }
        () if owed.checks.contains(environment) => Outcome::Failed,
        () => Outcome::Healthy,
    };
    ScopeReport {
        environment: environment.clone(),
        content: Some(content_of(scope)),
        outcome,
        steps,
    }
}

/// Says how far the steps have come, in the middle of a run.
pub fn progress(session: &mut Session) {
    if address(session).is_some() && !session.collector_is_down {
        let offer = Offer::cached(session.host.machine, &session.host.token);
        if let Ok(report) = report(
            session.host,
            &session.state,
            &session.current,
            offer.as_ref(),
            None,
        ) {
            file(
                session,
                &mut Report {
                    outcome: Outcome::Pending,
                    error: None,
                    ..report
                },
            );
        }
    }
}

/// Keeps a report, and sends it if there is somewhere to. Neither can fail a run.
pub fn file(session: &mut Session, report: &mut Report) {
    let machine = session.host.machine;
    // Milliseconds keep it rising even if the last report is lost.
    let now = u64::try_from(clock::since_epoch().as_millis()).unwrap_or_default();
    report.sequence =
        now.max(last_report(machine).map_or(0, |last| last.sequence.saturating_add(1)));
    report.drift.extend(
        session
            .changes
            .iter()
            .filter(|change| change.drift)
            .map(|change| change.path.clone()),
    );
    report.drift = report
        .drift
        .iter()
        .take(MAX_DRIFT_PATHS)
        .map(|path| say::redact(path))
        .collect();
    let _ = serde_json::to_vec(report).map(|json| {
        machine
            .disk
            .overwrite(&machine.state_path(LAST_REPORT_FILE), &json)
    });
    if let Some(address) = address(session) {
        let sent = send(session.host, address, report.clone()).context("cannot check in");
        session.collector_is_down = say::warn_if_failed(sent).is_none();
    }
}

fn send(host: &Host, address: &Address, mut report: Report) -> Result<()> {
    let (machine, token) = (host.machine, &host.token);
    report.instance = enroll::instance(machine).short();
    report.facts = say::warn_if_failed(facts::gather(machine)).unwrap_or_default();
    report.facts.values_mut().for_each(say::redact_strings);
    let sealed = report.seal(token.fleet(), &token.key).or_else(|error| {
        say::warning(format!("{error}; leaving out facts and drift"));
        Report {
            facts: Default::default(),
            drift: Vec::new(),
            ..report
        }
        .seal(token.fleet(), &token.key)
    })?;
    let name = token.key.checkin_name().to_string();
    match (&address.command, &address.url) {
        (Some(command), _) => {
            let program = Program::script(machine, "the check-in command".to_owned(), "/bin/sh")
                .args(["-c", command]);
            program
                .env("IMPRINT_CHECKIN_NAME", name)
                .input(sealed)
                .timeout(COMMAND_TIMEOUT)
                .run()?
                .checked("")?;
        }
        (None, Some(url)) => host
            .client
            .put(url, &name, &sealed)
            .with_context(|| without_credentials(url))?,
        (None, None) => {}
    }
    Ok(())
}
