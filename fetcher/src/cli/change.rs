//! The commands that change the host.

use super::args::{Rollback, Switch};
use super::done;
use crate::checkin::{self, IGNORE_FILE};
use crate::fault::Fault;
use crate::machine::Machine;
use crate::poll::{Believed, Offer};
use crate::session::{Host, Session};
use crate::state::Hold;
use crate::state::history::Event;
use crate::{clock, journal, metrics, say, schedule};
use anyhow::{Context, Result};
use imprint_format::bundle::Deliveries;
use imprint_format::checkin::{Outcome, Report};
use imprint_format::token::{MAX_TOKEN_BYTES, Token};
use serde_json::json;
use std::io::{IsTerminal, Read};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const DEGRADED: u8 = 3;
const MAX_LISTED: usize = 40;
const WAIT_PAUSE: Duration = Duration::from_secs(2);

pub fn enroll(machine: &Machine, json: bool) -> Result<ExitCode> {
    if std::io::stdin().is_terminal() {
        say::progress("paste the token from `imprint enroll`, then press Enter and Ctrl-D");
    }
    let mut text = String::new();
    std::io::stdin()
        .take(MAX_TOKEN_BYTES)
        .read_to_string(&mut text)
        .context("cannot read a token from standard input")?;
    let token = Token::parse(&text)?;
    crate::enroll::enroll(machine, &token)?;
    done(
        &format!("enrolled as {} of {}", token.host, token.fleet()),
        json,
    )
}

pub fn switch<'m>(
    machine: &Machine,
    host: impl Fn() -> Result<Host<'m>>,
    args: &Switch,
    json: bool,
) -> Result<ExitCode> {
    if machine.disk.has(&machine.settings_path(IGNORE_FILE))? {
        let Ok(host) = host() else {
            return done(
                &format!("/etc/imprint/{IGNORE_FILE} exists; nothing was done"),
                json,
            );
        };
        let mut session = Session::open_as_is(&host)?;
        let (from, offer) = (session.state.current, Offer::cached(machine, &host.token));
        let report = finish(&mut session, offer.as_ref(), &Ok(()), Vec::new())?;
        return conclude(&session, &report, from, "switched", json).map(|_| ExitCode::SUCCESS);
    }
    let (host, started) = (host()?, Instant::now());
    let (mut from, mut changes) = (None, Vec::new());
    loop {
        let mut session = Session::open(&host)?;
        let from = *from.get_or_insert(session.state.current);
        let mut offer = None;
        let result = crate::switch::switch(&mut session, &args.options(), &mut offer);
        if session.state.scheduled {
            say::warn_if_failed(
                schedule::install(&session, false).context("cannot put the schedule back"),
            );
        }
        let offer = offer.or_else(|| Offer::cached(machine, &host.token));
        let drift = if session.state.hold.is_some() {
            super::inspect::drift(&session)
        } else {
            Vec::new()
        };
        let report = finish(&mut session, offer.as_ref(), &result, drift)?;
        changes.append(&mut session.changes);
        if report.outcome != Outcome::Pending || started.elapsed().as_secs() >= args.wait {
            session.changes = changes;
            return conclude(&session, &report, from, "switched", json);
        }
        drop(session);
        std::thread::sleep(WAIT_PAUSE);
    }
}

pub fn rollback(host: &Host, args: &Rollback, json: bool) -> Result<ExitCode> {
    let mut session = Session::open(host)?;
    let (from, offer) = (
        session.state.current,
        Offer::cached(host.machine, &host.token),
    );
    let none = Deliveries::new();
    let goal = crate::rollback::goal(
        &session,
        args.generation,
        args.only.as_deref(),
        offer.as_ref().map_or(&none, |it| &it.open.deliveries),
    )?;
    let result = crate::rollback::rollback(&mut session, &goal);
    let mut report = finish(&mut session, offer.as_ref(), &result, Vec::new())?;
    if result.is_ok() && report.outcome == Outcome::Failed {
        // The bundle on offer has failed, which is no failure of this rollback.
        (report.outcome, report.error) = (Outcome::Held, None);
    }
    conclude(&session, &report, from, "rolled back", json)
}

/// Tells the log, the collector and the metrics how a run ended.
fn finish(
    session: &mut Session,
    offer: Option<&Offer>,
    result: &Result<()>,
    drift: Vec<String>,
) -> Result<Report> {
    let (host, machine) = (session.host, session.host.machine);
    let error = result.as_ref().err().map(say::describe);
    let mut report = Report {
        drift,
        ..checkin::report(
            host,
            &session.state,
            &session.current,
            offer,
            error.as_deref(),
        )?
    };
    if let (Err(cause), Some(error)) = (result, &report.error) {
        let is_repeat = checkin::last_report(machine)
            .and_then(|last| last.error)
            .is_some_and(|last| error.starts_with(&last));
        if !is_repeat {
            let output = cause
                .downcast_ref::<Fault>()
                .map(|fault| fault.output.clone())
                .unwrap_or_default();
            Event {
                output,
                ..Event::new("failure", session.state.current, error)
            }
            .log(machine);
        }
    }
    checkin::file(session, &mut report);
    let text = || {
        Ok(metrics::text(
            &report,
            Believed::load(machine, &host.token)?.expires,
        ))
    };
    say::warn_if_failed(metrics::write_textfile(machine, text));
    Ok(Report {
        error: error.or(report.error.clone()),
        ..report
    })
}

fn conclude(
    session: &Session,
    report: &Report,
    from: u64,
    verb: &str,
    json: bool,
) -> Result<ExitCode> {
    let (changes, number) = (&session.changes, session.state.current);
    let paths = say::count(changes.len(), "path");
    let mut message = match report.outcome {
        _ if number != from => format!("{verb} to generation {number} ({paths} changed)"),
        Outcome::Failed | Outcome::Degraded => format!("the host is on generation {number}"),
        _ if !changes.is_empty() => format!("repaired {paths} of generation {number}"),
        Outcome::Healthy => format!("generation {number} is up to date"),
        Outcome::Held | Outcome::Pending => format!("staying on generation {number}"),
    };
    let waiting = report
        .scopes
        .iter()
        .flat_map(|scope| &scope.steps)
        .find_map(|step| Some((&step.name, step.waiting_for.as_ref()?)));
    match (&report.hold, waiting) {
        (Some(_), _) if verb != "switched" => {}
        (Some(reason), _) if session.state.hold.is_some() => {
            message += &format!("; held until `fetch resume`: {reason}")
        }
        (Some(reason), _) if reason.contains(IGNORE_FILE) => message += &format!("; {reason}"),
        (Some(reason), _) => {
            message += &format!("; {reason}, which `fetch switch --force` would take")
        }
        (None, Some((step, what))) => message += &format!("; pending: {step} waits for {what}"),
        (None, None) => {}
    }
    if let Some(error) = &report.error {
        say::progress(format!("error: {error}"));
    }
    if json {
        let (outcome, error, serial) = (report.outcome, &report.error, report.serial);
        say::json(
            &json!({"outcome": outcome, "generation": number, "serial": serial, "message": message, "error": error, "changes": changes}),
        )?;
    } else if report.error.is_none() || number != from || changes.iter().any(|change| change.drift)
    {
        let listed = changes
            .iter()
            .take(MAX_LISTED)
            .map(|change| change.describe(session.host.machine));
        let more = (changes.len() > MAX_LISTED)
            .then(|| format!("and {} more; see `fetch log`", changes.len() - MAX_LISTED));
        let listed = listed
            .chain(more)
            .filter(|_| report.error.is_none() || number != from);
        say::result(listed.chain([message]).collect::<Vec<_>>().join("\n"));
    }
    Ok(match report.outcome {
        Outcome::Degraded => ExitCode::from(DEGRADED),
        Outcome::Failed => ExitCode::FAILURE,
        Outcome::Healthy | Outcome::Pending | Outcome::Held => ExitCode::SUCCESS,
    })
}

/// Without a reason, ends the hold.
pub fn hold(host: &Host, reason: Option<String>, json: bool) -> Result<ExitCode> {
    let mut session = Session::open(host)?;
    let reason = reason.map(|reason| {
        if reason.trim().is_empty() {
            "no reason given".to_owned()
        } else {
            reason
        }
    });
    let (kind, message) = match (&reason, &session.state.hold) {
        (Some(reason), _) => ("hold", format!("held until `fetch resume`: {reason}")),
        (None, Some(_)) => ("resume", "the hold is over".to_owned()),
        (None, None) => return done("there is no hold", json),
    };
    session.state.hold = reason.map(|reason| Hold {
        reason,
        since: clock::now(),
    });
    crate::state::reserve::release_if_short(host.machine)?;
    session.save()?;
    Event::new(kind, session.state.current, &message).log(host.machine);
    finish(
        &mut session,
        Offer::cached(host.machine, &host.token).as_ref(),
        &Ok(()),
        Vec::new(),
    )?;
    done(&message, json)
}

pub fn gc(host: &Host, keep: usize, saved: bool, dry_run: bool, json: bool) -> Result<ExitCode> {
    let collected = crate::gc::collect(&Session::open(host)?, keep, saved, dry_run)?;
    if json {
        return say::json(&collected).map(|()| ExitCode::SUCCESS);
    }
    let (generations, files) = (
        say::count(collected.generations.len(), "generation"),
        say::count(collected.files, "file"),
    );
    done(
        &format!(
            "{} {generations}: {files}, {} bytes",
            if dry_run { "would remove" } else { "removed" },
            collected.bytes
        ),
        false,
    )
}

pub fn install(host: &Host, remove: bool, json: bool) -> Result<ExitCode> {
    let mut session = Session::open(host)?;
    let message = if remove {
        schedule::remove(&session).map(|()| "the schedule is removed".to_owned())
    } else {
        schedule::install(&session, true)
    }?;
    session.state.scheduled = !remove;
    session.save()?;
    done(&message, json)
}

pub fn recover(host: &Host, json: bool) -> Result<ExitCode> {
    let was_unfinished = journal::is_unfinished(host.machine)?;
    let mut session = Session::open(host)?;
    crate::transition::undo_early_files(&mut session)?;
    let what = if was_unfinished || !session.changes.is_empty() {
        "recovered"
    } else {
        "nothing to finish"
    };
    done(
        &format!(
            "{what}; the host is on generation {}",
            session.state.current
        ),
        json,
    )
}
