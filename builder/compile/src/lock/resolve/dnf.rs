//! dnf as the solver, through `dnf.py`. All that it reads and writes is in a folder of ours.

use super::offered::Offered;
use super::solver::{Problem, Scratch, Setup, Solver, run};
use crate::lock::request::Platform;
use crate::lock::share::Selection;
use crate::lock::{Locked, index};
use anyhow::{Context, Result, ensure};
use imprint_format::catalogue::ArchiveKind;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

/// The Python that has dnf's library: RHEL's own where there is one, and else the system's.
const PYTHONS: [&str; 2] = ["/usr/libexec/platform-python", "/usr/bin/python3"];
/// The id of the repository of the lock's own versions. No site can use it, for its colon.
const LOCKED: &str = "locked:";
/// rpm marks nothing as essential, so these stand for what every installation has.
const BASE: [&str; 10] = [
    "bash",
    "coreutils",
    "dnf",
    "dnf5",
    "filesystem",
    "glibc",
    "glibc-langpack-en",
    "glibc-minimal-langpack",
    "rpm",
    "setup",
];
/// The only architecture that rpm installs beside a host's own.
const SECOND_ARCHITECTURE: &str = "i686";

pub(super) struct Dnf {
    scratch: Scratch,
    platform: Platform,
    /// All of a job but its `problem`.
    job: Value,
    offered: Offered,
    /// dnf lets one process at a time use a cache.
    turn: Mutex<()>,
}

/// One line of the answer. A solution has only the first three fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    name: String,
    version: String,
    architecture: String,
    repository: String,
    path: String,
    sha256: String,
    size: u64,
    source: String,
    index: BTreeMap<String, String>,
}

impl Dnf {
    /// Has dnf fetch the indexes, and verify each that is not `trusted`.
    pub(super) fn open(setup: Setup<'_>) -> Result<Self> {
        let scratch = Scratch::new()?;
        scratch.write("solve.py", include_str!("dnf.py"))?;
        // The lock's own versions stay on offer after upstream has dropped them.
        let locked = setup.held.iter().chain(&setup.spare).cloned().map(Arc::new);
        for (name, text) in index::files(ArchiveKind::Rpm, &Vec::from_iter(locked)) {
            scratch.write(&format!("locked/{name}"), text)?;
        }
        let url = format!("file://{}/locked", scratch.path);
        let mut repositories = vec![json!({"id": LOCKED, "url": url, "key": null})];
        for (_, repository) in setup.repositories {
            let key = scratch.keys(repository)?.filter(|_| !repository.trusted);
            let url = repository.origin.full_url();
            repositories.push(json!({"id": repository.name, "url": url, "key": key}));
        }
        let native = &*setup.platform.architecture;
        let second = setup.foreign.get(SECOND_ARCHITECTURE).copied();
        let job = json!({
            "root": scratch.path,
            "architecture": native,
            "architectures": Vec::from_iter([native, "noarch"].into_iter().chain(second)),
            "repositories": repositories,
        });
        let mut dnf = Self {
            scratch,
            platform: setup.platform.clone(),
            job,
            offered: Offered::new(setup.platform),
            turn: Mutex::default(),
        };
        setup.held.into_iter().for_each(|it| dnf.offered.add(it));
        for answer in dnf.ask(Value::Null)? {
            let mut known = setup.repositories.iter();
            let found = known.find(|(_, it)| it.name == answer.repository);
            let (id, _) = found.context("dnf lists a repository that it was not given")?;
            dnf.offered.add(answer.into_package(id));
        }
        setup.spare.into_iter().for_each(|it| dnf.offered.add(it));
        Ok(dnf)
    }

    /// Solves `problem`, or without one lists all packages.
    fn ask(&self, problem: Value) -> Result<Vec<Answer>> {
        let _turn = self.turn.lock();
        let mut job = self.job.clone();
        job["problem"] = problem;
        let job = self.scratch.write("job.json", job.to_string())?;
        let python = PYTHONS.into_iter().find(|it| Path::new(it).exists());
        let mut command = Command::new(python.unwrap_or(PYTHONS[1]));
        command
            .args(["-I", "solve.py", &job])
            .current_dir(&self.scratch.path)
            .env("HOME", &self.scratch.path)
            .env("GNUPGHOME", &self.scratch.path);
        let output = run(command)?;
        ensure!(output.succeeded, "{}", output.stderr.trim_end());
        let answers = output.stdout.lines().map(serde_json::from_str);
        Ok(answers.collect::<Result<_, _>>()?)
    }
}

impl Answer {
    fn into_package(self, repository: &str) -> Locked {
        Locked {
            name: self.name,
            version: self.version,
            architecture: self.architecture,
            sha256: self.sha256,
            size: self.size,
            source: self.source,
            from: [(repository.to_owned(), self.path)].into(),
            index: self.index,
            ..Locked::default()
        }
    }
}

impl Solver for Dnf {
    fn offered(&self) -> &Offered {
        &self.offered
    }

    fn base(&self) -> BTreeSet<String> {
        let offered = BASE
            .iter()
            .filter(|it| !self.offered.versions(it).is_empty());
        offered.map(ToString::to_string).collect()
    }

    /// Only root can make an rpm database, so each problem is solved for an empty host.
    fn assume_installed(&self, _: &Selection) -> Result<()> {
        Ok(())
    }

    fn solve(&self, problem: &Problem<'_>) -> Result<Vec<Arc<Locked>>> {
        if problem.install.is_empty() {
            return Ok(Vec::new());
        }
        let versions = problem.versions.iter().map(|(key, it)| (key, &it.version));
        let answers = self.ask(json!({
            "install": problem.install,
            "versions": BTreeMap::from_iter(versions),
            "absent": problem.absent,
        }))?;
        let chosen = |Answer {
                          name,
                          version,
                          architecture,
                          ..
                      }: Answer| {
            // dnf installs such a package only beside its module's metadata, which no catalogue has.
            ensure!(
                !version.contains(".module"),
                "{name} {version} belongs to a module, and modules cannot be locked"
            );
            let versions = self
                .offered
                .versions(&self.platform.key(&name, &architecture));
            let found = versions.iter().find(|it| it.version == version).cloned();
            found.with_context(|| format!("dnf chose what no index has: {name} {version}"))
        };
        answers.into_iter().map(chosen).collect()
    }
}
