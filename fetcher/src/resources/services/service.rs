//! One service: what is wanted of it, and what it has to be told.

use super::init::{Activity, AtBoot, InitSystem, Starter, Status};
use super::{sysv, unloadable_message};
use crate::os::machine::Machine;
use crate::os::output;
use crate::state::ServiceState;
use crate::state::fault::{Blame, Fault};
use imprint_format::checkin::Cause;
use imprint_format::due::units::is_unsafe_to_restart;
use imprint_format::due::{ServiceAction, ServiceVerb};

/// All that bears on one service, under whichever of its names.
#[derive(Default)]
pub struct Service {
    pub status: Status,
    /// The names under which it is declared, or is owed something.
    pub names: Vec<String>,
    /// The first environment that declares it. A package may have brought one that none does.
    pub environment: Option<String>,
    pub wanted: ServiceState,
    /// What its watched paths, or a package, call for.
    pub owed: Option<ServiceAction>,
    /// Its unit, template or a drop-in has changed.
    pub is_redefined: bool,
    /// It is to be stopped by this change, and not merely kept stopped.
    pub is_newly_stopped: bool,
}

impl Service {
    /// Enables or disables it, and starts, stops or reloads it. Returns what it was told.
    pub fn apply(
        &self,
        machine: &Machine,
        init: &dyn InitSystem,
    ) -> Result<Option<ServiceVerb>, Fault> {
        let name = &self.status.name;
        let fault = |failure| Fault::of_program(self.blame(), Cause::Service, failure);
        if !self.status.exists {
            if self.wanted.running && init.can_start() {
                return Err(Fault::new(
                    self.blame(),
                    Cause::Service,
                    format!("there is no unit or init script for the service {name}"),
                ));
            }
            return Ok(None);
        }
        // A job is not started here, and a daemon may run on, so nothing else would show this.
        let is_to_work = self.wanted.running && self.environment.is_some();
        if let Some(unit) = self.status.unloadable.as_ref().filter(|_| is_to_work) {
            let log = output::redact(&init.recent_log(unit));
            output::quote(&log);
            return Err(Fault {
                output: log,
                ..Fault::new(self.blame(), Cause::Service, unloadable_message(unit))
            });
        }
        if let Some(at_boot) = self.at_boot() {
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
        let Some(verb) = self.verb().filter(|_| init.can_start()) else {
            return Ok(None);
        };
        output::progress(format!("telling the service {name} to {verb}"));
        init.tell(verb, &self.status)?.checked().map_err(fault)?;
        Ok(Some(verb))
    }

    pub fn blame(&self) -> Blame {
        self.environment
            .clone()
            .map_or(Blame::AnyScope, Blame::Scope)
    }

    /// Whether it goes on running with its old definition, because a restart would hurt.
    pub fn is_left_outdated(&self) -> bool {
        let is_restarted = self.owed == Some(ServiceAction::Restart);
        self.is_redefined
            && self.is_unsafe_to_restart()
            && self.is_running()
            && self.wanted.running
            && !is_restarted
    }

    pub fn is_running(&self) -> bool {
        self.status.activity.is_running() == Some(true)
    }

    fn is_unsafe_to_restart(&self) -> bool {
        self.names
            .iter()
            .chain(&self.status.aliases)
            .any(|name| is_unsafe_to_restart(name))
    }

    fn at_boot(&self) -> Option<AtBoot> {
        match (self.status.enabled?, self.wanted.enabled) {
            (false, true) => Some(AtBoot::Enable),
            (true, false) => Some(AtBoot::Disable),
            (true, true) => self.is_redefined.then_some(AtBoot::Reenable),
            (false, false) => None,
        }
    }

    fn verb(&self) -> Option<ServiceVerb> {
        let restart =
            (self.is_redefined && !self.is_unsafe_to_restart()).then_some(ServiceAction::Restart);
        let is_alive = self.is_running() || self.status.activity == Activity::Restarting;
        let keep_running =
            |owed| ServiceVerb::to_keep_running(self.status.activity.is_running(), owed);
        match (self.status.starter, self.wanted.running) {
            (Starter::Init, true) => keep_running(self.owed.max(restart)),
            (Starter::Init, false) => is_alive.then_some(ServiceVerb::Stop),
            (Starter::Demand, true) if is_alive => keep_running(self.owed.max(restart)),
            (Starter::Demand, false) if is_alive && self.is_newly_stopped => {
                Some(ServiceVerb::Stop)
            }
            // A job that is at work is not killed for a new definition. Its next run has that.
            (Starter::Timer, true) if is_alive => keep_running(self.owed),
            // The site has asked for it to run when a path changes.
            (Starter::Oneshot, true) if self.owed > Some(ServiceAction::Start) => {
                Some(ServiceVerb::Restart)
            }
            (Starter::Demand | Starter::Timer | Starter::Oneshot | Starter::Never, _) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_told_only_what_its_kind_can_take() {
        use {Activity::*, ServiceVerb::*, Starter::*};
        for (name, starter, activity, facts, expected) in [
            ("app", Init, Stopped, "wanted", Some(Start)),
            ("app", Init, Running, "wanted", None),
            ("app", Init, Running, "wanted reload", Some(Reload)),
            (
                "app",
                Init,
                Running,
                "wanted reload redefined",
                Some(Restart),
            ),
            ("app", Init, Restarting, "", Some(Stop)),
            ("app", Init, Failed(String::new()), "", None),
            ("app", Init, Unknown, "wanted", None),
            ("docker", Init, Running, "wanted redefined", None),
            (
                "docker",
                Init,
                Running,
                "wanted redefined restart",
                Some(Restart),
            ),
            ("docker", Init, Stopped, "wanted redefined", Some(Start)),
            ("app", Demand, Stopped, "wanted restart", None),
            ("app", Demand, Running, "wanted redefined", Some(Restart)),
            ("app", Demand, Running, "", None),
            ("app", Demand, Running, "newly-stopped", Some(Stop)),
            ("app", Timer, Stopped, "wanted", None),
            ("app", Timer, Running, "wanted redefined", None),
            ("app", Timer, Running, "newly-stopped", None),
            ("app", Oneshot, Stopped, "wanted redefined", None),
            ("app", Oneshot, Stopped, "wanted restart", Some(Restart)),
            ("app", Oneshot, Starting, "newly-stopped", None),
            ("app", Never, Stopped, "wanted restart", None),
        ] {
            let has = |fact: &str| facts.split(' ').any(|it| it == fact);
            let service = Service {
                status: Status {
                    starter,
                    activity: activity.clone(),
                    ..Status::default()
                },
                names: vec![name.to_owned()],
                environment: None,
                wanted: ServiceState {
                    running: has("wanted"),
                    enabled: false,
                },
                owed: has("reload")
                    .then_some(ServiceAction::Reload)
                    .or(has("restart").then_some(ServiceAction::Restart)),
                is_redefined: has("redefined"),
                is_newly_stopped: has("newly-stopped"),
            };
            assert_eq!(
                service.verb(),
                expected,
                "{name} {starter:?} {activity:?} {facts}"
            );
        }
    }
}
