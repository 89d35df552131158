//! Asking `dnf` what a change takes, and having it made.

use super::{full_name, pins, table, version};
use crate::os::process::Program;
use crate::os::{links, output};
use crate::resources::packages::manager::{
    Order, Setting, Solver, Source, WORK_FOLDER, output_of, tool, unsolvable,
};
use crate::state::fault::Fault;
use crate::state::packages::{Change, PackageVersion};
use anyhow::Result;

/// Each repository has a folder in one of these, with `packages` in it.
const CACHES: [&str; 2] = ["/var/cache/dnf", "/var/cache/libdnf5"];
/// These override whatever the host's own settings say.
const ALWAYS: &[&str] = &[
    "--setopt=clean_requirements_on_remove=False",
    "--setopt=exit_on_lock=False",
    "--setopt=strict=True",
    "--setopt=color=never",
];

pub struct DnfSolver<'a> {
    setting: Setting<'a>,
    folder: String,
    options: Vec<String>,
}

impl<'a> DnfSolver<'a> {
    pub fn open(setting: Setting<'a>) -> Result<Self> {
        let machine = setting.machine;
        let folder = machine.state_path(&format!("{WORK_FOLDER}/dnf"));
        machine.disk.remove(&folder)?;
        machine.disk.make_folders(&folder, 0o700)?;
        let settings = format!("{folder}/dnf.conf");
        machine
            .disk
            .create_private(&settings, pins::own_settings(machine)?.as_bytes())?;

        let mut options = Vec::from_iter(ALWAYS.iter().map(|it| (*it).to_owned()));
        options.push(format!("--config={settings}"));
        options.extend(
            setting
                .unwanted
                .iter()
                .map(|key| format!("--exclude={key}")),
        );
        if let Source::Folders(folders) = setting.source {
            options.extend([
                "--setopt=reposdir=/dev/null".to_owned(),
                format!("--setopt=cachedir={folder}/cache"),
                // The mirror's signature covers these archives, or they were checked when they were kept.
                "--nogpgcheck".to_owned(),
            ]);
            for (number, path) in folders.iter().enumerate() {
                options.push(format!("--repofrompath=imprint{number},{path}"));
                options.push(format!("--setopt=imprint{number}.module_hotfixes=True"));
            }
        }
        Ok(Self {
            setting,
            folder,
            options,
        })
    }

    fn dnf(&self, command: &str) -> Program<'a> {
        tool(self.setting.machine, &["dnf", command]).args(&self.options)
    }

    /// The command that carries out `orders` as one transaction.
    fn transaction(&self, orders: &[Order]) -> Result<Program<'a>> {
        let mut removals = Vec::new();
        let mut installs = Vec::new();
        for order in orders {
            match order {
                Order::Install(text) | Order::InstallArchive(text) => installs.push(text.clone()),
                Order::InstallVersion(id) => installs.push(full_name(id)),
                Order::Remove(id) => removals.push(full_name(id)),
            }
        }
        if removals.is_empty() {
            return Ok(self.dnf("install").args(installs));
        }
        if installs.is_empty() {
            return Ok(self.dnf("remove").args(removals));
        }
        let script = format!("{}/script", self.folder);
        let text = format!(
            "install {}\nremove {}\nrun\n",
            installs.join(" "),
            removals.join(" ")
        );
        self.setting
            .machine
            .disk
            .overwrite(&script, text.as_bytes())?;
        Ok(self.dnf("shell").args([script]))
    }

    fn query(&self, arguments: &[&str]) -> Result<Vec<PackageVersion>, Fault> {
        let query = self
            .dnf("repoquery")
            .args([
                "--quiet",
                "--assumeno",
                "--queryformat",
                "%{name} %{arch} %{evr}\n",
            ])
            .args(arguments);
        let found = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, "src", _] => None,
            [name, architecture, evr] => Some(version(name, architecture, evr)),
            _ => None,
        };
        Ok(query.query()?.output.lines().filter_map(found).collect())
    }
}

impl Solver for DnfSolver<'_> {
    fn refresh(&self) -> Result<(), Fault> {
        if matches!(self.setting.source, Source::Repositories) {
            // Otherwise dnf trusts what it has for two days.
            let refresh = self.dnf("makecache").args(["--refresh", "--assumeyes"]);
            output::warn_if_failed(refresh.run()?.checked());
        }
        Ok(())
    }

    fn available(&self, keys: &[&str]) -> Result<Vec<PackageVersion>, Fault> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.query(keys)
    }

    fn may_be_provided(&self, name: &str) -> Result<bool, Fault> {
        // dnf would read `tool-1.0` as a version of `tool`.
        Ok(!self.query(&["--whatprovides", name])?.is_empty())
    }

    fn simulate(&self, orders: &[Order]) -> Result<Vec<Change>, Fault> {
        // Its exit status is the same whether it was declined or found no way.
        let program = self.transaction(orders)?.args(["--assumeno"]);
        let output = program.query_with_errors()?.output;
        table::changes(&output, self.setting.installed).ok_or_else(|| unsolvable("dnf", &output))
    }

    fn fill_cache(&self, orders: &[Order]) -> Result<(), Fault> {
        // `dnf shell` cannot be told only to download.
        let installs = orders.iter().filter(|it| !matches!(it, Order::Remove(_)));
        let installs = Vec::from_iter(installs.cloned());
        if installs.is_empty() {
            return Ok(());
        }
        let options = ["--assumeyes", "--downloadonly", "--allowerasing"];
        output_of(self.transaction(&installs)?.args(options).run()?).map(drop)
    }

    fn cache_folders(&self) -> Result<Vec<String>> {
        let disk = &self.setting.machine.disk;
        let mut folders = Vec::new();
        for cache in CACHES {
            let names = disk.list(&links::follow(disk, cache)?)?;
            folders.extend(names.iter().map(|name| format!("{cache}/{name}/packages")));
        }
        Ok(folders)
    }

    fn download(&self, versions: &[&PackageVersion]) -> Result<String, Fault> {
        let installed = self.setting.installed;
        let folder = format!("{}/downloads", self.folder);
        let (old, new): (Vec<&PackageVersion>, Vec<_>) = versions
            .iter()
            .partition(|id| installed.is_at(&installed.key_of(id), Some(id)));
        // `dnf download` is a plugin too.
        for (command, versions) in [("reinstall", old), ("install", new)] {
            if versions.is_empty() {
                continue;
            }
            let program = self
                .dnf(command)
                .args([
                    "--assumeyes",
                    "--downloadonly",
                    "--allowerasing",
                    "--destdir",
                    &folder,
                ])
                .args(versions.into_iter().map(full_name));
            // What it has written by then may have failed the check of its signature.
            if !program.run()?.succeeded() {
                self.setting.machine.disk.remove(&folder)?;
            }
        }
        Ok(folder)
    }

    fn apply(&self, orders: &[Order], _: &[Change]) -> Result<(), Fault> {
        output_of(self.transaction(orders)?.args(["--assumeyes"]).run()?).map(drop)
    }
}
