//! Having the system reboot, and waiting for it to come up.

use crate::os::machine::{Machine, Mode};
use crate::os::process::{Finished, Program};
use crate::os::{boot, links, signals};
use rustix::process::{Flock, FlockType, fcntl_getlk};
use std::time::{Duration, Instant};

/// A program of this name in the settings folder takes the place of the system's command.
const OWN_COMMAND: &str = "reboot-command";
const PACKAGE_LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/rpm/.rpm.lock",
    "/usr/lib/sysimage/rpm/.rpm.lock",
];
const LONGEST_BOOT: Duration = Duration::from_secs(300);

fn has_systemd(machine: &Machine) -> bool {
    machine.mode == Mode::Live && machine.has("/run/systemd/system")
}

/// What reboots the host. The system's own command is never run for another tree, since it would
/// take down the machine that holds the tree.
pub(super) fn command(machine: &Machine) -> Option<Program<'_>> {
    let own = machine.settings_path(OWN_COMMAND);
    if machine.mode != Mode::Outside && !boot::is_booted_tree(machine) {
        None
    } else if machine.has(&own) {
        let program = machine.disk.outside(&own);
        Some(Program::script(machine, own, program).env("IMPRINT_ROOT", machine.disk.root()))
    } else if has_systemd(machine) {
        Some(Program::tool(machine, "systemctl", &["reboot"]))
    } else {
        let can_reboot = machine.mode == Mode::Live && machine.has_program("reboot");
        can_reboot.then(|| Program::tool(machine, "reboot", &[]))
    }
}

/// Whether somebody is in the middle of changing packages, which a reboot would leave half done.
pub(super) fn is_changing_packages(machine: &Machine) -> bool {
    let holder = |path: &str| {
        let place = links::follow(&machine.disk, path).ok()?;
        let file = machine.disk.open_if_present(&place).ok()??;
        fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()?
    };
    PACKAGE_LOCKS.into_iter().any(|path| holder(path).is_some())
}

/// Whether dpkg has left a package half installed. If that is a kernel, the host may not come back.
pub(super) fn has_unfinished_packages(machine: &Machine) -> bool {
    let audit = || Program::tool(machine, "dpkg", &["--audit"]).query();
    machine.mode == Mode::Live
        && machine.has_program("dpkg")
        && audit().is_ok_and(|it| {
            ["half", "unpacked", "in a mess"]
                .iter()
                .any(|sign| it.output.contains(sign))
        })
}

/// The first poll can come before the services have started, and must not judge them then.
pub(super) fn await_boot(machine: &Machine) {
    // `is-system-running` would wait for the job that runs this very poll.
    let is_up = || {
        let program = Program::tool(machine, "systemctl", &["is-active", "default.target"]);
        program.query().as_ref().is_ok_and(Finished::succeeded)
    };
    let started = Instant::now();
    while has_systemd(machine)
        && started.elapsed() < LONGEST_BOOT
        && !signals::stop_is_requested()
        && !is_up()
    {
        std::thread::sleep(Duration::from_secs(1));
    }
}
