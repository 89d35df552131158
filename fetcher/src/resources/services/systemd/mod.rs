//! systemd, running or in an image.

mod aliases;
mod unit;
pub mod unit_links;

use super::init::{Activity, AtBoot, Daemon, InitSystem, Starter, Status};
use super::sysv;
use crate::os::links;
use crate::os::machine::{Machine, Mode};
use crate::os::process::{Finished, Program};
use crate::state::fault::{Blame, Fault};
use imprint_format::checkin::Cause;
use imprint_format::due::ServiceVerb;
use imprint_format::due::units::{is_template, is_unsafe_to_restart, unit_name};
use rustix::time::{ClockId, clock_gettime};
use std::io;
use std::time::Duration;
use unit::{DAEMON_PROPERTIES, PROPERTIES, Unit, short_name};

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
        let mut statuses = self.look_up(names)?;
        // An alias is a link that exists only while its unit is enabled.
        let real_names: Vec<Option<String>> = statuses
            .iter()
            .map(|it| {
                (!it.exists)
                    .then(|| aliases::real_name(self.machine, &it.name))
                    .flatten()
            })
            .collect();
        if real_names.iter().any(Option::is_some) {
            let resolved = names
                .iter()
                .zip(&real_names)
                .map(|(name, real)| real.as_deref().unwrap_or(name));
            statuses = self.look_up(&resolved.collect::<Vec<_>>())?;
        }
        Ok(statuses)
    }

    fn daemons(&self) -> Result<Vec<Daemon>, Fault> {
        if !self.is_running {
            return Ok(Vec::new());
        }
        let show = self.systemctl(&["show", PROPERTIES, DAEMON_PROPERTIES, "--", "*.service"]);
        let text = checked(show.query()?)?;
        let now = since_boot();
        Ok(unit::parse(&text)
            .iter()
            .filter_map(|unit| unit.daemon(now))
            .collect())
    }

    fn reload_definitions(&self) -> Result<(), Fault> {
        if self.is_running {
            checked(self.systemctl(&["daemon-reload"]).run()?)?;
        }
        Ok(())
    }

    fn tell(&self, verb: ServiceVerb, service: &Status) -> io::Result<Finished> {
        let name = &service.name;
        // After a few failed starts systemd refuses more, even once the cause is gone. This also
        // sets the count of restarts to zero.
        self.systemctl(&["reset-failed", "--", name]).query()?;
        if name.ends_with(".socket") && verb != ServiceVerb::Stop {
            // systemd does not listen on a socket whose service is running already.
            for served in service
                .triggers
                .iter()
                .filter(|it| !is_unsafe_to_restart(it))
            {
                self.systemctl(&["stop", "--", served]).run()?;
            }
        }
        let verb = match verb {
            ServiceVerb::Reload => "reload-or-restart".to_owned(),
            // A plain start would sit out the unit's RestartSec.
            ServiceVerb::Start if service.activity == Activity::Restarting => "restart".to_owned(),
            // To systemd, an init script whose daemon has died may still be active.
            ServiceVerb::Start
                if matches!(service.activity, Activity::Failed(_))
                    && sysv::has_script(self.machine, name) =>
            {
                "restart".to_owned()
            }
            ServiceVerb::Start | ServiceVerb::Stop | ServiceVerb::Restart => verb.to_string(),
        };
        let mut finished = self.systemctl(&[&verb, "--", name]).run()?;
        if !finished.succeeded() {
            finished.output += &self.recent_log(name);
        }
        Ok(finished)
    }

    fn set_at_boot(&self, name: &str, at_boot: AtBoot) -> anyhow::Result<Finished> {
        let kept = match at_boot {
            AtBoot::Enable => Vec::new(),
            AtBoot::Disable | AtBoot::Reenable => unit_links::to_keep(self.machine, name)?,
        };
        if kept.is_empty() {
            return Ok(self.systemctl(&[at_boot.verb(), "--", name]).run()?);
        }
        // Disabling removes every link to the unit, whoever made it. systemd is not to see that.
        let disabled = self
            .systemctl(&["disable", "--no-reload", "--", name])
            .run();
        unit_links::put_back(self.machine, &kept)?;
        let disabled = disabled?;
        if disabled.succeeded() && at_boot == AtBoot::Reenable {
            return self.set_at_boot(name, AtBoot::Enable);
        }
        if disabled.succeeded() && self.is_running {
            return Ok(self.systemctl(&["daemon-reload"]).run()?);
        }
        Ok(disabled)
    }

    fn recent_log(&self, name: &str) -> String {
        // Older lines may be about another failure.
        let since = format!("--since=@{:.3}", self.machine.started.as_secs_f64());
        let args = [
            "--no-pager",
            "-ocat",
            "-n10",
            &since,
            &format!("--unit={name}"),
        ];
        Program::tool(self.machine, "journalctl", &args)
            .query()
            .map(|it| it.output)
            .unwrap_or_default()
    }
}

impl<'m> Systemd<'m> {
    fn look_up(&self, names: &[&str]) -> Result<Vec<Status>, Fault> {
        // systemd has no state for a template, and refuses to show one.
        let loadable: Vec<&str> = names
            .iter()
            .copied()
            .filter(|name| self.is_running && !is_template(name))
            .collect();
        let mut shown = self.running_statuses(&loadable)?.into_iter();
        let status = |name: &&str| {
            if is_template(name) {
                return Ok(Status {
                    name: short_name(name),
                    exists: true,
                    starter: Starter::Never,
                    ..Status::default()
                });
            }
            shown.next().map_or_else(|| self.offline_status(name), Ok)
        };
        names.iter().map(status).collect()
    }

    fn running_statuses(&self, names: &[&str]) -> Result<Vec<Status>, Fault> {
        let text = self.show(names)?;
        let units = unit::parse(&text);
        if units.len() != names.len() {
            let why = format!(
                "`systemctl show` described {} units of {}",
                units.len(),
                names.len()
            );
            return Err(Fault::new(Blame::AnyScope, Cause::Service, why));
        }
        // A socket that a package ships may well be unused, so its state is needed too. And a
        // trigger is of no use if the unit that it starts cannot be loaded.
        let mut related: Vec<&str> = units
            .iter()
            .flat_map(Unit::triggered_by)
            .filter(|it| !it.ends_with(".timer"))
            .chain(units.iter().flat_map(Unit::triggers))
            .collect();
        related.retain(|name| units.iter().all(|unit| unit.id() != *name));
        let related = self.show(&related)?;
        let related = unit::parse(&related);
        let now = since_boot();
        let status = |unit: &Unit| {
            let mut status = unit.status(units.iter().chain(&related), now);
            status.enabled = self.is_enabled(&status.name, unit.file_state());
            // A daemon that has only just been started may not have written its pid file yet.
            if unit.is_unwatched_script()
                && status.settles_in.is_zero()
                && sysv::knows_status(self.machine, &status.name)
                && sysv::ask(self.machine, &status.name)?.is_running() == Some(false)
            {
                status.activity =
                    Activity::Failed("its init script says that it is not running".to_owned());
            }
            Ok(status)
        };
        units.iter().map(status).collect()
    }

    fn show(&self, names: &[&str]) -> Result<String, Fault> {
        if names.is_empty() {
            return Ok(String::new());
        }
        let show = self
            .systemctl(&["show", PROPERTIES, "--"])
            .args(names.iter().map(|name| unit_name(name)));
        checked(show.query()?)
    }

    fn offline_status(&self, name: &str) -> Result<Status, Fault> {
        let state = self.systemctl(&["is-enabled", "--", name]).query()?.output;
        let state = state.trim();
        let exists = !matches!(state, "" | "not-found" | "alias");
        Ok(Status {
            name: short_name(name),
            exists,
            enabled: self.is_enabled(name, state),
            ..Status::default()
        })
    }

    fn is_enabled(&self, name: &str, unit_file_state: &str) -> Option<bool> {
        match unit_file_state {
            "enabled" => Some(true),
            "disabled" | "enabled-runtime" | "masked" | "linked" => Some(false),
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

/// The clock of systemd's timestamps.
fn since_boot() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// For a command that is about no one service.
fn checked(finished: Finished) -> Result<String, Fault> {
    finished
        .checked()
        .map_err(|failure| Fault::of_program(Blame::AnyScope, Cause::Service, failure))
}
