//! What the host has, beside what a generation wants: all that planning a transaction starts from.

use super::archives::Archives;
use super::installed::{self, Installed};
use super::lock::Lock;
use super::manager::{PackageManager, Pin, Setting, Solver, Source};
use super::protected;
use crate::os::machine::Machine;
use crate::remote::download::Download;
use crate::state::fault::Fault;
use crate::state::packages::{PackageRecords, PackageVersion};
use imprint_format::action::{Package, Work};
use imprint_format::bundle::Scope;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

pub struct Survey<'a> {
    pub machine: &'a Machine,
    pub manager: &'static dyn PackageManager,
    pub download: &'a Download<'a>,
    pub installed: Installed,
    /// What all scopes declare. No transaction may go against any of it.
    pub declared: Vec<&'a Package>,
    /// What their steps have asked for, which holds only when the step runs.
    pub of_steps: Vec<&'a Package>,
    pub lock: Lock,
    /// The lock of the generation that is being left, whose archives the mirror may still have.
    pub former_lock: Lock,
}

/// What a solver has to respect besides its orders.
pub struct Limits<'a> {
    pins: Vec<Pin<'a>>,
    wanted: Vec<String>,
    unwanted: Vec<String>,
    /// `None` for the host's own repositories.
    folders: Option<Vec<String>>,
}

/// Those of `packages` whose versions are stated, each once.
pub fn pins<'a>(packages: impl Iterator<Item = &'a Package>) -> Vec<Pin<'a>> {
    let stated = packages.filter_map(|it| Some((it.name.as_str(), it.version.as_deref()?)));
    let stated = BTreeMap::from_iter(stated).into_iter();
    stated
        .map(|(name, version)| Pin { name, version })
        .collect()
}

pub fn packages_of_steps(scope: &Scope) -> impl Iterator<Item = &Package> {
    scope.steps.iter().flat_map(|step| match &step.work {
        Work::Packages(packages) => &packages[..],
        Work::Run(_) | Work::Typed { .. } => &[],
    })
}

impl<'a> Survey<'a> {
    pub fn new(
        manager: &'static dyn PackageManager,
        download: &'a Download<'a>,
        scopes: &[&'a Scope],
        former: &[&Scope],
    ) -> Result<Self, Fault> {
        let machine = download.store.machine;
        let lock = Lock::load(download.store, scopes.iter().copied())?;
        let installed = manager.installed(machine)?;
        lock.check_fits(manager.archive_kind(), installed.native_architecture())?;
        Ok(Self {
            machine,
            manager,
            download,
            installed,
            declared: scopes.iter().flat_map(|it| &it.packages).collect(),
            of_steps: scopes.iter().flat_map(|it| packages_of_steps(it)).collect(),
            lock,
            former_lock: Lock::load(download.store, former.iter().copied()).unwrap_or_default(),
        })
    }

    pub fn look_again(&mut self) -> Result<(), Fault> {
        self.installed = self.manager.installed(self.machine)?;
        Ok(())
    }

    pub fn archives(&self) -> Archives<'a> {
        Archives {
            machine: self.machine,
            kind: self.manager.archive_kind(),
        }
    }

    pub fn key(&self, declared: &Package) -> String {
        self.installed.key_of_name(&declared.name)
    }

    /// What the scopes and their steps say about `key`.
    pub fn said_of(&self, key: &str) -> impl Iterator<Item = &'a Package> {
        let all = self.declared.iter().chain(&self.of_steps);
        all.copied().filter(move |it| self.key(it) == key)
    }

    /// The declaration that `key` would go against by being at `version`.
    pub fn forbidding(&self, key: &str, version: Option<&PackageVersion>) -> Option<&'a Package> {
        let mut declared = self.declared.iter().copied();
        declared.find(|it| self.key(it) == key && !installed::allows(it, version))
    }

    pub fn is_lower(&self, one: &str, other: &str) -> Result<bool, Fault> {
        Ok(one != other && self.manager.compare(self.machine, one, other)? == Ordering::Less)
    }

    /// The keys that are marked `rollback: false`, and all that they depend on.
    pub fn marked(&self, records: &PackageRecords) -> Result<BTreeSet<String>, Fault> {
        protected::with_dependencies(
            self.machine,
            self.manager,
            &self.installed,
            &records.never_lowered,
        )
    }

    /// Whether going back has left `key` where it is.
    pub fn has_stayed(&self, records: &PackageRecords, key: &str) -> bool {
        let version = self.installed.version(key).map(|it| &it.version);
        version.is_some() && records.stayed.get(key) == version
    }

    /// The lock's version of each installed package that it has another version of. Where scopes are
    /// on different releases it is the lowest, so that one which has gone back gets what it had.
    pub fn locked_versions(&self) -> Result<BTreeMap<String, PackageVersion>, Fault> {
        let mut lowest: BTreeMap<String, PackageVersion> = BTreeMap::new();
        for id in self.lock.versions() {
            let key = self.installed.key_of(&id);
            let is_forbidden = || {
                self.said_of(&key)
                    .any(|it| !installed::allows(it, Some(&id)))
            };
            if self.installed.version(&key).is_none()
                || self.installed.is_held(&key)
                || is_forbidden()
            {
                continue;
            }
            let known = lowest
                .get(&key)
                .map(|it| self.is_lower(&id.version, &it.version));
            if known.transpose()?.unwrap_or(true) {
                lowest.insert(key, id);
            }
        }
        lowest.retain(|key, id| !self.installed.is_at(key, Some(id)));
        Ok(lowest)
    }

    /// For a solver that installs from the lock if there is one, and else from the host's repositories.
    pub fn limits(&self) -> Result<Limits<'a>, Fault> {
        let folders =
            (!self.lock.is_empty()).then(|| self.lock.write_repositories(self.archives()));
        Ok(self.limits_with(folders.transpose()?))
    }

    /// `folders` is `None` for the host's repositories, and empty for no source at all.
    pub fn limits_with(&self, folders: Option<Vec<String>>) -> Limits<'a> {
        let (absent, wanted): (Vec<&Package>, Vec<_>) =
            self.declared.iter().partition(|it| it.absent);
        let keys = |packages: Vec<&'a Package>| packages.into_iter().map(|it| self.key(it));
        let is_missing = |key: &String| self.installed.version(key).is_none();
        Limits {
            pins: pins(self.declared.iter().copied()),
            wanted: keys(wanted).collect(),
            unwanted: keys(absent).filter(is_missing).collect(),
            folders,
        }
    }

    /// Solvers share a folder, so only the newest can be used.
    pub fn solver<'s>(&'s self, limits: &'s Limits) -> Result<Box<dyn Solver + 's>, Fault> {
        Ok(self.manager.solver(Setting {
            machine: self.machine,
            installed: &self.installed,
            source: limits
                .folders
                .as_deref()
                .map_or(Source::Repositories, Source::Folders),
            pins: &limits.pins,
            wanted: &limits.wanted,
            unwanted: &limits.unwanted,
        })?)
    }
}
