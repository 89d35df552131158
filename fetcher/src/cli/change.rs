//! The commands that take the host to a generation.

use super::args::{Rollback, Switch};
use super::{Exit, Format, inspect};
use crate::files::journal;
use crate::os::machine::Machine;
use crate::os::{output, signals};
use crate::remote::poll::Offer;
use crate::resources::schedule::{self, Restart};
use crate::switch::report::{self, IGNORE_FILE, Pause};
use crate::switch::session::{Host, Session};
use crate::switch::{self, follow, reboot, window};
use anyhow::Context;
use imprint_format::bundle::Deliveries;
use imprint_format::checkin::{Outcome, Report};
use serde_json::json;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const DEGRADED: u8 = 3;
const MAX_LISTED: usize = 40;
/// Between two looks at other hosts, under `--wait`.
const WAIT_PAUSE: Duration = Duration::from_secs(2);

/// `host` is an error if the machine is not enrolled, which one that is ignored need not be.
pub fn switch(
    machine: &Machine,
    host: anyhow::Result<Host>,
    args: &Switch,
    format: Format,
) -> Exit {
    if machine.disk.has(&machine.settings_path(IGNORE_FILE))? {
        return match host {
            Ok(host) => report_ignored(&host, format),
            Err(_) => format.done(&format!("{}; nothing was done", Pause::Ignored.reason())),
        };
    }
    let host = host?;
    let started = Instant::now();
    let mut from = None;
    let mut changes = Vec::new();
    loop {
        let mut session = Session::open(&host)?;
        let from = *from.get_or_insert(session.state.current);
        let mut offer = None;
        let options = args.options();
        let result = reboot::around_switch(&mut session, &options, |session| {
            follow::switch(session, &options, &mut offer)
        });
        if session.state.scheduled {
            let installed = schedule::install(machine, &session.state, Restart::IfChanged);
            output::warn_if_failed(installed.context("cannot put the schedule back"));
        }
        let offer = offer.or_else(|| host.cached_offer());
        let drift = if session.state.hold.is_some() {
            inspect::drift(&session)
        } else {
            Vec::new()
        };
        let mut report =
            report::finish_run(&session, offer.as_ref(), result.as_ref().err(), drift)?;
        reboot::reboot_if_due(&session, &options, offer.as_ref(), &mut report)?;
        changes.append(&mut session.changes);
        let is_waiting = report.outcome == Outcome::Pending
            && session.state.is_waiting()
            && !signals::stop_is_requested();
        if !is_waiting || started.elapsed().as_secs() >= args.wait {
            session.changes = changes;
            return print_switch(&session, offer.as_ref(), &report, from, format);
        }
        drop(session);
        std::thread::sleep(WAIT_PAUSE);
    }
}

/// An ignored host does not poll, but still says how it stands, and always succeeds.
fn report_ignored(host: &Host, format: Format) -> Exit {
    let session = Session::open_as_is(host)?;
    let offer = host.cached_offer();
    let report = report::finish_run(&session, offer.as_ref(), None, Vec::new())?;
    print_switch(
        &session,
        offer.as_ref(),
        &report,
        session.state.current,
        format,
    )?;
    Ok(ExitCode::SUCCESS)
}

pub fn rollback(host: &Host, args: &Rollback, format: Format) -> Exit {
    let mut session = Session::open(host)?;
    let from = session.state.current;
    let offer = host.cached_offer();
    let none = Deliveries::new();
    let deliveries = offer.as_ref().map_or(&none, |it| &it.open.deliveries);
    let goal = switch::rollback::goal(
        host.machine,
        &session.current,
        args.generation,
        args.only.as_deref(),
        deliveries,
    )?;
    if !args.force {
        switch::rollback::check_reversible(&session.state, &session.current, &goal)?;
    }
    let result = switch::rollback::rollback(&mut session, &goal);
    let mut report =
        report::finish_run(&session, offer.as_ref(), result.as_ref().err(), Vec::new())?;
    if result.is_ok() && report.outcome == Outcome::Failed {
        // The bundle on offer has failed, which is no failure of this rollback.
        report.outcome = Outcome::Held;
        report.error = None;
    }
    let mut message = summary(&session, &report, from, "rolled back");
    if report.hold.is_none() {
        message += &pending_note(&report);
    }
    print_run(&session, &report, from, message, format)
}

pub fn recover(host: &Host, format: Format) -> Exit {
    let was_unfinished = journal::is_unfinished(host.machine)?;
    let mut session = Session::open(host)?;
    switch::finish_boot(&mut session)?;
    let what = if was_unfinished || !session.changes.is_empty() {
        "recovered"
    } else {
        "nothing to finish"
    };
    format.done(&format!(
        "{what}; the host is on generation {}",
        session.state.current
    ))
}

fn print_switch(
    session: &Session,
    offer: Option<&Offer>,
    report: &Report,
    from: u64,
    format: Format,
) -> Exit {
    let note = match report::pause(session.host, &session.state, &session.current, offer)? {
        Some(Pause::Held(reason)) => format!("; held until `fetch resume`: {reason}"),
        Some(pause @ Pause::Ignored) => format!("; {}", pause.reason()),
        Some(pause @ Pause::RolledBack) => format!(
            "; {}, which `fetch switch --force` would take",
            pause.reason()
        ),
        None if session.state.skipped_checks => {
            "; the checks were skipped".to_owned() + &pending_note(report)
        }
        None => pending_note(report),
    };
    print_run(
        session,
        report,
        from,
        summary(session, report, from, "switched") + &note + &maintenance_note(report),
        format,
    )
}

/// Where a run that started on generation `from` has left the host.
fn summary(session: &Session, report: &Report, from: u64, verb: &str) -> String {
    let number = session.state.current;
    let paths = output::count(session.changes.len(), "path");
    match report.outcome {
        _ if number != from => format!("{verb} to generation {number} ({paths} changed)"),
        Outcome::Failed | Outcome::Degraded => format!("the host is on generation {number}"),
        _ if !session.changes.is_empty() => format!("repaired {paths} of generation {number}"),
        Outcome::Healthy => format!("generation {number} is up to date"),
        Outcome::Held | Outcome::Pending => format!("staying on generation {number}"),
    }
}

fn maintenance_note(report: &Report) -> String {
    let reboot = report.reboot.as_ref().map(|it| it.describe());
    let notes = reboot
        .into_iter()
        .chain(report.scheduled.map(window::describe));
    notes.map(|note| format!("; {note}")).collect()
}

fn pending_note(report: &Report) -> String {
    let mut steps = report.scopes.iter().flat_map(|scope| &scope.steps);
    let note = steps.find_map(|step| {
        Some(format!(
            "; pending: {} waits for {}",
            step.name,
            step.waiting_for.as_ref()?
        ))
    });
    note.unwrap_or_default()
}

fn print_run(
    session: &Session,
    report: &Report,
    from: u64,
    message: String,
    format: Format,
) -> Exit {
    let changes = &session.changes;
    let number = session.state.current;
    if let Some(error) = &report.error {
        output::progress(format!("error: {error}"));
    }
    // After a switch-back the paths are as they were, so listing them would mislead.
    let lists_changes = report.error.is_none() || number != from;
    let mut lines = Vec::new();
    if lists_changes {
        lines.extend(
            changes
                .iter()
                .take(MAX_LISTED)
                .map(|change| change.describe(session.host.machine)),
        );
        if changes.len() > MAX_LISTED {
            lines.push(format!(
                "and {} more; see `fetch log`",
                changes.len() - MAX_LISTED
            ));
        }
    }
    if lists_changes || changes.iter().any(|change| change.drift) {
        lines.push(message.clone());
    }
    match format {
        Format::Text => lines.iter().for_each(output::result),
        Format::Json => output::json(&json!({
            "outcome": report::state_word(report), "generation": number, "serial": report.serial,
            "message": message, "error": report.error, "cause": report.cause, "changes": changes,
            "scheduled": report.scheduled, "reboot": report.reboot,
        }))?,
    }
    Ok(match report.outcome {
        Outcome::Degraded => ExitCode::from(DEGRADED),
        Outcome::Failed => ExitCode::FAILURE,
        Outcome::Healthy | Outcome::Pending | Outcome::Held => ExitCode::SUCCESS,
    })
}
