//! Taking services over, and letting go of those that are no longer declared.

use super::init::{self, Activity, Status};
use super::service::Service;
use super::{declared, sysv};
use crate::files::plan::Plan;
use crate::os::disk::split;
use crate::os::machine::Machine;
use crate::os::output;
use crate::resources::Context;
use crate::state::fault::Fault;
use crate::state::{ServiceState, StateFile};
use imprint_format::due::units::unit_name;
use imprint_format::due::{ServiceAction, ServiceVerb};
use std::collections::BTreeSet;

/// Records how each service was before imprint first managed it, and which of the others are
/// failing before anything has changed.
pub fn record_how_found(context: &mut Context) -> Result<(), Fault> {
    let Context {
        machine,
        generation,
        state,
    } = context;
    let names: Vec<&str> = declared(generation).into_keys().collect();
    let Some(init) = (!names.is_empty()).then(|| init::find(machine)).flatten() else {
        return Ok(());
    };
    // On trial, a service that is down may be the very thing that the change has broken.
    let is_confirmed = state.verdict.fallback().is_none();
    for (name, status) in names.iter().zip(init.statuses(&names)?) {
        if !state.services.contains_key(*name) {
            let found = ServiceState {
                running: status.activity.is_running() == Some(true),
                enabled: status.enabled == Some(true),
            };
            state.services.insert((*name).to_owned(), found);
        } else if let Some(why) = failure(&status).filter(|_| is_confirmed) {
            state
                .failing
                .services
                .entry((*name).to_owned())
                .or_insert(why);
        } else if status.activity == Activity::Running && status.restarts == 0 {
            state.failing.services.remove(*name);
        }
    }
    Ok(state.save()?)
}

/// Stops those of `units` that imprint manages. They are started again after the commit.
pub fn stop_for_now(
    machine: &Machine,
    state: &mut StateFile,
    units: &BTreeSet<String>,
) -> Result<(), Fault> {
    let Some(init) = init::find(machine) else {
        return Ok(());
    };
    let names: Vec<String> = state.services.keys().cloned().collect();
    let statuses = init.statuses(&Vec::from_iter(names.iter().map(String::as_str)))?;
    for (name, status) in names.iter().zip(statuses) {
        if units.contains(&*unit_name(&status.name)) {
            state.owed.add_service_action(name, ServiceAction::Restart);
            state.save()?;
            output::progress(format!("stopping {name}, to change its user"));
            output::warn_if_failed(init.tell(ServiceVerb::Stop, &status)?.checked());
        }
    }
    Ok(())
}

fn failure(status: &Status) -> Option<String> {
    if let Some(unit) = &status.unloadable {
        return Some(super::unloadable_message(unit));
    }
    match &status.activity {
        Activity::Failed(why) => Some(super::down_message(&status.name, why)),
        Activity::Restarting => Some(super::down_message(&status.name, "it keeps restarting")),
        Activity::Unknown | Activity::Running | Activity::Starting | Activity::Stopped => None,
    }
}

/// Stops and disables what is no longer declared, while its files are still in place. What was
/// there before imprint came goes back to how it was found, unless its very unit goes.
pub fn retire(context: &mut Context, plan: &Plan) -> Result<(), Fault> {
    let Context {
        machine,
        generation,
        state,
    } = context;
    let staying: Vec<&str> = declared(generation).into_keys().collect();
    let removed = plan
        .changes
        .iter()
        .filter(|it| it.after.is_absent() && it.before.digest().is_some());
    let removed: Vec<(&str, &str)> = removed.map(|change| split(change.path.as_str())).collect();
    let scripts: BTreeSet<&str> = removed
        .iter()
        .filter(|(folder, _)| folder.ends_with("/init.d"))
        .map(|(_, name)| *name)
        .collect();
    let leaving = state
        .services
        .keys()
        .map(String::as_str)
        .chain(scripts.iter().copied());
    let leaving: BTreeSet<String> = leaving
        .filter(|name| !staying.contains(name))
        .map(str::to_owned)
        .collect();
    let Some(init) = (!leaving.is_empty()).then(|| init::find(machine)).flatten() else {
        return Ok(());
    };

    // A socket or timer goes first, or it could start its service again.
    let mut leaving: Vec<&str> = leaving.iter().map(String::as_str).collect();
    leaving.sort_by_key(|name| unit_name(name).ends_with(".service"));
    let mut statuses = init.statuses(&[&leaving[..], &staying].concat())?;
    let staying: Vec<(&str, Status)> = staying
        .into_iter()
        .zip(statuses.split_off(leaving.len()))
        .collect();
    for (name, mut status) in leaving.into_iter().zip(statuses) {
        let found = state.services.remove(name);
        if let Some((other_name, _)) = staying.iter().find(|(_, other)| other.name == status.name) {
            // The site only calls it something else now.
            state
                .services
                .extend(found.map(|found| ((*other_name).to_owned(), found)));
            continue;
        }
        let unit = unit_name(&status.name);
        let template = unit
            .split_once('@')
            .map(|(prefix, _)| format!("{prefix}@.service"));
        let is_its_unit = |(folder, file): &(&str, &str)| {
            folder.ends_with("/systemd/system")
                && (*file == unit || Some(*file) == template.as_deref())
        };
        let loses_unit = scripts.contains(name) || removed.iter().any(is_its_unit);
        let wanted = found.filter(|_| !loses_unit).unwrap_or_default();
        if status.exists {
            // An init script that cannot say whether it runs is told to stop all the same.
            if status.activity == Activity::Unknown && init.can_start() {
                status.activity = Activity::Running;
            }
            let service = Service {
                status,
                wanted,
                is_newly_stopped: true,
                ..Service::default()
            };
            output::warn_if_failed(service.apply(machine, &*init));
        }
        if scripts.contains(name) {
            sysv::unlink_script(machine, name)?;
        }
        if !wanted.running {
            state.owed.services.remove(name);
            state.owed.starts.remove(name);
        }
    }
    Ok(())
}
