//! `fetch status` and `fetch facts`. They take no lock, so they work during a switch.

use super::history::roles;
use super::{Exit, Format};
use crate::files::journal;
use crate::os::machine::Machine;
use crate::os::output::{self, word};
use crate::os::release::Os;
use crate::os::{clock, facts};
use crate::remote::checkin;
use crate::state::generation::Generation;
use crate::state::trust::StoredTrust;
use crate::state::{Owed, State};
use crate::switch::report::RunError;
use crate::switch::session::Host;
use crate::switch::{metrics, report, window};
use anyhow::Result;
use imprint_format::bundle::GENERAL_SCOPE;
use imprint_format::checkin::{Outcome, Report};
use serde_json::{Value, json};
use std::process::ExitCode;

/// How the host stands, as far as it knows without asking a server.
struct Status<'a> {
    fleet: &'a str,
    report: Report,
    current: Generation,
    owed: Owed,
    last_run: Option<u64>,
    /// When the mirror's head does.
    expires: Option<u64>,
    /// A commit is under way, or was cut short.
    is_interrupted: bool,
    window: Option<String>,
    /// `NAME VERSION` of the packages that going back has had to leave.
    not_put_back: Vec<String>,
}

pub fn status(host: &Host, format: Format) -> Exit {
    let status = Status::read(host)?;
    format.print(&status.text(), &status.json())
}

pub fn prometheus(host: &Host) -> Exit {
    let status = Status::read(host)?;
    output::verbatim(metrics::text(&status.report, status.expires).trim_end());
    Ok(ExitCode::SUCCESS)
}

impl<'a> Status<'a> {
    fn read(host: &'a Host) -> Result<Self> {
        let machine = host.machine;
        let token = &host.remote.token;
        let state = State::load(machine)?;
        let current = Generation::load(machine, state.current)?;
        let last = checkin::last_report(machine);
        let last_run = last.as_ref().map(|last| last.time);
        let error = last.as_ref().and_then(|last| {
            Some(RunError {
                message: last.error.as_deref()?,
                cause: last.cause,
            })
        });
        let mut report = report::make(host, &state, &current, host.cached_offer().as_ref(), error)?;
        report.time = last_run.unwrap_or_default();
        report.drift = last.map(|last| last.drift).unwrap_or_default();
        let is_interrupted = journal::is_unfinished(machine)?;
        // A run is under way, or was cut short, or none has been made yet.
        let is_unfinished = is_interrupted
            || last_run.is_none()
            || state.packages.pending.is_some()
            || !state.packages.returning.is_empty()
            || report.outcome == Outcome::Failed;
        if is_unfinished && report.error.is_none() && report.hold.is_none() {
            report.outcome = Outcome::Pending;
        }
        let expires = StoredTrust::load(machine, token)?.expires;
        let window = state
            .settings
            .and_then(|it| Some(it.maintenance?.window?.text));
        let stayed = state.packages.stayed.iter();
        Ok(Self {
            window,
            not_put_back: stayed
                .map(|(key, version)| format!("{key} {version}"))
                .collect(),
            fleet: token.fleet(),
            report,
            current,
            owed: state.owed,
            last_run,
            expires,
            is_interrupted,
        })
    }

    fn json(&self) -> Value {
        let report = &self.report;
        json!({
            "host": report.host, "fleet": self.fleet, "generation": report.generation,
            "outcome": report::state_word(report), "serial": report.serial, "bundle": report.bundle,
            "offered": report.offered, "roles": roles(&self.current), "error": report.error,
            "cause": report.cause,
            "hold": report.hold, "drift": report.drift, "last_run": self.last_run,
            "expires": self.expires, "interrupted": self.is_interrupted, "owed": self.owed,
            "scopes": report.scopes, "fetcher": report.fetcher,
            "scheduled": report.scheduled, "reboot": report.reboot, "window": self.window,
            "packages": report.packages, "not_put_back": self.not_put_back,
        })
    }

    fn text(&self) -> String {
        let Self {
            report, current, ..
        } = self;
        let generation = match current.number {
            0 => "0".to_owned(),
            number => format!(
                "{number}, from release {}, made {}",
                current.serial,
                clock::show(current.time)
            ),
        };
        let head = |expires: u64| {
            let verb = if expires < clock::now() {
                "EXPIRED"
            } else {
                "expires"
            };
            format!("release {}, {verb} {}", report.serial, clock::show(expires))
        };
        let outside = report.packages.outside_lock_count;
        let interrupted = "under way or interrupted; `fetch recover` finishes it";
        let mut rows = vec![
            ("host", Some(format!("{} of {}", report.host, self.fleet))),
            ("state", Some(report::state_word(report))),
            ("error", report.error.clone()),
            ("hold", report.hold.clone()),
            ("window", self.window.clone()),
            ("waiting", report.scheduled.map(window::describe)),
            ("reboot", report.reboot.as_ref().map(|it| it.describe())),
            (
                "commit",
                self.is_interrupted.then(|| interrupted.to_owned()),
            ),
            ("generation", Some(generation)),
            (
                "roles",
                Some(roles(current).join(" ")).filter(|roles| !roles.is_empty()),
            ),
            (
                "last run",
                Some(self.last_run.map_or("never".to_owned(), clock::show)),
            ),
            ("head", self.expires.map(head)),
            (
                "to restart",
                Some(report.packages.need_restart.join(" ")).filter(|names| !names.is_empty()),
            ),
            (
                "stayed",
                Some(self.not_put_back.join(", ")).filter(|names| !names.is_empty()),
            ),
            (
                "not locked",
                (outside > 0).then(|| output::count(outside, "package")),
            ),
        ];
        rows.extend(
            report
                .drift
                .iter()
                .map(|path| ("drift", Some(path.clone()))),
        );
        for scope in &report.scopes {
            let is_named = report.scopes.len() > 1 && scope.environment != GENERAL_SCOPE;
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
        let lines = rows
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name:<12}{}", value?)));
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// The text is YAML, of which JSON values are a part.
pub fn facts(machine: &Machine, format: Format) -> Exit {
    let os = Os::read(machine)?.map(|os| os.lasting_name());
    let facts = facts::gather(machine)?;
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
        .iter()
        .map(|os| format!("os: {}", scalar(os)))
        .chain(["facts:".to_owned()]);
    let lines = facts
        .iter()
        .map(|(name, value)| format!("  {}: {value}", scalar(name)));
    format.print(
        &head.chain(lines).collect::<Vec<_>>().join("\n"),
        &json!({"os": os, "facts": facts}),
    )
}
