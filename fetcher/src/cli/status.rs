//! The commands that only read the state. They take no lock, so they work during a switch.

use crate::machine::Machine;
use crate::poll::{Believed, Offer};
use crate::say::word;
use crate::session::Host;
use crate::state::State;
use crate::state::generation::Generation;
use crate::state::history::{self, Event};
use crate::system::os::Os;
use crate::{checkin, clock, journal, metrics, say};
use anyhow::Result;
use imprint_format::checkin::{Outcome, Report};
use imprint_format::path::is_within;
use serde_json::json;
use std::collections::VecDeque;
use std::process::ExitCode;

/// Of an event in the whole log. Naming a path, or `--json`, shows all.
const MAX_LISTED: usize = 20;

pub fn list(machine: &Machine, json: bool) -> Result<ExitCode> {
    let current = State::load(machine)?.current;
    let numbers = std::iter::once(0).chain(Generation::numbers(machine)?);
    let (mut rows, mut lines) = (
        Vec::new(),
        vec![format!(
            "{:>6}  {:<20}  {:<10}  ROLES",
            "GEN", "MADE", "RELEASE"
        )],
    );
    for generation in
        numbers.filter_map(|number| say::warn_if_failed(Generation::load(machine, number)))
    {
        let Generation {
            number,
            parent,
            time,
            serial,
            bundle,
            failure,
            ..
        } = &generation;
        let (roles, is_current) = (roles(&generation), *number == current);
        let label = format!("{}{number}", if is_current { "* " } else { "" });
        let failed = failure
            .as_ref()
            .map(|failure| format!("  (switched back: {failure})"))
            .unwrap_or_default();
        lines.push(match number {
            0 => format!("{label:>6}  as the host was before imprint"),
            _ => format!(
                "{label:>6}  {}  {serial:<10}  {}{failed}",
                clock::show(*time),
                roles.join(" ")
            ),
        });
        rows.push(json!({
            "generation": number, "current": is_current, "previous": parent, "time": time, "serial": serial,
            "bundle": bundle, "roles": roles, "failure": failure,
        }));
    }
    if json {
        say::json(&json!({"current": current, "generations": rows}))?;
    } else {
        say::result(lines.join("\n"));
    }
    Ok(ExitCode::SUCCESS)
}

fn roles(generation: &Generation) -> Vec<String> {
    let named = generation.scopes().flat_map(|scope| {
        let prefix = if generation.is_shared() && !scope.environment.is_empty() {
            format!("{}/", scope.environment)
        } else {
            String::new()
        };
        scope
            .roles
            .iter()
            .map(move |role| format!("{prefix}{role}"))
    });
    named.collect()
}

pub fn status(host: &Host, prometheus: bool, json: bool) -> Result<ExitCode> {
    let machine = host.machine;
    let (state, last) = (State::load(machine)?, checkin::last_report(machine));
    let current = Generation::load(machine, state.current)?;
    let (offer, expires) = (
        Offer::cached(machine, &host.token),
        Believed::load(machine, &host.token)?.expires,
    );
    let error = last.as_ref().and_then(|last| last.error.as_deref());
    let mut report = checkin::report(host, &state, &current, offer.as_ref(), error)?;
    (report.time, report.drift) = last
        .as_ref()
        .map(|last| (last.time, last.drift.clone()))
        .unwrap_or_default();
    let is_interrupted = journal::is_unfinished(machine)?;
    if report.error.is_none()
        && report.hold.is_none()
        && (is_interrupted || last.is_none() || report.outcome == Outcome::Failed)
    {
        // A run is under way, or was cut short, or none has been made yet.
        report.outcome = Outcome::Pending;
    }
    if prometheus {
        say::verbatim(metrics::text(&report, expires).trim_end());
    } else if json {
        let Report {
            host: name,
            generation,
            outcome,
            serial,
            bundle,
            offered,
            error,
            hold,
            drift,
            scopes,
            fetcher,
            ..
        } = &report;
        say::json(&json!({
            "host": name, "fleet": host.token.fleet(), "generation": generation, "outcome": outcome, "serial": serial,
            "bundle": bundle, "offered": offered, "roles": roles(&current), "error": error, "hold": hold, "drift": drift,
            "last_run": last.map(|last| last.time), "expires": expires, "interrupted": is_interrupted, "owed": state.owed,
            "scopes": scopes, "fetcher": fetcher,
        }))?;
    } else {
        say::result(describe(host, &report, &current, expires, is_interrupted));
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(
    host: &Host,
    report: &Report,
    current: &Generation,
    expires: Option<u64>,
    is_interrupted: bool,
) -> String {
    let made = Some(current).filter(|it| it.number != 0).map(|it| {
        format!(
            ", from release {}, made {}",
            it.serial,
            clock::show(it.time)
        )
    });
    let expiry = |expires: u64| {
        format!(
            "{} {}",
            if expires < clock::now() {
                "EXPIRED"
            } else {
                "expires"
            },
            clock::show(expires)
        )
    };
    let mut rows = vec![
        (
            "host",
            Some(format!("{} of {}", report.host, host.token.fleet())),
        ),
        ("state", Some(word(report.outcome))),
        ("error", report.error.clone()),
        ("hold", report.hold.clone()),
        (
            "commit",
            is_interrupted
                .then(|| "under way or interrupted; `fetch recover` finishes it".to_owned()),
        ),
        (
            "generation",
            Some(format!("{}{}", current.number, made.unwrap_or_default())),
        ),
        (
            "roles",
            Some(roles(current).join(" ")).filter(|roles| !roles.is_empty()),
        ),
        (
            "last run",
            Some(if report.time == 0 {
                "never".to_owned()
            } else {
                clock::show(report.time)
            }),
        ),
        (
            "head",
            expires.map(|expires| format!("release {}, {}", report.serial, expiry(expires))),
        ),
    ];
    rows.extend(
        report
            .drift
            .iter()
            .map(|path| ("drift", Some(path.clone()))),
    );
    for scope in &report.scopes {
        let is_named = report.scopes.len() > 1 && !scope.environment.is_empty();
        rows.push((
            "environment",
            is_named.then(|| format!("{}: {}", scope.environment, word(scope.outcome))),
        ));
        for step in &scope.steps {
            let waiting = step
                .waiting_for
                .as_ref()
                .map(|what| format!(", waits for {what}"))
                .unwrap_or_default();
            let overdue = if step.overdue_at.is_some_and(|time| time < clock::now()) {
                ", overdue"
            } else {
                ""
            };
            rows.push((
                "step",
                Some(format!(
                    "{}: {}{waiting}{overdue}",
                    step.name,
                    word(step.state)
                )),
            ));
        }
    }
    rows.into_iter()
        .filter_map(|(name, value)| Some(format!("{name:<12}{}", value?)))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn log(
    machine: &Machine,
    path: Option<&str>,
    last: Option<usize>,
    json: bool,
) -> Result<ExitCode> {
    let folder = path.map(|path| path.trim_end_matches('/'));
    let mut events: VecDeque<Event> = VecDeque::new();
    for mut event in history::read(machine)? {
        event
            .changes
            .retain(|change| folder.is_none_or(|folder| is_within(&change.path, folder)));
        events.extend((path.is_none() || !event.changes.is_empty()).then_some(event));
        if last.is_some_and(|last| events.len() > last) {
            events.pop_front();
        }
    }
    if json {
        return say::json(&json!({"events": events})).map(|()| ExitCode::SUCCESS);
    }
    for Event {
        time,
        kind,
        generation,
        message,
        changes,
        output,
    } in &events
    {
        let is_listed = |(index, change): &(usize, &history::Logged)| {
            *index < MAX_LISTED || change.drift || path.is_some()
        };
        let mut lines = vec![format!(
            "{}  {kind}, generation {generation}: {message}",
            clock::show(*time)
        )];
        lines.extend(
            changes
                .iter()
                .enumerate()
                .filter(is_listed)
                .map(|(_, change)| format!("    {}", change.describe(machine))),
        );
        let more = changes.len() + 1 - lines.len();
        lines.extend((more > 0).then(|| format!("    and {more} more; `fetch log /` lists all")));
        lines.extend(output.lines().map(|line| format!("    | {line}")));
        say::result(lines.join("\n"));
    }
    Ok(ExitCode::SUCCESS)
}

/// As YAML, of which JSON values are a part.
pub fn facts(machine: &Machine, json: bool) -> Result<ExitCode> {
    let (os, facts) = (
        Os::read(machine)?.map(|os| os.name()),
        crate::facts::gather(machine)?,
    );
    if json {
        return say::json(&json!({"os": os, "facts": facts})).map(|()| ExitCode::SUCCESS);
    }
    let is_plain = |name: &str| {
        name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "_-./".contains(it))
    };
    let scalar = |text: &str| {
        if is_plain(text) {
            text.to_owned()
        } else {
            json!(text).to_string()
        }
    };
    let head = os
        .map(|os| format!("os: {}", scalar(&os)))
        .into_iter()
        .chain(["facts:".to_owned()]);
    let lines = facts
        .iter()
        .map(|(name, value)| format!("  {}: {value}", scalar(name)));
    say::result(head.chain(lines).collect::<Vec<_>>().join("\n"));
    Ok(ExitCode::SUCCESS)
}
