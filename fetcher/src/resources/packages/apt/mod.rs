//! Debian's `apt-get` and `dpkg`.

mod daemons;
mod solver;

use super::archives;
use super::installed::{Entry, Installed};
use super::manager::{PackageManager, Pin, Setting, Solver, output_of, tool};
use crate::files::target::Item;
use crate::os::machine::Machine;
use crate::os::process::{Finished, Program};
use crate::os::{links, output, signals};
use crate::state::StateFile;
use crate::state::fault::Fault;
use crate::state::packages::{Change, PackageVersion};
use crate::state::store::Content;
use anyhow::Result;
use imprint_format::catalogue::ArchiveKind;
use imprint_format::entry::{self, EntryKind};
use std::cmp::Ordering;
use std::time::{Duration, Instant};

const PREFERENCES_FOLDER: &str = "/etc/apt/preferences.d";
const PIN_FILE: &str = "imprint";
const LOCK_TIMEOUT: Duration = Duration::from_secs(300);
/// dpkg does not order what it is given by `Pre-Depends`, so one round may not install it all.
const COMPLETION_ROUNDS: usize = 3;

pub struct Apt;

impl PackageManager for Apt {
    fn program(&self) -> &'static str {
        "apt-get"
    }

    fn os_families(&self) -> &'static [&'static str] {
        &["debian"]
    }

    fn archive_kind(&self) -> ArchiveKind {
        ArchiveKind::Deb
    }

    fn installed(&self, machine: &Machine) -> Result<Installed, Fault> {
        let format = "${db:Status-Abbrev}\t${Package}\t${Architecture}\t${Version}\t${Provides}\n";
        let query = tool(machine, &["dpkg-query", "--show"]).args(["--showformat", format]);
        let entries: Vec<Entry> = output_of(query.query()?)?
            .lines()
            .filter_map(entry)
            .collect();
        let dpkg = entries.iter().find(|it| it.id.name == "dpkg");
        let native = dpkg
            .map(|it| it.id.architecture.clone())
            .unwrap_or_default();
        Ok(Installed::new(ArchiveKind::Deb, &native, entries))
    }

    fn compare(&self, machine: &Machine, one: &str, other: &str) -> Result<Ordering, Fault> {
        for (relation, ordering) in [("lt", Ordering::Less), ("gt", Ordering::Greater)] {
            let words = ["dpkg", "--compare-versions", one, relation, other];
            let finished = tool(machine, &words).query()?;
            if finished.code() != Some(1) {
                return output_of(finished).map(|_| ordering);
            }
        }
        Ok(Ordering::Equal)
    }

    fn requirements(&self, machine: &Machine, keys: &[&str]) -> Result<Vec<String>, Fault> {
        let query = tool(machine, &["dpkg-query", "--show"])
            .args(["--showformat", "${Pre-Depends},${Depends},", "--"])
            .args(keys);
        Ok(names_in(&output_of(query.query()?)?))
    }

    fn replaced_by(
        &self,
        machine: &Machine,
        keys: &[&str],
        others: &[&PackageVersion],
    ) -> Result<Vec<PackageVersion>, Fault> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let query = tool(machine, &["dpkg-query", "--show"])
            .args(["--showformat", "${Replaces},", "--"])
            .args(keys);
        let mut replaced = Vec::new();
        for relation in query.query()?.output.split(',') {
            let words = relation.split([' ', '(', ')']).filter(|it| !it.is_empty());
            let words = Vec::from_iter(words);
            let Some((name, limit)) = words.split_first() else {
                continue;
            };
            for id in others.iter().filter(|id| id.name == *name) {
                let compare =
                    tool(machine, &["dpkg", "--compare-versions", &id.version]).args(limit);
                if !replaced.contains(*id) && (limit.is_empty() || compare.query()?.succeeded()) {
                    replaced.push((*id).clone());
                }
            }
        }
        Ok(replaced)
    }

    fn reinstall(&self, machine: &Machine, archive: &str) -> Result<(), Fault> {
        daemons::defer(machine)?;
        let install =
            || changing(machine, &["dpkg", "--install"]).args(["--force-confold", archive]);
        output_of(patiently(install)?).map(drop)
    }

    fn files(&self, machine: &Machine, keys: &[&str]) -> Result<String, Fault> {
        // It fails for a name that two architectures share, and lists the others all the same.
        let query = tool(machine, &["dpkg-query", "--listfiles", "--"]).args(keys);
        Ok(query.query()?.output)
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

    fn pin_file(&self, _: &Machine, pins: &[Pin]) -> Result<Item> {
        let path = format!("{PREFERENCES_FOLDER}/{PIN_FILE}").parse()?;
        Ok(Item {
            entry: entry::Entry::new(path, EntryKind::File),
            content: Some(Content::of(preferences(pins).into())),
        })
    }

    fn solver<'a>(&self, setting: Setting<'a>) -> Result<Box<dyn Solver + 'a>> {
        Ok(Box::new(solver::AptSolver::open(setting)?))
    }

    fn is_interrupted(&self, machine: &Machine) -> bool {
        let journal = links::follow(&machine.disk, "/var/lib/dpkg/updates");
        journal.is_ok_and(|it| machine.disk.list(&it).is_ok_and(|names| !names.is_empty()))
    }

    fn settle(&self, machine: &Machine) -> Result<(), Fault> {
        // It also fails for a package that cannot be configured, which need not be in our way.
        daemons::defer(machine)?;
        patiently(|| {
            changing(
                machine,
                &["dpkg", "--configure", "--pending", "--force-confold"],
            )
        })?;
        Ok(())
    }

    fn complete(&self, machine: &Machine, changes: &[Change]) -> Result<(), Fault> {
        daemons::defer(machine)?;
        for _ in 0..COMPLETION_ROUNDS {
            let installed = self.installed(machine)?;
            let mut removals = Vec::new();
            let mut archives = Vec::new();
            for Change { key, from, to } in changes {
                match (from, to) {
                    _ if installed.is_at(key, to.as_ref()) && installed.is_sound(key) => {}
                    (_, Some(to)) => archives.push(archives::path(machine, ArchiveKind::Deb, to)),
                    (Some(from), None) => {
                        removals.push(format!("{}:{}", from.name, from.architecture))
                    }
                    (None, None) => {}
                }
            }
            // The transaction as a whole was solved, so each dependency holds again at its end.
            let remove = [
                "dpkg",
                "--remove",
                "--force-remove-reinstreq",
                "--force-depends",
            ];
            let install = ["dpkg", "--install", "--force-confold", "--auto-deconfigure"];
            for (words, arguments) in [(remove, removals), (install, archives)] {
                if !arguments.is_empty() {
                    patiently(|| changing(machine, &words).args(&arguments))?;
                }
            }
            self.settle(machine)?;
        }
        Ok(())
    }

    fn finish(&self, machine: &Machine, state: &mut StateFile) -> Result<()> {
        daemons::collect(machine, state)
    }
}

/// Reads a line of the listing. Its status is three letters: what is wanted, what is, and any error.
fn entry(line: &str) -> Option<Entry> {
    let [status, name, architecture, version, provides] = line.split('\t').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let [wanted, state, error] = status.as_bytes()[..] else {
        return None;
    };
    // Not installed, or only its configuration files are.
    (!b"nc".contains(&state)).then(|| Entry {
        id: PackageVersion {
            name: name.to_owned(),
            architecture: architecture.to_owned(),
            version: version.to_owned(),
        },
        // One that only awaits triggers works.
        is_sound: b"iWt".contains(&state) && error != b'R',
        is_held: wanted == b'h',
        provides: names_in(provides),
    })
}

/// The names in a field such as `libc6 (>= 2.34), mawk | awk:any`.
fn names_in(field: &str) -> Vec<String> {
    field
        .split([',', '|'])
        .filter_map(|it| it.trim_start().split([' ', ':', '(']).next())
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}

/// At 1000 or more, `apt upgrade` would also lower a package to its pin, which is for imprint to judge.
fn preferences(pins: &[Pin]) -> String {
    let mut text = "# The versions that the site states. imprint writes this file.\n".to_owned();
    for Pin { name, version } in pins {
        let epoch = if version.contains(':') {
            ""
        } else {
            "([0-9]+:)?"
        };
        let version = version.strip_prefix("0:").unwrap_or(version);
        let version = version.replace('.', "[.]").replace('+', "[+]");
        text += &format!(
            "\nPackage: {name}\nPin: version /^{epoch}{version}(-[^-]+)?$/\nPin-Priority: 999\n"
        );
    }
    text
}

/// A run of apt or dpkg in which packages' own scripts may run.
fn changing<'m>(machine: &'m Machine, words: &[&str]) -> Program<'m> {
    daemons::deferring(machine, tool(machine, words))
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env("APT_LISTCHANGES_FRONTEND", "none")
}

/// Runs a program again for as long as another holds one of apt's or dpkg's locks.
/// apt can wait by itself only for dpkg's, and not for those on its lists and its cache.
fn patiently<'m>(program: impl Fn() -> Program<'m>) -> std::io::Result<Finished> {
    let start = Instant::now();
    let mut has_said = false;
    loop {
        let finished = program().run()?;
        let signs = ["Could not get lock", "locked by another process"];
        let is_locked_out =
            !finished.succeeded() && signs.iter().any(|it| finished.output.contains(it));
        if !is_locked_out || start.elapsed() > LOCK_TIMEOUT || signals::stop_is_requested() {
            return Ok(finished);
        }
        if !std::mem::replace(&mut has_said, true) {
            output::progress("waiting for another package manager to finish");
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}
