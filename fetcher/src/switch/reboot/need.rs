//! Whether the host needs a reboot.

use crate::os::machine::Machine;
use crate::os::process::Program;
use crate::os::{boot, links, output};
use crate::state::maintenance::Need;
use serde::{Deserialize, Serialize};

const FLAG: &str = "/run/reboot-required";
const FLAGGED_BY: &str = "/run/reboot-required.pkgs";
const NAMED_PACKAGES: usize = 5;
const DPKG_DATABASE: &str = "/var/lib/dpkg/status";
const RPM_DATABASES: [&str; 3] = [
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages",
];
const ANSWER_FILE: &str = "cache/needs-restarting.json";
const TIMEOUT: u64 = 120;

/// What dnf last said. It holds until the next boot, or the next change of a package.
#[derive(Serialize, Deserialize)]
struct Answer {
    boot: String,
    database: String,
    is_needed: bool,
}

/// Every reason for a reboot. It only reads files. `generation` is the current one's number.
pub(super) fn all(machine: &Machine, generation: u64) -> Vec<Need> {
    let mut needs = Vec::new();
    if machine.has(FLAG) {
        let packages = stamp(machine, DPKG_DATABASE).or_else(|| rpm_stamp(machine));
        needs.push(Need {
            reason: describe_flag(machine),
            origin: format!("flag {generation} {}", packages.unwrap_or_default()),
        });
    }
    needs.extend(boot::newer_kernel(machine).map(|release| Need {
        reason: format!("kernel {release} is installed"),
        origin: format!("kernel {release}"),
    }));
    let answer = valid_answer(machine).filter(|answer| answer.is_needed);
    needs.extend(answer.map(|answer| Need {
        reason: "`needs-restarting -r` says so".to_owned(),
        origin: format!("dnf {}", answer.database),
    }));
    needs
}

fn describe_flag(machine: &Machine) -> String {
    let text = machine.read_text(FLAGGED_BY).ok().flatten();
    let mut names: Vec<&str> = Vec::new();
    for name in text.iter().flat_map(|text| text.split_whitespace()) {
        if names.len() < NAMED_PACKAGES && name.len() < 100 && !names.contains(&name) {
            names.push(name);
        }
    }
    match names[..] {
        [] => format!("{FLAG} exists"),
        _ => format!("{FLAG} names {}", names.join(", ")),
    }
}

/// Changes whenever the file does.
fn stamp(machine: &Machine, path: &str) -> Option<String> {
    let place = links::follow(&machine.disk, path).ok()?;
    let stat = machine.disk.stat(&place).ok()??;
    Some(format!("{} {}", stat.modified, stat.size))
}

fn rpm_stamp(machine: &Machine) -> Option<String> {
    RPM_DATABASES.iter().find_map(|path| stamp(machine, path))
}

fn valid_answer(machine: &Machine) -> Option<Answer> {
    let answer: Answer = machine.load(ANSWER_FILE).ok()??;
    (answer.boot == boot::id(machine)? && answer.database == rpm_stamp(machine)?).then_some(answer)
}

/// Asks dnf, unless its last answer still holds.
pub(super) fn ask_dnf(machine: &Machine) {
    if rpm_stamp(machine).is_none() || valid_answer(machine).is_some() {
        return;
    }
    let Some(boot) = boot::id(machine) else {
        return;
    };
    let program = if machine.has_program("needs-restarting") {
        Program::tool(machine, "needs-restarting", &["-r"])
    } else if machine.has_program("dnf") {
        let args = ["--disablerepo=*", "needs-restarting", "-r"];
        Program::tool(machine, "dnf", &args)
    } else {
        return;
    };
    let finished = output::warn_if_failed(program.timeout(TIMEOUT).query());
    // dnf also exits with 1 when it fails, or lacks the plugin.
    let is_needed =
        finished.is_some_and(|it| it.code() == Some(1) && it.output.contains("Reboot is required"));
    // Taken afterwards, in case reading the database has touched it.
    let database = rpm_stamp(machine).unwrap_or_default();
    let answer = Answer {
        boot,
        database,
        is_needed,
    };
    output::warn_if_failed(machine.save(ANSWER_FILE, &answer));
}
