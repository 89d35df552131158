//! Holding a switch back until the host's window.

use super::choice::Choice;
use crate::os::clock;
use crate::os::machine::Machine;
use crate::remote::poll::Offer;
use crate::state::State;
use crate::state::generation::Generation;
use crate::state::maintenance::MaintenanceRecord;
use anyhow::Result;
use imprint_format::maintenance::{Maintenance, Scheduled};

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
    let is_new_host = current.number == 0;
    if is_new_host
        || has_begun
        || choice.changes_nothing(current)
        || is_urgent(machine, current, offer)?
    {
        return Ok(None);
    }
    Ok(Some(Scheduled { switch: true, at }))
}

/// Whether the host has yet to catch up with the last release that was urgent for it.
fn is_urgent(machine: &Machine, current: &Generation, offer: &Offer) -> Result<bool> {
    let Some(urgent) = offer.open.urgent else {
        return Ok(false);
    };
    let has_it = current
        .bundle
        .is_some_and(|bundle| bundle == urgent.bundle || current.serial >= urgent.serial);
    Ok(!has_it && MaintenanceRecord::load(machine)?.urgent_taken != Some(urgent.serial))
}

/// Once the host has all of the offer, the urgent release behind it hurries no later one.
pub(super) fn note_caught_up(machine: &Machine, current: &Generation, offer: &Offer) -> Result<()> {
    if let Some(urgent) = offer.open.urgent
        && current.bundle == Some(offer.open.id)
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
