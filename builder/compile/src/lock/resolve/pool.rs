//! Turns solutions into one system of the lock, from which each of them can be had again.

use super::companions::Companion;
use super::relations::{self, BRINGING, Relation};
use crate::lock::file::System;
use crate::lock::request::Request;
use crate::lock::share::Selection;
use crate::lock::{Locked, Origin};
use imprint_data::diagnostic::Diagnostic;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// What the package manager chose for one request.
pub(super) struct Solution {
    pub request: Request,
    /// The keys that were asked for, if this is the base.
    pub base: BTreeSet<String>,
    /// Each pin, and the package that it stands for.
    pub pinned: Vec<(String, Arc<Locked>)>,
    /// What it adds to the base, or changes in it.
    pub chosen: Selection,
    /// That and the base.
    pub installed: Selection,
}

type Id = (String, String, String);

/// Who meets one relation of a package.
#[derive(Default)]
struct Choices {
    /// What the solver installed for it.
    made: BTreeSet<String>,
    /// What met it because a host declares it. Other hosts need not share that taste.
    declared: BTreeSet<String>,
}

pub(super) struct Pool {
    system: System,
    packages: BTreeMap<Id, Locked>,
    /// By the package, and the position of the relation.
    choices: BTreeMap<(Id, usize), Choices>,
    /// Each with the ids of its repositories.
    solutions: Vec<(BTreeSet<String>, Solution)>,
    /// A version that two sets of repositories have with different bytes.
    ambiguous: Option<Id>,
}

fn id(package: &Locked) -> Id {
    let (name, version, architecture) = package.id();
    (name.into(), version.into(), architecture.into())
}

impl Solution {
    /// The pins that are the reason for this version of `package`.
    pub(super) fn pins_of(&self, package: &Locked) -> BTreeSet<String> {
        let same_source = self
            .pinned
            .iter()
            .filter(|it| it.1.source == package.source);
        same_source.map(|it| it.0.clone()).collect()
    }

    /// The keys of the installed packages, by each name that they answer to.
    fn providers(&self) -> HashMap<&str, BTreeSet<&String>> {
        let mut providers: HashMap<&str, BTreeSet<&String>> = HashMap::new();
        for (key, package) in &self.installed {
            for name in relations::provided(package) {
                providers.entry(name).or_default().insert(key);
            }
        }
        providers
    }
}

impl Pool {
    pub(super) fn new(repositories: BTreeMap<String, Origin>) -> Self {
        Self {
            system: System {
                repositories,
                ..System::default()
            },
            packages: BTreeMap::new(),
            choices: BTreeMap::new(),
            solutions: Vec::new(),
            ambiguous: None,
        }
    }

    /// Records what was solved with the repositories `ids`.
    pub(super) fn add(
        &mut self,
        ids: &BTreeSet<String>,
        solutions: Vec<Solution>,
        companions: Vec<Companion>,
    ) {
        self.system.combinations.insert(ids.clone());
        for (package, pins) in companions {
            self.enter(&package, pins);
        }
        for solution in solutions {
            self.system.base.extend(solution.base.iter().cloned());
            for package in solution.installed.values() {
                self.enter(package, solution.pins_of(package)).companion = false;
            }
            self.note_choices(&solution);
            self.solutions.push((ids.clone(), solution));
        }
    }

    fn enter(&mut self, package: &Locked, pins: BTreeSet<String>) -> &mut Locked {
        let entry = self.packages.entry(id(package)).or_insert_with(|| Locked {
            only_pinned: true,
            companion: true,
            ..package.clone()
        });
        if entry.sha256 != package.sha256 {
            self.ambiguous = Some(id(package));
        }
        entry.from.extend(package.from.clone());
        entry.only_pinned &= !pins.is_empty();
        entry.pinned_by.extend(pins);
        entry
    }

    fn note_choices(&mut self, solution: &Solution) {
        let providers = solution.providers();
        let meeting = |name: &str| providers.get(name).into_iter().flatten().copied();
        let wanted = &solution.request.wanted;
        for name in wanted.iter().map(|it| &it.key) {
            if !solution.installed.contains_key(name) {
                let known = self.system.provided.entry(name.clone()).or_default();
                known.extend(meeting(name).cloned());
            }
        }
        for (own_key, package) in &solution.chosen {
            for (position, alternatives) in relations::of(package, &BRINGING).iter().enumerate() {
                let all = alternatives.iter().flat_map(|it| meeting(it.name));
                // A native package needs no foreign one where a native one has the name.
                let is_native = |key: &&String| solution.installed[*key].name == **key;
                let only_native = is_native(&own_key) && all.clone().any(|key| is_native(&key));
                let all = all.filter(|key| *key != own_key && (!only_native || is_native(key)));
                let is_met_by_declared = |it: &Relation<'_>| {
                    let mut keys = meeting(it.name);
                    it.operator.is_empty() && keys.any(|key| wanted.iter().any(|it| it.key == *key))
                };
                let choices = self.choices.entry((id(package), position)).or_default();
                match alternatives.iter().any(is_met_by_declared) {
                    true => choices.declared.extend(all.cloned()),
                    false => choices.made.extend(all.cloned()),
                }
            }
        }
    }

    /// Fails unless each host's share has all that was solved for it, in the same versions.
    pub(super) fn finish(mut self) -> Result<System, Diagnostic> {
        if let Some((name, version, _)) = &self.ambiguous {
            return Err(Diagnostic::error(format!(
                "the repositories of two hosts have different archives for {name} {version}"
            )));
        }
        for ((id, _), Choices { made, declared }) in std::mem::take(&mut self.choices) {
            if let Some(package) = self.packages.get_mut(&id) {
                package
                    .brings
                    .extend(if made.is_empty() { declared } else { made });
            }
        }
        self.fill_system()?;
        // What no relation of a chosen package explains, as with rpm's `Supplements`, is put down
        // to the packages that were asked for.
        for (ids, solution) in &self.solutions {
            let unexplained = missing(&self.system, ids, solution);
            let asked = solution.request.wanted.iter().map(|it| &it.key);
            let asked = asked.flat_map(|key| {
                let providers = self.system.provided.get(key).into_iter().flatten();
                providers.chain([key])
            });
            for package in asked
                .chain(&solution.base)
                .flat_map(|it| solution.installed.get(it))
            {
                if let Some(package) = self.packages.get_mut(&id(package)) {
                    package.brings.extend(unexplained.iter().cloned());
                }
            }
        }
        self.fill_system()?;
        for (ids, solution) in &self.solutions {
            if let Some(key) = missing(&self.system, ids, solution).first() {
                let system = &solution.request.system;
                let message = format!("hosts of {system} would need different versions of {key}");
                return Err(Diagnostic::error(message).help(format!(
                    "run `imprint lock --update {key}`, or state the version that each is to have"
                )));
            }
        }
        Ok(self.system)
    }

    fn fill_system(&mut self) -> Result<(), Diagnostic> {
        for origin in self.system.repositories.values().take(1) {
            for package in self.packages.values() {
                package.check(origin.kind()).map_err(|what| {
                    let name = &package.name;
                    Diagnostic::error(format!("the repository gives no valid {what} for {name:?}"))
                })?;
            }
        }
        self.system.packages = self.packages.values().cloned().map(Arc::new).collect();
        Ok(())
    }
}

/// The keys of the packages of `solution` that its share lacks, or has in another version.
fn missing(system: &System, ids: &BTreeSet<String>, solution: &Solution) -> Vec<String> {
    let request = &solution.request;
    let selection = system.select(&request.platform, ids, &request.pins());
    let declared = Vec::from_iter(request.wanted.iter().map(|it| it.key.clone()));
    let reached = system.reach(&selection, &declared);
    let reached: HashSet<_> = reached.iter().map(|it| it.id()).collect();
    let lacking = solution
        .chosen
        .iter()
        .filter(|it| !reached.contains(&it.1.id()));
    lacking.map(|(key, _)| key.clone()).collect()
}
