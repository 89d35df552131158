//! Holding a switch back until the host's window.

use super::choice::Choice;
use super::session::Session;
use crate::os::machine::Machine;
use crate::os::{clock, output};
use crate::remote::poll::Offer;
use crate::resources::{self, Context, Pass, Purpose};
use crate::state::State;
use crate::state::generation::Generation;
use crate::state::maintenance::MaintenanceRecord;
use anyhow::Result;
use imprint_format::Digest;
use imprint_format::bundle::Deliveries;
use imprint_format::checkin::Cause;
use imprint_format::maintenance::{Maintenance, Scheduled};

/// Holds the identity of the last generation that [`gather`] has dealt with.
const GATHERED_FILE: &str = "cache/gathered";

/// When the window opens, if the host has one and it is closed now.
pub(super) fn next_opening(maintenance: &Maintenance) -> Option<u64> {
    let now = clock::now();
    let open = maintenance.window.as_ref()?.next_open(now);
    // A window that never opens is still closed.
    Some(open.unwrap_or(u64::MAX)).filter(|open| *open != now)
}

/// For when the switch to `choice` is put off, if it is. The offer's own window decides, so that
/// a release can mend a wrong one.
pub(super) fn schedule(
    machine: &Machine,
    state: &State,
    choice: &Choice,
    offer: &Offer,
) -> Result<Option<Scheduled>> {
    let current = &choice.base;
    let maintenance = offer.open.bundle.settings.maintenance.as_ref();
    let opening = maintenance
        .filter(|it| it.switch_in_window)
        .and_then(next_opening);
    let Some(at) = opening else {
        return Ok(None);
    };
    // A switch that began inside the window, and has waited for other hosts, may finish.
    let has_begun = state.phase.prepared() == Some(choice.wanted().identity());
    if current.number == 0 && has_never_switched(machine)?
        || has_begun
        || choice.changes_nothing(current)
        || is_urgent(machine, current, offer)?
    {
        return Ok(None);
    }
    Ok(Some(Scheduled { switch: true, at }))
}

/// A host that has been rolled back to generation 0 is not a new one.
fn has_never_switched(machine: &Machine) -> Result<bool> {
    for number in Generation::numbers(machine)? {
        if Generation::load(machine, number)?.failure.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Downloads what a switch that is put off needs besides its packs: the archives of packages.
/// That runs the package manager, so it is done once for each release. If it fails, the switch
/// itself will say why.
pub(super) fn gather(session: &mut Session, choice: &Choice, deliveries: &Deliveries) {
    let machine = session.host.machine;
    let goal = choice.goal(&session.current, Purpose::Repair, deliveries);
    let identity = goal.generation.identity();
    if machine.load::<Digest>(GATHERED_FILE).ok().flatten() == Some(identity) {
        return;
    }
    let download = session.host.download(deliveries);
    let mut context = Context {
        machine,
        generation: &goal.generation,
        state: &mut session.state,
    };
    let gathered = resources::KINDS.iter().try_for_each(|kind| {
        let course = goal.course(&session.current);
        kind.prepare(Pass::Gather(&download), &mut context, course)
    });
    if !gathered
        .as_ref()
        .is_err_and(|it| it.cause == Cause::Download)
    {
        output::warn_if_failed(machine.save(GATHERED_FILE, &identity));
    }
    output::warn_if_failed(gathered);
}

/// Whether the host has yet to catch up with the last release that was urgent for it.
fn is_urgent(machine: &Machine, current: &Generation, offer: &Offer) -> Result<bool> {
    let Some(urgent) = offer.open.urgent else {
        return Ok(false);
    };
    let has_it = current
        .bundle
        .is_some_and(|bundle| bundle == urgent.bundle || current.serial >= urgent.serial);
    let is_spent = MaintenanceRecord::load(machine)?.urgent_taken == Some(urgent.serial);
    Ok(!has_it && (!is_spent || offer.open.id == urgent.bundle))
}

/// Once the host has all of the offer, or has tried it and failed, the urgent release behind it hurries no later one.
pub(super) fn note_caught_up(session: &Session, offer: &Offer) -> Result<()> {
    let machine = session.host.machine;
    let mut failures = session
        .state
        .declined
        .iter()
        .filter_map(|it| it.failure.as_ref());
    let has_failed = failures.any(|it| it.time >= machine.started.as_secs());
    if let Some(urgent) = offer.open.urgent
        && (has_failed || session.current.bundle == Some(offer.open.id))
    {
        let mut record = MaintenanceRecord::load(machine)?;
        if record.urgent_taken.replace(urgent.serial) != Some(urgent.serial) {
            record.save(machine)?;
        }
    }
    Ok(())
}

/// Such as `the switch is scheduled for 2030-01-05T01:00:00Z`.
pub fn describe(scheduled: Scheduled) -> String {
    let time = clock::show(scheduled.at);
    format!("the {} is scheduled for {time}", scheduled.what())
}
