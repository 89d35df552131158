//! Reporting that the host needs a reboot, and rebooting where the site asks for that.
//!
//! ```text
//! needed -> scheduled -> queued -> claiming -> rebooting -> (the checks, on the new boot)
//! ```
//!
//! Only the last stage is kept on disk. The others follow from the need, the clock and the host's
//! health at each poll.

mod need;
mod stage;
mod system;
mod turn;

use super::follow::Options;
use super::health::{self, CostlyChecks};
use super::session::Session;
use super::window;
use crate::os::machine::Machine;
use crate::os::{boot, clock, output, signals};
use crate::remote::checkin;
use crate::remote::poll::Offer;
use crate::state::State;
use crate::state::fault::Fault;
use crate::state::history::{Event, EventKind};
use crate::state::maintenance::{MaintenanceRecord, Need, Reboot};
use anyhow::{Context, Result};
use imprint_format::checkin::{Cause, Outcome, Report};
use imprint_format::maintenance::{Maintenance, RebootReport, RebootStage, Scheduled};
use stage::Progress;
use turn::Turn;

/// The site's maintenance for the host, if that lets it reboot.
fn permission(state: &State) -> Option<&Maintenance> {
    let maintenance = state.settings.as_ref()?.maintenance.as_ref();
    maintenance.filter(|it| it.reboot)
}

fn progress(machine: &Machine, record: &MaintenanceRecord, needs: &[Need]) -> Progress {
    let boot = record.reboot.as_ref().and_then(|_| boot::id(machine));
    stage::progress(record, needs, boot.as_deref(), clock::now())
}

/// Runs `switch`, and then all checks if the host has just come back from a reboot of its own.
pub fn around_switch(
    session: &mut Session,
    options: &Options,
    switch: impl FnOnce(&mut Session) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let machine = session.host.machine;
    // A damaged record must not keep a release from the host. The report will say so.
    let record = MaintenanceRecord::load(machine).unwrap_or_default();
    let is_back = record.reboot.is_some_and(|last| {
        !last.is_checked && boot::id(machine).is_some_and(|boot| boot != last.boot)
    });
    let can_check = is_back && session.state.hold.is_none() && !options.skip_checks;
    if can_check {
        system::await_boot(machine);
    }
    let switched = switch(session);
    need::ask_dnf(machine);
    let checked = match can_check {
        true => check_new_boot(session),
        false => Ok(()),
    };
    output::warn_if_failed(forget_last(machine, &session.state, options));
    switched.and(checked)
}

/// A check that fails here stays failing, and so keeps the host `failed`, until it passes.
fn check_new_boot(session: &mut Session) -> Result<(), Fault> {
    let host = session.host;
    let current = &session.current;
    let faults = health::check(host, &mut session.state, current, CostlyChecks::Run)?;
    let mut record = MaintenanceRecord::load(host.machine)?;
    if let Some(last) = &mut record.reboot {
        last.is_checked = true;
    }
    record.save(host.machine)?;
    let message = match faults.first() {
        None => "the host is back, and its checks pass".to_owned(),
        Some(fault) => format!("the host is back, but {fault}"),
    };
    Event::new(EventKind::Reboot, current.number, &message).log(host.machine);
    faults.into_iter().next().map_or(Ok(()), Err)
}

/// Lets the host reboot again for the same reason: once the last time has helped, or by force.
fn forget_last(machine: &Machine, state: &State, options: &Options) -> Result<()> {
    let mut record = MaintenanceRecord::load(machine)?;
    if record.reboot.is_none() {
        return Ok(());
    }
    match progress(machine, &record, &need::all(machine, state.current)) {
        Progress::Idle if stage::has_settled(&record, clock::now()) => {}
        Progress::Stuck(_) if options.force => record.reboot_times.clear(),
        _ => return Ok(()),
    }
    record.reboot = None;
    record.save(machine)
}

/// Adds to a finished report what there is to say about a reboot.
pub(super) fn describe(machine: &Machine, state: &State, report: &mut Report) {
    let mut needs = need::all(machine, state.current);
    let permission = permission(state);
    let progress = match MaintenanceRecord::load(machine) {
        Ok(record) => {
            let progress = progress(machine, &record, &needs);
            if let (Progress::UnderWay, Some(last)) = (&progress, record.reboot) {
                needs = last.needs;
            }
            progress
        }
        Err(_) if needs.is_empty() => Progress::Idle,
        Err(error) => Progress::Stuck(output::describe(&error)),
    };
    // A switch that waits for the window leaves the host as well as it was.
    let is_settled = report
        .scopes
        .iter()
        .all(|it| it.outcome == Outcome::Healthy);
    let is_well = report.outcome == Outcome::Healthy || report.scheduled.is_some() && is_settled;
    let can_reboot =
        || is_well && boot::id(machine).is_some() && system::command(machine).is_some();
    let reasons = Vec::from_iter(needs.iter().map(|need| output::redact(&need.reason)));
    let stage = match (progress, permission) {
        (Progress::Idle, _) => return,
        (Progress::UnderWay, _) => RebootStage::Rebooting,
        (Progress::Stuck(why), Some(_)) => {
            if is_well {
                let reasons = reasons.join("; ");
                report.outcome = Outcome::Failed;
                report.scheduled = None;
                report.cause = Some(Cause::Unwell);
                report.error = Some(format!(
                    "the host needs a reboot ({reasons}), but {why}; `fetch switch --force` tries again"
                ));
            }
            RebootStage::Stuck
        }
        (Progress::Due, Some(maintenance)) if can_reboot() => {
            match window::next_opening(maintenance) {
                Some(at) => {
                    let switch = false;
                    report.scheduled.get_or_insert(Scheduled { switch, at });
                    RebootStage::Scheduled
                }
                None => RebootStage::Queued,
            }
        }
        (Progress::Due | Progress::Stuck(_), _) => RebootStage::Needed,
    };
    let last = || checkin::last_report(machine)?.reboot?.waiting_for;
    report.reboot = Some(RebootReport {
        stage,
        reasons,
        waiting_for: (stage == RebootStage::Queued).then(last).flatten(),
    });
    set_stage(report, stage);
}

/// What a dry run says about a reboot that is needed already. `maintenance` is that of the offer.
pub fn predict(
    machine: &Machine,
    state: &State,
    maintenance: Option<&Maintenance>,
) -> Option<String> {
    let needs = need::all(machine, state.current);
    let record = MaintenanceRecord::load(machine).ok()?;
    let plan = match (
        progress(machine, &record, &needs),
        maintenance.filter(|it| it.reboot),
    ) {
        (Progress::Idle | Progress::UnderWay, _) => return None,
        (_, None) => "would only report that".to_owned(),
        (Progress::Stuck(why), _) => format!("would not ask for it, since {why}"),
        (Progress::Due, Some(maintenance)) => match window::next_opening(maintenance) {
            Some(at) => format!("would wait until {}", clock::show(at)),
            None => "would reboot if it is well and it is its turn".to_owned(),
        },
    };
    let reasons = Vec::from_iter(needs.into_iter().map(|need| need.reason)).join("; ");
    Some(format!("the host needs a reboot ({reasons}), and {plan}"))
}

/// A host with a reboot ahead of it is not yet healthy, and one that is away is no use to a peer.
fn set_stage(report: &mut Report, stage: RebootStage) {
    if let Some(reboot) = &mut report.reboot {
        reboot.stage = stage;
    }
    let scopes = report.scopes.iter_mut().map(|scope| &mut scope.outcome);
    let scopes = scopes.filter(|_| stage == RebootStage::Rebooting);
    for outcome in scopes.chain([&mut report.outcome]) {
        if *outcome == Outcome::Healthy && stage != RebootStage::Needed {
            *outcome = Outcome::Pending;
        }
    }
}

/// Reboots if the run that ended in `report` leaves the host ready to, and it is the host's turn.
/// `report` is brought up to date.
pub fn reboot_if_due(
    session: &Session,
    options: &Options,
    offer: Option<&Offer>,
    report: &mut Report,
) -> Result<()> {
    let stage = report.reboot.as_ref().map(|reboot| reboot.stage);
    // Whoever started the run over ssh is to get its result, so the next poll reboots.
    let is_ready = stage == Some(RebootStage::Queued)
        && !options.await_confirmation
        && !options.skip_checks
        && session.state.is_at_rest();
    let Some((maintenance, offer)) = permission(&session.state).zip(offer).filter(|_| is_ready)
    else {
        return Ok(());
    };
    let before = report.reboot.clone();
    let sequence = report.sequence;
    let waiting_for = claim(session, maintenance, offer, report)
        .unwrap_or_else(|error| Some(format!("the check-ins: {}", output::describe(&error))));
    let may_reboot = waiting_for.is_none();
    if let Some(reboot) = &mut report.reboot {
        reboot.waiting_for = waiting_for;
    }
    if may_reboot {
        return reboot(session, report);
    }
    set_stage(report, RebootStage::Queued);
    if report.reboot != before || report.sequence != sequence {
        output::warn_if_failed(publish(session, report));
    }
    Ok(())
}

/// Claims the host's turn. If it may not reboot yet, the result says what it waits for.
fn claim(
    session: &Session,
    maintenance: &Maintenance,
    offer: &Offer,
    report: &mut Report,
) -> Result<Option<String>, Fault> {
    let host = session.host;
    if !maintenance.pools.is_empty() {
        let address = checkin::address(&host.remote, &session.state);
        let url = address.and_then(|address| address.url.as_deref());
        let turn = Turn::open(host, url.context("there is no URL")?, maintenance, offer)?;
        if let Some(ahead) = turn.ahead()? {
            return Ok(Some(ahead));
        }
        set_stage(report, RebootStage::Claiming);
        publish(session, report)?;
        if let Some(obstacle) = turn.obstacle(report)? {
            return Ok(Some(obstacle));
        }
    }
    // These come last, since reading a large pool takes time.
    let obstacle = if system::is_changing_packages(host.machine) {
        "the package manager"
    } else if system::has_unfinished_packages(host.machine) {
        "the packages that `dpkg --audit` lists"
    } else if window::next_opening(maintenance).is_some() || signals::stop_is_requested() {
        "a later poll"
    } else {
        return Ok(None);
    };
    Ok(Some(obstacle.to_owned()))
}

fn publish(session: &Session, report: &mut Report) -> Result<()> {
    let host = session.host;
    checkin::keep(host.machine, report);
    match checkin::address(&host.remote, &session.state) {
        Some(address) => checkin::send(host.machine, &host.remote, address, report.clone())
            .context("cannot check in"),
        None => Ok(()),
    }
}

fn reboot(session: &Session, report: &mut Report) -> Result<()> {
    let machine = session.host.machine;
    let generation = session.state.current;
    let command = system::command(machine).context("there is no command to reboot with")?;
    let time = clock::now();
    let mut last = Reboot {
        boot: boot::id(machine).context("cannot tell one boot from the next")?,
        time,
        needs: need::all(machine, generation),
        error: None,
        is_checked: false,
    };
    // The record goes first. Without it, the next boot would not know to check, or when to stop.
    let mut record = MaintenanceRecord::load(machine)?;
    record.reboot = Some(last.clone());
    record.reboot_times.insert(0, time);
    record.reboot_times.truncate(stage::MAX_REBOOTS_A_DAY);
    record.save(machine)?;
    set_stage(report, RebootStage::Rebooting);
    // If this is lost, the claim still keeps the others waiting.
    output::warn_if_failed(publish(session, report));
    let message = report.reboot.as_ref().map(RebootReport::describe);
    Event::new(EventKind::Reboot, generation, &message.unwrap_or_default()).log(machine);

    let finished = command.run()?;
    // The shutdown itself may end the command with a signal.
    if finished.was_signalled() {
        return Ok(());
    }
    if let Err(failure) = finished.checked() {
        Event::new(EventKind::Failure, generation, &failure.message).log(machine);
        last.error = Some(failure.message);
        record.reboot = Some(last);
        record.save(machine)?;
        // But for this, the host is as well as it was.
        report.outcome = Outcome::Healthy;
        describe(machine, &session.state, report);
        output::warn_if_failed(publish(session, report));
    }
    Ok(())
}
