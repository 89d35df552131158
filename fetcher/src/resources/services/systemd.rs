//! systemd, running or in an image.

use super::init::{AtBoot, InitSystem, Status};
use super::sysv;
use crate::os::links;
use crate::os::machine::{Machine, Mode};
use crate::os::process::{Finished, Program};
use crate::state::fault::{Blame, Fault};
use imprint_format::checkin::Cause;
use imprint_format::due::ServiceVerb;
use std::io;

struct Systemd<'m> {
    machine: &'m Machine,
    is_running: bool,
}

pub fn is_running(machine: &Machine) -> bool {
    machine.mode == Mode::Live && machine.has("/run/systemd/system")
}

/// Whether the tree boots with systemd, be it running now or not.
pub fn is_init(machine: &Machine) -> bool {
    is_running(machine)
        || links::follow(&machine.disk, "/sbin/init").is_ok_and(|init| init.ends_with("/systemd"))
}

pub fn detect(machine: &Machine) -> Option<Box<dyn InitSystem + '_>> {
    is_init(machine).then(|| {
        Box::new(Systemd {
            machine,
            is_running: is_running(machine),
        }) as _
    })
}

impl InitSystem for Systemd<'_> {
    fn can_start(&self) -> bool {
        self.is_running
    }

    fn statuses(&self, names: &[&str]) -> Result<Vec<Status>, Fault> {
        if !self.is_running || names.is_empty() {
            return names.iter().map(|name| self.offline_status(name)).collect();
        }
        let args = [
            &[
                "show",
                "--property=LoadState,ActiveState,UnitFileState",
                "--",
            ],
            names,
        ]
        .concat();
        let shown = checked(self.systemctl(&args).query()?)?;
        let statuses = shown.split("\n\n").zip(names).map(|(block, name)| {
            let field = |key: &str| {
                block
                    .lines()
                    .find_map(|line| line.strip_prefix(key))
                    .unwrap_or_default()
            };
            Status {
                exists: field("LoadState=") != "not-found",
                running: Some(matches!(
                    field("ActiveState="),
                    "active" | "reloading" | "activating"
                )),
                enabled: self.is_enabled(name, field("UnitFileState=")),
            }
        });
        Ok(statuses.collect())
    }

    fn reload_definitions(&self) -> Result<(), Fault> {
        if self.is_running {
            checked(self.systemctl(&["daemon-reload"]).run()?)?;
        }
        Ok(())
    }

    fn tell(&self, verb: ServiceVerb, name: &str) -> io::Result<Finished> {
        // After a few failed starts systemd refuses more, even once the cause is gone.
        self.systemctl(&["reset-failed", "--", name]).query()?;
        let verb = if verb == ServiceVerb::Reload {
            "reload-or-restart".to_owned()
        } else {
            verb.to_string()
        };
        let mut finished = self.systemctl(&[&verb, "--", name]).run()?;
        if !finished.succeeded() {
            let args = ["--no-pager", "-ocat", "-n10", &format!("--unit={name}")];
            finished.output += &Program::tool(self.machine, "journalctl", &args)
                .query()?
                .output;
        }
        Ok(finished)
    }

    fn set_at_boot(&self, name: &str, at_boot: AtBoot) -> io::Result<Finished> {
        self.systemctl(&[at_boot.verb(), "--", name]).run()
    }
}

impl<'m> Systemd<'m> {
    fn offline_status(&self, name: &str) -> Result<Status, Fault> {
        let state = self.systemctl(&["is-enabled", "--", name]).query()?.output;
        Ok(Status {
            exists: !state.is_empty(),
            running: None,
            enabled: self.is_enabled(name, state.trim()),
        })
    }

    fn is_enabled(&self, name: &str, unit_file_state: &str) -> Option<bool> {
        match unit_file_state {
            "enabled" => Some(true),
            "disabled" | "enabled-runtime" | "masked" => Some(false),
            "generated" if sysv::has_script(self.machine, name) => {
                Some(sysv::has_start_link(self.machine, name))
            }
            _ => None,
        }
    }

    fn systemctl(&self, args: &[&str]) -> Program<'m> {
        let program = Program::tool(self.machine, "systemctl", args);
        if self.is_running {
            program
        } else {
            program.env("SYSTEMD_OFFLINE", "1")
        }
    }
}

/// For a command that is about no one service.
fn checked(finished: Finished) -> Result<String, Fault> {
    finished
        .checked()
        .map_err(|failure| Fault::of_program(Blame::AnyScope, Cause::Service, failure))
}
