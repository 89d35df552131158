//! Having the host poll by itself: a systemd timer, or cron where there is none.

use super::labels;
use super::services::systemd;
use crate::os::disk::split;
use crate::os::links;
use crate::os::machine::Machine;
use crate::os::process::Program;
use crate::remote::enroll;
use crate::state::State;
use anyhow::{Context, Result};

const UNITS: [(&str, &str); 3] = [
    (
        "imprint.service",
        include_str!("../../units/imprint.service"),
    ),
    ("imprint.timer", include_str!("../../units/imprint.timer")),
    (
        "imprint-recover.service",
        include_str!("../../units/imprint-recover.service"),
    ),
];
const ENABLED: [(&str, &str); 2] = [
    ("timers.target", "imprint.timer"),
    ("sysinit.target", "imprint-recover.service"),
];
const OWN_UNITS: &str = "/etc/systemd/system";
const PACKAGED_UNITS: [&str; 2] = ["/usr/lib/systemd/system", "/lib/systemd/system"];
const PACKAGED_PROGRAM: &str = "/usr/sbin/fetch";
const OWN_PROGRAM: &str = "/usr/local/sbin/fetch";
/// In seconds, until a bundle says otherwise.
const DEFAULT_INTERVAL: u64 = 300;
const DEFAULT_SPLAY: u64 = 60;

/// When to restart the timer.
#[derive(Clone, Copy, PartialEq)]
pub enum Restart {
    Always,
    IfChanged,
}

/// When a host polls, in seconds.
struct Timing {
    every: u64,
    /// This host's own part of the splay.
    offset: u64,
}

enum Part {
    File(String),
    Link(String),
}

/// Puts in place whatever is missing or out of date. Returns how the host is scheduled.
pub fn install(machine: &Machine, state: &State, restart: Restart) -> Result<String> {
    let disk = &machine.disk;
    let mut written = Vec::new();
    if packaged_units(machine).is_none() && !machine.has(OWN_PROGRAM) {
        let own = std::env::current_exe()
            .and_then(std::fs::read)
            .context("cannot read this program")?;
        disk.replace(&place(machine, OWN_PROGRAM)?, 0o755, &own)?;
        written.push(OWN_PROGRAM.to_owned());
    }
    for (path, part) in parts(machine, state) {
        let path = place(machine, &path)?;
        match part {
            // A unit that is masked has been turned off on purpose.
            Part::File(_) if disk.stat(&path)?.is_some_and(|stat| stat.is_symlink()) => continue,
            Part::File(text) if disk.read(&path)?.as_deref() == Some(text.as_bytes()) => continue,
            Part::File(text) => disk.replace(&path, 0o644, text.as_bytes())?,
            Part::Link(_) if disk.has(&path)? => continue,
            Part::Link(target) => disk
                .symlink(&path, &target, disk.own(0o777))
                .and_then(|()| disk.sync())?,
        }
        written.extend([split(&path).0.to_owned(), path]);
    }
    labels::restore(machine, written.iter().map(String::as_str))?;
    if !written.is_empty() || restart == Restart::Always {
        systemctl(machine, &["daemon-reload"])?;
        systemctl(machine, &["restart", "imprint.timer"])?;
    }
    let how = if systemd::is_init(machine) {
        "imprint.timer"
    } else {
        "/etc/cron.d/imprint"
    };
    Ok(format!(
        "{how} polls every {} s",
        timing(machine, state).every
    ))
}

/// Takes the schedule away.
pub fn remove(machine: &Machine, state: &State) -> Result<()> {
    if state.scheduled {
        systemctl(machine, &["stop", "imprint.timer"])?;
    }
    for (path, _) in parts(machine, state) {
        machine.disk.remove(&links::up_to(&machine.disk, &path)?)?;
    }
    machine.disk.sync()?;
    systemctl(machine, &["daemon-reload"])
}

fn parts(machine: &Machine, state: &State) -> Vec<(String, Part)> {
    let Timing { every, offset } = timing(machine, state);
    let packaged = packaged_units(machine);
    if !systemd::is_init(machine) {
        let program = if packaged.is_some() {
            PACKAGED_PROGRAM
        } else {
            OWN_PROGRAM
        };
        return vec![(
            "/etc/cron.d/imprint".to_owned(),
            Part::File(crontab(program, every, offset)),
        )];
    }
    let units = UNITS.iter().filter(|_| packaged.is_none());
    let units = units.map(|(name, text)| {
        (
            format!("{OWN_UNITS}/{name}"),
            Part::File(text.replace(PACKAGED_PROGRAM, OWN_PROGRAM)),
        )
    });
    let folder = packaged.unwrap_or(OWN_UNITS);
    let links = ENABLED.map(|(target, name)| {
        (
            format!("{OWN_UNITS}/{target}.wants/{name}"),
            Part::Link(format!("{folder}/{name}")),
        )
    });
    let timing = format!(
        "[Timer]\nOnActiveSec=\nOnActiveSec={}\nOnUnitInactiveSec={every}\nRandomizedDelaySec=0\n",
        offset + 1
    );
    units
        .chain(links)
        .chain([(
            format!("{OWN_UNITS}/imprint.timer.d/poll.conf"),
            Part::File(timing),
        )])
        .collect()
}

fn timing(machine: &Machine, state: &State) -> Timing {
    let every = state
        .settings
        .as_ref()
        .map_or(DEFAULT_INTERVAL, |it| it.poll_every);
    let splay = state
        .settings
        .as_ref()
        .map_or(DEFAULT_SPLAY, |it| it.poll_splay);
    let [a, b, c, d, ..] = enroll::instance(machine).0;
    Timing {
        every: every.max(1),
        offset: u64::from(u32::from_le_bytes([a, b, c, d])) % splay.max(1),
    }
}

/// Cron counts in whole minutes or hours, and starts afresh each hour or day.
fn crontab(program: &str, every: u64, offset: u64) -> String {
    let minutes = every.div_ceil(60);
    let hours = (every / 3600).min(24);
    let when = match hours {
        0 => format!("{}-59/{minutes} *", offset / 60 % minutes),
        _ => format!("{} {}-23/{hours}", offset / 60 % 60, offset / 3600 % hours),
    };
    let switch = format!(
        "set -a; [ ! -f /etc/imprint/environment ] || . /etc/imprint/environment; {program} switch >/dev/null 2>&1"
    );
    format!(
        "# Written by `fetch install`.\n@reboot root {program} recover\n{when} * * * root sleep {}; {switch}\n",
        offset % 60
    )
}

fn packaged_units(machine: &Machine) -> Option<&'static str> {
    PACKAGED_UNITS
        .into_iter()
        .find(|folder| machine.has(&format!("{folder}/imprint.service")))
}

/// The real place of `path`, in a folder that exists.
fn place(machine: &Machine, path: &str) -> Result<String> {
    let place = links::up_to(&machine.disk, path)?;
    machine.disk.make_folders(split(&place).0, 0o755)?;
    Ok(place)
}

fn systemctl(machine: &Machine, args: &[&str]) -> Result<()> {
    if systemd::is_running(machine) {
        Program::tool(machine, "systemctl", args).run()?.checked()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_crontab_spreads_hosts_within_the_interval() {
        for (every, offset, expected) in [
            (30, 7, "\n0-59/1 * * * * root sleep 7;"),
            (300, 130, "\n2-59/5 * * * * root sleep 10;"),
            (7200, 3725, "\n2 1-23/2 * * * root sleep 5;"),
            (999_999, 0, "\n0 0-23/24 * * * root sleep 0;"),
        ] {
            assert!(
                super::crontab("fetch", every, offset).contains(expected),
                "{expected}"
            );
        }
    }
}
