//! Restarting the declared services that still run code which a package has replaced.

use super::declared;
use super::init::{self, Starter};
use crate::resources::Context;
use crate::state::fault::Fault;
use imprint_format::due::ServiceAction;
use imprint_format::due::units::{is_unsafe_to_restart, unit_name};
use std::collections::BTreeSet;

/// Owes a restart to each of `units` that may have one. Returns all of them that are now owed one.
pub fn owe_restarts(
    context: &mut Context,
    units: &BTreeSet<&str>,
) -> Result<BTreeSet<String>, Fault> {
    let generation = context.generation;
    let names = Vec::from_iter(declared(generation).into_keys());
    let owed = &mut context.state.owed;
    let mut restarting = BTreeSet::new();
    let has_work = !names.is_empty() && !units.is_empty();
    if let Some(init) = has_work.then(|| init::find(context.machine)).flatten() {
        for (name, status) in names.iter().zip(init.statuses(&names)?) {
            let unit = unit_name(&status.name);
            let mut services = generation.declarations().flat_map(|it| &it.services);
            let opts_out = services.any(|it| it.name == *name && it.keeps_old_libraries);
            // A job that is at work ends by itself.
            let is_daemon = matches!(status.starter, Starter::Init | Starter::Demand);
            let is_unsafe = is_unsafe_to_restart(name) || is_unsafe_to_restart(&unit);
            if units.contains(&*unit) && is_daemon && !opts_out && !is_unsafe {
                owed.add_service_action(name, ServiceAction::Restart);
                restarting.insert(unit);
            }
        }
    }
    let by_packages = owed
        .services
        .iter()
        .filter(|(_, it)| **it == ServiceAction::Restart);
    restarting.extend(by_packages.map(|(name, _)| unit_name(name)));
    Ok(restarting)
}
