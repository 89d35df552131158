//! Asking and telling the init system, be it systemd or System V.

use crate::machine::{Machine, Mode};
use crate::run::{Finished, Program};
use crate::say;
use anyhow::Result;

/// The exit status with which an init script says that its daemon is not running.
const LSB_STOPPED: i32 = 3;

#[derive(Clone, Copy)]
pub struct Init<'a> {
    machine: &'a Machine,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Systemd,
    SysV,
    /// A tree with systemd that is not running: units can be enabled, and nothing else.
    Image,
}

/// `None` where it cannot be told, or does not apply.
#[derive(Clone, Copy, Default)]
pub struct Status {
    pub exists: bool,
    pub running: Option<bool>,
    pub enabled: Option<bool>,
}

pub fn systemd_is_running(machine: &Machine) -> bool {
    machine.mode == Mode::Live && machine.has("/run/systemd/system")
}

pub fn boots_with_systemd(machine: &Machine) -> bool {
    let init = crate::locate::follow(&machine.disk, "/sbin/init");
    systemd_is_running(machine) || init.is_ok_and(|init| init.ends_with("/systemd"))
}

impl<'a> Init<'a> {
    pub fn find(machine: &'a Machine) -> Option<Self> {
        let kind = match machine.mode {
            _ if !machine.disk.is_privileged() => return None,
            _ if systemd_is_running(machine) => Kind::Systemd,
            _ if boots_with_systemd(machine) => Kind::Image,
            Mode::Live => Kind::SysV,
            Mode::Chroot | Mode::Outside => return None,
        };
        Some(Self { machine, kind })
    }

    pub fn can_start(&self) -> bool {
        self.kind != Kind::Image
    }

    /// In the order of `names`.
    pub fn statuses(&self, names: &[&str]) -> Result<Vec<Status>> {
        if self.kind != Kind::Systemd || names.is_empty() {
            return names.iter().map(|name| self.status(name)).collect();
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
        let shown = self.systemctl(&args).ask()?.checked("")?;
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
                enabled: self.enabled(name, field("UnitFileState=")),
            }
        });
        Ok(statuses.collect())
    }

    fn status(&self, name: &str) -> Result<Status> {
        if self.kind == Kind::Image {
            let state = self.systemctl(&["is-enabled", "--", name]).ask()?.output;
            return Ok(Status {
                exists: !state.is_empty(),
                running: None,
                enabled: self.enabled(name, state.trim()),
            });
        }
        let running = match Program::tool(self.machine, &script(name), &["status"])
            .timeout(60)
            .ask()?
            .code()
        {
            Some(0) => Some(true),
            Some(LSB_STOPPED) | None => Some(false),
            Some(_) => None,
        };
        Ok(Status {
            exists: self.machine.has(&script(name)),
            running,
            enabled: Some(self.has_start_link(name)),
        })
    }

    fn enabled(&self, name: &str, unit_file_state: &str) -> Option<bool> {
        match unit_file_state {
            "enabled" => Some(true),
            "disabled" | "enabled-runtime" | "masked" => Some(false),
            "generated" if self.machine.has(&script(name)) => Some(self.has_start_link(name)),
            _ => None,
        }
    }

    fn has_start_link(&self, name: &str) -> bool {
        let folders = (2..=5).filter_map(|level| {
            crate::locate::follow(&self.machine.disk, &format!("/etc/rc{level}.d")).ok()
        });
        let mut links =
            folders.flat_map(|folder| self.machine.disk.list(&folder).unwrap_or_default());
        links.any(|link| link.starts_with('S') && link.get(3..) == Some(name))
    }

    pub fn daemon_reload(&self) -> Result<()> {
        if self.kind == Kind::Systemd {
            self.systemctl(&["daemon-reload"]).run()?.checked("")?;
        }
        Ok(())
    }

    /// `verb` is `start`, `stop`, `reload` or `restart`.
    pub fn tell(&self, verb: &str, name: &str) -> Result<Finished> {
        say::progress(format!("telling the service {name} to {verb}"));
        if self.kind == Kind::SysV {
            let run = |verb| Program::tool(self.machine, &script(name), &[verb]).run();
            // Not every init script can reload.
            return run(verb).and_then(|it| {
                if verb == "reload" && !it.succeeded() {
                    run("restart")
                } else {
                    Ok(it)
                }
            });
        }
        // After a few failed starts systemd refuses more, even once the cause is mended.
        self.systemctl(&["reset-failed", "--", name]).ask()?;
        let verb = if verb == "reload" {
            "reload-or-restart"
        } else {
            verb
        };
        let mut finished = self.systemctl(&[verb, "--", name]).run()?;
        if !finished.succeeded() {
            let journal = Program::tool(
                self.machine,
                "journalctl",
                &["--no-pager", "-ocat", "-n10", &format!("--unit={name}")],
            );
            finished.output += &journal.ask()?.output;
        }
        Ok(finished)
    }

    pub fn enable(&self, name: &str, enabled: bool) -> Result<Finished> {
        let verb = if enabled { "enable" } else { "disable" };
        say::progress(format!("telling the init system to {verb} {name}"));
        let run = |program, args: &[&str]| Program::tool(self.machine, program, args).run();
        match self.kind {
            Kind::Systemd | Kind::Image => self.systemctl(&[verb, "--", name]).run(),
            Kind::SysV if self.machine.has_program("update-rc.d") => {
                run("update-rc.d", &[name, "defaults"])
                    .and_then(|_| run("update-rc.d", &[name, verb]))
            }
            Kind::SysV => run("chkconfig", &["--add", name])
                .and_then(|_| run("chkconfig", &[name, if enabled { "on" } else { "off" }])),
        }
    }

    /// Removes the links to an init script that is about to go.
    pub fn unlink_script(&self, name: &str) -> Result<()> {
        let debian = self.machine.has_program("update-rc.d");
        let (program, args) = if debian {
            ("update-rc.d", vec!["-f", name, "remove"])
        } else {
            ("chkconfig", vec!["--del", name])
        };
        Program::tool(self.machine, program, &args).run().map(drop)
    }

    pub fn has_script(&self, name: &str) -> bool {
        self.machine.has(&script(name))
    }

    fn systemctl(&self, args: &[&str]) -> Program<'a> {
        let program = Program::tool(self.machine, "systemctl", args);
        if self.kind == Kind::Image {
            program.env("SYSTEMD_OFFLINE", "1")
        } else {
            program
        }
    }
}

fn script(name: &str) -> String {
    format!("/etc/init.d/{name}")
}
