//! Packages, through apt or dnf: in one batch, and only when something is amiss.

use super::os::Os;
use crate::fault::{Fault, Weight};
use crate::machine::{Machine, Mode};
use crate::run::Program;
use crate::say;
use crate::session::Session;
use crate::state::Nudge;
use crate::state::generation::Generation;
use anyhow::{Result, bail};
use imprint_format::action::Package;
use std::collections::{HashMap, HashSet};

const DATABASES: [&str; 4] = [
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
];
const TIMEOUT: u64 = 3600;
const POLICY_PATH: &str = "/usr/sbin/policy-rc.d";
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

/// A package, and the environment that declares it.
pub type Declared<'a> = (&'a str, &'a Package);

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Apt,
    /// `dnf`, or `yum` before it.
    Rpm(&'static str),
}

pub fn declared(generation: &Generation) -> Vec<Declared<'_>> {
    generation
        .scopes()
        .flat_map(|scope| {
            scope
                .packages
                .iter()
                .map(|it| (scope.environment.as_str(), it))
        })
        .collect()
}

/// The files whose change means that packages need another look.
pub fn databases(generation: &Generation) -> &'static [&'static str] {
    if generation.scopes().all(|scope| scope.packages.is_empty()) {
        &[]
    } else {
        &DATABASES
    }
}

pub fn converge(session: &mut Session, packages: &[Declared]) -> Result<()> {
    let machine = session.host.machine;
    let Some((environment, _)) = packages.first() else {
        return Ok(());
    };
    let manager = match Manager::find(machine)?.filter(|_| machine.disk.is_privileged()) {
        Some(manager) => manager,
        None if machine.mode == Mode::Live => {
            bail!(Fault::obstacle(
                environment,
                "packages need root, and apt or dnf".into()
            ))
        }
        None => {
            say::progress("skipping packages, which need root, and apt or dnf in the tree");
            return Ok(());
        }
    };
    let amiss = manager.amiss(machine, packages)?;
    let mut result = manager.mend(session, &amiss);
    // One environment's bad package must not cost the others theirs.
    let batches: Vec<_> = amiss.chunk_by(|one, other| one.0 == other.0).collect();
    if result.is_err() && batches.len() > 1 {
        result = batches
            .iter()
            .map(|batch| manager.mend(session, batch))
            .collect::<Vec<_>>()
            .into_iter()
            .collect();
    }
    note_deferred(session)?;
    Ok(Fault::catch(result)?.map_err(blameless)?)
}

/// What [`converge`] would do, in words.
pub fn forecast(machine: &Machine, generation: &Generation) -> Result<Vec<String>> {
    let packages = declared(generation);
    let manager =
        Manager::find(machine)?.filter(|_| machine.disk.is_privileged() && !packages.is_empty());
    let amiss = manager
        .map(|manager| manager.amiss(machine, &packages))
        .transpose()?
        .unwrap_or_default();
    Ok(amiss
        .iter()
        .map(|(_, it)| {
            format!(
                "{} the package {}",
                if it.absent { "remove" } else { "install" },
                it.name
            )
        })
        .collect())
}

fn blameless(fault: Fault) -> Fault {
    Fault {
        weight: Weight::None,
        ..fault
    }
}

/// Owes a start to each daemon that a package wanted to start.
fn note_deferred(session: &mut Session) -> Result<()> {
    let (machine, path) = (
        session.host.machine,
        session.host.machine.state_path(DEFERRED_FILE),
    );
    for (name, action) in machine
        .read_text(&path)?
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.split_once(' '))
    {
        let nudge = if action.contains("restart") || action.contains("reload") {
            Nudge::Restart
        } else {
            Nudge::Start
        };
        session
            .state
            .owed
            .nudge(name.strip_suffix(".service").unwrap_or(name), nudge);
    }
    session.save()?;
    if machine
        .disk
        .read(&policy_path(machine)?)
        .is_ok_and(|found| found.as_deref() == Some(POLICY.as_bytes()))
    {
        machine.disk.remove(&policy_path(machine)?)?;
    }
    machine.disk.remove(&path)
}

fn policy_path(machine: &Machine) -> Result<String> {
    crate::locate::up_to(&machine.disk, POLICY_PATH)
}

impl Manager {
    fn find(machine: &Machine) -> Result<Option<Self>> {
        let apt = machine.has_program("apt-get").then_some(Self::Apt);
        let rpm = ["dnf", "yum"]
            .into_iter()
            .find(|name| machine.has_program(name))
            .map(Self::Rpm);
        let prefers_rpm = Os::read(machine)?
            .is_some_and(|os| os.is_of_family("rhel") || os.is_of_family("fedora"));
        Ok(if prefers_rpm {
            rpm.or(apt)
        } else {
            apt.or(rpm)
        })
    }

    /// Those of `packages` that are not as declared.
    fn amiss<'a>(self, machine: &Machine, packages: &[Declared<'a>]) -> Result<Vec<Declared<'a>>> {
        let query = match self {
            Self::Apt => Program::tool(
                machine,
                "dpkg-query",
                &[
                    "-Wf",
                    "${db:Status-Status}\t${Package}\t${Version}\t${Provides}\n",
                ],
            ),
            Self::Rpm(_) => Program::tool(
                machine,
                "rpm",
                &[
                    "-qa",
                    "--qf",
                    "installed\t%{NAME}\t%{VERSION}-%{RELEASE}\t[%{PROVIDENAME},]\n",
                ],
            ),
        };
        let listing = query.ask()?.checked("").map_err(blameless)?;
        let (mut versions, mut provided) = (HashMap::<&str, Vec<&str>>::new(), HashSet::new());
        for line in listing.lines() {
            if let ["installed", name, version, provides] = line.split('\t').collect::<Vec<_>>()[..]
            {
                versions.entry(name).or_default().push(version);
                provided.extend(
                    provides
                        .split(',')
                        .filter_map(|it| it.split_whitespace().next()),
                );
            }
        }
        let holds = |package: &Package| {
            let name = package
                .name
                .split(':')
                .next()
                .filter(|_| self == Self::Apt)
                .unwrap_or(&package.name);
            match (versions.get(name), &package.version) {
                (found, _) if package.absent => found.is_none(),
                (Some(found), Some(wanted)) => {
                    found.iter().any(|version| is_version(version, wanted))
                }
                (found, None) => found.is_some() || provided.contains(name),
                (None, Some(_)) => false,
            }
        };
        Ok(packages
            .iter()
            .filter(|(_, package)| !holds(package))
            .copied()
            .collect())
    }

    fn mend(self, session: &Session, amiss: &[Declared]) -> Result<()> {
        let machine = session.host.machine;
        let Some((environment, _)) = amiss.first() else {
            return Ok(());
        };
        let run = |program: &str, args: &[&str], names: &[String]| {
            let deferred = machine.state_path(DEFERRED_FILE);
            let args = [args, &names.iter().map(String::as_str).collect::<Vec<_>>()].concat();
            let tool = Program::tool(machine, program, &args)
                .timeout(TIMEOUT)
                .env("IMPRINT_DEFERRED", deferred);
            tool.env("DEBIAN_FRONTEND", "noninteractive")
                .env("NEEDRESTART_SUSPEND", "1")
                .run()
        };
        let names = |absent: bool| -> Vec<String> {
            amiss
                .iter()
                .filter(|(_, it)| it.absent == absent)
                .map(|(_, package)| self.spell(package))
                .collect()
        };
        let (wanted, unwanted) = (names(false), names(true));
        say::progress(format!(
            "changing packages: {}",
            [&wanted[..], &unwanted].concat().join(" ")
        ));
        match self {
            Self::Apt => {
                if !machine.disk.has(&policy_path(machine)?)? {
                    machine
                        .disk
                        .replace(&policy_path(machine)?, 0o755, POLICY.as_bytes())?;
                }
                if !machine.disk.list("/var/lib/dpkg/updates")?.is_empty() {
                    run("dpkg", &["--configure", "-a", "--force-confold"], &[])?;
                }
                // One dead repository fails this, and need not be the one that has the packages.
                if !wanted.is_empty() {
                    say::warn_if_failed(
                        run("apt-get", &["update", "-q"], &[])?
                            .checked("")
                            .map_err(Into::into),
                    );
                }
                let options = "install -qy --allow-downgrades -oDPkg::Lock::Timeout=300 -oDpkg::Options::=--force-confold --";
                run(
                    "apt-get",
                    &options.split(' ').collect::<Vec<_>>(),
                    &[wanted, unwanted].concat(),
                )?
                .checked(environment)?;
            }
            Self::Rpm(program) => {
                for (verb, names) in [("remove", unwanted), ("install", wanted)]
                    .iter()
                    .filter(|(_, names)| !names.is_empty())
                {
                    run(program, &["-y", verb], names)?.checked(environment)?;
                }
            }
        }
        match self.amiss(machine, amiss)?.first() {
            Some((environment, it)) => {
                bail!(Fault::new(
                    environment,
                    format!("the package {} is still not as declared", it.name)
                ))
            }
            None => Ok(()),
        }
    }

    fn spell(self, package: &Package) -> String {
        match (self, &package.version) {
            (Self::Apt, _) if package.absent => format!("{}-", package.name),
            (Self::Apt, Some(version)) if version.contains(['-', '*']) => {
                format!("{}={version}", package.name)
            }
            (Self::Apt, Some(version)) => format!("{}={version}*", package.name),
            (Self::Rpm(_), Some(version)) if !package.absent => {
                format!("{}-{version}", package.name)
            }
            _ => package.name.clone(),
        }
    }
}

/// A version may be stated without its epoch or revision, or end in `*`.
fn is_version(found: &str, wanted: &str) -> bool {
    let [found, wanted] =
        [found, wanted].map(|version| version.split_once(':').map_or(version, |(_, rest)| rest));
    match wanted.strip_suffix('*') {
        Some(start) => found.starts_with(start),
        None => found
            .strip_prefix(wanted)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('-')),
    }
}
