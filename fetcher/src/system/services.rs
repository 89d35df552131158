//! Keeping services as declared, and letting go of those that no longer are.

use super::init::{Init, Status};
use crate::disk::split;
use crate::fault::Fault;
use crate::plan::Plan;
use crate::say;
use crate::session::Session;
use crate::state::generation::Generation;
use crate::state::{Found, Nudge};
use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet};

/// A service as all scopes together declare it: it runs if any wants it to.
struct Wanted {
    environment: String,
    running: bool,
    enabled: bool,
}

fn wanted(generation: &Generation) -> BTreeMap<String, Wanted> {
    let mut all = BTreeMap::new();
    for (scope, service) in generation
        .scopes()
        .flat_map(|scope| scope.services.iter().map(move |it| (scope, it)))
    {
        let first = || Wanted {
            environment: scope.environment.clone(),
            running: false,
            enabled: false,
        };
        let wanted = all.entry(service.name.clone()).or_insert_with(first);
        wanted.running |= service.running;
        wanted.enabled |= service.enabled;
    }
    all
}

pub fn is_unit_path(path: &str) -> bool {
    path.contains("/systemd/system/") || path.contains("/init.d/")
}

/// Notes how each service was before imprint first managed it.
pub fn note_how_found(session: &mut Session, generation: &Generation) -> Result<()> {
    let wanted = wanted(generation);
    let new: Vec<&str> = wanted
        .keys()
        .filter(|name| !session.state.services.contains_key(*name))
        .map(String::as_str)
        .collect();
    let Some(init) = (!new.is_empty())
        .then(|| Init::find(session.host.machine))
        .flatten()
    else {
        return Ok(());
    };
    for (name, status) in new.iter().zip(init.statuses(&new)?) {
        let found = Found {
            running: status.running == Some(true),
            enabled: status.enabled == Some(true),
        };
        session.state.services.insert((*name).to_owned(), found);
    }
    session.save()
}

/// Stops and disables what `generation` does not declare, while its files are still in place. What
/// was there before imprint came goes back to how it was found, unless its very unit goes.
pub fn retire(session: &mut Session, generation: &Generation, plan: &Plan) -> Result<()> {
    let wanted = wanted(generation);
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
    let leaving = session
        .state
        .services
        .keys()
        .map(String::as_str)
        .chain(scripts.iter().copied());
    let leaving: BTreeSet<String> = leaving
        .filter(|name| !wanted.contains_key(*name))
        .map(str::to_owned)
        .collect();
    let Some(init) = (!leaving.is_empty())
        .then(|| Init::find(session.host.machine))
        .flatten()
    else {
        return Ok(());
    };

    let names: Vec<&str> = leaving.iter().map(String::as_str).collect();
    for (name, status) in names.iter().copied().zip(init.statuses(&names)?) {
        let is_its_unit = |(folder, file): &(&str, &str)| {
            folder.ends_with("/systemd/system")
                && (*file == name || file.strip_suffix(".service") == Some(name))
        };
        let loses_unit = scripts.contains(name) || removed.iter().any(is_its_unit);
        let found = session
            .state
            .services
            .remove(name)
            .filter(|_| !loses_unit)
            .unwrap_or_default();
        if status.exists {
            let wanted = Wanted {
                environment: String::new(),
                running: found.running,
                enabled: found.enabled,
            };
            // An init script that cannot say whether it runs is told to stop all the same.
            let status = Status {
                running: status.running.or(init.can_start().then_some(true)),
                ..status
            };
            say::warn_if_failed(bring(init, name, &wanted, status, None));
        }
        if scripts.contains(name) {
            init.unlink_script(name)?;
        }
        if !found.running {
            session.state.owed.services.remove(name);
        }
    }
    Ok(())
}

/// Brings each declared service to its state, and gives the nudges that are owed. It leaves alone
/// the services of the scopes that `earlier` blames.
pub fn converge(session: &mut Session, earlier: &[Fault]) -> Result<Vec<Fault>> {
    let (wanted, owed) = (wanted(&session.current), &mut session.state.owed);
    let has_work = !wanted.is_empty() || !owed.services.is_empty() || owed.daemon_reload;
    let Some(init) = has_work.then(|| Init::find(session.host.machine)).flatten() else {
        (owed.daemon_reload, owed.services) = Default::default();
        return Ok(Vec::new());
    };
    if owed.daemon_reload {
        if let Err(fault) = Fault::catch(init.daemon_reload())? {
            return Ok(vec![fault]);
        }
        owed.daemon_reload = false;
    }
    let all: BTreeSet<String> = wanted.keys().chain(owed.services.keys()).cloned().collect();
    let names: Vec<&str> = all.iter().map(String::as_str).collect();
    let mut faults = Vec::new();
    for (name, status) in names.iter().copied().zip(init.statuses(&names)?) {
        let nudge = session.state.owed.services.get(name).copied();
        match wanted.get(name) {
            Some(wanted)
                if earlier
                    .iter()
                    .any(|fault| fault.environment == wanted.environment) =>
            {
                continue;
            }
            Some(wanted) => {
                if let Err(fault) = Fault::catch(bring(init, name, wanted, status, nudge))? {
                    session.state.owed.nudge(name, Nudge::Start);
                    faults.push(fault);
                    continue;
                }
            }
            // Nobody declares it: a package brought it, or it was here before imprint.
            None if status.exists && earlier.is_empty() => {
                let running = status.running == Some(true)
                    || nudge == Some(Nudge::Start) && status.enabled == Some(true);
                let wanted = Wanted {
                    environment: String::new(),
                    running,
                    enabled: status.enabled == Some(true),
                };
                say::warn_if_failed(bring(init, name, &wanted, status, nudge));
            }
            None if status.exists => continue,
            None => {}
        }
        session.state.owed.services.remove(name);
        session.save()?;
    }
    Ok(faults)
}

fn bring(
    init: Init,
    name: &str,
    wanted: &Wanted,
    status: Status,
    nudge: Option<Nudge>,
) -> Result<()> {
    let environment = &wanted.environment;
    if !status.exists {
        if wanted.running && init.can_start() {
            bail!(Fault::new(
                environment,
                format!("there is no unit or init script for the service {name}")
            ));
        }
        return Ok(());
    }
    if status
        .enabled
        .is_some_and(|enabled| enabled != wanted.enabled)
    {
        match init.enable(name, wanted.enabled)?.checked(environment) {
            // An old init script without an LSB header cannot be enabled, but can well be run.
            Err(fault) if init.has_script(name) => say::warning(fault.message),
            result => drop(result?),
        }
    }
    let verb = match (wanted.running, status.running, nudge) {
        _ if !init.can_start() => return Ok(()),
        (false, Some(true), _) => "stop",
        (true, Some(false), _) | (true, None, Some(Nudge::Start)) => "start",
        (true, Some(true), Some(Nudge::Reload)) => "reload",
        (true, _, Some(Nudge::Reload | Nudge::Restart)) => "restart",
        _ => return Ok(()),
    };
    Ok(init.tell(verb, name)?.checked(environment).map(drop)?)
}
