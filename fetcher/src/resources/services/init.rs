//! What `fetch` needs of an init system.

use super::{systemd, sysv};
use crate::os::machine::Machine;
use crate::os::process::Finished;
use crate::state::fault::Fault;
use imprint_format::due::ServiceVerb;
use std::io;
use std::time::Duration;

/// Every init system, by the function that recognises it. The first that answers is used.
const INIT_SYSTEMS: &[Detect] = &[systemd::detect, sysv::detect];

/// How long a new process has to stay up. An interpreter may take a second to reach its configuration.
pub const SETTLING_AFTER_START: Duration = Duration::from_secs(2);
/// A reload returns before the daemon has taken it.
pub const SETTLING_AFTER_RELOAD: Duration = Duration::from_secs(1);

type Detect = for<'m> fn(&'m Machine) -> Option<Box<dyn InitSystem + 'm>>;

pub trait InitSystem {
    /// False in a tree that is not running, where services can only be enabled and disabled.
    fn can_start(&self) -> bool;

    /// In the order of `names`, which may be aliases.
    fn statuses(&self, names: &[&str]) -> Result<Vec<Status>, Fault>;

    /// Every daemon that it keeps track of, be it declared or not.
    fn daemons(&self) -> Result<Vec<Daemon>, Fault>;

    /// Has it read the definitions of its services again.
    fn reload_definitions(&self) -> Result<(), Fault>;

    fn tell(&self, verb: ServiceVerb, service: &Status) -> io::Result<Finished>;

    fn set_at_boot(&self, name: &str, at_boot: AtBoot) -> anyhow::Result<Finished>;

    /// The last lines that the service has logged, if the init system keeps them.
    fn recent_log(&self, name: &str) -> String;
}

/// How a service stands.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Its real name, which is what the init system is told.
    pub name: String,
    pub aliases: Vec<String>,
    pub exists: bool,
    /// Its own unit, or one that it starts, if the init system cannot make sense of that.
    pub unloadable: Option<String>,
    pub activity: Activity,
    /// `None` if it cannot be told, or the service has nothing to enable.
    pub enabled: Option<bool>,
    pub starter: Starter,
    /// The services that it starts, if it is a socket, timer or path.
    pub triggers: Vec<String>,
    /// How often the init system has restarted it since it was last told anything.
    pub restarts: u32,
    /// How much longer it has to run before it can be believed to stay up.
    pub settles_in: Duration,
}

/// A daemon, with what shows whether anyone has told it something between two looks.
pub struct Daemon {
    pub status: Status,
    /// It is neither in trouble nor about to start or stop.
    pub is_steady: bool,
    /// A socket, a watched path or a login may start it at any time.
    pub has_trigger: bool,
    /// By the init system's own clock, or 0 for never.
    pub started_at: u64,
    /// The process that last reloaded it.
    pub reloaded_by: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Activity {
    /// An init script may have no `status`, and nothing runs in an image.
    #[default]
    Unknown,
    Running,
    /// It is starting or reloading.
    Starting,
    Stopped,
    /// It has died, or cannot start, for this reason.
    Failed(String),
    /// It has died, and the init system is about to start it again.
    Restarting,
}

/// What starts a service, and so whether it is meant to be running all the time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Starter {
    /// It is a daemon.
    #[default]
    Init,
    /// A socket or a watched path starts it when it is needed.
    Demand,
    /// A timer does.
    Timer,
    /// It runs to its end, and has no trigger.
    Oneshot,
    /// It runs to its end when a trigger says so, or is a template.
    Never,
}

/// Whether a service is started at boot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AtBoot {
    Enable,
    Disable,
    /// Its definition has changed, so the links that enable it are made anew.
    Reenable,
}

impl Activity {
    /// `None` if that cannot be told.
    pub fn is_running(&self) -> Option<bool> {
        match self {
            Self::Unknown => None,
            Self::Running | Self::Starting => Some(true),
            Self::Stopped | Self::Failed(_) | Self::Restarting => Some(false),
        }
    }
}

impl AtBoot {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Enable => "enable",
            Self::Disable => "disable",
            Self::Reenable => "reenable",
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
