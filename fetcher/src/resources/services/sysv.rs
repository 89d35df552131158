//! System V init scripts, which systemd can run too.

use super::init::{Activity, AtBoot, Daemon, InitSystem, SETTLING_AFTER_START, Status};
use crate::os::links;
use crate::os::machine::{Machine, Mode};
use crate::os::process::{Finished, Program};
use crate::state::fault::Fault;
use imprint_format::due::ServiceVerb;
use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

/// The exit status with which an init script says that its daemon is not running.
const LSB_STOPPED: i32 = 3;
/// A script that knows no `status` exits so too, so this needs the pid file to be believed.
const LSB_DEAD_WITH_PID_FILE: i32 = 1;
const STATUS_TIMEOUT: u64 = 60;

struct SysV<'m> {
    machine: &'m Machine,
    /// When a script was last told anything. An init script cannot say how long its daemon has run.
    last_told: Cell<Option<Instant>>,
}

pub fn detect(machine: &Machine) -> Option<Box<dyn InitSystem + '_>> {
    (machine.mode == Mode::Live).then(|| {
        Box::new(SysV {
            machine,
            last_told: Cell::new(None),
        }) as _
    })
}

impl InitSystem for SysV<'_> {
    fn can_start(&self) -> bool {
        true
    }

    fn statuses(&self, names: &[&str]) -> Result<Vec<Status>, Fault> {
        names.iter().map(|name| Ok(self.status(name)?)).collect()
    }

    fn daemons(&self) -> Result<Vec<Daemon>, Fault> {
        Ok(Vec::new())
    }

    fn reload_definitions(&self) -> Result<(), Fault> {
        Ok(())
    }

    fn tell(&self, verb: ServiceVerb, service: &Status) -> io::Result<Finished> {
        let name = &service.name;
        let finished = Program::tool(self.machine, &script(name), &[&verb.to_string()]).run()?;
        self.last_told.set(Some(Instant::now()));
        // Not every init script can reload.
        if verb == ServiceVerb::Reload && !finished.succeeded() {
            return self.tell(ServiceVerb::Restart, service);
        }
        Ok(finished)
    }

    fn set_at_boot(&self, name: &str, at_boot: AtBoot) -> anyhow::Result<Finished> {
        let at_boot = if at_boot == AtBoot::Reenable {
            AtBoot::Enable
        } else {
            at_boot
        };
        let run = |program, args: &[&str]| Program::tool(self.machine, program, args).run();
        let finished = if self.machine.has_program("update-rc.d") {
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
        };
        Ok(finished?)
    }

    fn recent_log(&self, _: &str) -> String {
        String::new()
    }
}

impl SysV<'_> {
    fn status(&self, name: &str) -> io::Result<Status> {
        Ok(Status {
            name: name.to_owned(),
            exists: has_script(self.machine, name),
            activity: ask(self.machine, name)?,
            enabled: Some(has_start_link(self.machine, name)),
            settles_in: self.last_told.get().map_or(Duration::ZERO, |told| {
                SETTLING_AFTER_START.saturating_sub(told.elapsed())
            }),
            ..Status::default()
        })
    }
}

/// What an init script says of its daemon.
pub fn ask(machine: &Machine, name: &str) -> io::Result<Activity> {
    // The distributions' shell libraries would pass the question on to systemd.
    let answer = Program::tool(machine, &script(name), &["status"])
        .env("SYSTEMCTL_SKIP_REDIRECT", "1")
        .env("_SYSTEMCTL_SKIP_REDIRECT", "1")
        .timeout(STATUS_TIMEOUT)
        .query()?;
    Ok(match answer.code() {
        Some(0) => Activity::Running,
        Some(LSB_DEAD_WITH_PID_FILE) if machine.has(&format!("/run/{name}.pid")) => {
            Activity::Failed("it has died, and left its pid file".to_owned())
        }
        Some(LSB_STOPPED) | None => Activity::Stopped,
        Some(_) => Activity::Unknown,
    })
}

/// Whether the script has a case for `status`. Many that have none print their usage and exit with
/// the very status that means "stopped".
pub fn knows_status(machine: &Machine, name: &str) -> bool {
    let text = machine.read_text(&script(name)).ok().flatten();
    text.unwrap_or_default().lines().any(|line| {
        let patterns = line.split_once(')').map_or("", |(patterns, _)| patterns);
        let patterns = patterns.replace(['"', '\'', '(', ' ', '\t'], "");
        !patterns.contains(['{', ':', '#']) && patterns.split('|').any(|it| it == "status")
    })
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
