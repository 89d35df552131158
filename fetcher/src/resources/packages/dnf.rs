//! `dnf`, and `yum` before it, which takes the same commands.

use super::{PackageManager, announce, tool};
use crate::os::machine::Machine;
use crate::os::process::{Program, ProgramFailure};
use crate::state::StateFile;
use anyhow::Result;
use imprint_format::action::Package;

pub const DNF: Dnf = Dnf { program: "dnf" };
pub const YUM: Dnf = Dnf { program: "yum" };

pub struct Dnf {
    program: &'static str,
}

impl PackageManager for Dnf {
    fn program(&self) -> &'static str {
        self.program
    }

    fn os_families(&self) -> &'static [&'static str] {
        &["rhel", "fedora"]
    }

    fn list_installed<'m>(&self, machine: &'m Machine) -> Program<'m> {
        Program::tool(
            machine,
            "rpm",
            &[
                "-qa",
                "--qf",
                "installed\t%{NAME}\t%{VERSION}-%{RELEASE}\t[%{PROVIDENAME},]\n",
            ],
        )
    }

    fn listed_name<'a>(&self, package: &'a Package) -> &'a str {
        &package.name
    }

    fn is_as_shipped(&self, machine: &Machine, path: &str) -> std::io::Result<bool> {
        if !Program::tool(machine, "rpm", &["--query", "--file", path])
            .query()?
            .succeeded()
        {
            return Ok(false);
        }
        let changed = Program::tool(
            machine,
            "rpm",
            &["--verify", "--noscripts", "--nodeps", "--file", path],
        )
        .query()?;
        Ok(changed.code().is_some() && !changed.output.lines().any(|line| line.ends_with(path)))
    }

    fn change(
        &self,
        machine: &Machine,
        packages: &[&Package],
    ) -> Result<Result<(), ProgramFailure>> {
        let to_install: Vec<String> = packages
            .iter()
            .filter(|it| !it.absent)
            .map(|it| argument(it))
            .collect();
        let to_remove: Vec<String> = packages
            .iter()
            .filter(|it| it.absent)
            .map(|it| it.name.clone())
            .collect();
        announce(&[&to_install[..], &to_remove].concat());
        for (verb, names) in [("remove", to_remove), ("install", to_install)] {
            if !names.is_empty()
                && let Err(failure) = tool(machine, self.program, &["-y", verb], &names)
                    .run()?
                    .checked()
            {
                return Ok(Err(failure));
            }
        }
        Ok(Ok(()))
    }

    /// By convention an RPM package starts no daemon.
    fn finish(&self, _: &Machine, _: &mut StateFile) -> Result<()> {
        Ok(())
    }
}

fn argument(package: &Package) -> String {
    match &package.version {
        Some(version) => format!("{}-{version}", package.name),
        None => package.name.clone(),
    }
}
