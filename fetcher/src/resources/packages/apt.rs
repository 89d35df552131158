//! Debian's `apt-get` and `dpkg`.

use super::{PackageManager, announce, tool};
use crate::os::machine::Machine;
use crate::os::process::{Program, ProgramFailure};
use crate::os::{links, output};
use crate::state::StateFile;
use anyhow::Result;
use imprint_format::action::Package;
use imprint_format::due::ServiceAction;

const POLICY_PATH: &str = "/usr/sbin/policy-rc.d";
/// Where the policy lists what it has forbidden.
const DEFERRED_FILE: &str = "cache/deferred";
/// Debian asks this before it starts a daemon. Without the variable it forbids nothing, so a copy
/// that a crash leaves behind does no harm.
const POLICY: &str = r#"#!/bin/sh
# imprint keeps daemons from starting until their configuration is in place.
[ -n "$IMPRINT_DEFERRED" ] || exit 0
[ "$1" != --quiet ] || shift
[ "$2" != stop ] || exit 0
echo "$1 $2" >>"$IMPRINT_DEFERRED"
exit 101
"#;
const INSTALL: &[&str] = &[
    "install",
    "-qy",
    "--allow-downgrades",
    "-oDPkg::Lock::Timeout=300",
    "-oDpkg::Options::=--force-confold",
    "--",
];

pub struct Apt;

impl PackageManager for Apt {
    fn program(&self) -> &'static str {
        "apt-get"
    }

    fn os_families(&self) -> &'static [&'static str] {
        &["debian"]
    }

    fn list_installed<'m>(&self, machine: &'m Machine) -> Program<'m> {
        Program::tool(
            machine,
            "dpkg-query",
            &[
                "-Wf",
                "${db:Status-Status}\t${Package}\t${Version}\t${Provides}\n",
            ],
        )
    }

    fn listed_name<'a>(&self, package: &'a Package) -> &'a str {
        package
            .name
            .split_once(':')
            .map_or(&package.name, |(name, _architecture)| name)
    }

    fn is_as_shipped(&self, machine: &Machine, path: &str) -> std::io::Result<bool> {
        // dpkg may know a file of /usr/bin by its older name in /bin.
        for path in std::iter::once(path).chain(path.strip_prefix("/usr")) {
            let owners = Program::tool(machine, "dpkg-query", &["--search", "--", path])
                .query()?
                .output;
            let mut owners = owners
                .lines()
                .filter_map(|line| line.strip_suffix(path)?.strip_suffix(": "));
            if let Some(package) = owners.find(|names| !names.contains(' ')) {
                let changed =
                    Program::tool(machine, "dpkg", &["--verify", "--", package]).query()?;
                return Ok(changed.code().is_some()
                    && !changed.output.lines().any(|line| line.ends_with(path)));
            }
        }
        Ok(false)
    }

    fn change(
        &self,
        machine: &Machine,
        packages: &[&Package],
    ) -> Result<Result<(), ProgramFailure>> {
        let run = |program: &str, options: &[&str], packages: &[String]| {
            let program =
                tool(machine, program, options, packages).env("DEBIAN_FRONTEND", "noninteractive");
            program
                .env("IMPRINT_DEFERRED", machine.state_path(DEFERRED_FILE))
                .run()
        };
        let mut packages = packages.to_vec();
        packages.sort_by_key(|package| package.absent);
        let arguments: Vec<String> = packages.iter().map(|package| argument(package)).collect();
        announce(&arguments);

        let policy = links::up_to(&machine.disk, POLICY_PATH)?;
        if !machine.disk.has(&policy)? {
            machine.disk.replace(&policy, 0o755, POLICY.as_bytes())?;
        }
        if !machine.disk.list("/var/lib/dpkg/updates")?.is_empty() {
            run("dpkg", &["--configure", "-a", "--force-confold"], &[])?;
        }
        // One dead repository fails this, and need not be the one that has the packages.
        if packages.iter().any(|package| !package.absent) {
            output::warn_if_failed(run("apt-get", &["update", "-q"], &[])?.checked());
        }
        Ok(run("apt-get", INSTALL, &arguments)?.checked().map(drop))
    }

    fn finish(&self, machine: &Machine, state: &mut StateFile) -> Result<()> {
        let deferred = machine.state_path(DEFERRED_FILE);
        for line in machine.read_text(&deferred)?.unwrap_or_default().lines() {
            let Some((name, verb)) = line.split_once(' ') else {
                continue;
            };
            let restarts = verb.contains("restart") || verb.contains("reload");
            let action = if restarts {
                ServiceAction::Restart
            } else {
                ServiceAction::Start
            };
            state
                .owed
                .add_service_action(name.strip_suffix(".service").unwrap_or(name), action);
        }
        state.save()?;
        let policy = links::up_to(&machine.disk, POLICY_PATH)?;
        if machine
            .disk
            .read(&policy)
            .is_ok_and(|found| found.as_deref() == Some(POLICY.as_bytes()))
        {
            machine.disk.remove(&policy)?;
        }
        Ok(machine.disk.remove(&deferred)?)
    }
}

/// How `apt-get install` is told to install or remove a package.
fn argument(package: &Package) -> String {
    match &package.version {
        _ if package.absent => format!("{}-", package.name),
        Some(version) if version.contains(['-', '*']) => format!("{}={version}", package.name),
        Some(version) => format!("{}={version}*", package.name),
        None => package.name.clone(),
    }
}
