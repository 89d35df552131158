//! System V init scripts, which systemd can run too.

use super::init::{AtBoot, InitSystem, Status};
use crate::os::links;
use crate::os::machine::{Machine, Mode};
use crate::os::process::{Finished, Program};
use crate::state::fault::Fault;
use imprint_format::due::ServiceVerb;
use std::io;

/// The exit status with which an init script says that its daemon is not running.
const LSB_STOPPED: i32 = 3;
const STATUS_TIMEOUT: u64 = 60;

struct SysV<'m> {
    machine: &'m Machine,
}

pub fn detect(machine: &Machine) -> Option<Box<dyn InitSystem + '_>> {
    (machine.mode == Mode::Live).then(|| Box::new(SysV { machine }) as _)
}

impl InitSystem for SysV<'_> {
    fn can_start(&self) -> bool {
        true
    }

    fn statuses(&self, names: &[&str]) -> Result<Vec<Status>, Fault> {
        names.iter().map(|name| Ok(self.status(name)?)).collect()
    }

    fn reload_definitions(&self) -> Result<(), Fault> {
        Ok(())
    }

    fn tell(&self, verb: ServiceVerb, name: &str) -> io::Result<Finished> {
        let finished = Program::tool(self.machine, &script(name), &[&verb.to_string()]).run()?;
        // Not every init script can reload.
        if verb == ServiceVerb::Reload && !finished.succeeded() {
            return self.tell(ServiceVerb::Restart, name);
        }
        Ok(finished)
    }

    fn set_at_boot(&self, name: &str, at_boot: AtBoot) -> io::Result<Finished> {
        let run = |program, args: &[&str]| Program::tool(self.machine, program, args).run();
        if self.machine.has_program("update-rc.d") {
            run("update-rc.d", &[name, "defaults"])?;
            run("update-rc.d", &[name, at_boot.verb()])
        } else {
            run("chkconfig", &["--add", name])?;
            run(
                "chkconfig",
                &[
                    name,
                    if at_boot == AtBoot::Enable {
                        "on"
                    } else {
                        "off"
                    },
                ],
            )
        }
    }
}

impl SysV<'_> {
    fn status(&self, name: &str) -> io::Result<Status> {
        let answer = Program::tool(self.machine, &script(name), &["status"])
            .timeout(STATUS_TIMEOUT)
            .query()?;
        let running = match answer.code() {
            Some(0) => Some(true),
            Some(LSB_STOPPED) | None => Some(false),
            Some(_) => None,
        };
        Ok(Status {
            exists: has_script(self.machine, name),
            running,
            enabled: Some(has_start_link(self.machine, name)),
        })
    }
}

pub fn has_script(machine: &Machine, name: &str) -> bool {
    machine.has(&script(name))
}

/// Whether one of the usual run levels starts the script.
pub fn has_start_link(machine: &Machine, name: &str) -> bool {
    let folders =
        (2..=5).filter_map(|level| links::follow(&machine.disk, &format!("/etc/rc{level}.d")).ok());
    let mut links = folders.flat_map(|folder| machine.disk.list(&folder).unwrap_or_default());
    links.any(|link| link.starts_with('S') && link.get(3..) == Some(name))
}

/// Removes the links to an init script that is about to go.
pub fn unlink_script(machine: &Machine, name: &str) -> io::Result<()> {
    let program = if machine.has_program("update-rc.d") {
        Program::tool(machine, "update-rc.d", &["-f", name, "remove"])
    } else {
        Program::tool(machine, "chkconfig", &["--del", name])
    };
    program.run().map(drop)
}

fn script(name: &str) -> String {
    format!("/etc/init.d/{name}")
}
