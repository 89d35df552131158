//! What a change asks of services.

use super::{Due, Version, units};
use crate::HostPath;
use crate::action::Service;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// What a service is owed after a change. Each covers those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceAction {
    Start,
    Reload,
    Restart,
}

/// What the init system is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceVerb {
    Start,
    Stop,
    Reload,
    Restart,
}

impl ServiceVerb {
    /// What to tell a service that is to run. `is_running` is `None` if that cannot be told.
    pub fn to_keep_running(is_running: Option<bool>, owed: Option<ServiceAction>) -> Option<Self> {
        match (is_running, owed) {
            (Some(false), _) | (None, Some(ServiceAction::Start)) => Some(Self::Start),
            (Some(true), Some(ServiceAction::Reload)) => Some(Self::Reload),
            (_, Some(ServiceAction::Reload | ServiceAction::Restart)) => Some(Self::Restart),
            (Some(true), Some(ServiceAction::Start)) | (_, None) => None,
        }
    }
}

impl fmt::Display for ServiceVerb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Reload => "reload",
            Self::Restart => "restart",
        })
    }
}

fn services<'a>(side: &[Version<'a>]) -> impl Iterator<Item = &'a Service> {
    side.iter().flat_map(|it| &it.scope.services)
}

impl<'a> Due<'a> {
    /// What each service is owed. One that is no longer declared may go on running, so the paths
    /// that it used to watch count too. A change to its own unit is left to [`Self::redefines`].
    pub fn service_actions(&self) -> BTreeMap<&'a str, ServiceAction> {
        let mut actions = BTreeMap::new();
        for service in services(&self.old).chain(services(&self.new)) {
            let action = if self.is_asked_for(service, &service.restart) {
                ServiceAction::Restart
            } else if self.is_asked_for(service, &service.reload) {
                ServiceAction::Reload
            } else if services(&self.old).all(|old| old.name != service.name) {
                ServiceAction::Start
            } else {
                continue;
            };
            let owed = actions.entry(service.name.as_str()).or_insert(action);
            *owed = action.max(*owed);
        }
        actions
    }

    /// Whether the unit file, template, drop-in or init script of `service` changes.
    pub fn redefines(&self, service: &str) -> bool {
        self.changes
            .0
            .iter()
            .any(|it| units::defines_service(it.declared.as_str(), service))
    }

    /// For older fetchers, a bundle lists a service's own unit among the paths that it watches. That
    /// is not the site asking, except for a service that is unsafe to restart, where no builder adds it.
    fn is_asked_for(&self, service: &Service, watched: &[HostPath]) -> bool {
        let counts = |path: &String| {
            units::is_unsafe_to_restart(&service.name)
                || !units::defines_service(path, &service.name)
        };
        self.changes.within(watched).iter().any(counts)
    }

    /// What each service is told on a host that is just as the old scopes declare.
    pub fn service_verbs(&self) -> BTreeMap<&'a str, ServiceVerb> {
        // A service runs if any scope wants it to.
        let runs = |side: &[Version], name: &str| {
            let declared = services(side).filter(|it| it.name == name);
            declared.map(|it| it.running).max()
        };
        let actions = self.service_actions();
        let verbs = services(&self.old)
            .chain(services(&self.new))
            .filter_map(|service| {
                let name = service.name.as_str();
                let is_restarted = self.redefines(name) && !units::is_unsafe_to_restart(name);
                let action = is_restarted
                    .then_some(ServiceAction::Restart)
                    .or(actions.get(name).copied());
                let verb = match (runs(&self.old, name), runs(&self.new, name)) {
                    _ if units::is_template(name) => return None,
                    (before, Some(true)) => {
                        ServiceVerb::to_keep_running(Some(before.unwrap_or_default()), action)?
                    }
                    (Some(false), _) => return None,
                    (Some(true) | None, _) => ServiceVerb::Stop,
                };
                Some((name, verb))
            });
        verbs.collect()
    }
}
