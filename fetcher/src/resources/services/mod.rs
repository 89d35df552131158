//! Keeping services as declared, and letting go of those that no longer are.

mod init;
pub(super) mod systemd;
mod sysv;

use super::{Activation, Context, Pass, Preview, Resource};
use crate::files::plan::Plan;
use crate::files::target::Item;
use crate::os::disk::split;
use crate::os::machine::Machine;
use crate::os::output;
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::{Owed, ServiceState};
use imprint_format::checkin::Cause;
use imprint_format::due::{Due, ServiceAction, ServiceVerb};
use init::{AtBoot, InitSystem, Status};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

pub struct Services;

impl Resource for Services {
    fn implied_files<'a>(
        &self,
        _: &Machine,
        _: &'a Generation,
    ) -> anyhow::Result<Vec<(&'a str, Arc<Item>)>> {
        Ok(Vec::new())
    }

    fn watched_files(&self, _: &Generation) -> &'static [&'static str] {
        &[]
    }

    fn prepare(&self, pass: Pass, context: &mut Context) -> Result<(), Fault> {
        match pass {
            Pass::Start => record_how_found(context),
            Pass::BeforeCommit(plan) => retire(context, plan),
            Pass::BeforePackages | Pass::Packages | Pass::AfterPackages => Ok(()),
        }
    }

    fn add_owed(&self, due: &Due, owed: &mut Owed) {
        for (name, action) in due.service_actions() {
            owed.add_service_action(name, action);
        }
        let defines_service =
            |path: &str| path.contains("/systemd/system/") || path.contains("/init.d/");
        owed.daemon_reload |= due
            .changes
            .0
            .iter()
            .any(|change| defines_service(change.declared.as_str()));
    }

    fn activate(&self, context: &mut Context, activation: &mut Activation) -> Result<(), Fault> {
        activate(context, activation)
    }

    fn preview(&self, _: &Machine, _: &Generation, owed: &Owed) -> Result<Preview, Fault> {
        let actions = owed
            .services
            .iter()
            .map(|(name, action)| format!("{} the service {name}", output::word(action)));
        Ok(Preview {
            before_commit: Vec::new(),
            after_commit: actions.collect(),
        })
    }
}

/// Each service as all scopes together declare it, with the first of them: it runs if any wants it to.
fn declared(generation: &Generation) -> BTreeMap<&str, (&str, ServiceState)> {
    let mut all = BTreeMap::new();
    for scope in generation.declarations() {
        for service in &scope.services {
            let (_, wanted) = all
                .entry(&*service.name)
                .or_insert((&*scope.environment, ServiceState::default()));
            wanted.running |= service.running;
            wanted.enabled |= service.enabled;
        }
    }
    all
}

/// Records how each service was before imprint first managed it.
fn record_how_found(context: &mut Context) -> Result<(), Fault> {
    let mut names: Vec<&str> = declared(context.generation).into_keys().collect();
    names.retain(|name| !context.state.services.contains_key(*name));
    let Some(init) = (!names.is_empty())
        .then(|| init::find(context.machine))
        .flatten()
    else {
        return Ok(());
    };
    for (name, status) in names.iter().zip(init.statuses(&names)?) {
        let found = ServiceState {
            running: status.running == Some(true),
            enabled: status.enabled == Some(true),
        };
        context.state.services.insert((*name).to_owned(), found);
    }
    Ok(context.state.save()?)
}

/// Stops and disables what is no longer declared, while its files are still in place. What was
/// there before imprint came goes back to how it was found, unless its very unit goes.
fn retire(context: &mut Context, plan: &Plan) -> Result<(), Fault> {
    let Context {
        machine,
        generation,
        state,
    } = context;
    let declared = declared(generation);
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
        .filter(|name| !declared.contains_key(*name))
        .map(str::to_owned)
        .collect();
    let Some(init) = (!leaving.is_empty()).then(|| init::find(machine)).flatten() else {
        return Ok(());
    };

    let names: Vec<&str> = leaving.iter().map(String::as_str).collect();
    for (name, status) in names.iter().copied().zip(init.statuses(&names)?) {
        let is_its_unit = |(folder, file): &(&str, &str)| {
            folder.ends_with("/systemd/system")
                && (*file == name || file.strip_suffix(".service") == Some(name))
        };
        let loses_unit = scripts.contains(name) || removed.iter().any(is_its_unit);
        let found = state
            .services
            .remove(name)
            .filter(|_| !loses_unit)
            .unwrap_or_default();
        if status.exists {
            // An init script that cannot say whether it runs is told to stop all the same.
            let status = Status {
                running: status.running.or(init.can_start().then_some(true)),
                ..status
            };
            let service = Service {
                machine,
                init: &*init,
                name,
                status,
                blame: Blame::AnyScope,
            };
            output::warn_if_failed(service.bring_to(found, None));
        }
        if scripts.contains(name) {
            sysv::unlink_script(machine, name)?;
        }
        if !found.running {
            state.owed.services.remove(name);
        }
    }
    Ok(())
}

/// Brings each declared service to its state, and does what is owed.
fn activate(context: &mut Context, activation: &mut Activation) -> Result<(), Fault> {
    let Context {
        machine,
        generation,
        state,
    } = context;
    let declared = declared(generation);
    let has_work =
        !declared.is_empty() || !state.owed.services.is_empty() || state.owed.daemon_reload;
    let Some(init) = has_work.then(|| init::find(machine)).flatten() else {
        state.owed.daemon_reload = false;
        state.owed.services.clear();
        return Ok(());
    };
    if state.owed.daemon_reload {
        init.reload_definitions()?;
        state.owed.daemon_reload = false;
    }
    let owed = state.owed.services.clone();
    let names: BTreeSet<&str> = declared
        .keys()
        .copied()
        .chain(owed.keys().map(String::as_str))
        .collect();
    let names = Vec::from_iter(names);
    let mut faults = Vec::new();
    for (name, status) in names.iter().copied().zip(init.statuses(&names)?) {
        let action = owed.get(name).copied();
        let service = |blame| Service {
            machine,
            init: &*init,
            name,
            status,
            blame,
        };
        let told = match declared.get(name) {
            Some((environment, _)) if activation.has_failed(environment) => continue,
            Some((environment, wanted)) => {
                match service(Blame::Scope((*environment).to_owned())).bring_to(*wanted, action) {
                    Ok(told) => told,
                    Err(fault) => {
                        faults.extend(Fault::catch(Err(fault))?);
                        state.owed.add_service_action(name, ServiceAction::Start);
                        continue;
                    }
                }
            }
            // Nobody declares it: a package brought it, or it was here before imprint.
            None if status.exists && activation.faults.is_empty() => {
                let enabled = status.enabled == Some(true);
                let running =
                    status.running == Some(true) || action == Some(ServiceAction::Start) && enabled;
                output::warn_if_failed(
                    service(Blame::AnyScope).bring_to(ServiceState { running, enabled }, action),
                )
                .flatten()
            }
            None if status.exists => continue,
            None => None,
        };
        if told.is_some() {
            activation.last_start = Some(Instant::now());
        }
        state.owed.services.remove(name);
        state.save()?;
    }
    activation.faults.extend(faults);
    Ok(())
}

/// One service, as it stands.
struct Service<'a> {
    machine: &'a Machine,
    init: &'a dyn InitSystem,
    name: &'a str,
    status: Status,
    blame: Blame,
}

impl Service<'_> {
    /// Returns what the service was told.
    fn bring_to(
        &self,
        wanted: ServiceState,
        owed: Option<ServiceAction>,
    ) -> Result<Option<ServiceVerb>, Fault> {
        let Self {
            machine,
            init,
            name,
            status,
            ..
        } = *self;
        let fault = |failure| Fault::of_program(self.blame.clone(), Cause::Service, failure);
        if !status.exists {
            if wanted.running && init.can_start() {
                let why = format!("there is no unit or init script for the service {name}");
                return Err(Fault::new(self.blame.clone(), Cause::Service, why));
            }
            return Ok(None);
        }
        if status
            .enabled
            .is_some_and(|enabled| enabled != wanted.enabled)
        {
            let at_boot = if wanted.enabled {
                AtBoot::Enable
            } else {
                AtBoot::Disable
            };
            output::progress(format!(
                "telling the init system to {} {name}",
                at_boot.verb()
            ));
            match init.set_at_boot(name, at_boot)?.checked() {
                // An old init script without an LSB header cannot be enabled, but can well be run.
                Err(failure) if sysv::has_script(machine, name) => output::warning(failure.message),
                result => drop(result.map_err(fault)?),
            }
        }
        let verb = if wanted.running {
            ServiceVerb::to_keep_running(status.running, owed)
        } else {
            (status.running == Some(true)).then_some(ServiceVerb::Stop)
        };
        let Some(verb) = verb.filter(|_| init.can_start()) else {
            return Ok(None);
        };
        output::progress(format!("telling the service {name} to {verb}"));
        init.tell(verb, name)?.checked().map_err(fault)?;
        Ok(Some(verb))
    }
}
