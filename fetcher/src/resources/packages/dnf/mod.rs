//! `dnf` and `rpm`.

mod pins;
mod solver;
mod table;

use super::archives;
use super::installed::{Entry, Installed};
use super::manager::{PackageManager, Pin, Setting, Solver, output_of, refusal, tool};
use crate::files::target::Item;
use crate::os::links;
use crate::os::machine::Machine;
use crate::os::process::Program;
use crate::state::StateFile;
use crate::state::fault::Fault;
use crate::state::packages::{Change, PackageVersion};
use anyhow::Result;
use imprint_format::catalogue::ArchiveKind;
use rustix::fs::{FlockOperation, fcntl_lock};
use std::cmp::Ordering;

const LOCK_FILE: &str = "/var/lib/rpm/.rpm.lock";

pub struct Dnf;

impl PackageManager for Dnf {
    fn program(&self) -> &'static str {
        "dnf"
    }

    fn os_families(&self) -> &'static [&'static str] {
        &["rhel", "fedora"]
    }

    fn archive_kind(&self) -> ArchiveKind {
        ArchiveKind::Rpm
    }

    fn installed(&self, machine: &Machine) -> Result<Installed, Fault> {
        let format = "%{NAME} %{ARCH} %{EVR}[ %{PROVIDENAME}]\n";
        let query = tool(machine, &["rpm", "--query", "--all"]).args(["--queryformat", format]);
        let entries: Vec<Entry> = output_of(query.query()?)?
            .lines()
            .filter_map(entry)
            .collect();
        let rpm = entries.iter().find(|it| it.id.name == "rpm");
        let native = rpm.map_or(std::env::consts::ARCH.to_owned(), |it| {
            it.id.architecture.clone()
        });
        Ok(Installed::new(ArchiveKind::Rpm, &native, entries))
    }

    fn compare(&self, machine: &Machine, one: &str, other: &str) -> Result<Ordering, Fault> {
        // Before version 4.16, rpm would take a missing epoch's place for part of the version.
        let whole = |it: &str| {
            if it.contains(':') {
                it.to_owned()
            } else {
                format!("0:{it}")
            }
        };
        let script = r#"%{lua:print(rpm.vercmp(os.getenv("ONE"), os.getenv("OTHER")))}"#;
        let query = tool(machine, &["rpm", "--eval"])
            .args([script])
            .env("ONE", whole(one))
            .env("OTHER", whole(other));
        let sign = output_of(query.query()?)?.trim().parse::<i32>();
        sign.map(|sign| sign.cmp(&0))
            .map_err(|_| refusal(format!("rpm cannot compare {one} with {other}")))
    }

    fn requirements(&self, machine: &Machine, keys: &[&str]) -> Result<Vec<String>, Fault> {
        let query = tool(machine, &["rpm", "--query", "--requires"]).args(keys);
        let listing = output_of(query.query()?)?;
        // A line has one name and perhaps a version, or several in brackets.
        let words = listing.split_whitespace().map(|word| {
            let word = word.trim_start_matches('(');
            if word.contains('(') {
                word
            } else {
                word.trim_end_matches(')')
            }
        });
        Ok(words.map(str::to_owned).collect())
    }

    /// rpm lets no package take another's file.
    fn replaced_by(
        &self,
        _: &Machine,
        _: &[&str],
        _: &[&PackageVersion],
    ) -> Result<Vec<PackageVersion>, Fault> {
        Ok(Vec::new())
    }

    fn reinstall(&self, machine: &Machine, archive: &str) -> Result<(), Fault> {
        output_of(
            tool(machine, &["rpm", "--reinstall"])
                .args([archive])
                .run()?,
        )
        .map(drop)
    }

    fn files(&self, machine: &Machine, keys: &[&str]) -> Result<String, Fault> {
        Ok(tool(machine, &["rpm", "--query", "--list"])
            .args(keys)
            .query()?
            .output)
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

    fn pin_file(&self, machine: &Machine, pins: &[Pin]) -> Result<Item> {
        pins::item(machine, pins)
    }

    fn solver<'a>(&self, setting: Setting<'a>) -> Result<Box<dyn Solver + 'a>> {
        Ok(Box::new(solver::DnfSolver::open(setting)?))
    }

    fn is_interrupted(&self, _: &Machine) -> bool {
        false
    }

    fn settle(&self, machine: &Machine) -> Result<(), Fault> {
        // rpm records no half-done states, so there is only its lock to wait for.
        let path = links::follow(&machine.disk, LOCK_FILE)?;
        if let Some(file) = machine.disk.open_if_present(&path)? {
            fcntl_lock(&file, FlockOperation::LockShared).map_err(std::io::Error::from)?;
        }
        Ok(())
    }

    fn complete(&self, machine: &Machine, changes: &[Change]) -> Result<(), Fault> {
        // The transaction as a whole was solved, so each dependency holds again at its end.
        for Change { key, from, to } in changes {
            let archive = |id| archives::path(machine, ArchiveKind::Rpm, id);
            let (verb, argument) = match (from, to) {
                // A kernel is installed beside the others, which an upgrade would remove.
                (None, Some(to)) => (&["--install", "--force"][..], archive(to)),
                (Some(_), Some(to)) => (&["--upgrade", "--force"][..], archive(to)),
                (Some(from), None) if self.installed(machine)?.is_at(key, Some(from)) => {
                    (&["--erase"][..], full_name(from))
                }
                (_, None) => continue,
            };
            let program = tool(machine, &["rpm", "--nodeps"])
                .args(verb)
                .args([argument]);
            output_of(program.run()?)?;
        }
        Ok(())
    }

    /// By convention an RPM package starts no daemon.
    fn finish(&self, _: &Machine, _: &mut StateFile) -> Result<()> {
        Ok(())
    }
}

fn entry(line: &str) -> Option<Entry> {
    let mut words = line.split(' ');
    let id = version(words.next()?, words.next()?, words.next()?);
    // rpm keeps the signing keys that it trusts as packages.
    (id.name != "gpg-pubkey").then(|| Entry {
        id,
        is_sound: true,
        is_held: false,
        provides: words.map(str::to_owned).collect(),
    })
}

/// An epoch of 0 is left out, since the tools differ in whether they print it.
fn version(name: &str, architecture: &str, version: &str) -> PackageVersion {
    PackageVersion {
        name: name.to_owned(),
        architecture: architecture.to_owned(),
        version: version.strip_prefix("0:").unwrap_or(version).to_owned(),
    }
}

/// The form that names one version and nothing else.
fn full_name(id: &PackageVersion) -> String {
    format!("{}-{}.{}", id.name, id.version, id.architecture)
}
