//! apt as the solver. All that it reads and writes is in a folder of ours.

use super::offered::Offered;
use super::solver::{Output, Problem, Scratch, Setup, Solver, run};
use crate::lock::request::Platform;
use crate::lock::share::Selection;
use crate::lock::{Locked, index};
use anyhow::{Context, Result, ensure};
use deb822_fast::{Deb822, Paragraph};
use imprint_format::catalogue::ArchiveKind;
use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;
use std::sync::Arc;

const HELPER: &str = "/usr/lib/apt/apt-helper";
const STATUS: &str = "var/lib/dpkg/status";
const FOLDERS: [&str; 4] = [
    "etc/apt/apt.conf.d",
    "etc/apt/preferences.d",
    "var/lib/apt/lists/partial",
    "var/cache/apt/archives/partial",
];
const SETTINGS: &str = r#"Acquire::Languages "none";
Acquire::Retries "2";
APT::Update::Error-Mode "any";
APT::Cmd::Pattern-Only "true";
APT::Install-Recommends "true";
APT::Immediate-Configure "false";
APT::Get::Always-Include-Phased-Updates "true";
"#;

pub(super) struct Apt {
    scratch: Scratch,
    platform: Platform,
    offered: Offered,
}

impl Apt {
    /// Has apt fetch and verify the indexes, and adds what it warns of to `warnings`.
    pub(super) fn open(setup: Setup<'_>, warnings: &mut Vec<String>) -> Result<Self> {
        let mut apt = Self {
            scratch: Scratch::new()?,
            platform: setup.platform.clone(),
            offered: Offered::new(setup.platform),
        };
        apt.configure(&setup)?;
        let update = apt.run("apt-get", &["update", "-q"])?;
        for warning in update
            .stderr
            .lines()
            .filter_map(|it| it.strip_prefix("W: "))
        {
            // apt goes on without a misspelt component, and its updates would never be locked.
            ensure!(!warning.contains("doesn't have the component"), "{warning}");
            warnings.push(format!("apt: {warning}"));
        }

        setup.held.into_iter().for_each(|it| apt.offered.add(it));
        for (id, repository) in setup.repositories {
            for file in apt.index_files(&repository.name)? {
                let text = apt.run(HELPER, &["cat-file", &file])?.stdout;
                for paragraph in Deb822::iter_paragraphs_from_reader(text.as_bytes()) {
                    let paragraph = paragraph.with_context(|| format!("the index of `{id}`"))?;
                    apt.offered.add(package(&paragraph, id));
                }
            }
        }
        setup.spare.into_iter().for_each(|it| apt.offered.add(it));
        Ok(apt)
    }

    fn configure(&self, setup: &Setup<'_>) -> Result<()> {
        let Scratch { path: root, .. } = &self.scratch;
        for folder in FOLDERS {
            self.scratch.folder(folder.as_ref())?;
        }
        let native = &self.platform.architecture;
        let all = std::iter::once(&**native).chain(setup.foreign.iter().copied());
        let all: String = all.map(|it| format!("\"{it}\"; ")).collect();
        // apt reads this file first, and so looks for all others below `Dir`.
        let settings = format!(
            "Dir \"{root}/\";\nDir::State::status \"{root}/{STATUS}\";\n\
             APT::Architecture \"{native}\";\nAPT::Architectures {{ {all}}};\n{SETTINGS}"
        );
        self.scratch.write("apt.conf", settings)?;
        // A proxy's address may have a password, so others cannot read this one.
        let folder = format!("{root}/{}", FOLDERS[0]);
        let mut proxies = tempfile::Builder::new()
            .prefix("proxy")
            .tempfile_in(folder)?;
        proxies.write_all(machine_proxies()?.as_bytes())?;
        proxies.keep()?;
        self.scratch.write(STATUS, "")?;
        for (_, repository) in setup.repositories {
            let text = repository.configuration(self.scratch.keys(repository)?.as_deref());
            let name = format!("etc/apt/sources.list.d/{}.sources", repository.name);
            self.scratch.write(&name, text)?;
        }
        // The lock's own versions stay on offer after upstream has dropped them.
        let locked = setup.held.iter().chain(&setup.spare).cloned().map(Arc::new);
        for (name, text) in index::files(ArchiveKind::Deb, &Vec::from_iter(locked)) {
            self.scratch.write(&format!("locked/{name}"), text)?;
        }
        let line = format!("deb [trusted=yes] file:{root}/locked ./\n");
        self.scratch.write("etc/apt/sources.list", line).map(drop)
    }

    /// The `Packages` files that apt has accepted for the repository `name`.
    fn index_files(&self, name: &str) -> Result<Vec<String>> {
        let format = "$(SOURCESENTRY) $(FILENAME)";
        let arguments = ["indextargets", "--format", format, "Identifier: Packages"];
        let targets = self.run("apt-get", &arguments)?.stdout;
        let entry = format!(
            "{}/etc/apt/sources.list.d/{name}.sources:",
            self.scratch.path
        );
        let files = targets.lines().filter_map(|line| {
            let (_, file) = line.strip_prefix(&entry)?.split_once(' ')?;
            Some(file.to_owned())
        });
        Ok(files.collect())
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<Output> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.scratch.path)
            .env("APT_CONFIG", format!("{}/apt.conf", self.scratch.path));
        let output = run(command)?;
        let unmet = output.stdout.lines();
        let unmet = unmet.skip_while(|line| !line.contains("unmet dependencies"));
        let said: Vec<&str> = unmet.chain(output.stderr.lines()).collect();
        ensure!(output.succeeded, "{}", said.join("\n"));
        Ok(output)
    }

    /// The package of a line such as `Inst libc6:i386 [2.35] (2.36 Debian:12/stable [i386]) []`.
    fn chosen(&self, line: &str) -> Option<Arc<Locked>> {
        let (name, rest) = line.strip_prefix("Inst ")?.split_once(' ')?;
        let (version, _) = rest.split_once('(')?.1.split_once(' ')?;
        let versions = self.offered.versions(&self.platform.key_of_declared(name));
        versions.iter().find(|it| it.version == version).cloned()
    }
}

impl Solver for Apt {
    fn offered(&self) -> &Offered {
        &self.offered
    }

    fn base(&self) -> BTreeSet<String> {
        let is_base = |(key, package): &(&String, &Arc<Locked>)| {
            **key == package.name
                && (package.field("Essential") == "yes" || package.field("Priority") == "required")
        };
        let base = self.offered.all().filter(is_base);
        base.map(|(key, _)| key.clone()).collect()
    }

    fn assume_installed(&self, packages: &Selection) -> Result<()> {
        let entry = |it: &Arc<Locked>| index::control(it) + "Status: install ok installed\n\n";
        let status: String = packages.values().map(entry).collect();
        self.scratch.write(STATUS, status)?;
        // Problems are solved side by side, and each would otherwise make the cache anew.
        self.run("apt-cache", &["gencaches"]).map(drop)
    }

    fn solve(&self, problem: &Problem<'_>) -> Result<Vec<Arc<Locked>>> {
        let mut preferences = tempfile::NamedTempFile::new_in(&self.scratch.path)?;
        // The first record that matches a version counts. Above 1000, apt lowers a package too.
        let never = problem.absent.iter().map(|key| (key, "*", -1));
        let only = problem.versions.iter();
        let only = only.map(|(key, package)| (key, &*package.version, 1001));
        let records = never.chain(only).map(|(key, version, priority)| {
            format!("Package: {key}\nPin: version {version}\nPin-Priority: {priority}\n\n")
        });
        preferences.write_all(records.collect::<String>().as_bytes())?;
        let option = format!("-oDir::Etc::preferences={}", preferences.path().display());
        let mut arguments = vec!["install", "--simulate", "-q", &option, "--"];
        arguments.extend(&problem.install);
        let output = self.run("apt-get", &arguments)?;
        let lines = output.stdout.lines().filter(|it| it.starts_with("Inst "));
        let chosen = |line| {
            let package = self.chosen(line);
            package.with_context(|| format!("apt chose what no index has: {line}"))
        };
        lines.map(chosen).collect()
    }
}

/// The only settings that are taken from the machine's own apt.
fn machine_proxies() -> Result<String> {
    let mut command = Command::new("apt-config");
    command.arg("dump");
    let settings = run(command)?.stdout;
    let is_proxy = |line: &&str| {
        let line = line.to_ascii_lowercase();
        ["acquire::http::proxy", "acquire::https::proxy"]
            .iter()
            .any(|start| line.starts_with(start))
            && !line.ends_with(" \"\";")
    };
    let lines = settings.lines().filter(is_proxy);
    Ok(lines.map(|line| format!("{line}\n")).collect())
}

/// Nothing is checked here, since one odd package that nobody wants should not matter.
fn package(paragraph: &Paragraph, repository: &str) -> Locked {
    let text = |name: &str| paragraph.get(name).unwrap_or_default().trim();
    let name = text("Package");
    let version = text("Version");
    let mut source = text("Source")
        .split([' ', '(', ')'])
        .filter(|it| !it.is_empty());
    let stated = index::fields(ArchiveKind::Deb).iter();
    let stated = stated.filter(|field| !text(field).is_empty());
    let path = text("Filename").split('/');
    let path = Vec::from_iter(path.filter(|it| !matches!(*it, "" | "."))).join("/");
    Locked {
        name: name.to_owned(),
        version: version.to_owned(),
        architecture: text("Architecture").to_owned(),
        sha256: text("SHA256").to_ascii_lowercase(),
        size: text("Size").parse().unwrap_or_default(),
        source: format!(
            "{} {}",
            source.next().unwrap_or(name),
            source.next().unwrap_or(version)
        ),
        from: [(repository.to_owned(), path)].into(),
        index: stated
            .map(|field| ((*field).to_owned(), evenly_spaced(text(field))))
            .collect(),
        ..Locked::default()
    }
}

/// A field on one line, with the spaces that dpkg would write. Its syntax allows fewer and more.
fn evenly_spaced(value: &str) -> String {
    let mut text = String::with_capacity(value.len());
    let mut previous = ' ';
    for character in value.chars().filter(|it| !it.is_whitespace()) {
        let is_operator = |it| matches!(it, '<' | '>' | '=');
        if matches!(character, '(' | '|')
            || matches!(previous, ',' | '|')
            || (is_operator(previous) && !is_operator(character))
        {
            text.push(' ');
        }
        text.push(character);
        previous = character;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relation_is_spaced_as_dpkg_writes_it() {
        let expected = "a (>= 1:2), b | c (<< 3)";
        assert_eq!(evenly_spaced("a(>=1:2),b|\n  c ( << 3 )"), expected);
        assert_eq!(evenly_spaced(expected), expected);
    }
}
