//! Services: kept as declared, and believed to run only once they have been seen to stay up.

mod converge;
mod init;
mod outdated;
mod retire;
mod service;
mod settle;
pub(super) mod systemd;
mod sysv;
mod undeclared;

use super::{Activation, Context, Course, Moment, Outlook, Pass, Preview, Resource};
use crate::files::desired::Implied;
use crate::os::machine::Machine;
use crate::os::output;
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::{Owed, ServiceState, State};
use imprint_format::due::{Changes, Due, ServiceAction, ServiceVerb, units};
use std::collections::BTreeMap;

pub use outdated::owe_restarts;
pub use retire::stop_for_now;
pub use undeclared::Undeclared;

pub struct Services;

impl Resource for Services {
    fn implied_files<'a>(
        &self,
        _: &Machine,
        _: &State,
        _: &'a Generation,
        _: Course,
    ) -> anyhow::Result<Vec<Implied<'a>>> {
        Ok(Vec::new())
    }

    fn watched_files(&self, _: &Generation) -> &'static [&'static str] {
        &[]
    }

    fn prepare(&self, pass: Pass, context: &mut Context, _: Course) -> Result<(), Fault> {
        match pass {
            Pass::Start => retire::record_how_found(context),
            Pass::BeforeCommit(plan) => retire::retire(context, plan),
            Pass::Gather(_) | Pass::BeforePackages | Pass::Packages(_) | Pass::AfterPackages => {
                Ok(())
            }
        }
    }

    fn add_owed(&self, due: &Due, state: &mut State) {
        let owed = &mut state.owed;
        for (name, action) in due.service_actions() {
            owed.add_service_action(name, action);
        }
        // Only the init system knows a service's aliases, so these are matched after the commit.
        let paths = due.changes.0.iter().map(|change| change.declared.as_str());
        for path in paths.filter(|path| units::needs_daemon_reload(path)) {
            owed.daemon_reload = true;
            owed.unit_files.insert(path.to_owned());
        }
        // One that is let go may run on, and then gets its own definition back.
        for service in due.old.iter().flat_map(|it| &it.scope.services) {
            let stays = due
                .new
                .iter()
                .flat_map(|it| &it.scope.services)
                .any(|it| it.name == service.name);
            if !stays && due.redefines(&service.name) && !units::is_unsafe_to_restart(&service.name)
            {
                owed.add_service_action(&service.name, ServiceAction::Restart);
            }
        }
        for (name, verb) in due.service_verbs() {
            // A change that touches a failing service has to make it work.
            state.failing.services.remove(name);
            if verb == ServiceVerb::Stop
                && due
                    .new
                    .iter()
                    .flat_map(|it| &it.scope.services)
                    .any(|it| it.name == name)
            {
                owed.stops.insert(name.to_owned());
            }
        }
        // A `post` script or a step can bring a service down as well as its own files can.
        owed.settling |= due.new.iter().any(|it| !it.scope.services.is_empty());
    }

    fn activate(
        &self,
        moment: Moment,
        context: &mut Context,
        activation: &mut Activation,
    ) -> Result<(), Fault> {
        match moment {
            Moment::Committed => {
                converge::reload_definitions(context)?;
                undeclared::look_before(context, activation)
            }
            Moment::AfterPost => {
                converge::converge(context, activation)?;
                undeclared::converge(context, activation)
            }
            Moment::AfterChecks => {
                converge::observe(context, activation)?;
                undeclared::observe(context, activation)
            }
            Moment::Confirmed => Ok(()),
        }
    }

    fn preview(&self, outlook: &Outlook) -> Result<Preview, Fault> {
        let Outlook { due, owed, .. } = outlook;
        let mut verbs: BTreeMap<&str, String> = owed
            .services
            .iter()
            .map(|(name, action)| (&**name, output::word(action)))
            .collect();
        verbs.retain(|name, _| !units::is_template(name));
        verbs.extend(
            due.service_verbs()
                .into_iter()
                .map(|(name, verb)| (name, verb.to_string())),
        );
        let after_commit = verbs
            .iter()
            .map(|(name, verb)| format!("{verb} the service {name}"))
            .collect();
        Ok(Preview {
            after_commit,
            ..Preview::default()
        })
    }
}

/// A unit file or drop-in that is a link changes when the file behind it does.
pub fn add_linked_units(machine: &Machine, changes: &Changes, owed: &mut Owed) {
    if !changes.0.is_empty() {
        let paths = systemd::unit_links::leading_to(machine, changes);
        owed.daemon_reload |= !paths.is_empty();
        owed.unit_files.extend(paths);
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

fn down_message(name: &str, why: &str) -> String {
    format!("the service {name} does not stay up: {why}")
}

fn unloadable_message(unit: &str) -> String {
    format!("systemd cannot load the unit {unit}")
}
