//! Bringing the declared services to their states, doing what is owed, and seeing that they stay up.

use super::init::{self, InitSystem, Starter};
use super::service::Service;
use super::{declared, down_message, settle};
use crate::os::output;
use crate::resources::{Activation, Context};
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::{Owed, ServiceState, State, history};
use imprint_format::checkin::Cause;
use imprint_format::due::units::defines_service;
use imprint_format::due::{ServiceAction, ServiceVerb};
use std::collections::BTreeSet;

/// Has the init system read changed definitions, so that a `post` script already gets them.
pub fn reload_definitions(context: &mut Context) -> Result<(), Fault> {
    if context.state.owed.daemon_reload {
        init::find(context.machine).map_or(Ok(()), |init| init.reload_definitions())?;
        context.state.owed.daemon_reload = false;
    }
    Ok(())
}

pub fn converge(context: &mut Context, activation: &mut Activation) -> Result<(), Fault> {
    let Context {
        machine,
        generation,
        state,
    } = context;
    let has_work = !declared(generation).is_empty() || !state.owed.services.is_empty();
    let Some(init) = has_work.then(|| init::find(machine)).flatten() else {
        state.owed.services.clear();
        state.owed.starts.clear();
        state.owed.stops.clear();
        state.owed.unit_files.clear();
        state.owed.settling = false;
        return Ok(());
    };
    let services = gather(&*init, generation, &state.owed)?;
    let real_names = services.iter().map(|it| it.status.name.clone());
    activation.undeclared.judged.extend(real_names);
    let (services, postponed): (Vec<_>, Vec<_>) = services
        .into_iter()
        .partition(|it| may_go_on(it, activation));
    let mut faults = Vec::new();
    let mut watched = Vec::new();
    let mut has_told_any = false;
    for service in &services {
        if service.is_left_outdated() {
            let name = &service.status.name;
            let why = "that is not safe; do it by hand, or list the file under its `restart`";
            history::notice(
                machine,
                state.current,
                &format!("the unit of {name} has changed, but it was not restarted, since {why}"),
            );
        }
        // Nothing is lost if a daemon that a package has just brought will not start.
        let matters = service.environment.is_some() || service.is_running();
        match service.apply(machine, &*init) {
            Ok(verb) => {
                has_told_any |= verb.is_some();
                let was_started = verb.is_some_and(|verb| verb != ServiceVerb::Stop);
                if matters && (is_kept_running(service) || was_started) {
                    watched.push(service);
                } else {
                    note_well(state, service);
                }
                forget_owed(&mut state.owed, service);
            }
            Err(fault) if matters => {
                faults.extend(Fault::catch(Err(fault))?.map(|it| note_failure(state, service, it)))
            }
            Err(fault) => {
                output::warning(fault.message);
                forget_owed(&mut state.owed, service);
            }
        }
        // Until the watch is over, a run that is killed must not take the change for judged.
        state.owed.settling |= has_told_any;
        state.save()?;
    }
    if postponed.is_empty() && faults.iter().all(|fault| fault.cause == Cause::Unwell) {
        state.owed.unit_files.clear();
    }

    let mut statuses: Vec<_> = watched
        .iter()
        .map(|service| service.status.clone())
        .collect();
    if has_told_any {
        let names: Vec<&str> = statuses.iter().map(|status| status.name.as_str()).collect();
        statuses = init.statuses(&names)?;
    }
    faults.extend(watch(&*init, state, &watched, statuses)?);
    // On trial, a service that has died keeps the change from being confirmed.
    state.owed.settling &=
        state.verdict.fallback().is_some() && faults.iter().any(|it| it.cause != Cause::Unwell);
    activation.faults.extend(faults);
    activation.services_seen_in = Some(machine.disk.epoch());
    Ok(())
}

/// Looks at the declared services without touching them. A step may have brought one down, or one
/// may have died while the checks ran.
pub fn observe(context: &mut Context, activation: &mut Activation) -> Result<(), Fault> {
    let Context {
        machine,
        generation,
        state,
    } = context;
    let is_news = activation.services_seen_in != Some(machine.disk.epoch())
        && !declared(generation).is_empty();
    let Some(init) = is_news.then(|| init::find(machine)).flatten() else {
        return Ok(());
    };
    let services = gather(&*init, generation, &Owed::default())?;
    let is_known_down = |it: &Service| {
        activation.services_seen_in.is_some()
            && it
                .names
                .iter()
                .any(|name| state.failing.services.contains_key(name))
    };
    let watched: Vec<&Service> = services
        .iter()
        .filter(|it| is_kept_running(it) && may_go_on(it, activation) && !is_known_down(it))
        .collect();
    let statuses = watched
        .iter()
        .map(|service| service.status.clone())
        .collect();
    activation
        .faults
        .extend(watch(&*init, state, &watched, statuses)?);
    Ok(())
}

fn watch(
    init: &dyn InitSystem,
    state: &mut State,
    services: &[&Service],
    mut statuses: Vec<init::Status>,
) -> Result<Vec<Fault>, Fault> {
    if !init.can_start() {
        return Ok(Vec::new());
    }
    for (status, service) in statuses.iter_mut().zip(services) {
        status.starter = service.status.starter;
    }
    let down = settle::watch(init, statuses)?;
    let mut faults = Vec::new();
    for service in services {
        let Some((name, why)) = down.iter().find(|(name, _)| *name == service.status.name) else {
            note_well(state, service);
            continue;
        };
        let fault = down_fault(init, name, why, service.blame());
        faults.push(note_failure(state, service, fault));
    }
    Ok(faults)
}

/// Says that a service is down, and shows what it has logged.
pub fn down_fault(init: &dyn InitSystem, name: &str, why: &str, blame: Blame) -> Fault {
    let log = output::redact(&init.recent_log(name));
    output::quote(&log);
    Fault {
        output: log,
        ..Fault::new(blame, Cause::Service, down_message(name, why))
    }
}

/// One for each service that is declared or is owed something, with its aliases put together.
/// Sockets come before the services that they start.
fn gather(
    init: &dyn InitSystem,
    generation: &Generation,
    owed: &Owed,
) -> Result<Vec<Service>, Fault> {
    let declared = declared(generation);
    let names: BTreeSet<&str> = declared
        .keys()
        .copied()
        .chain(owed.services.keys().map(String::as_str))
        .collect();
    let names = Vec::from_iter(names);
    let mut services: Vec<Service> = Vec::new();
    for (name, status) in names.iter().zip(init.statuses(&names)?) {
        let known = services.iter().position(|it| it.status.name == status.name);
        let mut service = known.map_or_else(
            || Service {
                status,
                ..Service::default()
            },
            |at| services.remove(at),
        );
        service.names.push((*name).to_owned());
        service.owed = service.owed.max(owed.services.get(*name).copied());
        service.is_newly_stopped |= owed.stops.contains(*name);
        if let Some((environment, wanted)) = declared.get(name) {
            service
                .environment
                .get_or_insert_with(|| (*environment).to_owned());
            service.wanted.running |= wanted.running;
            service.wanted.enabled |= wanted.enabled;
        }
        services.push(service);
    }
    let sockets = services
        .iter()
        .filter(|it| it.wanted.running && it.environment.is_some());
    let on_demand: Vec<String> = sockets
        .flat_map(|it| it.status.triggers.iter().cloned())
        .collect();
    for service in &mut services {
        let status = &mut service.status;
        if status.starter == Starter::Init && on_demand.contains(&status.name) {
            status.starter = Starter::Demand;
        }
        let mut names = service
            .names
            .iter()
            .chain(&status.aliases)
            .chain([&status.name]);
        service.is_redefined = names.any(|name| {
            owed.unit_files
                .iter()
                .any(|path| defines_service(path, name))
        });
        if service.environment.is_none() {
            // Nobody declares it, so it stays as it is, but for a start that its package wanted.
            let enabled = status.enabled == Some(true);
            let is_to_start = service.names.iter().any(|it| owed.starts.contains(it));
            let is_brought = enabled && (is_to_start || service.owed == Some(ServiceAction::Start));
            if is_brought && status.starter == Starter::Oneshot {
                status.starter = Starter::Init;
            }
            service.wanted = ServiceState {
                running: status.exists
                    && (status.activity.is_running() == Some(true) || is_brought),
                enabled,
            };
        }
    }
    services.sort_by_key(|service| !service.status.name.ends_with(".socket"));
    Ok(services)
}

/// The services of a scope that has failed keep what they are owed.
fn may_go_on(service: &Service, activation: &Activation) -> bool {
    match &service.environment {
        Some(environment) => !activation.has_failed(environment),
        None => !activation.has_any_failed(),
    }
}

fn is_kept_running(service: &Service) -> bool {
    service.environment.is_some()
        && service.wanted.running
        && service.status.starter == Starter::Init
}

fn forget_owed(owed: &mut Owed, service: &Service) {
    for name in &service.names {
        owed.services.remove(name);
        owed.starts.remove(name);
        owed.stops.remove(name);
    }
}

fn note_well(state: &mut State, service: &Service) {
    state
        .failing
        .services
        .retain(|name, _| !service.names.contains(name));
}

/// A service that was failing before the change does not count against it.
fn note_failure(state: &mut State, service: &Service, fault: Fault) -> Fault {
    let was_failing = service
        .names
        .iter()
        .any(|name| state.failing.services.contains_key(name));
    if service.environment.is_some() && (was_failing || state.verdict.fallback().is_none()) {
        let error = output::describe(&fault);
        state.failing.services.extend(
            service
                .names
                .iter()
                .map(|name| (name.clone(), error.clone())),
        );
        // Every poll starts a declared service that is down, and that covers whatever it was owed.
        if !service.is_running() {
            forget_owed(&mut state.owed, service);
        }
    }
    Fault {
        cause: if was_failing {
            Cause::Unwell
        } else {
            fault.cause
        },
        ..fault
    }
}
