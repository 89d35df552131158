//! What `fetch` needs of an init system.

use super::{systemd, sysv};
use crate::os::machine::Machine;
use crate::os::process::Finished;
use crate::state::fault::Fault;
use imprint_format::due::ServiceVerb;
use std::io;

/// Every init system, by the function that recognises it. The first that answers is used.
const INIT_SYSTEMS: &[Detect] = &[systemd::detect, sysv::detect];

type Detect = for<'m> fn(&'m Machine) -> Option<Box<dyn InitSystem + 'm>>;

pub trait InitSystem {
    /// False in a tree that is not running, where services can only be enabled and disabled.
    fn can_start(&self) -> bool;

    /// In the order of `names`.
    fn statuses(&self, names: &[&str]) -> Result<Vec<Status>, Fault>;

    /// Has it read the definitions of its services again.
    fn reload_definitions(&self) -> Result<(), Fault>;

    fn tell(&self, verb: ServiceVerb, name: &str) -> io::Result<Finished>;

    fn set_at_boot(&self, name: &str, at_boot: AtBoot) -> io::Result<Finished>;
}

/// How a service stands. `None` is what cannot be told, or does not apply.
#[derive(Clone, Copy, Default)]
pub struct Status {
    pub exists: bool,
    pub running: Option<bool>,
    pub enabled: Option<bool>,
}

/// Whether a service is started at boot.
#[derive(Clone, Copy, PartialEq)]
pub enum AtBoot {
    Enable,
    Disable,
}

impl AtBoot {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Enable => "enable",
            Self::Disable => "disable",
        }
    }
}

/// `None` without root, and in a tree whose services cannot be managed.
pub fn find(machine: &Machine) -> Option<Box<dyn InitSystem + '_>> {
    INIT_SYSTEMS
        .iter()
        .filter(|_| machine.disk.is_privileged())
        .find_map(|detect| detect(machine))
}
