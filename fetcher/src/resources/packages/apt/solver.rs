//! Asking `apt-get` what a change takes, and having it made.

use super::{PIN_FILE, PREFERENCES_FOLDER, changing, daemons, patiently, preferences};
use crate::os::process::Program;
use crate::os::{links, output};
use crate::resources::packages::installed::Installed;
use crate::resources::packages::manager::{
    Order, Setting, Solver, Source, WORK_FOLDER, output_of, tool, unsolvable,
};
use crate::state::fault::Fault;
use crate::state::packages::{Change, PackageVersion};
use anyhow::Result;
use std::collections::BTreeSet;

const CACHE_FOLDER: &str = "/var/cache/apt/archives";
/// The one folder in which apt can download without root's rights.
const DOWNLOAD_FOLDER: &str = "/var/cache/apt/archives/partial";
/// These override whatever the host's own settings say.
const ALWAYS: &[&str] = &[
    // Otherwise a name that no package has is tried as a regular expression.
    "APT::Cmd::Pattern-Only=true",
    "APT::Get::AutomaticRemove=false",
    "APT::Get::Purge=false",
    "APT::Get::Fix-Missing=false",
    "Dpkg::Use-Pty=false",
    "Dpkg::Options::=--force-confold",
    "Dpkg::Options::=--force-remove-reinstreq",
];
const WITHOUT_REPOSITORIES: &[&str] = &[
    "Dir::Etc::SourceList=/dev/null",
    "Dir::Etc::SourceParts=/dev/null",
    "Dir::Etc::Preferences=/dev/null",
    "Dir::Cache::pkgcache=",
    "Dir::Cache::srcpkgcache=",
    "APT::Default-Release=",
    // Only root can read the state folder, and nothing comes from the network.
    "APT::Sandbox::User=root",
];

pub struct AptSolver<'a> {
    setting: Setting<'a>,
    options: Vec<String>,
}

impl<'a> AptSolver<'a> {
    pub fn open(setting: Setting<'a>) -> Result<Self> {
        let machine = setting.machine;
        let disk = &machine.disk;
        let folder = machine.state_path(&format!("{WORK_FOLDER}/preferences.d"));
        disk.remove(&folder)?;
        disk.make_folders(&folder, 0o700)?;
        let mut ours = preferences(setting.pins);
        for key in setting.unwanted {
            ours += &format!("\nPackage: {key}\nPin: version *\nPin-Priority: -1\n");
        }
        disk.create_private(&format!("{folder}/{PIN_FILE}"), ours.as_bytes())?;

        let mut options = Vec::from_iter(ALWAYS.iter().map(|it| format!("-o{it}")));
        options.push(format!("-oDir::Etc::PreferencesParts={folder}"));
        match setting.source {
            Source::Repositories => {
                let names = disk.list(&links::follow(disk, PREFERENCES_FOLDER)?)?;
                for name in names.iter().filter(|name| *name != PIN_FILE) {
                    let target = format!("{PREFERENCES_FOLDER}/{name}");
                    disk.symlink(&format!("{folder}/{name}"), &target, disk.own(0o777))?;
                }
            }
            Source::Folders(folders) => {
                options.extend(WITHOUT_REPOSITORIES.iter().map(|it| format!("-o{it}")));
                options.extend(
                    folders
                        .iter()
                        .map(|it| format!("--with-source={it}/Packages")),
                );
            }
        }
        Ok(Self { setting, options })
    }

    fn install(&self, options: &[&str], orders: &[Order]) -> Program<'a> {
        changing(self.setting.machine, &["apt-get", "install"])
            .args(&self.options)
            .args(["--quiet", "--yes", "--allow-downgrades"])
            .args(options)
            .args(["--"])
            .args(orders.iter().map(argument))
    }

    /// The packages that apt takes to be there only for the sake of others.
    fn automatic(&self) -> Result<BTreeSet<String>, Fault> {
        let query = tool(self.setting.machine, &["apt-mark", "showauto"])
            .args(WITHOUT_REPOSITORIES.iter().map(|it| format!("-o{it}")));
        Ok(output_of(query.query()?)?
            .lines()
            .map(str::to_owned)
            .collect())
    }

    /// apt takes whatever is named as wanted for its own sake, and would then never clear it away.
    fn keep_automatic(&self, before: &BTreeSet<String>, orders: &[Order]) -> Result<(), Fault> {
        let after = self.automatic()?;
        let is_removed = |key: &String| {
            orders.iter().any(|order| {
                matches!(order, Order::Remove(id) if self.setting.installed.key_of(id) == *key)
            })
        };
        let lost: Vec<&String> = before
            .difference(&after)
            .filter(|key| !self.setting.wanted.contains(key) && !is_removed(key))
            .collect();
        if !lost.is_empty() {
            output_of(patiently(|| {
                tool(self.setting.machine, &["apt-mark", "auto"]).args(&lost)
            })?)?;
        }
        Ok(())
    }
}

impl Solver for AptSolver<'_> {
    fn refresh(&self) -> Result<(), Fault> {
        if matches!(self.setting.source, Source::Repositories) {
            let update = || tool(self.setting.machine, &["apt-get", "update"]).args(["--quiet"]);
            // One dead repository fails this, and need not be the one that has the packages.
            output::warn_if_failed(patiently(update)?.checked());
        }
        Ok(())
    }

    fn available(&self, keys: &[&str]) -> Result<Vec<PackageVersion>, Fault> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let query = tool(self.setting.machine, &["apt-cache", "madison"])
            .args(&self.options)
            .args(["--"])
            .args(keys);
        let native = self.setting.installed.native_architecture();
        let version = |line: &str| {
            let [key, version, source] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
            else {
                return None;
            };
            // It does not say which packages are for all architectures, and apt takes either word.
            let (name, architecture) = key.split_once(':').unwrap_or((key, native));
            (!source.ends_with("Sources")).then(|| PackageVersion {
                name: name.to_owned(),
                architecture: architecture.to_owned(),
                version: version.to_owned(),
            })
        };
        Ok(query.query()?.output.lines().filter_map(version).collect())
    }

    fn may_be_provided(&self, name: &str) -> Result<bool, Fault> {
        // apt would read `tool+` as an order to install `tool`.
        Ok(!name.ends_with('+'))
    }

    fn simulate(&self, orders: &[Order]) -> Result<Vec<Change>, Fault> {
        let finished = self.install(&["--simulate"], orders).query_with_errors()?;
        if !finished.succeeded() {
            return Err(unsolvable("apt", &finished.output));
        }
        Ok(changes(&finished.output, self.setting.installed))
    }

    fn fill_cache(&self, orders: &[Order]) -> Result<(), Fault> {
        output_of(patiently(|| self.install(&["--download-only"], orders))?).map(drop)
    }

    fn cache_folders(&self) -> Result<Vec<String>> {
        Ok(vec![CACHE_FOLDER.to_owned()])
    }

    fn download(&self, versions: &[&PackageVersion]) -> Result<String, Fault> {
        let machine = self.setting.machine;
        let folder = links::follow(&machine.disk, DOWNLOAD_FOLDER)?;
        machine.disk.make_folders(&folder, 0o700)?;
        let program = tool(machine, &["apt-get", "download"])
            .args([
                "--quiet",
                "-oAcquire::Retries=1",
                "-oAcquire::http::Timeout=15",
                "--",
            ])
            .args(versions.iter().map(|id| exactly(id)))
            .directory(&folder);
        // It keeps those that it got, and each of them has been checked against the index.
        program.run()?;
        Ok(folder)
    }

    fn apply(&self, orders: &[Order], changes: &[Change]) -> Result<(), Fault> {
        daemons::defer(self.setting.machine)?;
        let may_lose_marks = orders
            .iter()
            .any(|it| !matches!(it, Order::Install(_) | Order::Remove(_)));
        let automatic = may_lose_marks.then(|| self.automatic()).transpose()?;
        // Another apt may have been at work since the simulation.
        let guard: &[&str] = if changes.iter().any(|it| it.to.is_none()) {
            &[]
        } else {
            &["--no-remove"]
        };
        let finished = patiently(|| self.install(guard, orders))?;
        if let Some(before) = automatic {
            output::warn_if_failed(self.keep_automatic(&before, orders));
        }
        output_of(finished).map(drop)
    }
}

fn argument(order: &Order) -> String {
    match order {
        Order::Install(text) | Order::InstallArchive(text) => text.clone(),
        Order::InstallVersion(id) => exactly(id),
        Order::Remove(id) => format!("{}:{}-", id.name, id.architecture),
    }
}

fn exactly(id: &PackageVersion) -> String {
    format!("{}:{}={}", id.name, id.architecture, id.version)
}

/// Reads the lines `Inst NAME [OLD] (NEW ORIGIN [ARCHITECTURE])` and `Remv NAME [OLD]`.
fn changes(simulation: &str, installed: &Installed) -> Vec<Change> {
    let mut changes: Vec<Change> = Vec::new();
    for line in simulation.lines() {
        let mut words = line.split(' ');
        let (Some(verb @ ("Inst" | "Remv" | "Purg")), Some(name)) = (words.next(), words.next())
        else {
            continue;
        };
        let new = || {
            let (version, rest) = line.split_once(" (")?.1.split_once(' ')?;
            let architecture = rest.split_once("])")?.0.rsplit_once('[')?.1;
            Some(PackageVersion {
                name: name.split(':').next()?.to_owned(),
                architecture: architecture.to_owned(),
                version: version.to_owned(),
            })
        };
        let key = installed.key_of_name(name);
        // To get out of a loop of dependencies, apt may remove a package and install it again.
        changes.retain(|change| change.key != key);
        changes.push(Change {
            from: installed.version(&key).cloned(),
            to: new().filter(|_| verb == "Inst"),
            key,
        });
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;
    use imprint_format::catalogue::ArchiveKind;

    #[test]
    fn a_simulation_is_read_whole() {
        let listing = "ii \tacl\tamd64\t2.3\t\nii \ttool\tall\t1:1.2-1\t\nrc \tgone\tall\t1\t";
        let entries = listing.lines().filter_map(super::super::entry).collect();
        let installed = Installed::new(ArchiveKind::Deb, "amd64", entries);
        let simulation = "Reading state information...\nRemv acl [2.3]\nRemv tool [1:1.2-1] [acl:amd64 ]\n\
            Inst libtiny:i386 (1.0 Debian:12.9/stable, Security (old):12 [i386]) [tool:amd64 ]\n\
            Inst tool [1:1.2-1] (1:1.20-1 localhost [all])\nInst gone (2 local-deb [all])\nConf tool (1:1.20-1 localhost [all])";
        let said = changes(simulation, &installed)
            .into_iter()
            .map(|it| it.to_string());
        assert_eq!(
            Vec::from_iter(said),
            [
                "remove the package acl 2.3",
                "install the package libtiny:i386 1.0",
                "change the package tool 1:1.2-1 -> 1:1.20-1",
                "install the package gone 2"
            ]
        );
    }
}
